//! Our own program, and the two ways by which it comes into a pod.

use std::fs;
use std::io::{self, Write};
use std::path::Path;

use flate2::Compression;
use flate2::write::GzEncoder;

/// Where it lies in every pod.
pub const FOLDER: &str = "/sandproof";

/// The binary, its loader and its libraries.
pub struct Guest {
    /// The words that start the binary, before its role.
    program: Vec<String>,
    pub(crate) source: Source,
}

pub(crate) enum Source {
    /// An image that the cluster can pull.
    Image(String),
    /// Files to stream in: all as one compressed archive, and each by its name.
    Files { archive: Vec<u8>, each: Vec<(String, Vec<u8>)> },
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

    /// From the files of a folder here, which these words start once they are in [`FOLDER`].
    pub fn in_folder(folder: &Path, program: Vec<String>) -> io::Result<Self> {
        let (mut tar, mut each) = (tar::Builder::new(Vec::new()), Vec::new());
        for entry in fs::read_dir(folder)? {
            let entry = entry?;
            let (name, bytes) =
                (entry.file_name().to_string_lossy().into_owned(), fs::read(entry.path())?);
            let mut header = tar::Header::new_ustar();
            header.set_size(bytes.len() as u64);
            header.set_mode(0o755);
            header.set_uid(0);
            header.set_gid(0);
            header.set_mtime(1);
            tar.append_data(&mut header, &name, &bytes[..])?;
            each.push((name, bytes));
        }
        let mut archive = GzEncoder::new(Vec::new(), Compression::fast());
        archive.write_all(&tar.into_inner()?)?;
        Ok(Self { program, source: Source::Files { archive: archive.finish()?, each } })
    }

    /// Whether it is there from a pod's first instant.
    pub fn is_early(&self) -> bool {
        matches!(self.source, Source::Image(_))
    }

    pub(crate) fn words(&self, role: &[&str]) -> Vec<String> {
        self.program.iter().cloned().chain(role.iter().map(|it| (*it).into())).collect()
    }
}
