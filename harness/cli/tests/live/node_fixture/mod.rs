//! Starts and stops the Node executor in `tests/node-executor`.

mod image;

use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use image::Image;

/// A running server. Dropping it removes its containers, and the image if no other server uses it.
pub struct NodeExecutor {
    pub url: String,
    pub token: String,
    /// What its reports give as `sandbox_image_digest`.
    pub digest: String,
    server: Child,
    label: String,
    _image: Image,
}

impl NodeExecutor {
    /// `sandproof_folder` is mounted read-only as `/sandproof`, and any user must be able to read it.
    pub fn start(flags: &[&str], deadline: Duration, sandproof_folder: &Path) -> Self {
        let image = image();
        let (token, label) = (random_hex(), format!("sandproof-node-fixture={}", random_hex()));
        let mut server = Command::new("node")
            .arg(sources().join("server.js"))
            .args([
                "--image",
                &image.id,
                "--label",
                &label,
                "--deadline-ms",
                &deadline.as_millis().to_string(),
            ])
            .arg("--sandproof")
            .arg(sandproof_folder)
            .args(flags)
            .env("EXECUTOR_TOKEN", &token)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .expect("node starts");
        let line = BufReader::new(server.stdout.take().unwrap()).lines().next();
        let url = line.and_then(Result::ok).unwrap_or_default();
        let executor = Self { url, token, digest: image.id.clone(), server, label, _image: image };
        assert!(executor.url.starts_with("http://"), "the Node executor printed no URL");
        executor
    }

    /// The ids of its containers, running or not.
    pub fn containers(&self) -> Vec<String> {
        let listing =
            docker(&["ps", "--all", "--quiet", "--filter", &format!("label={}", self.label)]);
        listing.unwrap_or_default().lines().map(str::to_owned).collect()
    }
}

impl Drop for NodeExecutor {
    fn drop(&mut self) {
        // Waiting closes its stdin, on which it ends its runs and exits. It does so too if we die.
        let _ = self.server.wait();
        for container in self.containers() {
            docker(&["rm", "--force", &container]);
        }
    }
}

/// The image that it runs, which holds Node and nothing of sandproof.
pub fn image() -> Image {
    Image::acquire(&sources().join("sandboxed"))
}

fn sources() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/node-executor")
}

fn random_hex() -> String {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes).unwrap();
    hex::encode(bytes)
}

fn docker(args: &[&str]) -> Option<String> {
    stdout_of(Command::new("docker").args(args))
}

/// Trimmed, and only if the command succeeds.
fn stdout_of(command: &mut Command) -> Option<String> {
    let output = command.output().ok().filter(|output| output.status.success())?;
    Some(String::from_utf8_lossy(&output.stdout).trim().to_owned())
}
