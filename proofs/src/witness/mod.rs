//! Facts about a workload and its host, read from outside through this host's /proc.
//!
//! Each is a [`Seen`], so what could not be read never passes for something that is not there.

pub(crate) mod attached;
pub(crate) mod cgroup;
mod cgroup_root;
pub(crate) mod confinement;
pub(crate) mod container;
pub(crate) mod descriptors;
pub(crate) mod engine_log;
pub(crate) mod exposure;
pub(crate) mod folder_watch;
pub(crate) mod group_reach;
pub(crate) mod groups;
pub(crate) mod headroom;
pub(crate) mod host;
pub(crate) mod load;
pub(crate) mod monitor;
pub(crate) mod mounts;
pub(crate) mod namespace_holders;
pub(crate) mod neighbours;
pub(crate) mod net;
pub(crate) mod process;
mod seen;
mod watch;

pub(crate) use process::Tracked;
pub(crate) use seen::Seen;
pub(crate) use watch::Witness;
