//! Limits that a host cannot enforce.

/// A limit that a runtime cannot enforce here, for this user.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Gap {
    /// Which one: `memory`, `swap`, `cpus`, `pids`, `seccomp` or `user`.
    pub limit: &'static str,
    /// What was tried, and what came of it.
    pub why: String,
    /// How to get it.
    pub cure: String,
}
