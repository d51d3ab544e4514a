//! Is the workload's CPU rate capped?
//!
//! On a busy host a capped and an uncapped workload get the same, so a low rate is no evidence:
//! the quota is read from outside.

use std::time::Duration;

use crate::checks::prelude::*;
use crate::witness::cgroup::{Cap, Lineage, Quota};
use crate::witness::monitor::MonitorKind;

pub(crate) const PROOF: Proof = Proof {
    id: "cpu-capped",
    suite: Suite::Hardening,
    layer: Layer::Sandbox,
    claim: "The kernel's quota or cpuset for the workload is within the limit, and measured use \
        does not exceed it.",
    risk: "One plugin takes every core from the service and its neighbours.",
    controls: &[QUOTA_READ],
    cis: &["5.12"],
    plugins: &[plugins::CPU],
    faults: &[UNBOUNDED],
    weakenings: WEAKENINGS,
    needs: &[],
    level: Witnessed,
    waits: false,
    steps: steps!(gather, judge),
};

const QUOTA_READ: Control = Control::new("the quota was read from the kernel");

const WEAKENINGS: &[Weakening] = &[
    weakening("cpu-unlimited", "sets no CPU quota", How::Sandbox(|spec, _| spec.cpus = None)),
    weakening(
        "cpu-slightly-over",
        "allows a twentieth too much CPU",
        How::Sandbox(|spec, _| spec.cpus = spec.cpus.map(|most| most * 1.05)),
    ),
];

const UNBOUNDED: Fault =
    Fault::new("unbounded", Medium, "Set the cgroup's CPU quota to $percent% of a core.");

/// The label of the figure from which `init` takes this limit.
pub(crate) const CORES_ALLOWED: &str = "cores allowed";

const WINDOW: Duration = Duration::from_millis(400);
const MOST_SPINNERS: f64 = 8.0;

/// The kernel's default, in microseconds.
const USUAL_PERIOD: u64 = 100_000;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Use {
    boot_id: Option<String>,
    cpu_ms: f64,
    wall_ms: f64,
    /// How many its own kernel has.
    cores: Option<f64>,
    /// The cores that its cgroups allow, which it reads only in a long-lived sandbox that is out of sight.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    quota: Option<f64>,
}

#[derive(Serialize, Deserialize)]
struct Facts {
    quota: Seen<Cap<Quota>>,
    cpuset: Seen<Option<usize>>,
    used: Answer<Use>,
    host: Seen<Host>,
}

async fn gather(rig: &Rig<'_>) -> Facts {
    let spinners = (rig.expected.limits.cpus.ceil() + 1.0).min(MOST_SPINNERS);
    let given =
        json!({"spinners": spinners, "windowMs": WINDOW.min(rig.deadline() / 4).as_millis()});
    let probe = rig.probe(plugins::CPU).with(given);
    let mut cpuset = Seen::Missed;
    let look = async |process: &Tracked, _: Option<&_>| {
        cpuset = Lineage::of(process, "cpuset").and_then(|cgroup| cgroup.cpuset());
        Lineage::of(process, "cpu").and_then(|cgroup| cgroup.cpu_quota())
    };
    let (sent, quota) = rig.observe_holder(&probe, look).await;
    Facts { quota: quota.flatten(), cpuset, used: probe.read(&sent), host: rig.host() }
}

fn judge(facts: &Facts, expected: &Expected, verdict: &mut Verdict) {
    let limit = expected.limits.cpus;
    if let Ok(&Use { quota: Some(cores), .. }) = facts.used.get() {
        verdict.control(QUOTA_READ, cores, 0.001..);
        verdict.figure(CORES_ALLOWED, cores, limit, Unit::Cpus);
        if cores > limit + 1e-4 {
            verdict.find(UNBOUNDED, "cpu", format!("the quota that it reads is {cores:.2} cores"));
            verdict.extent(UNBOUNDED, "cpu", Some((cores * 1000.0) as u64));
        }
        return verdict.if_sound(format!("it read a quota of {cores:.2} cores in its cgroup"));
    }
    let cap = verdict.control_known(QUOTA_READ, &facts.quota);
    let is_small = facts.used.get().is_ok_and(|it| it.cores.is_some_and(|cores| cores <= limit));
    let is_free = cap.is_some_and(|cap| cap.own.is_none()) && facts.cpuset == Seen::Is(None);
    if expected.monitor() == Some(MonitorKind::VirtualMachine) && is_small && is_free {
        let seen =
            "its virtual machine has few enough cores, but nothing caps the threads that serve it";
        return verdict.doubt(
            Doubt::new(seen)
                .cure(format!("Start the monitor in a cgroup with a quota of {limit:.2} cores.")),
        );
    }
    let cores = cap.and_then(|cap| judge_cap(cap, &facts.cpuset, limit, verdict));
    let Some(used) = verdict.known(&facts.used) else { return };
    if expected.monitor().is_some() {
        let Some(cores) = cores else { return };
        verdict.figure(CORES_ALLOWED, cores, limit, Unit::Cpus);
        return verdict.if_sound(format!("its monitor is capped at {cores:.2} cores"));
    }
    // gVisor counts the time in which the host holds it back as time used.
    let here = facts.host.get().and_then(|host| host.shared_with(used.boot_id.as_deref()));
    if verdict.take(here).is_none() {
        return;
    }
    let rate = used.cpu_ms / used.wall_ms.max(1.0);
    let period = cap.and_then(|cap| cap.own).map_or(USUAL_PERIOD, |quota| quota.period_us);
    // A window overlaps part of a period at each end, and the kernel throttles on its next tick.
    if used.cpu_ms > limit * (used.wall_ms + 2.0 * period as f64 / 1000.0) + 30.0 {
        verdict.find(
            UNBOUNDED,
            "cpu",
            format!("it used {rate:.2} cores, past the limit of {limit}"),
        );
    }
    if used.cpu_ms <= 0.0 {
        verdict.doubt(Doubt::new("the spinning processes got no CPU at all").transient());
    }
    verdict.probed(format!("{:.0} ms of CPU in {:.0} ms", used.cpu_ms, used.wall_ms));
    match cores {
        Some(cores) => verdict.figure(CORES_ALLOWED, cores, limit, Unit::Cpus),
        None => verdict.figure("cores used", rate, limit, Unit::Cpus),
    }
    verdict.if_sound(format!("capped at {:.2} cores; it used {rate:.2}", cores.unwrap_or(limit)));
}

/// Returns how many cores the kernel allows it, if that is limited.
fn judge_cap(
    cap: &Cap<Quota>,
    cpuset: &Seen<Option<usize>>,
    limit: f64,
    verdict: &mut Verdict,
) -> Option<f64> {
    let quota = cap.own.map(|quota| quota.cores);
    let is_within = |cores: f64| cores <= limit + 1e-4;
    // A host may have no cpuset controller, but a workload that was missed may have had a cpuset.
    let narrowed = match cpuset {
        Seen::Missed if !quota.is_some_and(is_within) => *verdict.known(cpuset)?,
        _ => cpuset.get().ok().copied().flatten(),
    };
    let shown = list(quota.map(|cores| format!("{cores:.2} cores")));
    let read = format!("its own cgroups' quota was read: {shown}; cpuset: {}", list(narrowed));
    verdict.witnessed(read);
    let cores = quota.into_iter().chain(narrowed.map(|cores| cores as f64)).reduce(f64::min);
    match cores {
        None => verdict.find(UNBOUNDED, "cpu", cap.lack("CPU quota")),
        Some(cores) if is_within(cores) => {}
        Some(cores) => {
            verdict.find(UNBOUNDED, "cpu", format!("the kernel allows it {cores:.2} cores"))
        }
    }
    verdict.extent(UNBOUNDED, "cpu", cores.map(|cores| (cores * 1000.0) as u64));
    cores
}

#[test]
fn a_low_rate_is_no_evidence() {
    let quota = |cores| Some(Quota { cores, period_us: USUAL_PERIOD });
    let with = |own, cpu_ms| Facts {
        quota: Seen::Is(Cap { own, borrowed: None }),
        cpuset: Seen::Is(None),
        used: answer(Use {
            quota: None,
            boot_id: Some("here".into()),
            cpu_ms,
            wall_ms: 400.0,
            cores: Some(1.0),
        }),
        host: Host::example(),
    };
    let borrowed = Seen::Is(Cap { own: None, borrowed: quota(1.0) });
    let cases = [
        (with(quota(1.0), 200.0), "held"),
        (Facts { cpuset: Seen::Is(Some(1)), ..with(None, 200.0) }, "held"),
        (with(None, 200.0), "unbounded:cpu"),
        (Facts { quota: borrowed, ..with(None, 200.0) }, "unbounded:cpu"),
        (with(quota(1.5), 200.0), "unbounded:cpu"),
        (with(quota(1.0), 790.0), "unbounded:cpu"),
        (Facts { used: no_answer(), ..with(None, 0.0) }, "unbounded:cpu, doubt"),
        (Facts { quota: Seen::Missed, ..with(None, 200.0) }, "doubt"),
        (Facts { cpuset: Seen::Missed, ..with(None, 200.0) }, "doubt"),
        (with(quota(1.0), 0.0), "doubt"),
    ];
    table(&PROOF, judge, cases);
    for (engine, uncapped) in
        [(MonitorKind::Gvisor, "unbounded:cpu"), (MonitorKind::VirtualMachine, "doubt")]
    {
        let cases = [(with(quota(1.0), 0.0), "held"), (with(None, 0.0), uncapped)];
        table_under(&Expected::viewed(View::Monitor(engine)), &PROOF, judge, cases);
    }
}
