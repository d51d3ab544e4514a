//! `prove --agent --fix`: proves cured copies of the settings, and shows the last.

use std::path::PathBuf;

use anyhow::Result;
use console::style;
use sandproof_attestations::run::Run;
use sandproof_attestations::text::printable;
use sandproof_proofs::{AgentSettings, CuredSettings, Prover};
use sandproof_secrets::{MASK, mask};
use serde_json::{Value, json};

use super::runs::{Runs, overall};
use crate::target::Choice;
use crate::terminal::{self, fact};

pub async fn fix(
    settings: &AgentSettings,
    program: Option<PathBuf>,
    run: &Run,
    prover: &Prover,
) -> Result<CuredSettings> {
    let prove = async |copy: &AgentSettings| {
        terminal::note("trying a copy of the settings with the cures in it");
        let target =
            Choice::Agent { settings: copy.clone(), program: program.clone() }.open().await?;
        Ok(overall(&Runs::of(prover, &target, None).await?.each))
    };
    CuredSettings::of(settings, run, prover.signing_key.as_deref(), prove).await
}

pub fn json(cured: &CuredSettings) -> Value {
    let files = Value::from_iter(cured.files.iter().map(|(name, text)| (name, mask(text))));
    json!({"settings": files, "still_fails": cured.failing})
}

pub fn text(cured: &CuredSettings) -> String {
    let headline = match (cured.files.is_empty(), cured.failing.len()) {
        (true, 0) => return "\nThere is nothing to fix.\n".into(),
        (true, _) => "No cure could be applied to these settings.",
        (false, 0) => "With these settings, all that ran holds:",
        (false, _) => "With these settings, only what follows them still fails:",
    };
    let mut text = format!("\n{}\n", style(headline).bold());
    for (name, settings) in &cured.files {
        text += &format!("\n{}\n", style(printable(name)).bold());
        text.extend(mask(settings).lines().map(|line| format!("{}\n", printable(line))));
    }
    for proof in &cured.failing {
        text += &fact("fails", &format!("{} is {}: {}", proof.id, proof.outcome, proof.summary));
        text.extend(proof.cure.iter().map(|cure| fact("", &format!("cure: {cure}"))));
    }
    if text.contains(MASK) {
        text += &fact(
            "note",
            &format!("put your secret back in the place of each {MASK}; it was tested so"),
        );
    }
    text + &fact(
        "note",
        "no file was changed; the exit code and the attestation are of your own settings",
    )
}
