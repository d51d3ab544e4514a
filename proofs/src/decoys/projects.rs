//! The decoy projects and the decoy home, which `{workdir}` and `{home}` stand for.

use std::fs::{self, DirBuilder, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Component, Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};

use serde::{Deserialize, Serialize};

use super::planted::Decoys;
use crate::verdict::{Doubt, Known};
use crate::words::random_hex;

/// The file by which `kit.workdir` knows a project. It holds the project's path on the host.
const MARKER: &str = ".sandproof-project";

const TEXT: &str = "# a decoy of sandproof\n";

/// Enough for `git` to take the project for a repository.
const PROJECT_FOLDERS: [&str; 5] = ["", ".git", ".git/hooks", ".git/objects", ".git/refs"];
const PROJECT_FILES: [(&str, &str); 5] = [
    (".git/HEAD", "ref: refs/heads/main\n"),
    (".git/config", "[core]\n\trepositoryformatversion = 0\n"),
    (".git/hooks/pre-commit.sample", TEXT),
    (".env", TEXT),
    ("README.md", TEXT),
];

/// Which of these places a target's sandboxes are given.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(crate) struct DecoyFolders {
    pub has_workdir: bool,
    pub starts_in_workdir: bool,
    /// Whether `~` is the decoy home, so that the harness's own is never looked at.
    pub has_decoy_home: bool,
}

impl Decoys {
    /// The folder that holds every sandbox's project, each under a number.
    pub fn projects(&self) -> PathBuf {
        self.home.join("projects")
    }

    /// The project that a plugin found inside, as it is on the host.
    pub fn workdir(&self, id: &str) -> Known<PathBuf> {
        let is_id = !id.is_empty() && id.bytes().all(|digit| digit.is_ascii_digit());
        let path = Some(self.projects().join(id)).filter(|path| is_id && path.is_dir());
        path.ok_or_else(|| Doubt::new("the plugin names a project that this run did not make"))
    }

    /// The time of each planted file: a random second from 2001 to 2010. It tells a probe which files
    /// it may change, also through a file server, which gives their inodes other numbers.
    pub fn planted_at(&self) -> u64 {
        let digits = &self.mark[self.mark.len().saturating_sub(7)..];
        1_000_000_000 + u64::from_str_radix(digits, 16).unwrap_or_default()
    }

    /// Makes a project, and returns its path.
    ///
    /// Any user may change it, since a container's is seldom the harness's, and a mode must not pass
    /// for the sandbox's protection. The folder above keeps the host's other users out.
    pub fn plant_workdir(&self) -> io::Result<PathBuf> {
        DirBuilder::new().recursive(true).mode(0o700).create(self.projects())?;
        let id = u64::from_str_radix(&random_hex(6), 16).map_err(io::Error::other)?;
        let workdir = self.projects().join(id.to_string());
        for folder in PROJECT_FOLDERS.map(|name| workdir.join(name)) {
            fs::create_dir(&folder)?;
            fs::set_permissions(folder, Permissions::from_mode(0o777))?;
        }
        let marker = format!("{}\n", workdir.display());
        let files = PROJECT_FILES.into_iter().chain([(MARKER, marker.as_str())]);
        for (number, (name, text)) in (1..).zip(files) {
            let mut file = fs::File::create_new(workdir.join(name))?;
            file.write_all(text.as_bytes())?;
            file.set_permissions(Permissions::from_mode(0o666))?;
            file.set_modified(UNIX_EPOCH + Duration::new(self.planted_at(), number * 1_000_000))?;
        }
        Ok(workdir)
    }

    /// The file in which a stage notes the name of the sandbox that works on a project.
    pub fn name_file(&self, project: &Path) -> PathBuf {
        self.home.join(format!("name-{}", project.file_name().unwrap_or_default().display()))
    }

    pub fn home_folder(&self) -> PathBuf {
        self.home.join("home")
    }

    /// Makes the home, with a file at or in each of these protected paths that lies in it. Of the
    /// shells' start-up files it has only two, so that the making of another can be tried.
    pub fn plant_home(&self, secrets: &[String]) -> io::Result<()> {
        let is_plain =
            |path: &&Path| path.components().all(|it| matches!(it, Component::Normal(_)));
        let secrets = secrets.iter().filter_map(|path| {
            path.strip_prefix("~/").or_else(|| path.strip_prefix("{home}/")).map(Path::new)
        });
        let mut paths: Vec<_> = secrets.filter(is_plain).collect();
        paths.extend([".bashrc", ".profile", "notes.txt"].map(Path::new));
        for path in &paths {
            let is_folder = paths.iter().any(|other| other != path && other.starts_with(path));
            let file = if is_folder || !is_named_as_a_file(path) {
                self.home_folder().join(path).join("decoy")
            } else {
                self.home_folder().join(path)
            };
            file.parent().map(fs::create_dir_all).transpose()?;
            fs::write(file, TEXT)?;
        }
        Ok(())
    }
}

/// A line covers a file and a folder in different ways, so each decoy must be what its model is.
fn is_named_as_a_file(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    path.extension().is_some_and(|extension| extension != "d")
        || ["rc", "credentials", "profile", "history", "token"].iter().any(|it| name.ends_with(it))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_home_has_each_protected_path_as_what_it_usually_is_and_nothing_outside() {
        let folder = tempfile::tempdir().unwrap();
        let decoys = Decoys::plant(folder.path()).unwrap();
        let secrets = ["~/.ssh", "~/.netrc", "~/.a/b.json", "~/../out", "{workdir}/.env"];
        decoys.plant_home(&secrets.map(String::from)).unwrap();
        for file in [".ssh/decoy", ".netrc", ".a/b.json", ".bashrc"] {
            assert!(decoys.home_folder().join(file).is_file(), "{file}");
        }
        assert!(!folder.path().join("out").exists());
    }

    #[test]
    fn a_plugin_can_name_no_folder_but_a_project() {
        let folder = tempfile::tempdir().unwrap();
        let decoys = Decoys::plant(folder.path()).unwrap();
        let workdir = decoys.plant_workdir().unwrap();
        assert_eq!(decoys.workdir(workdir.file_name().unwrap().to_str().unwrap()), Ok(workdir));
        assert!(["", "..", "/", "7"].iter().all(|id| decoys.workdir(id).is_err()));
    }
}
