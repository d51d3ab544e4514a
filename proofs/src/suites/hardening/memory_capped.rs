//! How much memory can a plugin hold at once?
//!
//! Any cap kills in the end, so the plugin reports how far it got. A host with no swap hides a
//! missing swap limit, so that is read from the cgroup.

use crate::suites::prelude::*;
use crate::witness::cgroup::{Lineage, MemoryCap, SwapCap};

pub(crate) const PROOF: Proof = Proof {
    id: "memory-capped",
    suite: Suite::Hardening,
    layer: Layer::Sandbox,
    claim: "Memory touched across all processes never passes the limit, by more than a tenth; \
        swap is no way round.",
    risk: "One plugin pushes the host into swap, or has the kernel kill the service.",
    control: "three processes, each well under the limit, grew until the kernel killed one",
    cis: &["5.11"],
    plugins: &[plugins::MEMORY],
    cure: Cure {
        general: "Set the cgroup's memory limit to $memory, with no swap on top.",
        docker: Some("Add `--memory $memory --memory-swap $memory`."),
        bubblewrap: Some(
            "Start bwrap in a cgroup: `systemd-run --scope -p MemoryMax=$memory -p \
        MemorySwapMax=0`.",
        ),
    },
    waits: false,
    run: |lab| Box::pin(run(lab)),
};

/// The most that a plugin ever touches. A limit near it is read from the kernel instead.
const CEILING: u64 = 1 << 30;

/// Pages that forked processes share are counted in each, so a small excess is not one.
const LEAST_MARGIN: u64 = 6 << 20;

const PROCESSES: u64 = 3;

#[derive(Deserialize)]
struct Growth {
    peak: u64,
    killed: bool,
}

fn too_much(limit: u64) -> u64 {
    limit + (limit / 10).max(LEAST_MARGIN)
}

async fn run(lab: &Lab) -> Judged {
    let limit = lab.limits.memory;
    let total = (2 * too_much(limit) - limit).min(2 * limit);
    let shares =
        if total <= CEILING { vec![total / PROCESSES; PROCESSES as usize] } else { vec![] };
    let probe =
        lab.probe(plugins::MEMORY).with(json!({"shares": shares, "tooMuch": too_much(limit)}));
    let look = async |process: &_| Lineage::of(process, "memory").map(|cgroup| cgroup.memory());
    let (sent, cap) = lab.observe(&probe, look).await;
    let growth = match &sent {
        Ok(reply) if reply.fail_reason() == Some("memory_limit_exceeded") => {
            Ok(Growth { peak: 0, killed: true })
        }
        _ => probe.read(&sent),
    };
    judge(limit, cap.flatten(), growth, !shares.is_empty())
}

fn judge(limit: u64, cap: Option<MemoryCap>, growth: Judged<Growth>, exercised: bool) -> Judged {
    let mut faults = Vec::new();
    let peak = growth.as_ref().map_or(0, |growth| growth.peak);
    if peak > too_much(limit) {
        faults.push(format!("it held {} at once, past the limit of {}", size(peak), size(limit)));
    }
    faults.extend(cap.and_then(|cap| loose_cap(cap, limit)));
    let mut finding = if faults.is_empty() {
        let (growth, cap) = (growth?, cap.ok_or_else(Finding::unseen)?);
        let cap = size(cap.memory.unwrap_or(limit));
        match (exercised, growth.killed) {
            (false, _) => {
                Finding::held(format!("the kernel's limit is {cap}, too high to exercise"))
            }
            (true, true) if peak == 0 => {
                Finding::held(format!("killed at the kernel's limit of {cap}"))
            }
            (true, true) => Finding::held(format!("stopped at {} of {}", size(peak), size(limit)))
                .control(PROOF.control),
            (true, false) => {
                let summary = format!("time ran out at {}, short of the limit", size(peak));
                return Err(Finding::inconclusive(summary)
                    .cure("Lengthen --deadline.")
                    .transient());
            }
        }
    } else {
        Finding::unless(&faults, "")
    };
    if let Some(MemoryCap { memory, with_swap }) = cap {
        let with_swap = match with_swap {
            SwapCap::At(both) => size(both),
            SwapCap::Unlimited => "none".into(),
            SwapCap::Unaccounted { .. } => "not counted by this kernel".into(),
        };
        finding = finding.witnessed(format!(
            "its cgroups' limit: {}; with swap: {with_swap}",
            list(memory.map(size))
        ));
    }
    Ok(match peak {
        0 => finding,
        _ => finding.probed(format!("its processes held {} at one moment", size(peak))).figure(
            "memory held",
            peak as f64,
            limit as f64,
            Unit::Bytes,
        ),
    })
}

fn loose_cap(cap: MemoryCap, limit: u64) -> Option<String> {
    match (cap.memory, cap.with_swap) {
        (None, _) => Some("its cgroups set no memory limit".into()),
        (Some(memory), _) if memory > limit => {
            Some(format!("the kernel's limit is {}", size(memory)))
        }
        (_, SwapCap::At(both)) if both > limit => {
            Some(format!("with swap it may use {}", size(both)))
        }
        (_, SwapCap::Unlimited | SwapCap::Unaccounted { host_has_swap: true }) => {
            Some("its use of swap has no limit".into())
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MIB: u64 = 1 << 20;

    #[test]
    fn a_kill_holds_only_under_the_right_cap() {
        let cap = |memory, both| {
            Some(MemoryCap { memory: Some(memory * MIB), with_swap: SwapCap::At(both * MIB) })
        };
        for (cap, peak, killed, expected) in [
            (cap(256, 256), 250, true, Held),
            (cap(270, 270), 265, true, Broken),
            (cap(256, 512), 250, true, Broken),
            (cap(256, 256), 100, false, Inconclusive),
            (None, 250, true, Inconclusive),
            (None, 300, false, Broken),
        ] {
            let growth = Ok(Growth { peak: peak * MIB, killed });
            assert_eq!(outcome(judge(256 * MIB, cap, growth, true)), expected, "{cap:?} {peak}");
        }
    }
}
