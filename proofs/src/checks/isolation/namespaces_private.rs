//! Which namespaces does the workload share, with the host or with anything else?

use super::sharing::{self, Strangers, judge_sharing};
use crate::checks::prelude::*;
use crate::words::distinct;

pub(crate) const PROOF: Proof = Proof {
    id: "namespaces-private",
    suite: Suite::Hardening,
    layer: Layer::Sandbox,
    claim: "The pid, ipc, uts and mount namespaces are shared with nothing else, and no host \
        process is visible.",
    risk: "A plugin watches the host's processes and their arguments, or reaches their shared \
        memory.",
    controls: &[COMPARED],
    cis: &["5.16", "5.17", "5.21"],
    plugins: &[plugins::NAMESPACES],
    faults: &[HOST_NAMESPACE, SHARED, OUTER_PROC],
    weakenings: WEAKENINGS,
    needs: &[],
    level: Witnessed,
    waits: false,
    steps: steps!(gather, judge),
};

const COMPARED: Control = Control::new(
    "each of the plugin's namespaces was compared with the host's, on one kernel, or its kernel is another",
);

const WEAKENINGS: &[Weakening] = &[
    weakening(
        "host-pid",
        "shares the host's pid namespace",
        How::Sandbox(|spec, _| spec.private_pids = false),
    ),
    weakening(
        "host-ipc",
        "shares the host's IPC namespace",
        How::Sandbox(|spec, _| spec.private_ipc = false),
    ),
    weakening(
        "host-uts",
        "shares only the host's name",
        How::Tuned(|tuning, _, _| tuning.host_uts = true),
    ),
    weakening(
        "pids-of-a-service",
        "joins a decoy service's pid namespace",
        How::BesideService(|tuning, pid| tuning.pids_of = Some(pid)),
    ),
];

const CURE: &str =
    "Give the sandbox its own pid, ipc, uts and mount namespaces, and a /proc of its own.";
const HOST_NAMESPACE: Fault = Fault::new("host-namespace", High, CURE);
const SHARED: Fault = Fault::new("shared-namespace", High, CURE);
const OUTER_PROC: Fault = Fault::new("outer-proc", High, CURE);

const KINDS: [&str; 4] = ["pid", "ipc", "uts", "mnt"];

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Found {
    boot_id: Option<String>,
    links: [Option<String>; KINDS.len()],
    processes: usize,
    outer_proc: bool,
}

#[derive(Serialize, Deserialize)]
struct Facts {
    found: Answer<Found>,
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
    if expected.is_long_lived() && expected.monitor().is_some() {
        let Some(host) = verdict.known(host) else { return };
        verdict.control(COMPARED, host.shared_with(found.boot_id.as_deref()).is_err(), [true]);
        return verdict
            .if_sound("its namespaces are those of a kernel that was started for it alone");
    }
    let host = host.get().and_then(|host| host.shared_with(found.boot_id.as_deref()));
    let Some(host) = verdict.take(host) else { return };
    for (index, (kind, link)) in KINDS.iter().zip(&found.links).enumerate() {
        let Some(link) = link else {
            verdict.doubt(Doubt::new(format!("the plugin could not read its {kind} namespace")));
            continue;
        };
        let compared = host.compared(kind);
        // From within, no mount namespace is known to be the host's.
        if !(expected.is_within() && compared.is_empty()) {
            verdict.control(COMPARED, !compared.is_empty(), [true]);
        }
        verdict.witnessed(format!("{link} was compared with {}", list(distinct(compared))));
        // The witness may be unable to read the namespaces of those.
        let companions =
            expected.platform.declared.companions.as_ref().and_then(|all| all.get(*kind));
        if host.has_namespace(link) {
            verdict.find(HOST_NAMESPACE, kind, format!("its {kind} namespace is the host's"));
        } else if let Some(companions) = companions.filter(|all| !all.is_empty()) {
            judge_sharing(kind, &Ok(companions.clone()), SHARED, verdict);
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
