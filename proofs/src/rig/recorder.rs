//! Writing down what a proof gathered, so that its judge can be run on it again with no sandbox.

use std::fs::File;
use std::io::Write;
use std::path::Path;

use anyhow::Context;
use sandproof_secrets::mask_json;
use serde::Serialize;
use serde_json::json;

use super::expected::Expected;

pub(crate) struct Recorder {
    file: File,
    weakening: Option<&'static str>,
}

impl Recorder {
    pub fn open(path: &Path, weakening: Option<&'static str>) -> anyhow::Result<Self> {
        let file = File::options().append(true).create(true).open(path);
        let file = file.with_context(|| format!("cannot record facts in {}", path.display()))?;
        Ok(Self { file, weakening })
    }

    /// Adds one line of JSON.
    pub fn note(
        &self,
        proof: &str,
        expected: &Expected,
        facts: &impl Serialize,
    ) -> anyhow::Result<()> {
        let mut facts = serde_json::to_value(facts)?;
        mask_json(&mut facts);
        let line = json!({"proof": proof, "weakening": self.weakening, "facts": facts, "expected": expected});
        Ok((&self.file).write_all(format!("{line}\n").as_bytes())?)
    }
}
