//! The reference executor of the plugin-eval protocol.
//!
//! It hands each request to a fresh sandbox, and decides the report from what it saw itself: the
//! clock, the byte count and the exit status. It builds no sandbox: that is a runtime's work.

#![forbid(unsafe_code)]

mod executor;
mod pool;
mod server;
mod supervisor;

pub use executor::{Evaluate, Executor, Finished, Settings};
pub use server::{ROUTE, Server, serve};
pub use supervisor::{Ending, Seen};
