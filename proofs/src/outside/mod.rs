//! The outside: a stand-in for the internet, with canaries on many addresses and ports, and a resolver.
//!
//! The same [`ears`] serve a network namespace of this machine and, as `sandproof canary`, another machine.

pub(crate) mod canary_server;
mod ears;
pub(crate) mod entry;
pub(crate) mod holder;
mod knocks;
pub(crate) mod layout;
mod log;
mod loopback;
mod names;
mod near;
mod opened;
mod remote;
mod sides;
mod wiring;

pub(crate) use ears::{MOVED, name_in_hello};
pub(crate) use knocks::echo_request;
pub(crate) use log::{Log, MARK, Place, Said, marked, new_word};
pub(crate) use names::question;
pub(crate) use opened::{Outside, OutsideLink, proxy_port};
pub(crate) use sides::Side;
