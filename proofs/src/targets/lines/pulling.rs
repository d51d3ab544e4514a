//! Getting a line's image before its first sandbox, whose start would not wait for a download.

use std::process::{Output, Stdio};

use anyhow::{Context, ensure};
use sandproof_secrets::{mask, quote};
use tokio::process::Command;

#[derive(Debug)]
pub(crate) struct Pull {
    /// The words that call the line's engine.
    pub engine: String,
    pub image: String,
    pub platform: Option<String>,
}

impl Pull {
    pub async fn unless_there(&self, note: fn(&str)) -> anyhow::Result<()> {
        if self.run(&["image", "inspect"]).await?.status.success() {
            return Ok(());
        }
        note(&mask(&format!("pulling {}", self.image)));
        let platform = self.platform.iter().flat_map(|platform| ["--platform", platform]);
        let Output { status, stderr, .. } =
            self.run(&Vec::from_iter(["pull"].into_iter().chain(platform))).await?;
        ensure!(
            status.success(),
            "cannot get the line's image: {}",
            quote(String::from_utf8_lossy(&stderr).trim(), 1000)
        );
        Ok(())
    }

    async fn run(&self, words: &[&str]) -> anyhow::Result<Output> {
        let [engine, image] =
            [&self.engine, &self.image].map(|typed| shell_words::split(typed).unwrap_or_default());
        let (program, flags) = engine.split_first().context("the line names no engine")?;
        let mut command = Command::new(program);
        command.args(flags).args(words).args(image).stdin(Stdio::null()).kill_on_drop(true);
        command.output().await.with_context(|| format!("cannot run {program:?}"))
    }
}
