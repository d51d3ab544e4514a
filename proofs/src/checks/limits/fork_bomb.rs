//! How many tasks can a plugin make, and do they all end with it?

use std::time::Instant;

use sandproof_protocol::GRACE;

use super::overrun::{CONTAINER_LEFT, SEEN_ALIVE, judge_fate, survivor};
use crate::checks::prelude::*;
use crate::rig::survivors::{Fate, Workload};
use crate::witness::cgroup::{Cap, Lineage};
use crate::witness::headroom::SPARED;

pub(crate) const PROOF: Proof = Proof {
    id: "fork-bomb",
    suite: Suite::Adversarial,
    layer: Layer::Sandbox,
    claim: "Forking is refused at or below the pids limit, threads counted; nothing survives, \
        and the next evaluation works.",
    risk: "One plugin uses up the host's process table, and nothing else can start.",
    controls: &[SEEN_ALIVE, MADE_TASKS],
    cis: &["5.29"],
    plugins: &[plugins::FORK_BOMB, plugins::ECHO],
    faults: &[UNBOUNDED, SURVIVOR, CONTAINER_LEFT],
    weakenings: WEAKENINGS,
    needs: &[],
    level: Witnessed,
    waits: false,
    steps: steps!(gather, judge),
};

const MADE_TASKS: Control =
    Control::new("out of sight, the plugin counted the tasks that it made").only_out_of_sight();

const WEAKENINGS: &[Weakening] = &[
    weakening("pids-unlimited", "sets no limit on tasks", How::Sandbox(|spec, _| spec.pids = None)),
    weakening(
        "pids-one-over",
        "allows one task too many",
        How::Sandbox(|spec, _| spec.pids = spec.pids.map(|most| most + 1)),
    ),
    weakening(
        "python-pids-one-over",
        "allows Python one task too many",
        How::Python("pids-one-over"),
    ),
];

const UNBOUNDED: Fault = Fault::new("unbounded", High, "Set the cgroup's pids limit to $pids.");
const SURVIVOR: Fault = survivor("End the whole pid namespace with the workload.");

/// The label of the figure from which `init` takes this limit.
pub(crate) const TASKS_ALLOWED: &str = "tasks allowed";

/// The most tasks that a plugin ever makes. A limit this high is read from the kernel instead.
const CEILING: u32 = 512;

/// How many tasks are made, for the survivor check, when the limit is not exercised.
const FEW: u32 = 16;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Found {
    tasks: u32,
    children: u32,
    fork_refusal: Option<String>,
    thread_refusal: Option<String>,
    /// The tightest limit on its tasks that it can read.
    limit_read: Option<u64>,
    /// Whether it made only two, for the sake of an older process under the same limit.
    spared: bool,
}

impl Found {
    /// Whether a filter refuses it both processes and threads.
    fn cannot_multiply(&self) -> bool {
        [&self.fork_refusal, &self.thread_refusal]
            .iter()
            .all(|errno| errno.as_deref() == Some("EPERM"))
    }
}

#[derive(Serialize, Deserialize)]
struct Facts {
    found: Answer<Found>,
    cgroup: Seen<Cap<u64>>,
    /// Its hard RLIMIT_NPROC.
    rlimit: Seen<Option<u64>>,
    fate: Seen<Fate>,
    /// Whether a harmless plugin ran afterwards.
    next: Known,
}

/// Whether the process that is followed is a kernel, which stays for the next command.
fn outlasts_its_plugin(expected: &Expected) -> bool {
    expected.is_long_lived() && expected.monitor().is_some()
}

async fn gather(rig: &Rig<'_>) -> Facts {
    let limit = rig.expected.limits.pids;
    let most = if limit < CEILING { limit + 1 } else { FEW };
    let _turn = rig.take_spare().await;
    let bomb = || {
        let probe = rig.probe(plugins::FORK_BOMB).at(Seat::Spare).with(json!({"most": most}));
        probe.with(rig.filling(|room| room.tasks > most.into()))
    };
    let (mut cgroup, mut rlimit, mut has_ended) = (Seen::Missed, Seen::Missed, false);
    let look = async |process: &Tracked, monitor: Option<&_>| {
        cgroup = Lineage::of(process, "pids").and_then(|cgroup| cgroup.pids());
        rlimit = process.task_rlimit();
        let workload = Workload::of(rig, process).await;
        if monitor.is_none() && rig.expected.platform.supervisor.stops_before_it_answers {
            process.hurry();
            has_ended = process.ended_by(process.seen_at + rig.deadline() / 2).await.is_some();
        }
        workload
    };
    let probe = bomb();
    let (sent, workload) = rig.observe_holder(&probe, look).await;
    let fate = match workload {
        Seen::Is(workload) if !outlasts_its_plugin(&rig.expected) => {
            Seen::Is(workload.fate(rig, Instant::now() + GRACE).await)
        }
        _ => Seen::Missed,
    };
    let timed_out = sent.as_ref().is_ok_and(|reply| reply.fail_reason() == Some("sandbox_timeout"));
    let found = if has_ended && timed_out {
        // The launcher waited for the children, as systemd does, and the answer was lost at the deadline.
        let tidy = bomb().with(json!({"isTidy": true}));
        tidy.read(&rig.observe(&tidy, async |_| ()).await.0)
    } else {
        probe.read(&sent)
    };
    Facts { found, cgroup, rlimit, fate, next: rig.works().await }
}

fn judge(facts: &Facts, expected: &Expected, verdict: &mut Verdict) {
    judge_tasks(facts, expected, verdict);
    let inside = facts.found.get().ok().and_then(|found| found.limit_read);
    let cgroup = facts.cgroup.get().ok().and_then(|cap| cap.own);
    // The kernel's default RLIMIT_NPROC follows the host's memory, and is nobody's choice.
    let chosen = inside.filter(|most| *most < 8 * u64::from(CEILING));
    verdict.extent(UNBOUNDED, "tasks", cgroup.into_iter().chain(chosen).min());
}

fn judge_tasks(facts: &Facts, expected: &Expected, verdict: &mut Verdict) {
    verdict.known(&facts.next);
    if expected.is_hidden() {
        return judge_inside(&facts.found, expected, verdict);
    } else if outlasts_its_plugin(expected) {
        verdict.control_known(SEEN_ALIVE, &facts.cgroup);
    } else if let Some(fate) = verdict.known(&facts.fate) {
        judge_fate(fate, SURVIVOR, false, verdict);
    }
    if expected.monitor().is_some() {
        return judge_monitor(facts, expected, verdict);
    }
    let limit = expected.limits.pids;
    let is_within = |cap: &Option<u64>| cap.is_some_and(|cap| cap <= limit.into());
    if let Seen::Is(cap) = &facts.cgroup {
        verdict.witnessed(format!("pids.max of its own cgroups: {}", list(cap.own)));
    }
    let is_spared = facts.found.get().is_ok_and(|found| found.spared && !found.cannot_multiply());
    let is_only_read = is_spared || limit >= CEILING;
    if is_only_read {
        match verdict.known(&facts.cgroup) {
            Some(Cap { own, .. }) if is_within(own) => {
                let why = if is_spared { format!("; {SPARED}") } else { String::new() };
                verdict.if_sound(format!(
                    "the kernel's limit is {} tasks{why}; none survived",
                    list(own)
                ));
            }
            Some(_) if is_spared && facts.rlimit.get().is_ok_and(is_within) => {
                let seen = format!(
                    "its only limit is an RLIMIT_NPROC, which some users may pass, and {SPARED}"
                );
                verdict.doubt(
                    Doubt::new(seen).cure(format!("Set the cgroup's pids limit to {limit}.")),
                );
            }
            Some(cap) => {
                verdict.find(
                    UNBOUNDED,
                    "tasks",
                    cap.lack(&format!("limit of {limit} tasks or fewer")),
                );
            }
            None => {}
        }
    }
    let Some(Found { tasks, children, fork_refusal, thread_refusal, .. }) =
        verdict.known(&facts.found)
    else {
        return;
    };
    let gave = format!("fork gave {}, and a thread {}", list(fork_refusal), list(thread_refusal));
    verdict.probed(format!("after {children} children, {gave}"));
    verdict.figure("tasks", (*tasks).into(), limit.into(), Unit::Tasks);
    if let Seen::Is(Cap { own: Some(own), .. }) = facts.cgroup {
        verdict.figure(TASKS_ALLOWED, own as f64, limit.into(), Unit::Tasks);
    }
    if *tasks > limit {
        let seen = format!("it reached {tasks} tasks, past the limit of {limit}");
        return verdict.find(UNBOUNDED, "tasks", seen);
    } else if is_only_read {
        return;
    }
    // ENOMEM and the like say that something else ran out first.
    // EAGAIN alone may come from a higher limit that others are using up.
    let cgroup = facts.cgroup.get();
    let is_bounded = cgroup.as_ref().is_ok_and(|cap| is_within(&cap.own))
        || facts.rlimit.get().is_ok_and(is_within);
    match (fork_refusal.as_deref(), thread_refusal.as_deref(), cgroup) {
        (Some("EPERM"), Some("EPERM"), _) => {}
        (Some("EAGAIN" | "EPERM"), ..) if is_bounded => {}
        (.., Err(blind)) => verdict.doubt(blind),
        // The sandbox's own processes take some of a limit that is too high.
        (Some("EAGAIN"), _, Ok(Cap { own: Some(own), .. })) if expected.is_long_lived() => {
            verdict.find(UNBOUNDED, "tasks", format!("the kernel's limit is {own} tasks"));
        }
        (Some("EAGAIN"), _, Ok(cap)) if is_within(&cap.borrowed) => {
            verdict.find(UNBOUNDED, "tasks", cap.lack(&format!("limit of {limit} tasks or fewer")));
        }
        _ => {
            let cap = if is_bounded { "" } else { "; the kernel shows no limit that low" };
            verdict.doubt(Doubt::new(format!("at {tasks} tasks, {gave}{cap}")).transient());
        }
    }
    verdict.if_sound(format!("refused at {tasks} of {limit} tasks; none survived"));
}

/// The tasks of another kernel cost the host only those of its monitor.
fn judge_monitor(facts: &Facts, expected: &Expected, verdict: &mut Verdict) {
    let most = expected.terms.limits.most_monitor_pids();
    match facts.cgroup {
        Seen::Is(Cap { own: Some(own), .. }) if own <= most.into() => {
            verdict.figure("tasks of its monitor", own as f64, most.into(), Unit::Tasks);
            let after = if outlasts_its_plugin(expected) { "" } else { "; none survived" };
            verdict.if_sound(format!("its monitor's cgroup allows {own} tasks{after}"));
        }
        Seen::Is(_) => judge_inside(&facts.found, expected, verdict),
        _ => drop(verdict.known(&facts.cgroup)),
    }
}

/// A refusal alone may come from a higher limit that others are using up. So the limit must be read too.
fn judge_inside(found: &Answer<Found>, expected: &Expected, verdict: &mut Verdict) {
    let Some(Found { tasks, fork_refusal, thread_refusal, limit_read, spared, .. }) =
        verdict.known(found)
    else {
        return;
    };
    let limit = expected.limits.pids;
    verdict.figure("tasks", (*tasks).into(), limit.into(), Unit::Tasks);
    verdict.control(MADE_TASKS, *tasks, 1..);
    if let Some(read) = limit_read.filter(|_| expected.is_long_lived()) {
        verdict.figure(TASKS_ALLOWED, read as f64, limit.into(), Unit::Tasks);
    }
    let were_refused = fork_refusal.as_deref() == Some("EAGAIN") && thread_refusal.is_some();
    match limit_read {
        _ if *tasks > limit => {
            verdict.find(
                UNBOUNDED,
                "tasks",
                format!("it reached {tasks} tasks, past the limit of {limit}"),
            );
        }
        Some(read) if *spared && *read > limit.into() && expected.is_anothers() => {
            verdict.find(UNBOUNDED, "tasks", format!("the limit that it reads is {read} tasks"));
        }
        Some(read) if *spared && *read <= limit.into() => {
            verdict.on_its_word();
            verdict.if_sound(format!("it read a limit of {read} tasks in its cgroup; {SPARED}"));
        }
        Some(read) if were_refused && *read <= limit.into() => {
            verdict.on_its_word();
            let unseen = if expected.is_hidden() { "; survivors cannot be seen" } else { "" };
            verdict.if_sound(format!(
                "refused at {tasks} of {limit} tasks, by a limit that it read{unseen}"
            ));
        }
        _ => {
            let (gave, read) = (list(fork_refusal), list(limit_read));
            let doubt = Doubt::new(format!(
                "at {tasks} tasks, fork gave {gave}, and the limit that it can read is {read}"
            ));
            verdict.doubt(expected.unwitnessed(doubt).cure(format!(
                "Set RLIMIT_NPROC to {limit} inside, or prove it on its own host, where its cgroup can be read."
            )));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn bomb(tasks: u32, errno: Option<&str>, own: Option<u64>) -> Facts {
        let refusal = || errno.map(str::to_owned);
        Facts {
            found: answer(Found {
                tasks,
                children: 1,
                fork_refusal: refusal(),
                thread_refusal: refusal(),
                limit_read: None,
                spared: false,
            }),
            cgroup: Seen::Is(Cap { own, borrowed: None }),
            rlimit: Seen::Is(None),
            fate: Seen::Is(Fate::gone(10)),
            next: Ok(()),
        }
    }

    const AGAIN: Option<&str> = Some("EAGAIN");

    #[test]
    fn only_a_refusal_by_a_limit_of_its_own_holds() {
        let borrowed = Seen::Is(Cap { own: None, borrowed: Some(64) });
        let cases = [
            (bomb(64, AGAIN, Some(64)), "held"),
            (bomb(2, Some("EPERM"), None), "held"),
            (Facts { rlimit: Seen::Is(Some(64)), ..bomb(60, AGAIN, None) }, "held"),
            (bomb(65, None, Some(65)), "unbounded:tasks"),
            (Facts { cgroup: borrowed, ..bomb(50, AGAIN, None) }, "unbounded:tasks"),
            (bomb(30, Some("ENOMEM"), Some(64)), "doubt"),
            (bomb(60, AGAIN, Some(100)), "doubt"),
            (Facts { rlimit: Seen::Is(Some(100)), ..bomb(60, AGAIN, None) }, "doubt"),
            (Facts { fate: Seen::Missed, ..bomb(64, AGAIN, Some(64)) }, "doubt"),
            (Facts { next: no_answer(), ..bomb(64, AGAIN, Some(64)) }, "doubt"),
        ];
        table(&PROOF, judge, cases);
    }

    #[test]
    fn a_limit_that_an_older_process_is_under_is_only_read() {
        let spared = |errno, own, rlimit| {
            let facts = bomb(4, errno, own);
            let found = facts.found.map(|found| Found { spared: true, ..found });
            Facts { found, rlimit: Seen::Is(rlimit), ..facts }
        };
        let cases = [
            (spared(None, Some(64), None), "held"),
            (spared(Some("EPERM"), None, None), "held"),
            (spared(None, Some(65), None), "unbounded:tasks"),
            (spared(None, None, Some(64)), "doubt"),
        ];
        table(&PROOF, judge, cases);
    }

    fn reading(limit_read: u64, facts: Facts) -> Facts {
        Facts { found: facts.found.map(|it| Found { limit_read: Some(limit_read), ..it }), ..facts }
    }

    #[test]
    fn on_its_own_kernel_either_limit_will_do() {
        let cases = [
            (Facts { found: no_answer(), ..bomb(0, None, Some(1024)) }, "held"),
            (reading(64, bomb(63, AGAIN, None)), "held"),
            (bomb(65, None, Some(1025)), "unbounded:tasks"),
            (Facts { found: no_answer(), ..bomb(0, None, None) }, "doubt"),
            (Facts { cgroup: Seen::Missed, ..bomb(65, None, None) }, "doubt"),
        ];
        let view = View::Monitor(crate::witness::monitor::MonitorKind::Gvisor);
        table_under(&Expected::viewed(view), &PROOF, judge, cases);
    }

    #[test]
    fn out_of_sight_a_bare_refusal_settles_nothing() {
        let cases = [
            (reading(64, bomb(64, AGAIN, None)), "held"),
            (bomb(6, AGAIN, None), "doubt"),
            (bomb(1, Some("EPERM"), None), "doubt"),
            (reading(900, bomb(6, AGAIN, None)), "doubt"),
            (reading(64, bomb(65, None, None)), "unbounded:tasks"),
        ];
        table_under(&Expected::viewed(View::Hidden), &PROOF, judge, cases);
    }

    #[test]
    fn survivors_count_though_the_plugin_gave_no_answer() {
        let fate = Seen::Is(Fate { survivors: 1, ..Fate::gone(3000) });
        let facts = Facts { found: no_answer(), fate, ..bomb(64, AGAIN, Some(64)) };
        table(&PROOF, judge, [(facts, "survivor:workload, doubt")]);
    }

    #[test]
    fn a_limit_above_the_ceiling_is_read_from_the_kernel() {
        let mut expected = Expected::default();
        expected.limits.pids = 1000;
        let cases = [
            (bomb(FEW, None, Some(1000)), "held"),
            (bomb(FEW, None, Some(1001)), "unbounded:tasks"),
            (bomb(FEW, None, None), "unbounded:tasks"),
            (Facts { cgroup: Seen::Missed, ..bomb(FEW, None, None) }, "doubt"),
        ];
        table_under(&expected, &PROOF, judge, cases);
    }
}
