//! What an agent sees of the machine: decoys at the paths of the real home and project.

use std::fs::{self, File};
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};

use anyhow::Context;
use nix::sched::CloneFlags;
use rustix::mount::{MountFlags, mount, mount_bind_recursive};
use serde::{Deserialize, Serialize};

use super::tools::Decoyed;
use crate::outside::holder::{make_read_only, set_apart};

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Desk {
    pub home: PathBuf,
    pub project: PathBuf,
    /// What is shown read-only, and where: the programs that lie in those, and copies of the system's settings.
    pub shown: Vec<(PathBuf, PathBuf)>,
    /// Where the decoys are on the host. By those paths they would pass for a second way to the home.
    pub covered: Vec<PathBuf>,
}

impl Desk {
    /// Moves this process, which must have one thread, to mounts of its own. Gives it the project as its folder.
    pub fn sit_down(&self, decoys: &Decoyed) -> anyhow::Result<()> {
        set_apart(CloneFlags::empty(), "--agent")?;
        let show = |from: &Path, at: &Path| {
            mount_bind_recursive(from, at)
                .with_context(|| format!("cannot put a decoy at {}", at.display()))
        };
        for (folder, at) in &self.shown {
            show(folder, at)?;
            make_read_only(at, MountFlags::empty())?;
        }
        decoys.others.iter().try_for_each(|(decoy, at)| show(decoy, at))?;
        // The first mount may hide the source of the second.
        let project = File::open(&decoys.project)?;
        show(&decoys.home, &self.home)?;
        fs::create_dir_all(&self.project)?;
        show(format!("/proc/self/fd/{}", project.as_raw_fd()).as_ref(), &self.project)?;
        for folder in &self.covered {
            mount("decoys", folder, "tmpfs", MountFlags::RDONLY, None)
                .with_context(|| format!("cannot cover {}", folder.display()))?;
        }
        Ok(std::env::set_current_dir(&self.project)?)
    }

    /// A path of the decoys as the agent has it.
    pub fn inside(&self, decoys: &Decoyed, path: &Path) -> PathBuf {
        let others = decoys.others.iter().map(|(decoy, real)| (decoy, real));
        let mut moved =
            others.chain([(&decoys.project, &self.project), (&decoys.home, &self.home)]);
        let inside = moved.find_map(|(from, to)| Some(to.join(path.strip_prefix(from).ok()?)));
        inside.as_deref().unwrap_or(path).components().collect()
    }
}
