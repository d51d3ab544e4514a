//! The image's config, whose hash is the image's digest.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::launch::{PATH, is_digest};

/// The label that every image of ours carries.
pub(crate) const IMAGE_LABEL: &str = "sandproof.image";

/// An OCI image config with the fields that we set, in a fixed order and with no clock in it.
///
/// It names no user, as most images do not: a line must choose one itself.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Config {
    pub architecture: String,
    os: String,
    created: String,
    #[serde(rename = "config")]
    pub process: Process,
    rootfs: Layers,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub(crate) struct Process {
    pub env: Vec<String>,
    pub cmd: Vec<String>,
    pub labels: BTreeMap<String, String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Layers {
    r#type: String,
    diff_ids: [String; 1],
}

impl Config {
    pub(crate) fn new(command: Vec<String>, layer: String) -> Self {
        let architecture = match std::env::consts::ARCH {
            "x86_64" => "amd64",
            "aarch64" => "arm64",
            same => same,
        };
        Self {
            architecture: architecture.into(),
            os: "linux".into(),
            created: "1970-01-01T00:00:00Z".into(),
            process: Process {
                env: vec![format!("PATH={PATH}")],
                cmd: command,
                labels: [(IMAGE_LABEL.into(), "guest".into())].into(),
            },
            rootfs: Layers { r#type: "layers".into(), diff_ids: [layer] },
        }
    }

    /// Reads a config that `bytes` wrote, and no other.
    pub(crate) fn parse(bytes: &[u8]) -> Result<Self, String> {
        serde_json::from_slice(bytes)
            .ok()
            .filter(|config: &Self| config.bytes() == bytes)
            .filter(|config| is_digest(config.layer()) && !config.command().is_empty())
            .ok_or_else(|| "its config is not one that sandproof writes".into())
    }

    pub(crate) fn bytes(&self) -> Vec<u8> {
        serde_json::to_vec(self).expect("a config holds only strings")
    }

    pub(crate) fn digest(&self) -> String {
        super::names::sha256(&self.bytes())
    }

    pub(crate) fn command(&self) -> &[String] {
        &self.process.cmd
    }

    /// The digest of the one layer.
    pub(crate) fn layer(&self) -> &str {
        &self.rootfs.diff_ids[0]
    }
}
