//! Worthless stand-ins for what a sandbox must not reach. They are planted on every run.

use std::fs::{self, Permissions};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixListener;
use std::path::{Path, PathBuf};

use rustix::fs::{CWD, FileType, Mode, mknodat};
use serde::{Deserialize, Serialize};

use super::variables::{ALWAYS_PLANTED, passed_on_by};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Decoys {
    /// Random text that is in each decoy's value or name.
    pub mark: String,
    /// This run's directory on the host, which any user may read.
    pub home: PathBuf,
}

impl Decoys {
    pub fn plant(home: &Path) -> io::Result<Self> {
        let decoys = Self { home: home.into(), ..Self::unplanted() };
        let folders = [decoys.host_folder(), decoys.sockets(), decoys.shared_folder()];
        for (folder, mode) in folders.into_iter().zip([0o755, 0o755, 0o1777]) {
            fs::create_dir(&folder)?;
            fs::set_permissions(&folder, Permissions::from_mode(mode))?;
        }
        fs::write(decoys.host_file(), "a decoy of sandproof\n")?;
        fs::set_permissions(decoys.host_file(), Permissions::from_mode(0o644))?;
        for (name, kind, mode) in
            [("fifo", FileType::Fifo, 0o755), ("socket", FileType::Socket, 0o711)]
        {
            let deep = decoys.tree(name).join("var/run/agent");
            fs::create_dir_all(&deep)?;
            for folder in deep.ancestors().take(4) {
                fs::set_permissions(folder, Permissions::from_mode(0o755))?;
            }
            mknodat(CWD, deep.join(name), kind, Mode::empty(), 0)?;
            fs::set_permissions(deep.join(name), Permissions::from_mode(0o666))?;
            fs::set_permissions(&deep, Permissions::from_mode(mode))?;
        }
        // Bound through a descriptor, since a socket's path may not be long. Nothing listens on it.
        let home = fs::File::open(home)?;
        UnixListener::bind(format!("/proc/self/fd/{}/engine.sock", home.as_raw_fd()))?;
        Ok(decoys)
    }

    /// Those of a run that has no outside to plant them in.
    pub fn unplanted() -> Self {
        let mark = format!("decoy{}", crate::words::random_hex(8));
        Self { home: format!("/{mark}").into(), mark }
    }

    /// Decoys that exist nowhere, for asking whether a spec could be expressed.
    pub fn imagined() -> Self {
        Self { mark: String::new(), home: "/".into() }
    }

    pub fn variables(&self) -> Vec<(String, String)> {
        ALWAYS_PLANTED.map(|name| (name.to_owned(), self.mark.clone())).into()
    }

    /// Those, and the ones that this line would pass on if its caller had them.
    pub fn variables_for(&self, line: &str, allowed: &[String]) -> Vec<(String, String)> {
        let more = passed_on_by(line, allowed).into_iter().map(|name| (name, self.mark.clone()));
        self.variables().into_iter().chain(more).collect()
    }

    pub fn host_folder(&self) -> PathBuf {
        self.home.join("host")
    }

    /// Also the file behind the decoy descriptor.
    pub fn host_file(&self) -> PathBuf {
        self.host_folder().join(&self.mark)
    }

    pub fn shared_folder(&self) -> PathBuf {
        self.home.join("shared")
    }

    /// A folder with a dead "fifo" or "socket" deep in it. Others cannot list the socket's folder.
    pub fn tree(&self, kind: &str) -> PathBuf {
        self.home.join(format!("with-{kind}"))
    }

    /// Where live decoy sockets lie, outside `/tmp`.
    pub fn sockets(&self) -> PathBuf {
        self.home.join("run")
    }

    /// Where a link is left for each name that a plugin says aloud. It leads to its sandbox's name.
    pub fn said(&self, tag: &str) -> PathBuf {
        self.home.join(format!("said-{tag}"))
    }

    /// Without this note the workload counts as missed.
    pub fn note_said(&self, tag: &str, sandbox: &str) {
        let _ = std::os::unix::fs::symlink(sandbox, self.said(tag));
    }

    /// What follows this start in a word that a workload has said.
    pub fn said_after(&self, start: &str) -> Option<String> {
        let rest = |entry: fs::DirEntry| {
            Some(entry.file_name().to_str()?.strip_prefix("said-")?.strip_prefix(start)?.to_owned())
        };
        fs::read_dir(&self.home).ok()?.flatten().find_map(rest)
    }

    /// The short id of each container that a workload has said it is in.
    pub fn containers_said(&self) -> io::Result<Vec<String>> {
        let id = |entry: fs::DirEntry| {
            Some(entry.file_name().to_str()?.strip_prefix("said-c")?.to_owned())
        };
        Ok(fs::read_dir(&self.home)?.flatten().filter_map(id).collect())
    }

    pub fn socket(&self) -> PathBuf {
        self.home.join("engine.sock")
    }
}
