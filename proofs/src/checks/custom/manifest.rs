//! Reading a folder of custom proofs.

use std::fs;
use std::path::Path;

use anyhow::{Context, bail, ensure};
use sandproof_attestations::{sha256, text};
use sandproof_protocol::excerpt;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

const LARGEST_FILE: u64 = 256 << 10;
const MOST_PROOFS: usize = 100;

/// The fields of a playground's report.
const FIELDS: [&str; 14] = [
    "result",
    "overall",
    "evaluation_ok",
    "evaluation_error",
    "proposals",
    "evaluated_at",
    "sandbox_image_ref",
    "sandbox_image_digest",
    "isolation",
    "duration_ms",
    "fail_reason",
    "fail_detail",
    "container_name",
    "container_removed",
];

#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Manifest {
    id: String,
    claim: String,
    plugin: String,
    pub expression: String,
    #[serde(default)]
    pub context: Map<String, Value>,
    pub expect: Map<String, Value>,
    pub control: Control,
    risk: Option<String>,
    cure: Option<String>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Control {
    pub expression: String,
    pub expect: Map<String, Value>,
}

/// One proof from `--plugins DIR`.
#[derive(Clone, Serialize, Deserialize)]
pub struct CustomProof {
    pub(crate) manifest: Manifest,
    pub(crate) source: String,
    pub(crate) digest: String,
}

impl CustomProof {
    /// Reads every `*.toml` manifest of a directory, in the order of their ids.
    pub fn load_all(directory: &Path) -> anyhow::Result<Vec<Self>> {
        let unreadable = || format!("cannot read the plugin directory {}", directory.display());
        let mut proofs = Vec::new();
        for entry in fs::read_dir(directory).with_context(unreadable)? {
            let path = entry.with_context(unreadable)?.path();
            let hidden =
                path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
            if !hidden
                && path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("toml"))
            {
                ensure!(
                    proofs.len() < MOST_PROOFS,
                    "{} has over {MOST_PROOFS} manifests",
                    directory.display()
                );
                proofs.push(
                    Self::load(directory, &path).with_context(|| path.display().to_string())?,
                );
            }
        }
        ensure!(
            !proofs.is_empty(),
            "{} has no manifest; each proof needs a .toml file",
            directory.display()
        );
        proofs.sort_by(|a, b| a.id().cmp(b.id()));
        let repeated = proofs.windows(2).find(|pair| pair[0].id() == pair[1].id());
        ensure!(
            repeated.is_none(),
            "two manifests have the id {}",
            repeated.map_or("", |pair| pair[0].id())
        );
        Ok(proofs)
    }

    fn load(directory: &Path, path: &Path) -> anyhow::Result<Self> {
        let written = text::read(path, LARGEST_FILE)?;
        let manifest: Manifest = text::parse_toml(&written)?;
        let name = manifest.id.strip_prefix("custom/").unwrap_or_default();
        ensure!(
            (1..=60).contains(&name.len())
                && name.bytes().all(|b| matches!(b, b'a'..=b'z' | b'0'..=b'9' | b'-')),
            "the id must be custom/ and then lower-case letters, digits and hyphens, like custom/no-gpu"
        );
        ensure!(
            !manifest.claim.trim().is_empty(),
            "the claim is empty; say what is true when the proof holds"
        );
        ensure!(
            !manifest.expect.is_empty() && !manifest.control.expect.is_empty(),
            "[expect] and [control.expect] must each expect something, or the proof cannot fail"
        );
        let mut expected = manifest.expect.keys().chain(manifest.control.expect.keys());
        if let Some(key) = expected.find(|key| !FIELDS.contains(&key.as_str())) {
            bail!("a report has no {:?} to expect; it has {}", excerpt(key, 60), FIELDS.join(", "));
        }
        ensure!(
            manifest.control.expression.trim() != manifest.expression.trim(),
            "the control must be another expression, one that shows that the probe could see the fault"
        );
        // The source is published in the attestation, so it must not be just any file of the host.
        let plugin = directory.join(&manifest.plugin);
        let real =
            plugin.canonicalize().with_context(|| format!("cannot read {}", plugin.display()))?;
        ensure!(
            real.starts_with(directory.canonicalize()?),
            "the plugin must lie in {}",
            directory.display()
        );
        let source = text::read(&plugin, LARGEST_FILE)?;
        let digest = sha256(json!([written, source]).to_string().as_bytes());
        Ok(Self { manifest, source, digest })
    }

    /// Its id, under `custom/`.
    pub fn id(&self) -> &str {
        &self.manifest.id
    }

    /// What is true when it holds.
    pub fn claim(&self) -> &str {
        &self.manifest.claim
    }

    /// The digest of its manifest and plugin, which a gate policy pins.
    pub fn digest(&self) -> &str {
        &self.digest
    }

    pub(crate) fn risk(&self) -> String {
        self.manifest.risk.clone().unwrap_or_default()
    }

    pub(crate) fn cure(&self) -> String {
        self.manifest
            .cure
            .clone()
            .unwrap_or_else(|| format!("Change the sandbox so that this is true: {}", self.claim()))
    }

    pub(crate) fn plugin_name(&self) -> String {
        format!("{}.js", self.id())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MANIFEST: &str = "id = 'custom/x'\nclaim = 'c'\nplugin = 'x.js'\nexpression = 'a'\n\
        expect = { result = false }\n[control]\nexpression = 'b'\nexpect = { result = true }\n";

    fn load(manifest: &str) -> anyhow::Result<String> {
        let top = tempfile::tempdir()?;
        let directory = top.path().join("proofs");
        fs::create_dir(&directory)?;
        fs::write(top.path().join("outside.js"), "")?;
        fs::write(directory.join("x.js"), "exports.a = 1;\n")?;
        fs::write(directory.join("x.toml"), manifest)?;
        Ok(CustomProof::load_all(&directory)?.remove(0).digest)
    }

    #[test]
    fn a_windows_checkout_has_the_same_digest_and_an_edit_has_not() {
        let digest = load(MANIFEST).unwrap();
        assert_eq!(load(&format!("\u{feff}{}", MANIFEST.replace('\n', "\r\n"))).unwrap(), digest);
        assert_ne!(load(&MANIFEST.replace("false", "true")).unwrap(), digest);
    }

    #[test]
    fn a_manifest_that_cannot_be_trusted_is_refused() {
        for (from, to, expected) in [
            ("custom/x", "fork-bomb", "must be custom/"),
            ("{ result = false }", "{}", "cannot fail"),
            ("'b'", "'a'", "another expression"),
            ("x.js", "../outside.js", "must lie in"),
            ("claim", "clam", "claim"),
            ("result = false", "reslt = false", "no \"reslt\" to expect"),
        ] {
            let error = format!("{:#}", load(&MANIFEST.replace(from, to)).unwrap_err());
            assert!(error.contains(expected), "{error}");
        }
    }
}
