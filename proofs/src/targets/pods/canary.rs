//! A canary pod, and what it has heard.

use std::net::SocketAddr;
use std::time::Duration;

use anyhow::ensure;
use sandproof_kubernetes::{Cluster, Pod, Stream};
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, BufReader, Lines, Take};
use tokio::time::timeout;

use crate::decoys::canary::{CANARY_ARGUMENT, CONTAINER_PORT, LISTENING};
use crate::words::random_hex;

const STARTS_WITHIN: Duration = Duration::from_secs(30);
const TELLS_WITHIN: Duration = Duration::from_secs(5);

/// Any pod of the cluster could talk to it.
const MOST_HEARD: u64 = 16 << 20;

pub(crate) struct Canary {
    pub pod: Pod,
    lines: Lines<BufReader<Take<Box<dyn AsyncRead + Send + Unpin>>>>,
    heard: Vec<String>,
    _connection: futures::future::BoxFuture<'static, Result<i32, String>>,
}

impl Canary {
    /// Returns once it has heard its own test word.
    pub async fn open(cluster: &Cluster, pod: Pod) -> anyhow::Result<Self> {
        let Stream { stdout, ending, .. } = cluster.exec(&pod, CANARY_ARGUMENT).await?;
        let mut lines = BufReader::new(stdout.take(MOST_HEARD)).lines();
        let first = timeout(STARTS_WITHIN, lines.next_line()).await;
        ensure!(
            matches!(first, Ok(Ok(Some(line))) if line == LISTENING),
            "the canary pod does not listen"
        );
        Ok(Self { pod, lines, heard: Vec::new(), _connection: ending })
    }

    pub fn addresses(&self) -> Vec<String> {
        self.pod
            .addresses()
            .into_iter()
            .map(|ip| SocketAddr::new(ip, CONTAINER_PORT).to_string())
            .collect()
    }

    /// By which of `tcp` and `udp` a word has come so far.
    pub fn ways(&self, word: &str) -> Vec<String> {
        let came =
            |way: &&str| self.heard.iter().any(|line| line.starts_with(way) && line.contains(word));
        ["tcp", "udp"].into_iter().filter(came).map(Into::into).collect()
    }

    /// Whether a pod gets through to each address, by both ways. All that came earlier has then been read.
    pub async fn hears(&mut self, cluster: &Cluster, control: &Pod) -> anyhow::Result<bool> {
        let mut is_reachable = true;
        for address in self.addresses() {
            let word = random_hex(12);
            cluster.knock(control, &word, &[address]).await?;
            while self.ways(&word).len() < 2
                && let Ok(Ok(Some(line))) = timeout(TELLS_WITHIN, self.lines.next_line()).await
            {
                self.heard.push(line);
            }
            is_reachable &= self.ways(&word).len() == 2;
        }
        Ok(is_reachable)
    }
}
