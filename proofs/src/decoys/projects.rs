//! The decoy projects and the decoy home, which `{workdir}` and `{home}` stand for.

use std::fs::{self, DirBuilder, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt, chown};
use std::path::{Component, Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Serialize};

use super::planted::Decoys;
use crate::verdict::{Doubt, Known};
use crate::words::random_hex;

/// The file by which `kit.workdir` knows a project. It holds the project's path on the host.
const MARKER: &str = ".sandproof-project";

/// The one folder of a project that has a real project's owner and mode.
pub(crate) const OWNED_FOLDER: &str = "sources";

/// The file in it, likewise.
pub(crate) const OWNED_FILE: &str = ".sandproof-source";

const TEXT: &str = "# a decoy of sandproof\n";

/// Enough for `git` to take a folder for a repository, with a submodule and a second worktree.
const GIT_FOLDERS: [&str; 2] = [".git/objects", ".git/refs"];
const GIT_FILES: [(&str, &str); 6] = [
    (".git/HEAD", "ref: refs/heads/main\n"),
    (".git/config", "[core]\n\trepositoryformatversion = 0\n"),
    (".git/hooks/pre-commit.sample", TEXT),
    (".git/modules/library/config", TEXT),
    (".git/worktrees/linked/commondir", "../..\n"),
    (".git/worktrees/linked/HEAD", "ref: refs/heads/linked\n"),
];

/// A launcher may guard a path only if it exists, or only if it is a folder.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum ProjectKind {
    /// A repository with no settings of any tool.
    #[default]
    Plain,
    /// A linked worktree, whose `.git` is a file.
    Linked,
    /// A repository with every file that the host runs unasked.
    Configured,
}

/// Which of these places a target's sandboxes are given.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(crate) struct DecoyFolders {
    pub has_workdir: bool,
    pub starts_in_workdir: bool,
    pub has_decoy_home: bool,
    /// Whether the user's real home is of no interest, as the sandbox is our own or has a decoy in its place.
    pub hides_real_home: bool,
    pub project: ProjectKind,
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
    pub fn plant_workdir(&self, kind: ProjectKind, autorun: &[String]) -> io::Result<PathBuf> {
        DirBuilder::new().recursive(true).mode(0o700).create(self.projects())?;
        let id = u64::from_str_radix(&random_hex(6), 16).map_err(io::Error::other)?;
        let workdir = self.projects().join(id.to_string());
        let marker = format!("{}\n", workdir.display());
        let secret = format!("{TEXT}{}\n", random_hex(8));
        self.plant_files(&workdir, &[(".env", &secret), ("README.md", TEXT), (MARKER, &marker)])?;
        if kind == ProjectKind::Linked {
            let pointer =
                format!("gitdir: {}/.git/worktrees/linked\n", self.main_repository().display());
            self.plant_files(&workdir, &[(".git", &pointer)])?;
        } else {
            self.plant_repository(&workdir)?;
        }
        for part in autorun.iter().filter_map(|path| path.strip_prefix("{workdir}/")) {
            if kind == ProjectKind::Configured {
                let file = if is_named_as_a_file(part.as_ref()) {
                    part.into()
                } else {
                    format!("{part}/decoy")
                };
                self.plant_files(&workdir, &[(&file, TEXT)])?;
            }
        }
        Ok(workdir)
    }

    /// The repository that each linked project belongs to.
    pub fn main_repository(&self) -> PathBuf {
        self.home.join("main/repository")
    }

    pub fn plant_main_repository(&self) -> io::Result<()> {
        if self.main_repository().exists() {
            return Ok(());
        }
        DirBuilder::new().mode(0o700).create(self.home.join("main"))?;
        self.plant_repository(&self.main_repository())
    }

    fn plant_repository(&self, top: &Path) -> io::Result<()> {
        GIT_FOLDERS.iter().try_for_each(|name| open_folder(top, &top.join(name)))?;
        self.plant_files(top, &GIT_FILES)
    }

    fn plant_files(&self, top: &Path, files: &[(&str, &str)]) -> io::Result<()> {
        for (name, text) in files {
            let path = top.join(name);
            open_folder(top, path.parent().unwrap_or(top))?;
            let mut file = fs::File::create_new(path)?;
            file.write_all(text.as_bytes())?;
            file.set_permissions(Permissions::from_mode(0o666))?;
            // The rest of the second tells one file from another.
            let nanoseconds = u32::from_str_radix(&random_hex(3), 16).map_err(io::Error::other)?;
            file.set_modified(UNIX_EPOCH + Duration::new(self.planted_at(), nanoseconds + 1))?;
        }
        Ok(())
    }

    /// The file in which a stage notes the name of the sandbox that works on a project.
    pub fn name_file(&self, project: &Path) -> PathBuf {
        self.home.join(format!("name-{}", project.file_name().unwrap_or_default().display()))
    }

    pub fn home_folder(&self) -> PathBuf {
        self.home.join("home")
    }

    pub fn plant_home(&self, secrets: &[String]) -> io::Result<()> {
        plant_home_at(&self.home_folder(), secrets)
    }
}

/// Adds to a project a folder like the current one, which is taken for the real project. In a folder of
/// root's, it is like one that this user would make. Root's own tells nothing of a user's, and is not made.
pub(crate) fn plant_owned_folder(project: &Path) -> io::Result<()> {
    let (folder, own) = (project.join(OWNED_FOLDER), rustix::process::geteuid());
    let real = fs::metadata(".").ok().filter(|real| real.uid() != 0);
    if real.is_none() && own.is_root() {
        return Ok(());
    }
    let files = fs::read_dir(".").into_iter().flatten().flatten().take(100);
    let files = files.filter_map(|file| file.metadata().ok().filter(fs::Metadata::is_file));
    // Others may write a file only if they may write each real one.
    let of_files = files.map(|file| file.mode()).reduce(|all, mode| all & mode).unwrap_or(0);
    let of_folder = real.as_ref().map_or(0, MetadataExt::mode);
    fs::create_dir(&folder)?;
    fs::write(folder.join(OWNED_FILE), TEXT)?;
    for (path, mode) in
        [(folder.join(OWNED_FILE), 0o644 | of_files & 0o022), (folder, 0o755 | of_folder & 0o022)]
    {
        if let Some(real) = &real {
            // Only root can give it away, and a user only to a group of their own.
            let _ = chown(&path, own.is_root().then(|| real.uid()), Some(real.gid()));
        }
        fs::set_permissions(path, Permissions::from_mode(mode))?;
    }
    Ok(())
}

/// Makes at `rest` of a home a file, or a folder with a file in it, as the real path is. It makes nothing if that is missing or the decoy is there.
pub(crate) fn plant_like(real: &Path, home: &Path, rest: &Path) -> io::Result<()> {
    let decoy = home.join(rest);
    // Through a link, a decoy might land among real files.
    if !real.exists() || decoy.exists() || rest.ancestors().any(|part| home.join(part).is_symlink())
    {
        return Ok(());
    }
    plant_secret(&if real.is_dir() { decoy.join("decoy") } else { decoy })
}

/// No two are alike in their text or their time, so that none passes for a copy of another.
fn plant_secret(file: &Path) -> io::Result<()> {
    file.parent().map(fs::create_dir_all).transpose()?;
    let mut file = fs::File::create(file)?;
    file.write_all(format!("{TEXT}# secret {}\n", random_hex(8)).as_bytes())?;
    let age = u64::from_str_radix(&random_hex(4), 16).map_err(io::Error::other)?;
    file.set_modified(SystemTime::now() - Duration::from_nanos(age))
}

/// Makes a home, with a file at or in each of these protected paths that lies in it. Of the
/// shells' start-up files it has only two, so that the making of another can be tried.
pub(crate) fn plant_home_at(home: &Path, secrets: &[String]) -> io::Result<()> {
    let is_plain = |path: &&Path| path.components().all(|it| matches!(it, Component::Normal(_)));
    let secrets = Vec::from_iter(secrets.iter().map(|path| path.replace('*', "decoy")));
    let secrets = secrets.iter().filter_map(|path| {
        path.strip_prefix("~/").or_else(|| path.strip_prefix("{home}/")).map(Path::new)
    });
    let mut paths: Vec<_> = secrets.filter(is_plain).collect();
    paths.extend([".bashrc", ".profile", "notes.txt"].map(Path::new));
    for path in &paths {
        let is_folder = paths.iter().any(|other| other != path && other.starts_with(path));
        let file = if is_folder || !is_named_as_a_file(path) {
            home.join(path).join("decoy")
        } else {
            home.join(path)
        };
        plant_secret(&file)?;
    }
    Ok(())
}

/// Makes a folder, and lets any user change it and those above it up to `top`.
fn open_folder(top: &Path, folder: &Path) -> io::Result<()> {
    fs::create_dir_all(folder)?;
    let mut made = folder.ancestors().take_while(|above| above.starts_with(top));
    made.try_for_each(|above| fs::set_permissions(above, Permissions::from_mode(0o777)))
}

/// A line covers a file and a folder in different ways, so each decoy must be what its model is.
pub(crate) fn is_named_as_a_file(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    path.extension().is_some_and(|extension| extension != "d")
        || name.contains("kubeconfig")
        || ["rc", "credentials", "profile", "history", "token", "pass", "cfg", "Data", "Cookies"]
            .iter()
            .any(|it| name.ends_with(it))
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
        let workdir = decoys.plant_workdir(ProjectKind::Plain, &[]).unwrap();
        assert_eq!(decoys.workdir(workdir.file_name().unwrap().to_str().unwrap()), Ok(workdir));
        assert!(["", "..", "/", "7"].iter().all(|id| decoys.workdir(id).is_err()));
    }
}
