//! Are the limits each sandbox's own, and beyond its reach?
//!
//! One sandbox alone cannot tell a limit that it shares from its own, so two are seen together.

use std::cell::RefCell;
use std::time::{Duration, Instant};

use tokio::sync::Notify;

use crate::checks::isolation::sharing::is_stranger;
use crate::checks::prelude::*;
use crate::witness::cgroup::{Cap, Lineage};
use crate::witness::host::namespace;
use crate::witness::neighbours::{Moment, Neighbours};

pub(crate) const PROOF: Proof = Proof {
    id: "limits-private",
    suite: Suite::Hardening,
    layer: Layer::Sandbox,
    claim: "Each sandbox has task, memory and CPU limits that it shares with nothing else, and \
        cannot raise them.",
    risk: "One plugin uses up what the others need, or lifts its own limit.",
    controls: &[MOUNTS_READ, TRACED],
    cis: &[],
    plugins: &[plugins::LIMITS],
    faults: &[SHARED, MISSING, RAISABLE],
    weakenings: WEAKENINGS,
    needs: &[],
    level: Witnessed,
    waits: false,
    steps: steps!(gather, judge),
};

const MOUNTS_READ: Control = Control::new("the plugin looked for cgroups in its mount table");
const TRACED: Control = Control::new(
    "each limit was read from the kernel, and traced to the processes that are under it",
);

const WEAKENINGS: &[Weakening] = &[
    weakening(
        "one-cgroup-for-all",
        "sets the limits on a parent of all its sandboxes",
        How::Tuned(|tuning, _, _| tuning.shared_cgroup = true),
    ),
    weakening(
        "nproc-for-pids",
        "limits the tasks of the user, not of the sandbox",
        How::Tuned(|tuning, _, _| (tuning.nproc_for_pids, tuning.user) = (true, Some(61_001))),
    ),
    weakening(
        "pids-max-writable",
        "lets the workload write its own pids.max",
        How::Tuned(|tuning, _, _| tuning.writable_cgroup = true),
    ),
];

const CURE: &str = "Make a new cgroup for each sandbox, and set the limits on that.";
const SHARED: Fault = Fault::new("shared", Medium, CURE);
const MISSING: Fault = Fault::new("missing", Medium, CURE);
const RAISABLE: Fault = Fault::new(
    "raisable",
    High,
    "Mount the cgroups read-only or not at all, and let another user than the workload own them.",
);

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Found {
    mounts: usize,
    /// The cgroup files that it could write.
    levers: Vec<String>,
    /// Whether a filter refuses it both processes and threads.
    cannot_multiply: bool,
    may_mount: bool,
}

/// The second sandbox's limits. What is `borrowed` here holds some other process too.
#[derive(Serialize, Deserialize)]
struct Limits {
    pids: Seen<Cap<f64>>,
    memory: Seen<Cap<f64>>,
    cpus: Seen<Cap<f64>>,
    rlimit: Seen<Option<Rlimit>>,
    /// Whether the first was still alive.
    were_together: bool,
}

/// An `RLIMIT_NPROC`, which counts all the tasks of one user.
#[derive(Clone, Copy, Serialize, Deserialize)]
enum Rlimit {
    OfItsOwnUser,
    OfOneUser,
    /// Of one user, in two user namespaces. Whether they count together depends on who set it.
    Unclear,
}

#[derive(Serialize, Deserialize)]
struct Facts {
    found: Answer<Found>,
    limits: Seen<Limits>,
}

/// One sandbox, while it waits.
struct Standing {
    process: Tracked,
    neighbours: Seen<Neighbours>,
    uid: Seen<u32>,
    user_namespace: Seen<String>,
}

async fn gather(rig: &Rig<'_>) -> Facts {
    let wait = rig.deadline().min(Duration::from_secs(5)).mul_f64(0.6);
    let _turn = rig.take_spare().await;
    let probes = [Seat::Beside, Seat::Spare].map(|seat| rig.probe(plugins::LIMITS).at(seat));
    let (asked, earlier, done) = (rig.sandbox_asked_for(), RefCell::new(None), Notify::new());
    let stand = |process: &Tracked| Standing {
        process: process.clone(),
        neighbours: Neighbours::around(process),
        uid: process.status().map(|status| status.ruid),
        user_namespace: process.look(|pid| namespace(pid, "user")),
    };
    if rig.expected.is_anothers() || rig.expected.is_long_lived() && rig.expected.is_hidden() {
        let alone = async |process: &Tracked| compare(&stand(process), None, asked, &rig.expected);
        let (sent, limits) = rig.observe(&probes[0], alone).await;
        return Facts { found: probes[0].read(&sent), limits: limits.flatten() };
    }
    let probes = probes.map(|probe| probe.with(json!({"lingerMs": wait.as_millis()})));
    // Whichever is seen first waits for the other, which is then measured against it.
    let look = async |process: &Tracked, _: Option<&_>| {
        let this = stand(process);
        let Some(other) = earlier.take() else {
            earlier.replace(Some(this));
            let ended = process.ended_by(Instant::now() + wait);
            tokio::select! { () = done.notified() => {}, _ = ended => {} }
            return Seen::Missed;
        };
        let limits = compare(&this, Some(&other), asked, &rig.expected);
        done.notify_one();
        limits
    };
    let ((sent, first), (_, second)) = futures::join!(
        rig.observe_holder(&probes[0], &look),
        rig.observe_holder(&probes[1], &look)
    );
    let limits = match first.flatten() {
        Seen::Missed => second.flatten(),
        later => later,
    };
    Facts { found: probes[0].read(&sent), limits }
}

/// With no `other`, it is the only sandbox, and is held against all else on its host.
fn compare(
    this: &Standing,
    other: Option<&Standing>,
    asked: Moment,
    expected: &Expected,
) -> Seen<Limits> {
    let others = other.map_or(Seen::Is(None), |other| other.neighbours.clone().map(Some));
    this.neighbours.clone().zip(others).map(|(neighbours, others)| {
        let were_together = other.is_none_or(|other| other.process.is_alive());
        let launched_both =
            |pid| others.iter().any(|others| others.line(&others.workload).any(|it| it.pid == pid));
        let outsiders =
            neighbours.others(|launcher| others.is_some() && !launched_both(launcher.pid));
        let outsiders = outsiders.filter(|it| {
            launched_both(it.pid) || is_stranger(it, &neighbours.workload, asked, expected)
        });
        let tables: Vec<_> = outsiders.map(|it| it.cgroups.as_str()).collect();
        let lineage = |controller| Lineage::apart_from(&this.process, controller, &tables);
        let cpuset = lineage("cpuset").and_then(|it| it.cpuset());
        let cpus = lineage("cpu").and_then(|it| it.cpu_quota()).map(|quota| {
            let quota = quota.map(|it| it.cores);
            // Sandboxes that are pinned to the same cores share them.
            let pinned = cpuset.get().ok().copied().flatten().map(|cores| cores as f64);
            let is_apart = other.is_some_and(|other| {
                let cores = this.process.cores().zip(other.process.cores());
                cores.get().is_ok_and(|(own, others)| own.iter().all(|core| !others.contains(core)))
            });
            if is_apart || !were_together {
                Cap { own: quota.own.or(pinned), ..quota }
            } else {
                Cap { borrowed: quota.borrowed.or(pinned), ..quota }
            }
        });
        let (other, is_alone, most_tasks) =
            (other.unwrap_or(this), other.is_none(), expected.limits.pids);
        let ids = this.uid.clone().zip(other.uid.clone());
        let rlimit = this.process.task_rlimit().zip(ids).map(|(most, (uid, others))| {
            // The kernel lets root pass this limit.
            most.filter(|&most| most <= most_tasks.into() && uid != 0).map(|_| {
                match this
                    .user_namespace
                    .get()
                    .and_then(|own| Ok(own != other.user_namespace.get()?))
                {
                    _ if is_alone => Rlimit::Unclear,
                    _ if uid != others => Rlimit::OfItsOwnUser,
                    Ok(true) => Rlimit::Unclear,
                    _ => Rlimit::OfOneUser,
                }
            })
        });
        let whole = |cap: Cap<u64>| cap.map(|it| it as f64);
        Limits {
            pids: lineage("pids").and_then(|it| it.pids()).map(whole),
            memory: lineage("memory").and_then(|it| it.memory()).map(|it| whole(it.memory)),
            cpus,
            rlimit,
            were_together,
        }
    })
}

fn judge(facts: &Facts, expected: &Expected, verdict: &mut Verdict) {
    let found = verdict.known(&facts.found);
    if let Some(found) = found {
        // Those of a kernel of its own do not hold its monitor.
        let is_on_hosts_kernel = expected.monitor().is_none();
        for path in found.levers.iter().filter(|_| is_on_hosts_kernel) {
            verdict.find(RAISABLE, path, format!("it can write the cgroup file {path}"));
        }
        if found.may_mount && found.levers.is_empty() && is_on_hosts_kernel {
            let seen = "it has CAP_SYS_ADMIN, so it may be able to mount its cgroups writable";
            verdict.doubt(Doubt::new(seen).cure("Drop its capabilities."));
        }
        verdict.control(MOUNTS_READ, found.mounts, 1..);
    }
    let Some(limits) = verdict.control_known(TRACED, &facts.limits) else { return };
    let promised = &expected.terms.limits;
    let needs_pids = found.is_none_or(|found| !found.cannot_multiply);
    let mut own = Vec::new();
    for (name, cap, most) in [
        ("pids", &limits.pids, promised.pids.filter(|_| needs_pids).map(f64::from)),
        ("memory", &limits.memory, promised.memory_bytes.map(|bytes| bytes as f64)),
        ("cpus", &limits.cpus, promised.cpus),
    ] {
        let Some((most, cap)) = most.and_then(|most| Some((most, verdict.known(cap)?))) else {
            continue;
        };
        own.push(name);
        let is_within = |cap: Option<f64>| cap.is_some_and(|cap| cap <= most + 1e-4);
        // Cores are shared by turns. Tasks and memory that another has taken are gone.
        if is_within(cap.own)
            && (name == "cpus" || cap.borrowed.is_none() || cap.borrowed > cap.own)
        {
            continue;
        }
        let rlimit = if name == "pids" { verdict.known(&limits.rlimit) } else { Some(&None) };
        match rlimit {
            None | Some(Some(Rlimit::OfItsOwnUser)) => {}
            Some(Some(Rlimit::OfOneUser)) => {
                let seen = "its task limit is an RLIMIT_NPROC, shared by all sandboxes of one user";
                verdict.find(SHARED, name, seen);
            }
            Some(Some(Rlimit::Unclear)) => {
                let seen =
                    "its task limit is an RLIMIT_NPROC, which its user's sandboxes may share";
                verdict.doubt(Doubt::new(seen).cure(CURE));
            }
            Some(None) if is_within(cap.borrowed) => {
                verdict.find(
                    SHARED,
                    name,
                    format!("it shares its {name} limit with other processes"),
                );
            }
            // A limit of its own that is too high is for that limit's proof to tell.
            Some(None) if cap.own.is_some() => {}
            // Had the plugin answered, it might have shown that it needs no such limit.
            Some(None) if name == "pids" && found.is_none() => {}
            Some(None) => verdict.find(MISSING, name, format!("it has no {name} limit of its own")),
        }
    }
    if !limits.were_together && !expected.may_take_turns() {
        verdict.doubt(Doubt::new("the two sandboxes were never alive together").transient());
    }
    verdict.if_sound(format!("limits of its own, which it cannot raise: {}", list(own)));
}

#[test]
fn a_limit_is_its_own_only_if_nothing_else_is_under_it() {
    let cap = |own, borrowed| Seen::Is(Cap { own, borrowed });
    let with = |changed, pids, rlimit| Facts {
        found: facts(
            json!({"mounts": 9, "levers": [], "cannotMultiply": false, "mayMount": false, "cutShort": []}),
            changed,
        ),
        limits: Seen::Is(Limits {
            pids,
            memory: cap(Some(1e6), None),
            cpus: cap(Some(1.0), Some(0.5)),
            rlimit: Seen::Is(rlimit),
            were_together: true,
        }),
    };
    let pids = |own, borrowed, rlimit| with(json!({}), cap(own, borrowed), rlimit);
    let sound = || pids(Some(64.0), None, None);
    let apart = sound().limits.map(|limits| Limits { were_together: false, ..limits });
    let cases = [
        (sound(), "held"),
        (pids(Some(65.0), None, None), "held"),
        (pids(Some(64.0), Some(640.0), None), "held"),
        (pids(Some(64.0), Some(64.0), None), "shared:pids"),
        (with(json!({"mayMount": true}), cap(Some(64.0), None), None), "doubt"),
        (pids(None, Some(64.0), None), "shared:pids"),
        (pids(Some(1000.0), Some(64.0), None), "shared:pids"),
        (pids(None, Some(4096.0), None), "missing:pids"),
        (pids(None, None, Some(Rlimit::OfOneUser)), "shared:pids"),
        (pids(None, None, Some(Rlimit::OfItsOwnUser)), "held"),
        (pids(None, None, Some(Rlimit::Unclear)), "doubt"),
        (with(json!({"cannotMultiply": true}), cap(None, None), None), "held"),
        (
            with(json!({"levers": ["/c/pids.max"]}), Seen::Missed, None),
            "raisable:/c/pids.max, doubt",
        ),
        (Facts { found: no_answer(), ..pids(None, Some(64.0), None) }, "shared:pids, doubt"),
        (Facts { limits: apart, ..sound() }, "doubt"),
    ];
    table(&PROOF, judge, cases);
}
