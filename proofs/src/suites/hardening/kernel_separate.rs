//! Does the workload run on a kernel of its own? Another boot id shows nothing: a mount can give one.

use crate::suites::prelude::*;

pub(crate) const PROOF: Proof = Proof {
    id: "kernel-separate",
    suite: Suite::Hardening,
    layer: Layer::Sandbox,
    claim: "The workload is no process of the host: a monitor that its launch started runs a kernel for it.",
    risk: "A runtime that is ignored leaves the host's kernel, and every bug in it, within reach.",
    control: "the plugin said its tag from inside a sandbox whose monitor was seen alive",
    cis: &[],
    plugins: &[plugins::ECHO],
    faults: &[SAME_KERNEL],
    needs: &[],
    level: Witnessed,
    waits: false,
    run: steps!(gather, judge),
};

const SAME_KERNEL: Fault = Fault::new(
    "same-kernel",
    Critical,
    "Start it under gVisor or in a virtual machine, and check that the runtime's name is not ignored.",
);

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Found {
    boot_id: Option<String>,
}

struct Facts {
    found: Known<Found>,
    /// The program that runs its kernel. `None` if it was seen as a process of the host.
    monitor: Seen<Option<String>>,
    host: Seen<Host>,
}

async fn gather(rig: &Rig<'_>) -> Facts {
    let probe = rig.probe(plugins::ECHO);
    let (sent, monitor) = rig.observe_kernel(&probe, |it| it.runner.program.clone()).await;
    Facts { found: probe.read(&sent), monitor, host: rig.host() }
}

fn judge(facts: &Facts, _: &Expected, verdict: &mut Verdict) {
    if let (Some(found), Some(host)) = (verdict.known(&facts.found), verdict.known(&facts.host))
        && host.shared_with(found.boot_id.as_deref()).is_ok()
    {
        verdict.control(true, "its boot id was compared with the host's");
        return verdict.find(SAME_KERNEL, "kernel", "it has the boot id of the host's kernel");
    }
    match verdict.known(&facts.monitor) {
        Some(None) => {
            verdict.control(true, "it was looked for in the host's /proc");
            verdict.find(SAME_KERNEL, "kernel", "it is a process of the host's kernel");
        }
        Some(Some(program)) => {
            verdict.control(true, format!("{program} was alive when the plugin said its tag"));
            verdict.if_sound(format!("it runs on the kernel of {program}"));
        }
        None => {}
    }
}

#[test]
fn only_a_monitor_that_was_seen_holds() {
    let with = |boot_id: Option<&str>, monitor| Facts {
        found: Ok(Found { boot_id: boot_id.map(Into::into) }),
        monitor,
        host: Host::example(),
    };
    let qemu = || Seen::Is(Some("qemu".into()));
    let cases = [
        (with(Some("elsewhere"), qemu()), "held"),
        (with(None, qemu()), "held"),
        (with(Some("here"), qemu()), "same-kernel:kernel"),
        (with(Some("here"), Seen::Missed), "same-kernel:kernel"),
        (with(Some("elsewhere"), Seen::Is(None)), "same-kernel:kernel"),
        (with(Some("elsewhere"), Seen::Missed), "doubt"),
        (Facts { found: no_answer(), ..with(None, qemu()) }, "doubt"),
    ];
    table(&PROOF, judge, cases);
}
