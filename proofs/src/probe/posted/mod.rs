//! Probes as Python source, for targets that cannot be given our guest.

mod apis;
mod frame;
mod piped;
mod poster;
mod ran;
mod service;

pub use apis::Api;
pub(crate) use piped::{Piped, Starter};
pub(crate) use poster::Poster;
pub(crate) use service::Service;
