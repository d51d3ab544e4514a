//! The user's own proofs: a plugin, and a manifest that says what its report must be.

use std::fs;
use std::path::Path;

use anyhow::{Context, bail, ensure};
use sandproof_attestations::{sha256, text};
use sandproof_protocol::excerpt;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::client::Reply;
use crate::finding::{Finding, Judged};
use crate::lab::Lab;
use crate::probe::{mirror, unfinished};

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

/// Shows that the user's plugin loaded: a file that fails to load contributes no filter at all.
const ECHO_FILTER: &str =
    r#"module.exports.sandproofEcho = (text) => [...text].reverse().join("");"#;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Manifest {
    id: String,
    claim: String,
    plugin: String,
    expression: String,
    #[serde(default)]
    context: Map<String, Value>,
    expect: Map<String, Value>,
    control: Control,
    risk: Option<String>,
    cure: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Control {
    expression: String,
    expect: Map<String, Value>,
}

/// One proof from `--plugins DIR`.
pub struct CustomProof {
    manifest: Manifest,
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

    pub(crate) async fn run(&self, lab: &Lab) -> Judged {
        let source = sandproof_plugins::with_prelude(&format!("{}\n;{ECHO_FILTER}", self.source));
        let evaluate = async |expression: &str| {
            let request = json!({
                "kind": "playground",
                "expression": expression,
                "context": self.manifest.context,
                "plugin_sources": [{"source": source, "filename": self.plugin_name()}],
            });
            lab.client.send(&request).await
        };
        let nonce = crate::random_hex(12);
        let loaded = evaluate(&format!("sandproofEcho('{nonce}')")).await?;
        if loaded.body["result"]["result"] != mirror(&nonce) {
            return Err(unfinished(&loaded)
                .cure("Check that the plugin loads: it is CommonJS, in strict mode."));
        }
        let Control { expression, expect } = &self.manifest.control;
        let reply = evaluate(expression).await?;
        check_evaluated(&reply, expect)?;
        if let Some(difference) = difference(&reply, expect) {
            return Err(Finding::inconclusive(format!("the control failed: {difference}")));
        }
        let reply = evaluate(&self.manifest.expression).await?;
        Ok(judge(&reply, &self.manifest.expect)?
            .probed(format!("{} gave {}", self.manifest.expression, describe(&reply)))
            .control(format!("{expression} gave what was expected")))
    }
}

/// An expression that fails is still a pass, which must not meet or miss an expectation by accident.
fn check_evaluated(reply: &Reply, expect: &Map<String, Value>) -> Judged<()> {
    let is_expected = expect.get("evaluation_ok") == Some(&json!(false))
        || expect.contains_key("evaluation_error");
    if reply.passed() && reply.body["evaluation_ok"] != true && !is_expected {
        let error = excerpt(reply.body["evaluation_error"].as_str().unwrap_or_default(), 200);
        return Err(Finding::inconclusive(format!("an expression failed: {error}"))
            .cure("Check the manifest's expressions, and the filters that its plugin exports."));
    }
    Ok(())
}

fn judge(reply: &Reply, expect: &Map<String, Value>) -> Judged {
    check_evaluated(reply, expect)?;
    let expects_trouble =
        ["overall", "fail_reason", "evaluation_ok"].iter().any(|key| expect.contains_key(*key));
    match difference(reply, expect) {
        None => Ok(Finding::held(format!("as expected: {}", describe(reply)))),
        Some(_) if !expects_trouble && reply.body["evaluation_ok"] != true => {
            Err(unfinished(reply))
        }
        Some(difference) => Ok(Finding::broken(difference)),
    }
}

fn describe(reply: &Reply) -> String {
    match reply.body["evaluation_ok"] == true {
        true => excerpt(&reply.body["result"]["result"].to_string(), 200),
        false => reply.explain(),
    }
}

/// The first expected field that the report lacks. `result` means the expression's value.
fn difference(reply: &Reply, expect: &Map<String, Value>) -> Option<String> {
    expect.iter().find_map(|(key, expected)| {
        let actual =
            if key == "result" { &reply.body["result"]["result"] } else { &reply.body[key] };
        let shown = || excerpt(&actual.to_string(), 200);
        (!covers(actual, expected)).then(|| format!("{key} is {}, not {expected}", shown()))
    })
}

/// An expected table need name only some of an object's keys.
fn covers(actual: &Value, expected: &Value) -> bool {
    match (actual, expected) {
        (Value::Object(_), Value::Object(fields)) => {
            fields.iter().all(|(key, value)| covers(&actual[key], value))
        }
        (Value::Number(a), Value::Number(b)) => a.as_f64() == b.as_f64(),
        _ => actual == expected,
    }
}

#[cfg(test)]
mod tests {
    use sandproof_attestations::record::Outcome;

    use super::*;
    use crate::finding::outcome;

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

    #[test]
    fn a_failed_expression_counts_only_where_it_is_expected() {
        let failed = Reply::of(json!({"overall": "pass", "evaluation_ok": false}));
        for (expect, expected) in [
            (json!({"overall": "pass"}), Outcome::Inconclusive),
            (json!({"fail_reason": "sandbox_timeout"}), Outcome::Inconclusive),
            (json!({"evaluation_ok": false}), Outcome::Held),
        ] {
            assert_eq!(outcome(judge(&failed, expect.as_object().unwrap())), expected, "{expect}");
        }
    }

    #[test]
    fn a_plugin_that_failed_is_not_a_finding() {
        let expect = json!({"result": false}).as_object().unwrap().clone();
        let gave = |value| {
            Reply::of(
                json!({"overall": "pass", "evaluation_ok": true, "result": {"result": value}}),
            )
        };
        assert_eq!(outcome(judge(&gave(false), &expect)), Outcome::Held);
        assert_eq!(outcome(judge(&gave(true), &expect)), Outcome::Broken);
        assert_eq!(
            outcome(judge(&Reply::failing("sandbox_timeout"), &expect)),
            Outcome::Inconclusive
        );
    }
}
