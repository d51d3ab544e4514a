//! `prove --fix`: proves each cured copy, and shows the last for people and as JSON.

use anyhow::{Context, Result};
use console::style;
use sandproof_attestations::run::Run;
use sandproof_attestations::text::{self, printable, shell_word};
use sandproof_proofs::{Change, Fixed, Fixer, Prover, Variant};
use sandproof_secrets::{MASK, mask};
use serde_json::{Value, json};

use super::runs::{Runs, overall};
use crate::target::{Choice, TargetArgs};
use crate::terminal::{self, fact};

/// Refuses a target that cannot be fixed.
pub fn original(target: &TargetArgs, choice: &Choice) -> Result<Variant> {
    if let Choice::Pod { pod, .. } = choice {
        return Ok(Variant::Pod(pod.clone(), Vec::new()));
    }
    let command = target.line.as_deref().or(target.sandbox_cmd.as_deref());
    let command = command
        .context("--fix needs a Docker, Podman or bubblewrap line, --kubernetes or --agent")?;
    Variant::of_line(command, target.stop_cmd.as_deref())
}

pub async fn fix(
    original: Variant,
    run: &Run,
    flags: &TargetArgs,
    nodes: Option<&str>,
    prover: &mut Prover,
) -> Result<Fixed> {
    let prove = async |prover: &Prover, copy: &Variant| {
        let choice = match copy.clone() {
            Variant::Line(fix) => {
                let mut flags = flags.clone();
                let line =
                    if flags.line.is_some() { &mut flags.line } else { &mut flags.sandbox_cmd };
                (*line, flags.stop_cmd) = (Some(fix.command()), fix.stop().map(Into::into));
                flags.choose()?
            }
            Variant::Pod(pod, _) => Choice::Pod { pod, nodes: None },
        };
        Ok(overall(&Runs::of(prover, &choice.open().await?, nodes).await?.each))
    };
    Fixer::new(original, prove, |note| terminal::note(note)).fix(prover, run).await
}

pub fn json(fixed: &Fixed, as_typed: bool) -> Value {
    let not_applied = fixed
        .not_applied
        .iter()
        .map(|(it, why)| json!({"id": it.id, "subject": it.subject, "why": why, "cure": it.cure}));
    let mut document = match &fixed.copy {
        Variant::Line(fix) => {
            let key = if as_typed { "line" } else { "sandbox_cmd" };
            json!({key: mask(&fix.command()), "stop_cmd": fix.stop().map(mask)})
        }
        Variant::Pod(pod, _) => json!({"manifest": pod.manifest()}),
    };
    (document["still_fails"], document["not_applied"]) =
        (json!(fixed.failing), not_applied.collect());
    document["changes"] = json!(fixed.changes);
    document["removed"] = json!(fixed.copy.losses());
    document
}

pub fn text(fixed: &Fixed, as_typed: bool) -> String {
    let to_paste = |copy| to_paste(copy, as_typed);
    let noun = if matches!(fixed.copy, Variant::Line(_)) { "line" } else { "pod" };
    let headline = match (!fixed.changes.is_empty(), fixed.failing.len()) {
        (false, 0) => return "\nThere is nothing to fix.\n".into(),
        (false, _) => format!("No cure could be applied to this {noun}."),
        (true, 0) => format!("On this copy of the {noun}, all that ran holds:"),
        (true, 1) => format!("On this copy of the {noun}, 1 proof still fails:"),
        (true, count) => format!("On this copy of the {noun}, {count} proofs still fail:"),
    };
    let mut text = format!("\n{}\n", style(headline).bold());
    if !fixed.changes.is_empty() {
        text += &format!("\n{}\n", to_paste(&fixed.copy));
    }
    text.extend(fixed.changes.iter().map(|Change { old, new }| match (old, new) {
        (Some(old), Some(new)) => fact("changed", &format!("{old}  ->  {new}")),
        (Some(old), None) => fact("dropped", old),
        (None, new) => fact("added", new.as_deref().unwrap_or_default()),
    }));
    text.extend(fixed.copy.losses().iter().map(|what| fact("loses", what)));
    for proof in &fixed.failing {
        text += &fact("fails", &format!("{} is {}: {}", proof.id, proof.outcome, proof.summary));
        let left = fixed.not_applied.iter().filter(|(it, _)| proof.findings.contains(it));
        let mut left: Vec<_> = left.map(|(it, why)| (why, &it.cure)).collect();
        left.dedup();
        for (why, cure) in left {
            text += &fact("", &format!("not applied: {why}"));
            text += &fact("", &format!("cure: {cure}"));
        }
    }
    if !fixed.changes.is_empty() && to_paste(&fixed.copy).contains(MASK) {
        text +=
            &fact("note", &format!("it was tested with your secret in the place of each {MASK}"));
    }
    if to_paste(&fixed.copy).contains("{seccomp}") {
        text += &fact("note", "`sandproof image --out DIR` writes {seccomp} as DIR/seccomp.json");
    }
    text + &fact("note", &format!("the exit code and the attestation are the original {noun}'s"))
}

fn to_paste(copy: &Variant, as_typed: bool) -> String {
    let flag = |name, line: &str| format!(" --{name} {}", shell_word(&mask(line)));
    match copy {
        Variant::Line(fix) if as_typed => format!("  {}\n", printable(&mask(&fix.command()))),
        Variant::Line(fix) => {
            let stop = fix.stop().map(|stop| flag("stop-cmd", stop)).unwrap_or_default();
            format!(" {}{stop}\n", flag("sandbox-cmd", &fix.command()))
        }
        Variant::Pod(pod, _) if pod.manifest().lines().all(|line| printable(line) == line) => {
            pod.manifest()
        }
        // JSON is YAML too, and can escape anything.
        Variant::Pod(pod, _) => text::json(&pod.document()).unwrap_or_default() + "\n",
    }
}
