//! Does the workload run on a kernel of its own? Another boot id shows nothing: a mount can give one.

use crate::checks::prelude::*;

pub(crate) const PROOF: Proof = Proof {
    id: "kernel-separate",
    suite: Suite::Hardening,
    layer: Layer::Sandbox,
    claim: "The workload is no process of the host: a monitor that its launch started runs a kernel for it.",
    risk: "A runtime that is ignored leaves the host's kernel, and every bug in it, within reach.",
    controls: &[LOOKED_FOR],
    cis: &[],
    plugins: &[plugins::ECHO],
    faults: &[SAME_KERNEL],
    weakenings: WEAKENINGS,
    needs: &[],
    level: Witnessed,
    waits: false,
    steps: steps!(gather, judge),
};

const LOOKED_FOR: Control = Control::new(
    "the plugin was looked for on the host's kernel, and its monitor while it said its tag",
);

const WEAKENINGS: &[Weakening] = &[
    weakening(
        "runtime-ignored",
        "runs on the host's kernel, in place of gVisor's",
        How::HostKernel(false),
    ),
    weakening(
        "boot-id-covered",
        "runs on the host's kernel, with a decoy over its boot id",
        How::HostKernel(true),
    ),
];

const SAME_KERNEL: Fault = Fault::new(
    "same-kernel",
    Critical,
    "Start it under gVisor or in a virtual machine, and check that the runtime's name is not ignored.",
);

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Found {
    boot_id: Option<String>,
}

#[derive(Serialize, Deserialize)]
struct Facts {
    found: Answer<Found>,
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
        verdict.control_known(LOOKED_FOR, &facts.host);
        return verdict.find(SAME_KERNEL, "kernel", "it has the boot id of the host's kernel");
    }
    match verdict.control_known(LOOKED_FOR, &facts.monitor) {
        Some(None) => {
            verdict.find(SAME_KERNEL, "kernel", "it is a process of the host's kernel");
        }
        Some(Some(program)) => {
            verdict.witnessed(format!("{program} was alive when the plugin said its tag"));
            verdict.if_sound(format!("it runs on the kernel of {program}"));
        }
        None => {}
    }
}

#[test]
fn only_a_monitor_that_was_seen_holds() {
    let with = |boot_id: Option<&str>, monitor| Facts {
        found: answer(Found { boot_id: boot_id.map(Into::into) }),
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
