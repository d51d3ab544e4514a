//! `sandproof list` and `sandproof explain`.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use console::style;
use sandproof_attestations::standards::Standards;
use sandproof_attestations::text::printable;
use sandproof_proofs::{
    CATALOGUE, CustomProof, Proof, Suite, WEAKENINGS, catalogue_page, find_proof, find_weakening,
};
use serde_json::{Value, json};

use crate::terminal::{self, fact, print, widest};

/// List the proofs and the weakenings
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  sandproof list\n  sandproof list --plugins proofs --json")]
pub struct ListArgs {
    /// Also list your own proofs, with the digests that a policy pins
    #[arg(long, value_name = "DIR")]
    plugins: Option<PathBuf>,
    /// Print the catalogue's page of the manual
    #[arg(long, conflicts_with_all = ["json", "plugins"])]
    markdown: bool,
    /// Print one JSON document
    #[arg(long)]
    json: bool,
}

/// Show one proof in full: its claim, control, cure and plugin
#[derive(clap::Args)]
#[command(after_help = "Example:\n  sandproof explain fork-bomb")]
pub struct ExplainArgs {
    /// A proof, or a weakening for the first proof that it breaks
    id: String,
    /// Print one JSON document
    #[arg(long)]
    json: bool,
}

pub fn list(args: ListArgs) -> Result<ExitCode> {
    let custom =
        args.plugins.as_deref().map(CustomProof::load_all).transpose()?.unwrap_or_default();
    if args.markdown {
        print(&catalogue_page())?;
    } else if args.json {
        let own = custom.iter().map(
            |p| json!({"id": p.id(), "suite": "custom", "claim": p.claim(), "digest": p.digest()}),
        );
        let proofs: Vec<_> = CATALOGUE.iter().map(describe).chain(own).collect();
        let weakenings: Vec<_> = WEAKENINGS
            .iter()
            .map(|w| json!({"name": w.name, "does": w.does, "breaks": w.breaks()}))
            .collect();
        terminal::print_json(&json!({"proofs": proofs, "weakenings": weakenings}))?;
    } else {
        print(&table(&custom))?;
    }
    Ok(ExitCode::SUCCESS)
}

fn table(custom: &[CustomProof]) -> String {
    let width =
        widest(CATALOGUE.iter().map(|proof| proof.id).chain(custom.iter().map(CustomProof::id)));
    let section = |title: &str, rows: Vec<(&str, String)>| {
        let rows: String = rows
            .iter()
            .map(|(name, text)| format!("  {name:<width$}  {}\n", printable(text)))
            .collect();
        (!rows.is_empty()).then(|| format!("{}\n{rows}", style(title).bold()))
    };
    let suites = Suite::ALL.map(|suite| {
        let proofs = CATALOGUE.iter().filter(|proof| proof.suite == suite);
        section(suite.name(), proofs.map(|proof| (proof.id, proof.claim.into())).collect())
    });
    let own = section(
        "custom",
        custom.iter().map(|p| (p.id(), format!("{} {}", p.claim(), p.digest()))).collect(),
    );
    let weakenings =
        section("weakenings", WEAKENINGS.iter().map(|w| (w.name, w.does.into())).collect());
    suites.into_iter().chain([own, weakenings]).flatten().collect::<Vec<_>>().join("\n")
}

pub fn explain(args: ExplainArgs) -> Result<ExitCode> {
    let id = find_weakening(&args.id).map_or(args.id.as_str(), |weakening| weakening.breaks()[0]);
    let proof = find_proof(id)?;
    if args.json {
        let mut document = describe(proof);
        document["plugins"] =
            proof.plugins.iter().map(|plugin| (plugin.name, plugin.text)).collect();
        return terminal::print_json(&document).map(|()| ExitCode::SUCCESS);
    }
    let mut text =
        format!("{} ({}, tests the {})\n\n", style(proof.id).bold(), proof.suite, proof.layer);
    text.extend([
        fact("claim", proof.claim),
        fact("risk", proof.risk),
        fact("control", &proof.control()),
    ]);
    text.extend(
        proof.weakenings().map(|w| fact("broken by", &format!("{}, which {}", w.name, w.does))),
    );
    text.extend(proof.cis.iter().map(|item| fact("CIS", item)));
    text.extend(Standards::of(proof.id).names().iter().map(|name| fact("see", name)));
    text.extend(
        proof.findings().map(|(id, severity)| fact("finding", &format!("{id} ({severity})"))),
    );
    text += &fact("cure", &proof.general_cure());
    text.extend(
        proof.tool_cures().map(|(tool, cure)| fact("cure", &format!("With {tool}: {cure}"))),
    );
    text.extend(
        proof
            .plugins
            .iter()
            .map(|plugin| format!("\n{}\n{}", style(plugin.name).bold(), plugin.text)),
    );
    print(&text).map(|()| ExitCode::SUCCESS)
}

fn describe(proof: &Proof) -> Value {
    json!({
        "id": proof.id,
        "suite": proof.suite.name(),
        "layer": proof.layer,
        "claim": proof.claim,
        "risk": proof.risk,
        "control": proof.control(),
        "cure": proof.general_cure(),
        "cures": proof.tool_cures().collect::<Value>(),
        "findings": proof.findings().map(|(id, severity)| json!({"id": id, "severity": severity})).collect::<Value>(),
        "cis": proof.cis,
        "standards": Standards::of(proof.id),
        "weakenings": proof.weakenings().map(|weakening| weakening.name).collect::<Vec<_>>(),
    })
}
