//! A summary for a pull request or a job page, in GitHub's and GitLab's Markdown.
//!
//! No line starts with text from the run, so that text can open no block and give no command.

use super::nodes::Grid;
use super::prose::spans;
use super::row::{Found, Row, Standing};
use super::view::Report;
use crate::date;
use crate::gate::Decision;
use crate::run::{Doubt, Outcome};
use crate::subject::Role;
use crate::text::{first_few, printable};

/// The most subjects that are listed of one cause, the most doubts of one proof, and the most sets of nodes.
const MOST_LISTED: usize = 20;

pub(super) fn render(report: &Report<'_>) -> String {
    let run = report.run;
    let mut blocks = vec![format!(
        "## {} sandproof {}: {}",
        mark(report.tone()),
        report.conclusion(),
        report.tally()
    )];
    blocks.extend(report.under_a_pass().map(|line| prose(&line)));
    blocks.extend(report.decision.map(gate));
    blocks.extend(report.advice().map(|advice| prose(&advice)));
    blocks.extend(report.warnings().iter().map(|text| format!("> **Note:** {}", prose(text))));
    blocks.extend(report.grid.as_ref().map(nodes));
    blocks.push(format!("### What was tested\n\n{}", facts(report)));
    blocks.extend(report.failures().into_iter().map(failure));
    blocks.extend(report.shared_doubts.iter().map(|(doubt, ids)| shared_doubt(doubt, ids)));
    let rows = report.rows.iter().map(|row| {
        let mark = mark(row.standing);
        let level = row.evidence_level.map(|level| format!(", {level}")).unwrap_or_default();
        let (id, seen) = (code(&row.id), prose(&row.summary));
        format!("| {id} | {mark} {}{level} | {seen} |\n", row.standing)
    });
    let table = format!("| proof | outcome | seen |\n|---|---|---|\n{}", rows.collect::<String>());
    blocks.push(folded(&format!("All {} proofs", run.proofs.len()), &table));
    let gaps: String = report.untested().iter().map(|gap| format!("- {}\n", prose(gap))).collect();
    blocks.push(folded("What was not tested", &gaps));
    let verify = format!("sandproof verify {} {}", report.file(), report.verify_flags());
    blocks.push(format!("This summary is not signed. Check the attestation: {}", code(&verify)));
    blocks.join("\n\n")
}

fn mark(standing: Standing) -> &'static str {
    match standing {
        Standing::As(Outcome::Held) => "✅",
        Standing::As(Outcome::Broken) => "❌",
        Standing::As(Outcome::Inconclusive) => "⚠️",
        Standing::As(Outcome::NotApplicable | Outcome::Skipped) => "➖",
        Standing::Waived => "🔵",
    }
}

fn nodes(grid: &Grid<'_>) -> String {
    let mut block =
        format!("### Nodes: {}\n\n| nodes | outcome | proofs |\n|---|---|---|", grid.tally);
    for line in grid.lines.iter().take(MOST_LISTED) {
        let (nodes, standing) = (prose(&line.group.describe()), line.standing());
        block +=
            &format!("\n| {nodes} | {} {standing} | {} |", mark(standing), prose(&line.describe()));
    }
    match grid.lines.len().saturating_sub(MOST_LISTED) {
        0 => block,
        left => {
            format!("{block}\n\nAnd {left} more sets of nodes; `report.html` lists every node.")
        }
    }
}

fn item(label: &str, text: &str) -> String {
    if text.is_empty() { String::new() } else { format!("\n- **{label}:** {}", prose(text)) }
}

fn shared_doubt(doubt: &Doubt, ids: &[&str]) -> String {
    let heading = format!("### ❌ {} proofs have one doubt\n", ids.len());
    let cure = item("Cure", doubt.cure.as_deref().unwrap_or(""));
    heading + &item("Doubt", &doubt.seen) + &item("Proofs", &ids.join(", ")) + &cure
}

fn failure(row: &Row<'_>) -> String {
    let more = match row.own_doubts.len().saturating_sub(MOST_LISTED) {
        0 => String::new(),
        left => format!("\n- And {left} more; `report.html` lists every doubt."),
    };
    let sign = if row.standing.is_failure() { "❌" } else { mark(row.standing) };
    let mut block = format!("### {sign} {} is {}\n", code(&row.id), row.standing);
    block +=
        &(item("Seen", if row.is_bare() { &row.summary } else { "" }) + &item("Risk", &row.risk));
    for (cure, causes) in row.by_cure() {
        block.extend(causes.iter().map(finding));
        block += &item("Cure", cure);
    }
    for doubt in row.own_doubts.iter().take(MOST_LISTED) {
        block += &(item("Doubt", &doubt.seen) + &item("Cure", doubt.cure.as_deref().unwrap_or("")));
    }
    block + &more + &item("Cure", row.general_cure().unwrap_or(""))
}

fn finding(Found { cause, waiver }: &Found<'_>) -> String {
    let label = if waiver.is_some() { "Waived finding" } else { "Finding" };
    let mut line = format!("\n- **{label} ({}):** {}", cause.severity, code(cause.id));
    if cause.subjects().any(|subject| !subject.is_empty()) {
        line += &format!(
            " at {}",
            first_few(cause.subjects().map(|subject| code(&subject)), MOST_LISTED)
        );
    }
    let seen = cause.seen();
    line += &format!(": {}", prose(&seen[..seen.len().min(MOST_LISTED)].join("; ")));
    line.extend(waiver.map(|reason| format!(" (waiver: {})", prose(reason))));
    line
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
    facts.extend(target.api.as_ref().map(|text| ("API", code(text))));
    facts.extend(target.exec_command.as_ref().map(|text| ("Entered by", code(text))));
    facts.extend(target.put_command.as_ref().map(|text| ("Sent files by", code(text))));
    facts.extend(target.stop_command.as_ref().map(|text| ("Stopped by", code(text))));
    facts.extend(target.collect_command.as_ref().map(|text| ("Collected by", code(text))));
    facts.extend(run.describe_setting().into_iter().map(|(label, value)| (label, prose(&value))));
    facts.push(("Target digest", code(&target.digest)));
    for subject in &report.subjects {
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
    facts.extend(report.promises().into_iter().map(|(label, value)| (label, prose(&value))));
    facts.push(("Limits", run.terms.limits.describe().join(", ")));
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

pub(super) fn prose(text: &str) -> String {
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

pub(super) fn code(text: &str) -> String {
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
