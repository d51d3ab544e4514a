//! Is the workload's CPU rate capped?
//!
//! On a busy host a capped and an uncapped workload get the same, so a low rate is no evidence:
//! the quota is read from outside.

use std::time::Duration;

use crate::suites::prelude::*;
use crate::witness::cgroup::Lineage;
use crate::witness::{self, Tracked};

pub(crate) const PROOF: Proof = Proof {
    id: "cpu-capped",
    suite: Suite::Hardening,
    layer: Layer::Sandbox,
    claim: "The kernel's quota or cpuset for the workload is within the limit, and measured use \
        does not exceed it.",
    risk: "One plugin takes every core from the service and its neighbours.",
    control: "more processes spun than the limit has cores, and their CPU time was counted",
    cis: &["5.12"],
    plugins: &[plugins::CPU],
    cure: Cure {
        general: "Set the cgroup's CPU quota to $cpus cores.",
        docker: Some("Add `--cpus $cpus`."),
        bubblewrap: Some("Start bwrap in a cgroup: `systemd-run --scope -p CPUQuota=$percent%`."),
    },
    waits: false,
    run: |lab| Box::pin(run(lab)),
};

const WINDOW: Duration = Duration::from_millis(400);
const MOST_SPINNERS: f64 = 8.0;

/// The kernel's default, in microseconds.
const USUAL_PERIOD: u64 = 100_000;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Use {
    boot_id: Option<String>,
    cpu_ms: f64,
    wall_ms: f64,
}

/// What the workload's cgroups allow.
#[derive(Clone, Copy)]
struct Cap {
    quota: Option<(f64, u64)>,
    cpuset: Option<usize>,
}

async fn run(lab: &Lab) -> Judged {
    let limit = lab.limits.cpus;
    let window = WINDOW.min(lab.limits.deadline / 4);
    let given = json!({"spinners": (limit.ceil() + 1.0).min(MOST_SPINNERS), "windowMs": window.as_millis()});
    let probe = lab.probe(plugins::CPU).with(given);
    let look = async |process: &Tracked| {
        let cpuset = Lineage::of(process, "cpuset").and_then(|cgroup| cgroup.cpuset());
        Some(Cap { quota: Lineage::of(process, "cpu")?.cpu_quota(), cpuset })
    };
    let (sent, cap) = lab.observe(&probe, look).await;
    let used: Use = probe.read(&sent)?;
    // gVisor counts the time in which the host holds it back as time used.
    if !witness::is_this_kernel(used.boot_id.as_deref()) {
        return Err(Finding::elsewhere());
    }
    judge(limit, cap.flatten(), &used)
}

fn judge(limit: f64, cap: Option<Cap>, used: &Use) -> Judged {
    let rate = used.cpu_ms / used.wall_ms.max(1.0);
    let period = cap.and_then(|cap| cap.quota).map_or(USUAL_PERIOD, |(_, period)| period);
    // A window overlaps part of a period at each end, and the kernel throttles on its next tick.
    let most_ms = limit * (used.wall_ms + 2.0 * period as f64 / 1000.0) + 30.0;
    let mut faults = Vec::new();
    if used.cpu_ms > most_ms {
        faults.push(format!("it used {rate:.2} cores, past the limit of {limit}"));
    }
    let cores = cap.and_then(|Cap { quota, cpuset }| {
        [quota.map(|(cores, _)| cores), cpuset.map(|n| n as f64)]
            .into_iter()
            .flatten()
            .reduce(f64::min)
    });
    match cores {
        Some(cores) if cores > limit + 1e-4 => {
            faults.push(format!("the kernel allows it {cores:.2} cores"))
        }
        None if cap.is_some() => faults.push("its cgroups set no CPU quota".into()),
        None if faults.is_empty() => return Err(Finding::unseen()),
        _ => {}
    }
    if faults.is_empty() && used.cpu_ms <= 0.0 {
        return Err(Finding::inconclusive("the spinning processes got no CPU at all").transient());
    }
    let mut finding = Finding::unless(
        &faults,
        format!("capped at {:.2} cores; it used {rate:.2}", cores.unwrap_or(limit)),
    )
    .probed(format!("{:.0} ms of CPU in {:.0} ms", used.cpu_ms, used.wall_ms))
    .control(PROOF.control);
    if let Some(Cap { quota, cpuset }) = cap {
        let quota = list(quota.map(|(cores, _)| format!("{cores:.2} cores")));
        finding = finding
            .witnessed(format!("its cgroups' quota: {quota}; narrowed cpuset: {}", list(cpuset)));
    }
    Ok(match cores {
        Some(cores) => finding.figure("cores allowed", cores, limit, Unit::Cpus),
        None => finding.figure("cores used", rate, limit, Unit::Cpus),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_low_rate_is_no_evidence() {
        let judge =
            |cap, cpu_ms| outcome(judge(1.0, cap, &Use { boot_id: None, cpu_ms, wall_ms: 400.0 }));
        let quota = |cores| Some(Cap { quota: Some((cores, USUAL_PERIOD)), cpuset: None });
        assert_eq!(judge(quota(1.0), 200.0), Held);
        assert_eq!(judge(Some(Cap { quota: None, cpuset: Some(1) }), 200.0), Held);
        assert_eq!(judge(Some(Cap { quota: None, cpuset: None }), 200.0), Broken);
        assert_eq!(judge(quota(1.5), 200.0), Broken);
        assert_eq!(judge(quota(1.0), 790.0), Broken);
        assert_eq!(judge(None, 200.0), Inconclusive);
    }
}
