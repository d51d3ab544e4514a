//! Sandboxes started ahead of their request. Each is handed out once and never comes back.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use futures::FutureExt;
use sandproof_protocol::Failure;
use sandproof_sandbox::{Runtime, Sandbox, Spec, Verified};
use tokio_util::task::TaskTracker;

pub(crate) struct Pool {
    runtime: Arc<dyn Runtime>,
    spec: Spec,
    size: usize,
    tasks: TaskTracker,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// Each with the image that it was started from, so that no other pin can take it.
    idle: VecDeque<(Verified, Sandbox)>,
    starting: usize,
    closed: bool,
}

impl Pool {
    pub(crate) fn new(
        runtime: Arc<dyn Runtime>,
        spec: Spec,
        size: usize,
        tasks: TaskTracker,
    ) -> Arc<Self> {
        Arc::new(Self { runtime, spec, size, tasks, state: Mutex::default() })
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// A waiting sandbox of this image, or else a new one.
    pub(crate) async fn take(&self, image: &Verified) -> Result<Sandbox, Failure> {
        loop {
            let Some((from, mut sandbox)) = self.state().idle.pop_front() else { break };
            if from == *image && sandbox.process.wait().now_or_never().is_none() {
                return Ok(sandbox);
            }
            self.discard(sandbox);
        }
        self.runtime.start(image, &self.spec).await
    }

    /// Starts as many as are missing, in the background. A failed start waits for the next call.
    pub(crate) fn refill(self: &Arc<Self>, image: &Verified) {
        let mut state = self.state();
        while !state.closed && state.idle.len() + state.starting < self.size {
            state.starting += 1;
            let (pool, image) = (Arc::clone(self), image.clone());
            self.tasks.spawn(async move {
                let started = pool.runtime.start(&image, &pool.spec).await;
                let mut state = pool.state();
                state.starting -= 1;
                match started {
                    Ok(sandbox) if state.closed => pool.discard(sandbox),
                    Ok(sandbox) => state.idle.push_back((image, sandbox)),
                    Err(failure) => tracing::warn!(%failure, "cannot start a sandbox ahead"),
                }
            });
        }
    }

    /// Destroys the idle sandboxes, and any that are still starting.
    pub(crate) fn close(&self) {
        let mut state = self.state();
        state.closed = true;
        state.idle.drain(..).for_each(|(_, sandbox)| self.discard(sandbox));
    }

    fn discard(&self, sandbox: Sandbox) {
        self.tasks.spawn(destroy(sandbox));
    }
}

/// Kills and removes a sandbox, and says whether that worked.
pub(crate) async fn destroy(sandbox: Sandbox) -> bool {
    let Sandbox { name, process, stdin, stdout, stderr, .. } = sandbox;
    // An engine cannot finish with a container whose output nobody takes.
    drop((stdin, stdout, stderr));
    let destroyed = process.destroy().await;
    destroyed
        .inspect_err(|failure| tracing::warn!(name, %failure, "cannot remove a sandbox"))
        .is_ok()
}
