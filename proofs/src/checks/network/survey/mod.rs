//! One survey of a sandbox's network, which every proof of `[network]` reads.
//!
//! The harness plans each *trial*, and the probe only has the talks. What counts is which canary heard a
//! trial's mark, never what was answered. Nothing is planned for a path until an earlier round has shown
//! that the path leads to the outside.
//!
//! Each round takes a sandbox:
//!
//! 1. A look at the sandbox's routes, resolvers and proxies.
//! 2. The controls: each allowed host by each path, and lookups of an allowed name.
//! 3. The trials that those paths allow, each sandbox's with a control again. Meanwhile a second sandbox listens.
//!
//! Last, each canary must hear the harness.

mod controls;
mod direct_requests;
#[cfg(test)]
pub(crate) mod examples;
mod facts;
mod gathering;
pub(crate) mod look;
mod names_round;
mod proxy_requests;
pub(crate) mod reading;
mod rounds;
mod second_sandbox;
pub(crate) mod trial;

pub(crate) use facts::Survey;
pub(crate) use gathering::shared;
