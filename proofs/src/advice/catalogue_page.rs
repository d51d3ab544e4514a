//! The catalogue's page of the manual.

use sandproof_attestations::run::Layer;
use sandproof_attestations::standards::Standards;

use crate::checks::catalogue::CATALOGUE;
use crate::checks::proof::Suite;
use crate::words::list;

/// The catalogue as a Markdown page.
pub fn catalogue_page() -> String {
    let mut page = String::from(include_str!("catalogue.md"));
    let mut line = |text: String| page.extend([text.as_str(), "\n"]);
    for suite in Suite::ALL {
        line(format!("\n## Suite `{suite}`"));
        for proof in CATALOGUE.iter().filter(|proof| proof.suite == suite) {
            let layer = if proof.layer == Layer::Sandbox { "sandbox" } else { "executor" };
            let python = proof.python().into_iter().flatten();
            let plugins = proof
                .plugins
                .iter()
                .copied()
                .chain(python)
                .map(|plugin| format!("[{0}](../adversarial-plugins/probes/{0})", plugin.name));
            line(format!("\n### `{}`\n\n{}\n", proof.id, proof.claim));
            line(format!(
                "- Layer: {layer}. Evidence: {}. Plugin: {}.",
                proof.level,
                list(plugins)
            ));
            let findings = proof.findings().map(|(id, severity)| format!("`{id}` ({severity})"));
            line(format!("- Findings: {}.", findings.collect::<Vec<_>>().join(", ")));
            line(format!("- Risk: {}", proof.risk));
            line(format!("- Control: {}.", proof.control()));
            line(format!(
                "- Broken by: {}.",
                Vec::from_iter(proof.weakenings().map(|weakening| format!("`{}`", weakening.name)))
                    .join(", ")
            ));
            line(format!("- Cure: {}", proof.general_cure()));
            let cis = (!proof.cis.is_empty()).then(|| format!("CIS {}", list(proof.cis)));
            let standards = Vec::from_iter(Standards::of(proof.id).names().into_iter().chain(cis));
            if !standards.is_empty() {
                line(format!("- See: {}.", standards.join("; ")));
            }
        }
    }
    page
}
