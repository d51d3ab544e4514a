//! A pod of ours that runs, and has the guest in it.

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use serde_json::Value;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::time::timeout;
use tokio_util::task::AbortOnDropHandle;

use crate::api::Api;
use crate::guest::Files;
use crate::jobs::Job;
use crate::json::{items, name, named, text};
use crate::wire::Stream;
use sandproof_protocol::pod::{FOLDER, Greeting, SILENCE};

const DELIVERY_TIME: Duration = Duration::from_secs(300);
const GREETING_TIME: Duration = Duration::from_secs(30);
const MOST_SAID: u64 = 4096;
const MOST_GREETING: u64 = 1 << 20;

/// One container of a pod.
#[derive(Clone)]
pub(crate) struct Door {
    pub api: Api,
    /// The namespace, the pod and the container.
    pub names: [String; 3],
}

/// It ends, and its Job is deleted, when this is dropped.
pub struct Pod {
    pub(crate) _lifeline: AbortOnDropHandle<()>,
    pub(crate) job: Job,
    pub(crate) door: Door,
    /// Its object, as it was when it began to run.
    pub object: Value,
    /// What its first process says of itself.
    pub greeting: Greeting,
}

impl Door {
    pub fn of(api: &Api, pod: &Value, container: &str) -> Self {
        let names = [text(&pod["metadata"]["namespace"]), name(pod), container].map(String::from);
        Self { api: api.clone(), names }
    }

    pub async fn open(&self, words: &[String]) -> anyhow::Result<Stream> {
        self.api.open(self.names.each_ref().map(String::as_str), words).await
    }

    /// Runs a program to its end. A failure is an error, with what it said.
    pub async fn run(&self, words: &[String], input: &[u8]) -> anyhow::Result<()> {
        let Stream { mut stdin, stdout, stderr, ending } = self.open(words).await?;
        let feed = async {
            // A program that does not take its input shows that in how it ends.
            let _ = stdin.write_all(input).await.and(stdin.shutdown().await);
            std::future::pending().await
        };
        let mut said = Vec::new();
        let mut pipes = stderr.chain(stdout).take(MOST_SAID);
        let ended = async { tokio::join!(ending, pipes.read_to_end(&mut said)).0 };
        let ended = timeout(DELIVERY_TIME, async {
            tokio::select! { ended = ended => ended, never = feed => never }
        });
        match ended.await.context("it took too long")? {
            Ok(0) => Ok(()),
            Ok(code) => bail!("status {code}: {}", String::from_utf8_lossy(&said).trim()),
            Err(why) => bail!(why),
        }
    }

    /// `has_tar` is cleared for good once an image turns out to lack `tar` or `gzip`.
    async fn deliver(&self, files: Option<&Files>, has_tar: &AtomicBool) -> anyhow::Result<()> {
        let Some(Files { archive, each }) = files else { return Ok(()) };
        let script = |line: String| ["sh".into(), "-c".into(), format!("cd {FOLDER} && {line}")];
        if has_tar.load(Ordering::Relaxed)
            && self.run(&script("tar xzof -".into()), archive).await.is_ok()
        {
            return Ok(());
        }
        has_tar.store(false, Ordering::Relaxed);
        for (name, bytes) in each {
            self.run(&script(format!("cat >'{name}' && chmod 755 '{name}'")), bytes).await?;
        }
        Ok(())
    }

    /// Attaches to the container, brings the guest in, and keeps the container open.
    pub async fn furnish(
        &self,
        files: Option<&Files>,
        has_tar: &AtomicBool,
        paths: &[PathBuf],
    ) -> anyhow::Result<(Greeting, AbortOnDropHandle<()>)> {
        let Stream { mut stdin, stdout, stderr, ending } = self.open(&[]).await?;
        stdin.write_all(b"\n").await?;
        let delivered = self.deliver(files, has_tar).await;
        delivered.context("cannot stream the guest into its image, which takes sh, cat and chmod; give --guest-image")?;
        stdin.write_all(format!("\n{}\n", serde_json::to_string(paths)?).as_bytes()).await?;
        let mut line = String::new();
        let mut stdout = BufReader::new(stdout.take(MOST_GREETING));
        timeout(GREETING_TIME, stdout.read_line(&mut line))
            .await
            .context("the guest in it does not answer")??;
        let Ok(greeting) = serde_json::from_str::<Greeting>(&line) else {
            let _ =
                timeout(Duration::from_secs(1), stderr.take(MOST_SAID).read_to_string(&mut line))
                    .await;
            bail!("the guest cannot run in it: {}", line.trim());
        };
        let ours = env!("CARGO_PKG_VERSION");
        ensure!(
            greeting.version == ours,
            "--guest-image is sandproof {}, and this is {ours}",
            greeting.version
        );
        let lifeline = tokio::spawn(async move {
            let _connection = ending;
            while stdin.write_all(b"\n").await.is_ok() {
                tokio::time::sleep(SILENCE / 4).await;
            }
        });
        Ok((greeting, AbortOnDropHandle::new(lifeline)))
    }
}

impl Pod {
    /// The node on which it runs.
    pub fn node(&self) -> &str {
        text(&self.object["spec"]["nodeName"])
    }

    /// Its id, which the names of its cgroups hold.
    pub fn uid(&self) -> &str {
        text(&self.object["metadata"]["uid"])
    }

    /// Its IPv4 and IPv6 addresses.
    pub fn addresses(&self) -> Vec<std::net::IpAddr> {
        items(&self.object["status"]["podIPs"])
            .iter()
            .flat_map(|it| text(&it["ip"]).parse())
            .collect()
    }

    fn status(&self) -> &Value {
        named(&self.object["status"]["containerStatuses"], &self.door.names[2])
    }

    /// The runtime's id of its container.
    pub fn container_id(&self) -> &str {
        text(&self.status()["containerID"]).rsplit('/').next().unwrap_or_default()
    }

    /// The digest of the image that its container runs, by the kubelet's word.
    pub fn image(&self) -> &str {
        text(&self.status()["imageID"]).rsplit(['@', '/']).next().unwrap_or_default()
    }
}
