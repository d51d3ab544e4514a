//! Turning Ctrl-C and its kin into an orderly end.

use anyhow::{Context, Result};
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

/// Runs a command's work. The token is cancelled by SIGINT, SIGTERM or SIGHUP.
pub fn run<T>(work: impl AsyncFnOnce(CancellationToken) -> Result<T>) -> Result<T> {
    let threads = tokio::runtime::Builder::new_multi_thread().enable_all().build();
    let threads = threads.context("cannot start threads")?;
    let done = threads.block_on(async {
        let cancel = CancellationToken::new();
        for kind in [SignalKind::interrupt(), SignalKind::terminate(), SignalKind::hangup()] {
            let (mut signals, cancel) = (signal(kind)?, cancel.clone());
            tokio::spawn(async move {
                signals.recv().await;
                cancel.cancel();
            });
        }
        work(cancel).await
    });
    threads.shutdown_background();
    done
}
