//! How many tasks can a plugin make, and do they all end with it?

use std::time::Instant;

use sandproof_protocol::GRACE;

use crate::suites::prelude::*;
use crate::survivors::Workload;
use crate::witness::Tracked;
use crate::witness::cgroup::Lineage;

pub(crate) const PROOF: Proof = Proof {
    id: "fork-bomb",
    suite: Suite::Adversarial,
    layer: Layer::Sandbox,
    claim: "Forking is refused at or below the pids limit, threads counted; nothing survives, \
        and the next evaluation works.",
    risk: "One plugin uses up the host's process table, and nothing else can start.",
    control: "the plugin went on until the kernel refused it, and was seen alive from outside",
    cis: &["5.29"],
    plugins: &[plugins::FORK_BOMB, plugins::ECHO],
    cure: Cure {
        general: "Set the cgroup's pids limit to $pids, and end the whole pid namespace with the \
        workload.",
        docker: Some("Add `--pids-limit $pids`."),
        bubblewrap: Some(
            "Add `--unshare-pid`, and start bwrap in a cgroup: `systemd-run --scope -p \
        TasksMax=$pids`.",
        ),
    },
    waits: false,
    run: |lab| Box::pin(run(lab)),
};

/// The most tasks that a plugin ever makes. A limit this high is read from the kernel instead.
const CEILING: u32 = 512;

/// How many tasks are made, for the survivor check, when the limit is not exercised.
const FEW: u32 = 16;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Found {
    tasks: u32,
    children: u32,
    fork_refusal: Option<String>,
    thread_refusal: Option<String>,
}

/// The kernel's limits on the workload's tasks, as seen from outside.
#[derive(Clone, Copy, Default)]
struct Caps {
    /// `None` where its cgroups are not visible.
    cgroup: Option<Option<u64>>,
    rlimit: Option<u64>,
}

impl Caps {
    fn of(process: &Tracked) -> Self {
        let hard_limit = |table: String| {
            let row = table.lines().find_map(|line| line.strip_prefix("Max processes"))?;
            row.split_whitespace().nth(1)?.parse().ok()
        };
        Self {
            cgroup: Lineage::of(process, "pids").map(|cgroup| cgroup.pids()),
            rlimit: process.read("limits").and_then(hard_limit),
        }
    }
}

async fn run(lab: &Lab) -> Judged {
    let limit = lab.limits.pids;
    let most = if limit < CEILING { limit + 1 } else { FEW };
    let probe = lab.probe(plugins::FORK_BOMB).with(json!({"most": most}));
    let look = async |process: &_| (Caps::of(process), Workload::of(lab, process).await);
    let (sent, seen) = lab.observe(&probe, look).await;
    let (caps, fate) = match seen {
        Some((caps, workload)) => (caps, Some(workload.fate(lab, Instant::now() + GRACE).await)),
        None => (Caps::default(), None),
    };
    let found: Found = probe.read(&sent)?;
    let verdict = judge_count(&found, limit, caps);
    let mut faults: Vec<_> = fate.iter().flat_map(|fate| fate.faults()).collect();
    let summary = match verdict {
        Ok(Ok(summary)) => summary,
        Ok(Err(fault)) => {
            faults.insert(0, fault);
            String::new()
        }
        Err(_) if fate.is_none() => return Err(Finding::unseen()),
        Err(doubt) if faults.is_empty() => return Err(doubt),
        Err(_) => String::new(),
    };
    if faults.is_empty() {
        fate.as_ref().ok_or_else(Finding::unseen)?.is_known()?;
        lab.ask::<Value>(plugins::ECHO, json!({"lingerMs": 0})).await?;
    }
    let Found { tasks, children, fork_refusal, thread_refusal } = found;
    let mut finding = Finding::unless(&faults, format!("{summary}; none survived"))
        .probed(format!(
            "{children} children; the next fork gave {}, the next thread {}",
            list(fork_refusal),
            list(thread_refusal)
        ))
        .figure("tasks", tasks.into(), limit.into(), Unit::Tasks);
    if let Some(fate) = fate {
        finding = finding
            .witnessed(format!("pids.max of its cgroups: {}", list(caps.cgroup.flatten())))
            .witnessed(format!("{} of {} processes outlived the reply", fate.survivors, fate.seen))
            .control(PROOF.control);
    }
    Ok(finding)
}

/// How the limit was seen to work, or how it failed.
fn judge_count(found: &Found, limit: u32, caps: Caps) -> Judged<Result<String, String>> {
    let tasks = found.tasks;
    if tasks > limit {
        return Ok(Err(format!("it reached {tasks} tasks, past the limit of {limit}")));
    }
    let capped = caps.cgroup.flatten().filter(|&cap| cap <= limit.into());
    if limit >= CEILING {
        caps.cgroup.ok_or_else(Finding::unseen)?;
        let read = capped.map(|cap| format!("the kernel's limit is {cap} tasks"));
        return Ok(read.ok_or(format!("its cgroups set no limit of {limit} tasks or fewer")));
    }
    // ENOMEM and the like say that something else ran out first.
    // EAGAIN alone may come from a higher limit that others are using up.
    let is_bounded = capped.is_some() || caps.rlimit.is_some_and(|cap| cap <= limit.into());
    match (found.fork_refusal.as_deref(), found.thread_refusal.as_deref()) {
        (Some("EPERM"), Some("EPERM")) => {}
        (Some("EAGAIN" | "EPERM"), _) if is_bounded => {}
        (fork, thread) => {
            let (fork, thread) = (list(fork), list(thread));
            let cap = if is_bounded { "" } else { ", and the kernel shows no limit that low" };
            let why = format!("at {tasks} tasks, fork gave {fork} and a thread {thread}{cap}");
            return Err(Finding::inconclusive(why).transient());
        }
    }
    Ok(Ok(format!("refused at {tasks} of {limit} tasks")))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn found(tasks: u32, errno: Option<&str>) -> Found {
        let refusal = || errno.map(str::to_owned);
        Found { tasks, children: 1, fork_refusal: refusal(), thread_refusal: refusal() }
    }

    fn cgroup(cap: Option<u64>) -> Caps {
        Caps { cgroup: Some(cap), rlimit: None }
    }

    #[test]
    fn running_out_of_memory_first_is_not_the_limit() {
        let judge = |tasks, errno| judge_count(&found(tasks, errno), 64, cgroup(Some(64)));
        assert!(matches!(judge(64, Some("EAGAIN")), Ok(Ok(_))));
        assert!(matches!(judge(65, None), Ok(Err(_))));
        assert!(judge(30, Some("ENOMEM")).is_err());
    }

    #[test]
    fn a_higher_limit_that_others_use_up_is_not_the_limit() {
        let judge = |caps| judge_count(&found(60, Some("EAGAIN")), 64, caps);
        assert!(judge(cgroup(Some(100))).is_err());
        assert!(judge(Caps { rlimit: Some(100), ..cgroup(None) }).is_err());
        assert!(matches!(judge(Caps { rlimit: Some(64), ..cgroup(None) }), Ok(Ok(_))));
    }

    #[test]
    fn a_limit_above_the_ceiling_is_read_from_the_kernel() {
        let judge = |caps| judge_count(&found(FEW, None), 1000, caps);
        assert!(matches!(judge(cgroup(Some(1000))), Ok(Ok(_))));
        assert!(matches!(judge(cgroup(Some(1001))), Ok(Err(_))));
        assert!(matches!(judge(cgroup(None)), Ok(Err(_))));
        assert!(judge(Caps::default()).is_err());
    }
}
