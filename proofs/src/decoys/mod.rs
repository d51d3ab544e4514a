//! What a run plants and opens, and the ledger by which all of it is removed.

pub(crate) mod canary;

pub(crate) mod ledger;
pub(crate) mod planted;
pub(crate) mod projects;
pub(crate) mod supervisor;
mod terminal;
mod unix_canary;
pub(crate) mod variables;

pub(crate) use ledger::{Ledger, Made};
pub(crate) use planted::Decoys;
pub(crate) use projects::{DecoyFolders, ProjectKind};
pub(crate) use supervisor::Supervisor;
pub(crate) use terminal::Terminal;
pub(crate) use unix_canary::UnixCanary;
