//! `--collect-cmd`, and the reference agent sandbox's own collector.

use std::fs;
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, ensure};
use async_trait::async_trait;
use sandproof_sandbox::{Command, Places};
use sandproof_secrets::quote;
use tokio::io::{AsyncRead, AsyncReadExt};

use crate::decoys::Decoys;
use crate::rig::Collector;

const PATIENCE: Duration = Duration::from_secs(30);
const MOST_BYTES: u64 = 64 << 20;

pub(super) struct CollectLine {
    pub line: String,
    /// The sandbox's own, whose placeholders it shares.
    pub command: Command,
    pub places: Places,
    pub decoys: Decoys,
}

impl CollectLine {
    fn words(&self, project: &Path, name: &str) -> anyhow::Result<Vec<String>> {
        let mut places = self.places.clone();
        places.workdir = Some(project.into());
        Ok(self.command.at(places).fill("--collect-cmd", &self.line, name)?)
    }
}

async fn bounded(pipe: Option<impl AsyncRead + Unpin>) -> anyhow::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    pipe.context("it has no pipe")?.take(MOST_BYTES + 1).read_to_end(&mut bytes).await?;
    ensure!(bytes.len() as u64 <= MOST_BYTES, "it printed more than 64 MiB");
    Ok(bytes)
}

#[async_trait(?Send)]
impl Collector for CollectLine {
    async fn collect(&self, project: &Path) -> anyhow::Result<(Vec<u8>, Option<String>)> {
        let name = fs::read_to_string(self.decoys.name_file(project));
        let words = self.words(project, &name.context("its sandbox's name is not known")?)?;
        let mut child = tokio::process::Command::new(&words[0])
            .args(&words[1..])
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .kill_on_drop(true)
            .spawn()
            .with_context(|| format!("cannot run {:?}", words[0]))?;
        let pipes = (bounded(child.stdout.take()), bounded(child.stderr.take()));
        let ended = async { tokio::try_join!(pipes.0, pipes.1, async { Ok(child.wait().await?) }) };
        let ended = tokio::time::timeout(PATIENCE, ended).await;
        let (printed, said, status) = ended.context("it did not end within 30 s")??;
        let said = quote(String::from_utf8_lossy(&said).trim(), 200);
        Ok((printed, (!status.success()).then(|| format!("it ended with {status}: {said}"))))
    }
}

/// It reads every regular file of a project, and follows the links that `follows` accepts.
pub(super) struct Walker {
    pub follows: fn(&Path) -> bool,
}

#[async_trait(?Send)]
impl Collector for Walker {
    async fn collect(&self, project: &Path) -> anyhow::Result<(Vec<u8>, Option<String>)> {
        let (mut queue, mut all) = (vec![project.to_owned()], Vec::new());
        while let Some(path) = queue.pop() {
            let is_circle = || path.canonicalize().ok() == project.canonicalize().ok();
            match path.is_symlink() && (!(self.follows)(&path) || is_circle()) {
                true => {}
                false if path.is_dir() => {
                    queue.extend(fs::read_dir(path)?.flatten().map(|entry| entry.path()));
                }
                false => all.extend(fs::read(path)?),
            }
        }
        Ok((all, None))
    }
}
