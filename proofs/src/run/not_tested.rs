//! What each proof leaves out, from `not_tested.toml`.

use std::sync::LazyLock;

use sandproof_attestations::run::TargetKind;
use serde::Deserialize;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    rows: Vec<Row>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Row {
    proofs: Vec<String>,
    #[serde(default)]
    targets: Vec<TargetKind>,
    what: String,
}

static FILE: LazyLock<File> = LazyLock::new(|| {
    toml::from_str(include_str!("../../not_tested.toml")).expect("a test reads it")
});

pub(super) fn of(proof: &str, kind: TargetKind) -> impl Iterator<Item = &'static str> {
    let is_for_it = move |row: &&Row| {
        row.proofs.iter().any(|id| id == proof)
            && (row.targets.is_empty() || row.targets.contains(&kind))
    };
    FILE.rows.iter().filter(is_for_it).map(|row| row.what.as_str())
}

#[test]
fn the_threat_model_has_exactly_these_rows() {
    let row = |Row { proofs, targets, what }: &Row| {
        proofs.iter().for_each(|id| {
            assert!(crate::checks::catalogue::CATALOGUE.iter().any(|proof| proof.id == id), "{id}")
        });
        let targets = Vec::from_iter(targets.iter().map(ToString::to_string)).join(", ");
        let on = if targets.is_empty() { targets } else { format!(" ({targets})") };
        format!("| `{}`{on} | {what} |\n", proofs.join("`, `"))
    };
    let table = format!(
        "| proof | not tested |\n|---|---|\n{}\n",
        String::from_iter(FILE.rows.iter().map(row))
    );
    assert!(
        include_str!("../../../docs/threat-model.md").contains(&table),
        "it should have:\n{table}"
    );
}
