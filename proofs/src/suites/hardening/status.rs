//! What the kernel tells a plugin about its own ids and privileges.

use std::collections::BTreeMap;

use crate::suites::prelude::*;

#[derive(Deserialize)]
pub(super) struct Status {
    status: BTreeMap<String, String>,
}

impl Status {
    /// A field that is missing is never taken for an empty one.
    pub fn field(&self, name: &str) -> Judged<&str> {
        self.status.get(name).map(String::as_str).ok_or_else(|| {
            Finding::inconclusive(format!("the sandbox's kernel does not report {name}"))
                .cure("Run the sandbox on a kernel whose /proc/self/status has this field.")
        })
    }
}
