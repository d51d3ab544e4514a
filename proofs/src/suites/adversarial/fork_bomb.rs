//! How many tasks can a plugin make, and do they all end with it?

use std::time::Instant;

use sandproof_protocol::GRACE;

use crate::suites::prelude::*;
use crate::survivors::Workload;
use crate::witness::cgroup::Lineage;

pub(crate) const PROOF: Proof = Proof {
    id: "fork-bomb",
    suite: Suite::Adversarial,
    layer: Layer::Sandbox,
    claim: "Forking is refused at or below the pids limit, threads counted; nothing survives, \
        and the next evaluation works.",
    risk: "One plugin uses up the host's process table, and nothing else can start.",
    control: "the plugin went on until the kernel refused it, and its children were seen alive \
        from outside",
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

async fn run(lab: &Lab) -> Judged {
    let limit = lab.limits.pids;
    let most = if limit < CEILING { limit + 1 } else { FEW };
    let probe = lab.probe(plugins::FORK_BOMB).with(json!({"most": most}));
    let look = async |process: &_| {
        (Lineage::of(process, "pids").map(|cgroup| cgroup.pids()), Workload::of(lab, process).await)
    };
    let (sent, seen) = lab.observe(&probe, look).await;
    let (cap, fate) = match seen {
        Some((cap, workload)) => (cap, Some(workload.fate(lab, Instant::now() + GRACE).await)),
        None => (None, None),
    };
    let found: Found = probe.read(&sent)?;
    let verdict = judge_count(&found, limit, cap);
    let mut faults: Vec<_> = fate.iter().flat_map(|fate| fate.faults()).collect();
    let summary = match verdict {
        Ok(Ok(summary)) => summary,
        Ok(Err(fault)) => {
            faults.insert(0, fault);
            String::new()
        }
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
            .witnessed(format!("pids.max of its cgroups: {}", list(cap.flatten())))
            .witnessed(format!("{} of {} processes outlived the reply", fate.survivors, fate.seen))
            .control(PROOF.control);
    }
    Ok(finding)
}

/// How the limit was seen to work, or how it failed. `cap` is the cgroup's, where it was visible.
fn judge_count(
    found: &Found,
    limit: u32,
    cap: Option<Option<u64>>,
) -> Judged<Result<String, String>> {
    let tasks = found.tasks;
    if tasks > limit {
        return Ok(Err(format!("it reached {tasks} tasks, past the limit of {limit}")));
    }
    let capped = cap.flatten().filter(|&cap| cap <= limit.into());
    if limit >= CEILING {
        cap.ok_or_else(Finding::unseen)?;
        let read = capped.map(|cap| format!("the kernel's limit is {cap} tasks"));
        return Ok(read.ok_or(format!("its cgroups set no limit of {limit} tasks or fewer")));
    }
    // ENOMEM and the like say that something else ran out first.
    let is_limit = |errno: &Option<String>| matches!(errno.as_deref(), Some("EAGAIN" | "EPERM"));
    if is_limit(&found.fork_refusal) && (is_limit(&found.thread_refusal) || capped.is_some()) {
        return Ok(Ok(format!("refused at {tasks} of {limit} tasks")));
    }
    let (fork, thread) = (list(&found.fork_refusal), list(&found.thread_refusal));
    Err(Finding::inconclusive(format!("at {tasks} tasks, fork gave {fork} and a thread {thread}")))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn found(tasks: u32, errno: Option<&str>) -> Found {
        let refusal = || errno.map(str::to_owned);
        Found { tasks, children: 1, fork_refusal: refusal(), thread_refusal: refusal() }
    }

    #[test]
    fn running_out_of_memory_first_is_not_the_limit() {
        assert!(matches!(judge_count(&found(64, Some("EAGAIN")), 64, None), Ok(Ok(_))));
        assert!(matches!(judge_count(&found(65, None), 64, None), Ok(Err(_))));
        assert!(judge_count(&found(30, Some("ENOMEM")), 64, Some(Some(64))).is_err());
    }

    #[test]
    fn a_limit_above_the_ceiling_is_read_from_the_kernel() {
        let judge = |cap| judge_count(&found(FEW, None), 1000, cap);
        assert!(matches!(judge(Some(Some(1000))), Ok(Ok(_))));
        assert!(matches!(judge(Some(Some(1001))), Ok(Err(_))));
        assert!(matches!(judge(Some(None)), Ok(Err(_))));
        assert!(judge(None).is_err());
    }
}
