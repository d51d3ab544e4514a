//! What `prove --fix` came to, for people and as JSON.

use console::style;
use sandproof_attestations::run::{Finding, Proof};
use sandproof_proofs::Change;
use sandproof_secrets::MASK;
use serde_json::{Value, json};

use super::variant::Variant;
use crate::terminal::fact;

/// The last copy that could be proved.
pub struct Fixed {
    pub copy: Variant,
    pub changes: Vec<Change>,
    pub failing: Vec<Proof>,
    /// Each finding that is left, and why.
    pub not_applied: Vec<(Finding, String)>,
}

impl Fixed {
    pub fn json(&self) -> Value {
        let not_applied = self.not_applied.iter().map(
            |(it, why)| json!({"id": it.id, "subject": it.subject, "why": why, "cure": it.cure}),
        );
        let mut fixed = self.copy.json();
        (fixed["still_fails"], fixed["not_applied"]) = (json!(self.failing), not_applied.collect());
        fixed["changes"] = json!(self.changes);
        fixed["removed"] = json!(self.copy.losses());
        fixed
    }

    pub fn text(&self) -> String {
        let noun = self.copy.noun();
        let headline = match (!self.changes.is_empty(), self.failing.len()) {
            (false, 0) => return "\nThere is nothing to fix.\n".into(),
            (false, _) => format!("No cure could be applied to this {noun}."),
            (true, 0) => format!("On this copy of the {noun}, all that ran holds:"),
            (true, 1) => format!("On this copy of the {noun}, 1 proof still fails:"),
            (true, count) => format!("On this copy of the {noun}, {count} proofs still fail:"),
        };
        let mut text = format!("\n{}\n", style(headline).bold());
        if !self.changes.is_empty() {
            text += &format!("\n{}\n", self.copy.text());
        }
        text.extend(self.changes.iter().map(|Change { old, new }| match (old, new) {
            (Some(old), Some(new)) => fact("changed", &format!("{old}  ->  {new}")),
            (Some(old), None) => fact("dropped", old),
            (None, new) => fact("added", new.as_deref().unwrap_or_default()),
        }));
        text.extend(self.copy.losses().iter().map(|what| fact("loses", what)));
        for proof in &self.failing {
            text +=
                &fact("fails", &format!("{} is {}: {}", proof.id, proof.outcome, proof.summary));
            let left = self.not_applied.iter().filter(|(it, _)| proof.findings.contains(it));
            let mut left: Vec<_> = left.map(|(it, why)| (why, &it.cure)).collect();
            left.dedup();
            for (why, cure) in left {
                text += &fact("", &format!("not applied: {why}"));
                text += &fact("", &format!("cure: {cure}"));
            }
        }
        if !self.changes.is_empty() && self.copy.text().contains(MASK) {
            text += &fact(
                "note",
                &format!("it was tested with your secret in the place of each {MASK}"),
            );
        }
        if self.copy.text().contains("{seccomp}") {
            text +=
                &fact("note", "`sandproof image --out DIR` writes {seccomp} as DIR/seccomp.json");
        }
        text + &fact(
            "note",
            &format!("the exit code and the attestation are the original {noun}'s"),
        )
    }
}
