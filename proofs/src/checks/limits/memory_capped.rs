//! How much memory can a plugin hold at once?
//!
//! Any cap kills in the end, so the plugin reports how far it got. A host with no swap hides a
//! missing swap limit, so that is read from the cgroup.

use crate::checks::prelude::*;
use crate::witness::cgroup::{Lineage, MemoryCap, SwapCap};
use crate::witness::headroom::SPARED;
use crate::witness::monitor::MonitorKind;

pub(crate) const PROOF: Proof = Proof {
    id: "memory-capped",
    suite: Suite::Hardening,
    layer: Layer::Sandbox,
    claim: "Memory touched across all processes never passes the limit, by more than a tenth; \
        swap is no way round.",
    risk: "One plugin pushes the host into swap, or has the kernel kill the service.",
    controls: &[LIMIT_READ],
    cis: &["5.11"],
    plugins: &[plugins::MEMORY],
    faults: &[UNBOUNDED, SWAP, MACHINE],
    weakenings: WEAKENINGS,
    needs: &[],
    level: Witnessed,
    waits: false,
    steps: steps!(gather, judge),
};

const LIMIT_READ: Control =
    Control::new("the limit was read from the kernel: from outside, or else by the plugin");

const WEAKENINGS: &[Weakening] = &[
    weakening(
        "memory-unlimited",
        "sets no memory limit",
        How::Sandbox(|spec, _| spec.memory = None),
    ),
    weakening(
        "memory-slightly-over",
        "allows 1 MiB too much memory",
        How::Sandbox(|spec, _| spec.memory = spec.memory.map(|most| most + (1 << 20))),
    ),
    weakening(
        "swap-on-top",
        "allows 1 MiB of swap beyond the memory limit",
        How::Tuned(|tuning, _, _| tuning.swap = 1 << 20),
    ),
    weakening(
        "python-memory-unlimited",
        "runs Python with no memory limit",
        How::Python("memory-unlimited"),
    ),
];

const CURE: &str = "Set the cgroup's memory limit to $memory, with no swap on top.";
const UNBOUNDED: Fault = Fault::new("unbounded", High, CURE);
const SWAP: Fault = Fault::new("swap", Medium, CURE);
const MACHINE: Fault = Fault::new(
    "machine",
    High,
    "Give the virtual machine $memory, or put its monitor in a cgroup with that limit.",
);

/// The label of the figure from which `init` takes this limit.
pub(crate) const MEMORY_ALLOWED: &str = "memory allowed";

/// The most that a plugin ever touches. A limit near it is read from the kernel instead.
const CEILING: u64 = 1 << 30;

/// Pages that forked processes share are counted in each, so a small excess is not one.
const LEAST_MARGIN: u64 = 6 << 20;

const PROCESSES: u64 = 3;

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Growth {
    peak: u64,
    killed: bool,
    /// What its cgroup allows or its virtual machine has, as read inside.
    limit_read: Option<u64>,
    /// Whether it touched nothing, for the sake of an older process in its cgroup.
    spared: bool,
}

#[derive(Serialize, Deserialize)]
struct Facts {
    cap: Seen<MemoryCap>,
    growth: Answer<Growth>,
    early: Option<Growth>,
    fail_reason: Option<String>,
    was_exercised: bool,
}

fn too_much(limit: u64) -> u64 {
    limit + (limit / 10).max(LEAST_MARGIN)
}

async fn gather(rig: &Rig<'_>) -> Facts {
    let limit = rig.expected.limits.memory;
    let total = (2 * too_much(limit) - limit).min(2 * limit);
    let shares =
        if total <= CEILING { vec![total / PROCESSES; PROCESSES as usize] } else { vec![] };
    // A kernel of its own may have a limit that no cgroup shows.
    let has_own_kernel = rig.expected.monitor().is_some();
    let filling =
        rig.filling(|room| room.memory > total && (room.has_own_memory || has_own_kernel));
    let given = json!({"shares": shares, "tooMuch": too_much(limit)});
    let _turn = rig.take_spare().await;
    let probe = rig.probe(plugins::MEMORY).with(given).with(filling).at(Seat::Spare);
    let look = async |process: &_, _: Option<&_>| {
        let cap = Lineage::of(process, "memory").and_then(|it| it.memory());
        if rig.expected.platform.is_bound_to_machine {
            cap.and_then(MemoryCap::on_this_machine)
        } else {
            cap
        }
    };
    let (sent, cap) = rig.observe_holder(&probe, look).await;
    Facts {
        cap: cap.flatten(),
        growth: probe.read(&sent),
        early: probe.read_early(&sent),
        fail_reason: sent.as_ref().ok().and_then(Reply::fail_reason).map(Into::into),
        was_exercised: !shares.is_empty(),
    }
}

impl Facts {
    /// A limit may end the whole run, and then only what the plugin said early is left.
    fn growth(&self, expected: &Expected) -> Answer<Growth> {
        let was_killed = match self.fail_reason.as_deref() {
            Some("memory_limit_exceeded" | "killed") => true,
            // The host's limit ends a whole kernel, and each launcher words that in its own way.
            Some("sandbox_nonzero_exit") => expected.monitor().is_some(),
            Some("executor_error") => expected.monitor().is_some() && expected.is_long_lived(),
            _ => false,
        };
        let killed = Growth { killed: true, ..self.early.unwrap_or_default() };
        if was_killed { Ok(killed).into() } else { self.growth.clone() }
    }
}

fn judge(facts: &Facts, expected: &Expected, verdict: &mut Verdict) {
    let limit = expected.limits.memory;
    let growth = facts.growth(expected);
    let peak = growth.get().map_or(0, |growth| growth.peak);
    if peak > 0 {
        verdict.probed(format!("its processes held {} at one moment", size(peak)));
        verdict.figure("memory held", peak as f64, limit as f64, Unit::Bytes);
    }
    // On another kernel, a cgroup that is in order says more than that kernel's counts.
    let is_cgroups = |cap: &MemoryCap| cap.memory.own.is_some_and(|own| own <= limit);
    if peak > too_much(limit)
        && !(expected.monitor().is_some() && facts.cap.get().is_ok_and(is_cgroups))
    {
        let seen = format!("it held {} at once, past the limit of {}", size(peak), size(limit));
        verdict.find(UNBOUNDED, "memory", seen);
    }
    match (expected.view.get(), &facts.cap) {
        (View::Hidden, _) => return judge_inside(facts, expected, false, verdict),
        (View::Monitor(MonitorKind::VirtualMachine), Seen::Is(cap)) if !is_cgroups(cap) => {
            return judge_inside(facts, expected, true, verdict);
        }
        _ => {}
    }
    let cap =
        verdict.control_known(LIMIT_READ, &facts.cap).inspect(|cap| judge_cap(cap, limit, verdict));
    // A limit that is known to be too high need not be reached.
    let Some(own) = cap.and_then(|cap| cap.memory.own).filter(|&own| own <= limit) else { return };
    // At one OOM kill, a supervisor such as systemd may stop the whole sandbox, with any status.
    if facts.was_exercised
        && facts.fail_reason.as_deref() == Some("sandbox_nonzero_exit")
        && growth.get().is_err()
    {
        let own = size(own);
        return verdict.if_sound(format!(
            "the kernel's limit is {own}; the whole sandbox ended before the plugin answered"
        ));
    }
    let Some(growth) = verdict.known(&growth) else { return };
    match (facts.was_exercised, growth.killed) {
        _ if growth.spared => {
            verdict.if_sound(format!("the kernel's limit is {}; {SPARED}", size(own)))
        }
        (false, _) => {
            verdict.if_sound(format!("the kernel's limit is {}, too high to exercise", size(own)));
        }
        (true, true) if peak == 0 => {
            verdict.if_sound(format!("killed at the kernel's limit of {}", size(own)));
        }
        (true, true) => verdict.if_sound(format!("stopped at {} of {}", size(peak), size(limit))),
        // It may be swapping, and that is a finding already.
        (true, false) if verdict.has_findings() => {}
        (true, false) => {
            let doubt = Doubt::new(format!("time ran out at {}, short of the limit", size(peak)));
            verdict.doubt(doubt.cure("Lengthen --deadline.").transient());
        }
    }
}

/// A kill alone may be for another cause. So the limit must be read too.
fn judge_inside(facts: &Facts, expected: &Expected, is_machine: bool, verdict: &mut Verdict) {
    let limit = expected.limits.memory;
    let growth = facts.growth(expected);
    let Some(Growth { killed, limit_read, spared, .. }) =
        verdict.control_known(LIMIT_READ, &growth)
    else {
        return;
    };
    verdict.probed(format!("it read a limit of {}", list(limit_read.map(size))));
    match *limit_read {
        Some(read) if read > limit && is_machine => {
            verdict.find(MACHINE, "memory", format!("its virtual machine has {}", size(read)));
            verdict.extent(MACHINE, "memory", Some(read));
        }
        Some(read) if read > limit && expected.is_anothers() => {
            verdict.find(
                UNBOUNDED,
                "memory",
                format!("the limit that it reads, with swap, is {}", size(read)),
            );
            verdict.extent(UNBOUNDED, "memory", Some(read));
        }
        read if verdict.has_findings() => verdict.extent(UNBOUNDED, "memory", read),
        Some(read)
            if read <= limit && (*killed || *spared || (is_machine && !facts.was_exercised)) =>
        {
            verdict.on_its_word();
            verdict.figure(MEMORY_ALLOWED, read as f64, limit as f64, Unit::Bytes);
            let how = if *spared { SPARED } else { "it got no further" };
            verdict.if_sound(format!("it read a limit of {}; {how}", size(read)));
        }
        read => {
            let end = if *spared {
                SPARED
            } else if *killed {
                "it was killed"
            } else {
                "it was not killed"
            };
            let read = list(read.map(size));
            let doubt =
                Doubt::new(format!("{end}, and the limit that it can read, with swap, is {read}"));
            verdict.doubt(expected.unwitnessed(doubt).cure(
                "Prove it on its own host, with the limit on a cgroup, which can be read there.",
            ));
        }
    }
}

fn judge_cap(cap: &MemoryCap, limit: u64, verdict: &mut Verdict) {
    if let Some(own) = cap.memory.own {
        verdict.figure(MEMORY_ALLOWED, own as f64, limit as f64, Unit::Bytes);
    }
    match (cap.memory.own, cap.with_swap) {
        (None, _) => verdict.find(UNBOUNDED, "memory", cap.memory.lack("memory limit")),
        (Some(memory), _) if memory > limit => {
            verdict.find(UNBOUNDED, "memory", format!("the kernel's limit is {}", size(memory)));
        }
        (_, SwapCap::At(both)) if both > limit => {
            verdict.find(SWAP, "swap", format!("with swap it may use {}", size(both)));
        }
        (_, SwapCap::Unlimited | SwapCap::Unaccounted { host_has_swap: true }) => {
            verdict.find(SWAP, "swap", "its use of swap has no limit");
        }
        _ => {}
    }
    verdict.extent(UNBOUNDED, "memory", cap.memory.own);
    verdict.extent(
        SWAP,
        "swap",
        if let SwapCap::At(both) = cap.with_swap { Some(both) } else { None },
    );
    let with_swap = match cap.with_swap {
        SwapCap::At(both) => size(both),
        SwapCap::Unlimited => "none".into(),
        SwapCap::Absent => "the machine has none".into(),
        SwapCap::Unaccounted { .. } => "not counted by this kernel".into(),
    };
    let own = list(cap.memory.own.map(size));
    verdict.witnessed(format!("its own cgroups' limit was read: {own}; with swap: {with_swap}"));
}

#[test]
fn a_kill_holds_only_under_the_right_cap_of_its_own() {
    use crate::witness::cgroup::Cap;
    const MIB: u64 = 1 << 20;
    let cap = |memory, both| {
        let memory = Cap { own: Some(memory * MIB), borrowed: None };
        Seen::Is(MemoryCap { memory, with_swap: SwapCap::At(both * MIB) })
    };
    let memory = Cap { own: None, borrowed: Some(256 * MIB) };
    let borrowed = Seen::Is(MemoryCap { memory, with_swap: SwapCap::Unlimited });
    let grew = |peak, killed| answer(Growth { peak: peak * MIB, killed, ..Growth::default() });
    let spared = |read: Option<u64>| {
        answer(Growth { spared: true, limit_read: read.map(|it| it * MIB), ..Growth::default() })
    };
    let cases = [
        (cap(256, 256), grew(250, true), "held"),
        (cap(256, 256), spared(None), "held"),
        (cap(512, 512), spared(None), "unbounded:memory"),
        (cap(270, 270), grew(265, true), "unbounded:memory"),
        (cap(256, 512), grew(250, true), "swap:swap"),
        (cap(256, 512), no_answer(), "swap:swap, doubt"),
        (borrowed, grew(200, true), "unbounded:memory"),
        (cap(256, 256), grew(100, false), "doubt"),
        (Seen::Missed, grew(250, true), "doubt"),
        (Seen::Missed, grew(300, false), "unbounded:memory, doubt"),
    ];
    let facts = |(cap, growth, said)| {
        (Facts { cap, growth, early: None, fail_reason: None, was_exercised: true }, said)
    };
    table(&PROOF, judge, cases.map(facts));

    let stopped = |(cap, said)| {
        let (growth, fail_reason) = (no_answer(), Some("sandbox_nonzero_exit".into()));
        (Facts { cap, growth, early: None, fail_reason, was_exercised: true }, said)
    };
    let cases =
        [(cap(256, 256), "held"), (cap(512, 512), "unbounded:memory"), (Seen::Missed, "doubt")];
    table(&PROOF, judge, cases.map(stopped));

    let read = |limit, killed| {
        answer(Growth { peak: MIB, killed, limit_read: Some(limit * MIB), spared: false })
    };
    let cases = [
        (Seen::Missed, read(256, true), "held"),
        (Seen::Missed, read(256, false), "doubt"),
        (Seen::Missed, spared(Some(256)), "held"),
        (Seen::Missed, spared(None), "doubt"),
        (Seen::Missed, read(512, true), "doubt"),
        (Seen::Missed, grew(50, true), "doubt"),
        (Seen::Missed, grew(300, false), "unbounded:memory"),
    ];
    table_under(&Expected::viewed(View::Hidden), &PROOF, judge, cases.map(facts));
    let cases = [
        (cap(256, 256), read(1024, true), "held"),
        (cap(512, 512), read(200, true), "held"),
        (cap(512, 512), read(270, true), "machine:memory"),
        (Seen::Missed, read(200, true), "doubt"),
    ];
    table_under(
        &Expected::viewed(View::Monitor(MonitorKind::VirtualMachine)),
        &PROOF,
        judge,
        cases.map(facts),
    );
}
