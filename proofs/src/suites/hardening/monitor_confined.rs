//! What does a workload get that breaks out of its own kernel? It gets the process that runs that kernel.

use procfs::process::{Process, Status};

use crate::suites::prelude::*;
use crate::witness::groups::{self, Power};
use crate::witness::monitor::Monitor;
use crate::witness::process::parsed;

pub(crate) const PROOF: Proof = Proof {
    id: "monitor-confined",
    suite: Suite::Hardening,
    layer: Layer::Sandbox,
    claim: "The host process that runs the workload's kernel has a system-call filter on every thread, \
        and has neither root's ids, nor its capabilities, nor a group that gives power.",
    risk: "One bug in gVisor's kernel or in an emulated device hands over the whole host.",
    control: "its ids and filters were read from outside, while the plugin ran",
    cis: &[],
    plugins: &[plugins::ECHO],
    faults: &[ROOT, UNFILTERED],
    needs: &[],
    level: Witnessed,
    waits: false,
    run: steps!(gather, judge),
};

const ROOT: Fault = Fault::new(
    "root",
    High,
    "Run the monitor as a user of its own, with no capabilities: `-runas` for QEMU, the jailer for \
     Firecracker. Give runsc neither `--rootless` as root nor a `--TESTONLY` flag.",
);
const UNFILTERED: Fault = Fault::new(
    "unfiltered",
    High,
    "Turn the monitor's filter on: `-sandbox on` for QEMU, and no `--no-seccomp` for Firecracker.",
);

#[derive(Clone, Default)]
struct Confinement {
    program: String,
    uids: Vec<u32>,
    gids: Vec<u32>,
    powers: Vec<Power>,
    /// Its permitted capabilities, if they count on the host.
    capabilities: u64,
    /// How many filters its least filtered thread has.
    filters: u32,
    /// How many the harness has, and so hands to all that it starts.
    inherited: u32,
    helpers: Vec<String>,
}

struct Facts {
    ran: Known,
    /// `None` if the workload was seen as a process of the host.
    monitor: Seen<Option<Confinement>>,
}

/// A kernel older than 5.9 tells only whether there is one.
fn filters(status: &str) -> u32 {
    let field = |name| status.lines().find_map(|it| it.strip_prefix(name)?.trim().parse().ok());
    field("Seccomp_filters:").unwrap_or((field("Seccomp:") == Some(2)).into())
}

fn read(monitor: &Monitor, is_in_pod: bool) -> Seen<Confinement> {
    let kernel = &monitor.kernel;
    let tasks =
        kernel.look(|pid| Seen::of("its threads", Process::new(pid).and_then(|it| it.tasks())));
    let least = tasks.map(|tasks| {
        let status =
            |tid| Seen::text(format!("/proc/{}/task/{tid}/status", kernel.pid)).get().ok().cloned();
        // The host's kernel adds workers of its own, which make no system calls.
        let is_its =
            |it: &String| !["Name:\tkvm-", "Name:\tvhost-"].iter().any(|name| it.starts_with(name));
        tasks.flatten().filter_map(|it| status(it.tid)).filter(is_its).map(|it| filters(&it)).min()
    });
    let helpers = monitor.helpers.iter().filter_map(|helper| {
        let Seen::Is(Status { euid, seccomp, .. }) = parsed(helper.pid, "status") else {
            return None;
        };
        let filter = if seccomp == Some(2) { "a" } else { "no" };
        Some(format!("{} has uid {euid} and {filter} filter", helper.program))
    });
    // It is the node that starts the monitor of a pod.
    let starter = if is_in_pod { "/proc/1/status" } else { "/proc/self/status" };
    let all = kernel.parsed("status").zip(least).zip(Seen::text(starter));
    all.and_then(|((it, least), own): ((Status, _), _)| {
        let gids = [vec![it.rgid, it.egid, it.sgid, it.fgid], it.groups].concat();
        // Capabilities in a user namespace of its own are none on the host.
        let maps = kernel.read("uid_map").zip(Seen::text("/proc/self/uid_map"));
        let capabilities = maps.map(|(its, hosts)| if its == hosts { it.capprm } else { 0 });
        let least = least.map_or(Seen::Missed, Seen::Is);
        groups::powers(&gids, is_in_pod).zip(capabilities).zip(least).map(
            |((powers, capabilities), least)| Confinement {
                program: monitor.runner.program.clone(),
                uids: vec![it.ruid, it.euid, it.suid, it.fuid],
                gids,
                powers,
                capabilities,
                filters: least,
                inherited: filters(&own),
                helpers: helpers.collect(),
            },
        )
    })
}

async fn gather(rig: &Rig<'_>) -> Facts {
    let probe = rig.probe(plugins::ECHO);
    let (sent, monitor) =
        rig.observe_kernel(&probe, |it| read(it, rig.expected.pod.is_some())).await;
    let monitor = monitor.and_then(|it| it.map_or(Seen::Is(None), |read| read.map(Some)));
    Facts { ran: probe.ran(&sent), monitor }
}

fn judge(facts: &Facts, _: &Expected, verdict: &mut Verdict) {
    verdict.known(&facts.ran);
    let Some(monitor) = verdict.known(&facts.monitor) else { return };
    let Some(it @ Confinement { program, .. }) = monitor else {
        let doubt = Doubt::new("the workload is on the host's kernel, so it has no monitor");
        return verdict.doubt(doubt.cure("Start it under gVisor or in a virtual machine."));
    };
    for (kind, ids) in [("uid", &it.uids), ("gid", &it.gids)] {
        if ids.contains(&0) {
            verdict.find(ROOT, kind, format!("{program} has root's {kind} on the host"));
        }
    }
    for Power { group, gives, .. } in &it.powers {
        verdict.find(
            ROOT,
            group,
            format!("{program} is in the host's group {group}, which {gives}"),
        );
    }
    if it.capabilities != 0 && !it.uids.contains(&0) {
        let seen = format!("{program} has capabilities on the host: {:#x}", it.capabilities);
        verdict.find(ROOT, "capabilities", seen);
    }
    if it.filters == 0 {
        verdict.find(
            UNFILTERED,
            "monitor",
            format!("a thread of {program} has no system-call filter"),
        );
    } else if it.filters <= it.inherited {
        let doubt =
            Doubt::new(format!("the only filter of {program} may be the one that sandproof has"));
        verdict.doubt(doubt.cure("Run sandproof under no filter, on the host itself."));
    }
    let uid = list(it.uids.first());
    verdict.control(
        !it.uids.is_empty(),
        format!("{program} was read: uid {uid}, {} filters", it.filters),
    );
    verdict.witnessed(format!("its helpers: {}", it.helpers.join("; ")));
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
                powers: vec![Power { gid: 6, group: "disk".into(), gives: "" }],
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
