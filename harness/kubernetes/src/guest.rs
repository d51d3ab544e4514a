//! Our own program, and the two ways by which it comes into a pod.

use sandproof_protocol::pod::FOLDER;

/// The binary, its loader and its libraries.
pub struct Guest {
    /// The words that start the binary, before its role.
    program: Vec<String>,
    pub(crate) source: Source,
}

pub(crate) enum Source {
    /// An image that the cluster can pull.
    Image(String),
    /// Files to stream in: the small guest, and the whole binary for the pods that need more of it.
    Files { small: Files, whole: Files },
}

/// A program, its loader and its libraries.
pub struct Files {
    /// All as one compressed archive.
    pub archive: Vec<u8>,
    /// Each by its name.
    pub each: Vec<(String, Vec<u8>)>,
}

impl Guest {
    /// From a copy of our image in a registry.
    pub fn in_image(reference: &str) -> Self {
        let loader = if cfg!(target_arch = "aarch64") {
            "ld-linux-aarch64.so.1"
        } else {
            "ld-linux-x86-64.so.2"
        };
        let mut program =
            vec![format!("{FOLDER}/{loader}"), "--library-path".into(), FOLDER.into()];
        program.retain(|_| !cfg!(target_feature = "crt-static"));
        program.push(format!("{FOLDER}/sandproof"));
        Self { program, source: Source::Image(reference.into()) }
    }

    /// From files, which these words start once they are in the pod.
    pub fn of_files(small: Files, whole: Files, program: Vec<String>) -> Self {
        Self { program, source: Source::Files { small, whole } }
    }

    /// What is streamed into a pod of this role.
    pub(crate) fn files_for(&self, role: &str) -> Option<&Files> {
        let Source::Files { small, whole } = &self.source else { return None };
        Some(if ["witness", "canary"].contains(&role) { whole } else { small })
    }

    /// Whether it is there from a pod's first instant.
    pub fn is_early(&self) -> bool {
        matches!(self.source, Source::Image(_))
    }

    pub(crate) fn words(&self, role: &[&str]) -> Vec<String> {
        self.program.iter().cloned().chain(role.iter().map(|it| (*it).into())).collect()
    }
}
