//! What the harness and our program in a pod agree on.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

/// The first argument with which the guest holds a pod open, copies itself in, or knocks.
pub const POD_ARGUMENT: &str = "__pod";

/// Where it lies in every pod.
pub const FOLDER: &str = "/sandproof";

/// The name of the process that holds a pod open.
pub const HOLDER: &str = "sandproof-hold";

/// How long a pod waits for the harness's next line, or its first, before it ends by itself.
pub const SILENCE: Duration = Duration::from_secs(45);

/// What a holder says of itself when it is sent a question: a line with a list of paths.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Greeting {
    /// Its release of sandproof.
    pub version: String,
    /// Its user and its group.
    pub ids: (u32, u32),
    /// Which kernel it is on.
    pub boot_id: Option<String>,
    /// Its namespaces, as their links read.
    pub namespaces: Vec<String>,
    /// Where those paths lead that pass a symbolic link.
    #[serde(default)]
    pub links: BTreeMap<PathBuf, PathBuf>,
}
