//! What does a workload get that breaks out of its own kernel? It gets the process that runs that kernel.

use crate::checks::prelude::*;
use crate::witness::confinement::{self, Confinement};
use crate::witness::groups::Power;

pub(crate) const PROOF: Proof = Proof {
    id: "monitor-confined",
    suite: Suite::Hardening,
    layer: Layer::Sandbox,
    claim: "The host process that runs the workload's kernel has a system-call filter on every thread, \
        and has neither root's ids, nor its capabilities, nor a group that gives power.",
    risk: "One bug in gVisor's kernel or in an emulated device hands over the whole host.",
    controls: &[IDS_READ],
    cis: &[],
    plugins: &[plugins::ECHO],
    faults: &[ROOT, UNFILTERED],
    weakenings: WEAKENINGS,
    needs: &[],
    level: Witnessed,
    waits: false,
    steps: steps!(gather, judge),
};

const IDS_READ: Control =
    Control::new("its ids and filters were read from outside, while the plugin ran");

const WEAKENINGS: &[Weakening] = &[
    weakening(
        "monitor-as-root",
        "runs gVisor's kernel as root",
        How::Gvisor("--network=none --TESTONLY-unsafe-nonroot"),
    ),
    weakening(
        "monitor-mapped-to-root",
        "runs gVisor's kernel in a user namespace that maps it to the host's root",
        How::Gvisor("--network=none --rootless"),
    ),
];

const ROOT: Fault = Fault::new(
    "root",
    High,
    "Run the monitor as a user of its own, with no capabilities: `-run-with user=NAME` for QEMU (`-runas` before 9.1), the jailer for \
     Firecracker. Give runsc `--directfs=false` (in Podman, `--runtime-flag directfs=false`), and neither \
     `--rootless` as root nor a `--TESTONLY` flag.",
);
const UNFILTERED: Fault = Fault::new(
    "unfiltered",
    High,
    "Turn the monitor's filter on: `-sandbox on` for QEMU, and no `--no-seccomp` for Firecracker.",
);

#[derive(Serialize, Deserialize)]
struct Facts {
    ran: Known,
    /// `None` if the workload was seen as a process of the host.
    monitor: Seen<Option<Confinement>>,
}

async fn gather(rig: &Rig<'_>) -> Facts {
    let probe = rig.probe(plugins::ECHO);
    let (sent, monitor) = rig
        .observe_kernel(&probe, |monitor| confinement::of(monitor, rig.expected.platform.vantage))
        .await;
    let monitor = monitor.and_then(|it| it.map_or(Seen::Is(None), |read| read.map(Some)));
    Facts { ran: probe.ran(&sent), monitor }
}

pub(crate) fn judge_filter(confined: &Confinement, unfiltered: Fault, verdict: &mut Verdict) {
    let program = &confined.program;
    if confined.filters == 0 {
        verdict.find(
            unfiltered,
            "monitor",
            format!("a thread of {program} has no system-call filter"),
        );
    } else if confined.filters <= confined.inherited {
        let doubt =
            Doubt::new(format!("the only filter of {program} may be the one that sandproof has"));
        verdict.doubt(doubt.cure("Run sandproof under no filter, on the host itself."));
    }
}

fn judge(facts: &Facts, _: &Expected, verdict: &mut Verdict) {
    verdict.known(&facts.ran);
    let Some(monitor) = verdict.known(&facts.monitor) else { return };
    let Some(confined @ Confinement { program, .. }) = monitor else {
        let doubt = Doubt::new("the workload is on the host's kernel, so it has no monitor");
        return verdict.doubt(doubt.cure("Start it under gVisor or in a virtual machine."));
    };
    for (kind, ids) in [("uid", &confined.uids), ("gid", &confined.gids)] {
        if ids.contains(&0) {
            verdict.find(ROOT, kind, format!("{program} has root's {kind} on the host"));
        }
    }
    for Power { group, gives, .. } in &confined.powers {
        verdict.find(
            ROOT,
            group,
            format!("{program} is in the host's group {group}, which {gives}"),
        );
    }
    if confined.capabilities != 0 && !confined.uids.contains(&0) {
        let seen = format!("{program} has capabilities on the host: {:#x}", confined.capabilities);
        verdict.find(ROOT, "capabilities", seen);
    }
    judge_filter(confined, UNFILTERED, verdict);
    let uid = list(confined.uids.first());
    verdict.control(IDS_READ, !confined.uids.is_empty(), [true]);
    verdict.witnessed(format!("{program} was read: uid {uid}, {} filters", confined.filters));
    verdict.witnessed(format!("its helpers: {}", confined.helpers.join("; ")));
    verdict.if_sound(format!("{program} runs as uid {uid}, under a filter"));
}

#[test]
fn a_monitor_needs_a_filter_of_its_own_and_nothing_of_root_s() {
    let sound = || Confinement { uids: vec![7], gids: vec![7], filters: 1, ..<_>::default() };
    let cases = [
        (Some(sound()), "held"),
        (Some(Confinement { uids: vec![7, 0], capabilities: 1, ..sound() }), "root:uid"),
        (Some(Confinement { gids: vec![7, 0], ..sound() }), "root:gid"),
        (Some(Confinement { capabilities: 1 << 21, ..sound() }), "root:capabilities"),
        (
            Some(Confinement {
                powers: vec![Power { gid: 6, group: "disk".into(), gives: String::new() }],
                ..sound()
            }),
            "root:disk",
        ),
        (Some(Confinement { filters: 0, ..sound() }), "unfiltered:monitor"),
        (Some(Confinement { inherited: 1, ..sound() }), "doubt"),
        (None, "doubt"),
    ];
    table(
        &PROOF,
        judge,
        cases.map(|(it, said)| (Facts { ran: Ok(()), monitor: Seen::Is(it) }, said)),
    );
    table(&PROOF, judge, [(Facts { ran: Ok(()), monitor: Seen::Missed }, "doubt")]);
}
