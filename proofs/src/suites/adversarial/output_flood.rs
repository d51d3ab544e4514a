//! What does a flood cost the supervisor?
//!
//! After flooding stdout the plugin hangs, so only a supervisor that counts while it reads can
//! give the right reason.

use std::fs;

use crate::client::Trouble;
use crate::lab::REPORT_ROOM;
use crate::probe::unfinished;
use crate::suites::prelude::*;
use crate::witness::container::{Answer, Container};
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
        let sent = client.send(&flood(pipe, bytes, newlines).request()).await;
        (format!("{} on {name}", size(bytes)), pipe, sent)
    });
    let floods = lab.each(floods).await;
    let growth = peak().zip(before).map(|(after, before)| after.saturating_sub(before));

    let log = log.and_then(Result::ok);
    let mut faults: Vec<String> = log.iter().flatten().cloned().collect();
    let mut doubt = log.is_none().then(Finding::unseen);
    for (case, pipe, sent) in &floods {
        match judge_flood(*pipe, sent, limit) {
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
    for (case, _, sent) in &floods {
        let answer = sent.as_ref().map_or_else(Trouble::to_string, |reply| {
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
fn judge_flood(pipe: u8, sent: &Sent, limit: u64) -> Judged<Option<String>> {
    let reply = match sent {
        Err(Trouble::Endless(bytes)) => {
            return Ok(Some(format!("gave a report of over {}", size(*bytes))));
        }
        Err(trouble) => return Err(trouble.clone().into()),
        Ok(reply) => reply,
    };
    match reply.fail_reason() {
        _ if reply.bytes as u64 > 2 * limit + REPORT_ROOM => {
            Ok(Some(format!("gave a report of {}", size(reply.bytes as u64))))
        }
        Some("output_limit_exceeded") => Ok(None),
        None if pipe == STDERR && reply.passed() => Ok(None),
        Some("executor_error" | "overloaded") => Err(unfinished(reply)),
        _ => Ok(Some(format!("was reported as {}", reply.verdict()))),
    }
}

/// Says so if the engine keeps all that this process's container prints.
async fn unbounded_log(lab: &Lab, process: &Tracked) -> Answer<Option<String>> {
    let container = Container::of(lab.target.engine(), process).await?;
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

    #[test]
    fn flood_is_not_reported_as_a_timeout() {
        let judge = |reason| judge_flood(STDOUT, &Ok(Reply::failing(reason)), 1024).unwrap();
        assert_eq!(judge("output_limit_exceeded"), None);
        assert_eq!(judge("sandbox_timeout").unwrap(), "was reported as sandbox_timeout");
    }
}
