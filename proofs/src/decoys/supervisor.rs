//! An executor's process that this run started, and may therefore measure or kill.

use std::sync::Arc;
use std::time::Duration;

use tokio::process::Child;
use tokio::sync::Mutex;
use tokio::time::timeout;

/// How long it may take to clear up.
const PATIENCE: Duration = Duration::from_secs(90);

/// It ends, and removes its sandboxes, when its stdin closes; so it never outlives the harness.
#[derive(Clone)]
pub(crate) struct Supervisor(pub Arc<Mutex<Child>>);

impl Supervisor {
    /// SIGKILL, with no chance to clear up.
    pub async fn crash(&self) -> std::io::Result<()> {
        self.0.lock().await.kill().await
    }

    pub async fn close(&self) -> std::io::Result<()> {
        let mut child = self.0.lock().await;
        drop(child.stdin.take());
        match timeout(PATIENCE, child.wait()).await {
            Ok(ended) => ended.map(drop),
            Err(_) => child.kill().await,
        }
    }
}
