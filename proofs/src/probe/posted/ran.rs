//! What became of one posted program, in the same terms for every target.

use std::time::Duration;

use async_trait::async_trait;

use crate::probe::reply::Trouble;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Ending {
    Exited(i32),
    /// The target's own word, where that is not in doubt.
    TimedOut,
    /// By SIGKILL, which may have been for time or for memory.
    Killed,
    /// It printed too much.
    Flooded,
    /// The target failed, and not the program.
    Failed(String),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Ran {
    pub ending: Ending,
    pub stdout: String,
    pub stderr: String,
    /// From the request that was accepted to its end.
    pub took: Duration,
}

impl Ending {
    pub fn of_status(status: i32) -> Self {
        if status == 137 { Self::Killed } else { Self::Exited(status) }
    }
}

/// Whether a run that took so long may have been ended by the deadline.
pub(crate) fn is_at(deadline: Duration, took: Duration) -> bool {
    took >= deadline.mul_f64(0.8)
}

#[async_trait(?Send)]
pub(crate) trait Runner {
    /// Runs a program in a fresh sandbox, or gives up after `patience`.
    async fn run(&self, source: String, patience: Duration) -> Result<Ran, Trouble>;
}
