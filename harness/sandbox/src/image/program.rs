//! The files that a binary needs in order to run.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use super::names::{BINARY, FOLDER};
use crate::error::{At, Error};

/// A binary with its loader and libraries.
pub(super) struct Program {
    /// Where each comes from, by its name in the image's folder.
    pub files: BTreeMap<String, PathBuf>,
    /// The words that start it as the guest.
    pub command: Vec<String>,
}

impl Program {
    pub(super) fn of(binary: &Path) -> Result<Self, Error> {
        let binary = std::path::absolute(binary).at("find", binary)?;
        let unusable = |why: String| Error::Binary { path: binary.clone(), why };
        let file = File::open(&binary).at("read", &binary)?;
        let loader = loader_of(&file)
            .map_err(|_| unusable("it is not a 64-bit little-endian ELF program".into()))?;

        let mut files = BTreeMap::from([(BINARY.to_owned(), binary.clone())]);
        let mut command = Vec::new();
        if let Some(loader) = loader {
            let name = loader.file_name().unwrap_or_default().to_string_lossy().into_owned();
            files.extend(libraries(&loader, &binary).map_err(unusable)?);
            command =
                vec![format!("/{FOLDER}/{name}"), "--library-path".into(), format!("/{FOLDER}")];
            files.insert(name, loader);
        }
        command.extend([format!("/{FOLDER}/{BINARY}"), "__guest".into()]);
        Ok(Self { files, command })
    }
}

/// The `PT_INTERP` of an ELF file, which a static one lacks.
fn loader_of(file: &File) -> io::Result<Option<PathBuf>> {
    const PT_INTERP: u64 = 3;
    let number = |at: u64, bytes: usize| {
        let mut buffer = [0; 8];
        file.read_exact_at(&mut buffer[..bytes], at).map(|()| u64::from_le_bytes(buffer))
    };
    if number(0, 6)?.to_le_bytes()[..6] != *b"\x7fELF\x02\x01" {
        return Err(io::ErrorKind::InvalidData.into());
    }
    let (table, entry_size, entries) = (number(32, 8)?, number(54, 2)?, number(56, 2)?);
    for index in 0..entries {
        let entry = table.saturating_add(index * entry_size);
        if number(entry, 4)? == PT_INTERP {
            let mut path = vec![0; number(entry + 32, 8)?.min(4096) as usize];
            file.read_exact_at(&mut path, number(entry + 8, 8)?)?;
            return Ok(Some(String::from_utf8_lossy(&path).trim_end_matches('\0').into()));
        }
    }
    Ok(None)
}

/// Asks the loader which libraries it would load. The binary itself does not run.
fn libraries(loader: &Path, binary: &Path) -> Result<Vec<(String, PathBuf)>, String> {
    let listed = std::process::Command::new(loader)
        .arg("--list")
        .arg(binary)
        .env_remove("LD_PRELOAD")
        .output();
    let listed = listed.map_err(|error| format!("cannot run {}: {error}", loader.display()))?;
    if !listed.status.success() {
        let said = String::from_utf8_lossy(&listed.stderr);
        return Err(format!("its libraries cannot be listed: {}", said.trim()));
    }
    String::from_utf8_lossy(&listed.stdout)
        .lines()
        .filter_map(|line| line.trim().split_once(" => "))
        .filter(|(name, _)| !name.contains('/'))
        .map(|(name, place)| match place.rsplit_once(" (") {
            Some((path, _address)) => Ok((name.into(), path.into())),
            None => Err(format!("its library {name} is missing; install it")),
        })
        .collect()
}
