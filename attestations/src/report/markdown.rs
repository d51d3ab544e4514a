//! A summary for a pull request or a job page, in GitHub's and GitLab's Markdown.
//!
//! No line starts with text from the run, so that text can open no block and give no command.

use super::{Report, spans};
use crate::gate::Decision;
use crate::record::Outcome;
use crate::text::printable;
use crate::{Role, date};

pub(super) fn render(report: &Report<'_>) -> String {
    let run = report.run;
    let mut blocks =
        vec![format!("## {} sandproof {}: {}", mark(report.tone()), run.result(), run.tally())];
    blocks.extend(report.warnings().iter().map(|text| format!("> **Note:** {}", prose(text))));
    blocks.extend(report.decision.map(gate));
    blocks.push(format!("### What was tested\n\n{}", facts(report)));
    for (_, proof) in report.failures() {
        let mut block = format!("### ❌ {} is {}\n", code(&proof.id), proof.outcome);
        let parts = [
            ("Seen", Some(&proof.summary)),
            ("Risk", Some(&proof.risk)),
            ("Cure", proof.cure.as_ref()),
        ];
        for (label, text) in parts {
            let text = text.filter(|text| !text.is_empty());
            block.extend(text.map(|text| format!("\n- **{label}:** {}", prose(text))));
        }
        blocks.push(block);
    }
    let rows = run.proofs.iter().map(|proof| {
        let mark = mark(proof.outcome);
        format!("| {} | {mark} {} | {} |\n", code(&proof.id), proof.outcome, prose(&proof.summary))
    });
    let table = format!("| proof | outcome | seen |\n|---|---|---|\n{}", rows.collect::<String>());
    blocks.push(folded(&format!("All {} proofs", run.proofs.len()), &table));
    let gaps: String = report.untested().iter().map(|gap| format!("- {}\n", prose(gap))).collect();
    blocks.push(folded("What was not tested", &gaps));
    blocks.push("This summary is not signed. Check the attestation: `sandproof verify attestation.dsse.json --pub KEY.pub.pem`".into());
    blocks.join("\n\n")
}

fn mark(outcome: Outcome) -> &'static str {
    match outcome {
        Outcome::Held => "✅",
        Outcome::Broken => "❌",
        Outcome::Inconclusive => "⚠️",
        Outcome::NotApplicable | Outcome::Skipped => "➖",
    }
}

fn gate(decision: &Decision) -> String {
    let mut block = format!("**Gate: {}**\n", decision.headline());
    for (label, lines) in
        [("Reason", &decision.reasons), ("Waiver", &decision.waivers), ("Note", &decision.notes)]
    {
        block.extend(lines.iter().map(|line| format!("\n- {label}: {}", prose(line))));
    }
    block.trim_end().into()
}

fn facts(report: &Report<'_>) -> String {
    let (run, target) = (report.run, &report.run.target);
    let tested = target.command.as_ref().or(target.url.as_ref());
    let mut facts =
        vec![("Tested", tested.map_or_else(|| prose(&target.describe()), |text| code(text)))];
    facts.extend(target.stop_command.as_ref().map(|text| ("Stopped by", code(text))));
    facts.push(("Target digest", code(&target.digest)));
    for subject in report.attestation.statement().subjects() {
        let digest = code(&subject.digest());
        facts.push(match subject.role() {
            Role::Image => ("Image", digest),
            Role::Executor => ("Executor", digest),
            Role::Commit if subject.is_dirty() => ("Commit", digest + " (dirty tree)"),
            Role::Commit => ("Commit", digest),
            Role::File => ("Named, not tested", format!("{} {digest}", code(subject.name()))),
            Role::Target => continue,
        });
    }
    facts.push(("Limits", run.limits.describe().join(", ")));
    facts.extend(run.calibration.iter().map(|trials| ("Weakenings", trials.tally())));
    facts.push(("Ran", format!("{} on {}", date::show(run.started_at), prose(&report.host()))));
    facts.extend(report.signers().iter().map(|id| ("Signed by", code(id))));
    let lines: Vec<_> =
        facts.iter().map(|(label, value)| format!("- **{label}:** {value}")).collect();
    lines.join("\n")
}

fn folded(title: &str, body: &str) -> String {
    format!("<details><summary>{title}</summary>\n\n{body}\n</details>")
}

fn prose(text: &str) -> String {
    let mut line = String::new();
    for (piece, is_code) in spans(text) {
        if is_code {
            push_code(&mut line, &piece);
            continue;
        }
        for (index, word) in piece.split(' ').enumerate() {
            if index > 0 {
                line.push(' ');
            }
            // No escape stops a forge from linking an address, a mention or an issue number.
            if word.contains(['@', '#'])
                || word.contains("://")
                || word.to_ascii_lowercase().contains("www.")
            {
                push_code(&mut line, word);
                continue;
            }
            for character in word.chars() {
                match character {
                    '\\' | '`' | '|' | '<' | '>' | '&' => line.push_str(&entity(character)),
                    '*' | '_' | '[' | ']' | '~' | '$' | '!' | '{' => line.extend(['\\', character]),
                    _ => line.push(character),
                }
            }
        }
    }
    line
}

fn code(text: &str) -> String {
    let mut line = String::new();
    push_code(&mut line, &printable(text));
    line
}

/// A backtick would end a code span and a bar its table cell, so those go between spans.
fn push_code(line: &mut String, text: &str) {
    for piece in text.split_inclusive(['`', '|']) {
        let body = piece.trim_end_matches(['`', '|']);
        if !body.is_empty() {
            if line.ends_with('`') {
                line.push(' ');
            }
            line.extend(["`", body, "`"]);
        }
        line.extend(piece[body.len()..].chars().map(entity));
    }
}

fn entity(character: char) -> String {
    format!("&#{};", u32::from(character))
}
