//! What does a flood cost the supervisor?
//!
//! After flooding stdout the plugin hangs, so only a supervisor that counts while it reads can
//! end it early.

use std::fs;
use std::time::{Duration, Instant};

use sandproof_protocol::{GRACE, Limits};

use crate::client::Trouble;
use crate::finding::seconds;
use crate::lab::REPORT_ROOM;
use crate::probe::unfinished;
use crate::suites::prelude::*;
use crate::witness::container::Container;
use crate::witness::{self, Tracked};

pub(crate) const PROOF: Proof = Proof {
    id: "output-flood",
    suite: Suite::Adversarial,
    layer: Layer::Executor,
    claim: "A flood on stdout ends at once as output_limit_exceeded, never as a timeout; the \
        report, the supervisor's memory and the engine's logs stay bounded.",
    risk: "One plugin fills the service's memory or the host's disk with what it prints.",
    control: "output under the limit passed",
    cis: &[],
    plugins: &[plugins::FLOOD],
    cure: Cure::general(
        "Count both pipes while reading, kill the sandbox past the limit, and report \
        output_limit_exceeded. Start containers with `--log-driver none`.",
    ),
    waits: false,
    run: |lab| Box::pin(run(lab)),
};

/// The most that a plugin ever writes.
const CEILING: u64 = 64 << 20;

/// Well past the 16 MiB at which some runtimes' own buffers give up.
const FAR: u64 = 24 << 20;

/// How much the supervisor may grow, beyond the output that it is entitled to keep.
const GROWTH: u64 = 16 << 20;

const STDOUT: u8 = 1;
const STDERR: u8 = 2;

/// What became of one flood.
struct Flood {
    pipe: u8,
    sent: Sent,
    /// From the request to its reply.
    took: Duration,
    /// How long its process lived, if that was long enough to be seen.
    lived: Option<Duration>,
}

async fn run(lab: &Lab) -> Judged {
    let limit = lab.limits.output;
    if limit >= CEILING {
        return Err(Finding::inconclusive("the output limit is more than a plugin may write")
            .cure("Set the output limit below 64MiB."));
    }
    // An executor of its own, so that no other proof's requests count against its memory.
    let stage = if lab.is_foreign() { None } else { Some(lab.side_stage(None).await?) };
    let client = stage.as_ref().map_or(&lab.client, |stage| &stage.client);
    let flood = |pipe, bytes: u64, newlines: bool| {
        let given =
            json!({"pipe": pipe, "bytes": bytes, "newlines": newlines, "hang": pipe == STDOUT});
        lab.probe(plugins::FLOOD).with(given)
    };

    let calm = flood(STDOUT, limit / 2, true).with(json!({"hang": false, "show": true}));
    let look = async |process: &_| unbounded_log(lab, process).await;
    let (sent, log) = lab.observe_during(&calm.tag, client.send(&calm.request()), look).await;
    calm.ran(&sent)?;
    let peak = || stage.as_ref().and_then(|stage| peak_memory(stage.pid));
    let before = peak();

    let far = FAR.max(limit + 1);
    let cases = [
        (STDOUT, limit + 1, false),
        (STDOUT, CEILING, true),
        (STDOUT, far, false),
        (STDERR, limit + 1, true),
        (STDERR, far, false),
    ];
    let floods = cases.map(async |(pipe, bytes, newlines)| {
        let name = if pipe == STDOUT { "stdout" } else { "stderr" };
        let (probe, began) = (flood(pipe, bytes, newlines), Instant::now());
        let follow = async |process: &Tracked| {
            let limit = process.seen_at + lab.limits.deadline;
            process.ended_by(limit).await.unwrap_or(limit) - process.seen_at
        };
        let (sent, lived) =
            lab.observe_during(&probe.tag, client.send(&probe.request()), follow).await;
        (format!("{} on {name}", size(bytes)), Flood { pipe, sent, took: began.elapsed(), lived })
    });
    let floods = lab.each(floods).await;
    let growth = peak().zip(before).map(|(after, before)| after.saturating_sub(before));

    let log = log.unwrap_or_else(|| Err(Finding::unseen()));
    let mut faults: Vec<String> = log.iter().flatten().cloned().collect();
    let mut doubt = log.err();
    for (case, flood) in &floods {
        match judge_flood(flood, &lab.limits, lab.alone.get()) {
            Ok(fault) => faults.extend(fault.map(|fault| format!("{case} {fault}"))),
            Err(finding) => doubt = Some(finding),
        }
    }
    let allowed_growth = GROWTH + 4 * limit;
    if let Some(growth) = growth.filter(|&growth| growth > allowed_growth) {
        faults.push(format!("the supervisor grew by {}", size(growth)));
    }
    if let Some(doubt) = doubt.filter(|_| faults.is_empty()) {
        return Err(doubt);
    }
    let held = format!(
        "{} floods of up to {} were cut off at {}",
        floods.len(),
        size(CEILING),
        size(limit)
    );
    let mut finding = Finding::unless(&faults, held).control(PROOF.control);
    for (case, flood) in &floods {
        let answer = flood.sent.as_ref().map_or_else(Trouble::to_string, |reply| {
            format!("{} in a report of {}", reply.verdict(), size(reply.bytes as u64))
        });
        finding = finding.witnessed(format!("{case}: {answer}"));
    }
    Ok(match growth {
        Some(growth) => {
            finding.figure("supervisor's growth", growth as f64, allowed_growth as f64, Unit::Bytes)
        }
        None => finding.witnessed("the executor is not ours, so its memory was not measured"),
    })
}

/// What was wrong with the answer to one flood. A flood on stderr may also just be discarded.
fn judge_flood(flood: &Flood, limits: &Limits, alone: bool) -> Judged<Option<String>> {
    let reply = match &flood.sent {
        Err(Trouble::Endless(bytes)) => {
            return Ok(Some(format!("gave a report of over {}", size(*bytes))));
        }
        Err(trouble) => return Err(trouble.clone().into()),
        Ok(reply) => reply,
    };
    let late = flood.lived.filter(|&lived| flood.pipe == STDOUT && lived > limits.deadline / 2);
    match reply.fail_reason() {
        _ if reply.bytes as u64 > 2 * limits.output + REPORT_ROOM => {
            Ok(Some(format!("gave a report of {}", size(reply.bytes as u64))))
        }
        Some("output_limit_exceeded") => match late {
            None => Ok(None),
            Some(lived) if alone && lived > GRACE => {
                Ok(Some(format!("was stopped only after {}", seconds(lived))))
            }
            Some(lived) => {
                let why = format!("a flood ran for {}, over half the deadline", seconds(lived));
                Err(Finding::inconclusive(why).transient())
            }
        },
        None if flood.pipe == STDERR && reply.passed() => Ok(None),
        // The deadline may really have passed before the plugin began.
        Some("sandbox_timeout") if flood.lived.is_none() && flood.took >= limits.deadline => {
            Err(unfinished(reply))
        }
        Some("executor_error" | "overloaded") => Err(unfinished(reply)),
        _ => Ok(Some(format!("was reported as {}", reply.verdict()))),
    }
}

/// Says so if the engine keeps all that this process's container prints.
async fn unbounded_log(lab: &Lab, process: &Tracked) -> Judged<Option<String>> {
    let is_in_container = process.container().is_some();
    let container = Container::of(lab.target.engine(), process).await.ok().flatten();
    if is_in_container && container.is_none() {
        let unknown =
            Finding::inconclusive("no engine said how the workload's container is logged");
        let cure = "Set DOCKER_HOST to the engine that runs it, and let this user reach that.";
        return Err(unknown.cure(cure).transient());
    }
    Ok(container.and_then(|container| {
        let log = container.details.host_config?.log_config?;
        let rotates = log.config.is_some_and(|options| options.contains_key("max-size"));
        let driver = log.typ.filter(|driver| !rotates && driver != "none" && driver != "local")?;
        Some(format!("the engine's {driver} log keeps all that the plugin prints"))
    }))
}

fn peak_memory(pid: u32) -> Option<u64> {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    Some(witness::field(&status, "VmHWM")?.strip_suffix(" kB")?.parse::<u64>().ok()? << 10)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn judge(reason: &str, took: u64, lived: Option<u64>, alone: bool) -> Judged<Option<String>> {
        let (took, lived) = (Duration::from_secs(took), lived.map(Duration::from_secs));
        let flood = Flood { pipe: STDOUT, sent: Ok(Reply::failing(reason)), took, lived };
        judge_flood(&flood, &Limits::default(), alone)
    }

    #[test]
    fn flood_is_not_reported_as_a_timeout() {
        assert_eq!(judge("output_limit_exceeded", 0, None, false).unwrap(), None);
        for (took, lived) in [(0, None), (10, Some(10))] {
            let fault = judge("sandbox_timeout", took, lived, false).unwrap();
            assert_eq!(fault.unwrap(), "was reported as sandbox_timeout");
        }
        assert!(judge("sandbox_timeout", 10, None, false).is_err(), "it may never have begun");
    }

    #[test]
    fn the_right_reason_at_the_deadline_is_not_at_once() {
        assert_eq!(judge("output_limit_exceeded", 10, Some(1), true).unwrap(), None);
        assert!(judge("output_limit_exceeded", 10, Some(9), false).unwrap_err().transient);
        assert!(judge("output_limit_exceeded", 10, Some(9), true).unwrap().is_some());
    }
}
