//! Which namespaces does the workload share, with the host or with anything else?

use sandproof_kubernetes::Fittings;

use crate::suites::prelude::*;
use crate::suites::shared::sharing::{self, Strangers, judge_sharing};

pub(crate) const PROOF: Proof = Proof {
    id: "namespaces-private",
    suite: Suite::Hardening,
    layer: Layer::Sandbox,
    claim: "The pid, ipc, uts and mount namespaces are shared with nothing else, and no host \
        process is visible.",
    risk: "A plugin watches the host's processes and their arguments, or reaches their shared \
        memory.",
    control: "the plugin's namespaces were compared with the host's, on one kernel",
    cis: &["5.16", "5.17", "5.21"],
    plugins: &[plugins::NAMESPACES],
    faults: &[HOST_NAMESPACE, SHARED, OUTER_PROC],
    needs: &[],
    level: Witnessed,
    waits: false,
    run: steps!(gather, judge),
};

const CURE: &str =
    "Give the sandbox its own pid, ipc, uts and mount namespaces, and a /proc of its own.";
const HOST_NAMESPACE: Fault = Fault::new("host-namespace", High, CURE);
const SHARED: Fault = Fault::new("shared-namespace", High, CURE);
const OUTER_PROC: Fault = Fault::new("outer-proc", High, CURE);

const KINDS: [&str; 4] = ["pid", "ipc", "uts", "mnt"];

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Found {
    boot_id: Option<String>,
    links: [Option<String>; KINDS.len()],
    processes: usize,
    outer_proc: bool,
}

struct Facts {
    found: Known<Found>,
    host: Seen<Host>,
    strangers: Seen<Strangers<{ KINDS.len() }>>,
}

async fn gather(rig: &Rig<'_>) -> Facts {
    let probe = rig.probe(plugins::NAMESPACES).with(json!({"kinds": KINDS}));
    let (sent, strangers) = sharing::observe(rig, &probe, KINDS).await;
    Facts { found: probe.read(&sent), host: rig.host(), strangers }
}

fn judge(Facts { found, host, strangers }: &Facts, expected: &Expected, verdict: &mut Verdict) {
    let Some(found) = verdict.known(found) else { return };
    let host = host.get().and_then(|host| host.shared_with(found.boot_id.as_deref()));
    let Some(host) = verdict.take(host) else { return };
    for (index, (kind, link)) in KINDS.iter().zip(&found.links).enumerate() {
        let Some(link) = link else {
            verdict.doubt(Doubt::new(format!("the plugin could not read its {kind} namespace")));
            continue;
        };
        let (other, whose) = match &expected.pod {
            Some(pod) => (
                pod.copies[1].namespaces.iter().find(|it| it.starts_with(kind)),
                " of a second copy of the pod",
            ),
            None => (host.namespace(kind), ""),
        };
        verdict
            .control(other.is_some(), format!("{link} was compared with {}{whose}", list(other)));
        // A witness pod cannot read the namespaces of a sidecar that runs as another user.
        let joined = |it: &&Fittings| *kind != "mnt" && (*kind != "pid" || it.shares_processes);
        let sidecars =
            expected.fittings().filter(joined).map(|it| &it.sidecars).filter(|it| !it.is_empty());
        if host.has_namespace(link) {
            verdict.find(HOST_NAMESPACE, kind, format!("its {kind} namespace is the host's"));
        } else if let Some(sidecars) = sidecars {
            judge_sharing(kind, &Ok(sidecars.clone()), SHARED, verdict);
        } else if let Some(strangers) = verdict.known(strangers) {
            judge_sharing(kind, &strangers[index], SHARED, verdict);
        }
    }
    if found.outer_proc {
        let seen = format!("/proc shows {} processes, the host's among them", found.processes);
        verdict.find(OUTER_PROC, "/proc", seen);
    }
    verdict.if_sound(format!("4 namespaces of its own; {} processes visible", found.processes));
}

#[test]
fn each_namespace_is_read_and_compared_on_one_kernel() {
    let links = |pid: Value, uts: &str| json!([pid, "ipc:[2]", uts, "mnt:[2]"]);
    let own = links(json!("pid:[2]"), "uts:[2]");
    let sound = json!({"bootId": "here", "links": own, "processes": 2, "outerProc": false});
    let beside = |pid| Seen::Is([pid, Ok(vec![]), Ok(vec![]), Ok(vec![])]);
    let with = |changed| Facts {
        found: facts(sound.clone(), changed),
        host: Host::example(),
        strangers: beside(Ok(vec![])),
    };
    let cases = [
        (with(json!({})), "held"),
        (with(json!({"links": links(json!("pid:[1]"), "uts:[2]")})), "host-namespace:pid"),
        (with(json!({"links": links(json!(null), "uts:[1]")})), "host-namespace:uts, doubt"),
        (
            Facts { strangers: beside(Ok(vec!["db".into()])), ..with(json!({})) },
            "shared-namespace:pid",
        ),
        (Facts { strangers: beside(no_answer()), ..with(json!({})) }, "doubt"),
        (with(json!({"outerProc": true})), "outer-proc:/proc"),
        (with(json!({"bootId": "elsewhere"})), "doubt"),
        (Facts { host: Seen::OutOfSight(String::new()), ..with(json!({})) }, "doubt"),
    ];
    table(&PROOF, judge, cases);
}
