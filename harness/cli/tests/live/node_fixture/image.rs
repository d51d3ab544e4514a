//! The Node executor's image: this machine's Node, its libraries and the runner. No registry is used.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use sha2::{Digest, Sha256};
use tar::{Builder, EntryType, Header};

use super::{docker, stdout_of};

/// The locks are kept here, so an image belongs to one target folder.
const LOCK_FOLDER: &str = env!("CARGO_TARGET_TMPDIR");

/// A share in the image. Tests in several processes use one image, and the last removes it.
pub struct Image {
    pub id: String,
    tag: String,
    users: File,
}

impl Image {
    pub fn acquire(runner: &Path) -> Self {
        let archive = archive(runner).expect("Node and its libraries can be read");
        let content = Sha256::new().chain_update(LOCK_FOLDER).chain_update(&archive).finalize();
        let tag = format!("sandproof-node-fixture:{}", hex::encode(&content[..12]));
        let users = lock_file("node-image-users");
        users.lock_shared().unwrap();
        let importing = lock_file("node-image-import");
        importing.lock().unwrap();
        let find = || docker(&["image", "inspect", "--format={{.Id}}", &tag]);
        let id = find().unwrap_or_else(|| {
            import(&archive, &tag);
            find().expect("the imported image is there")
        });
        Self { id, tag, users }
    }
}

impl Drop for Image {
    fn drop(&mut self) {
        if self.users.unlock().is_ok() && self.users.try_lock().is_ok() {
            docker(&["rmi", &self.tag]);
        }
    }
}

fn lock_file(name: &str) -> File {
    File::create(Path::new(LOCK_FOLDER).join(name)).unwrap()
}

fn import(archive: &[u8], tag: &str) {
    let mut command = Command::new("docker");
    let mut docker = command
        .args(["import", "-", tag])
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .spawn()
        .unwrap();
    let sent = docker.stdin.take().unwrap().write_all(archive);
    assert!(docker.wait().unwrap().success() && sent.is_ok(), "docker import failed");
}

fn archive(runner: &Path) -> io::Result<Vec<u8>> {
    let node = stdout_of(Command::new("node").args(["-p", "process.execPath"])).expect("node runs");
    // Each library goes where the loader found it. A static Node has none.
    let linked = stdout_of(Command::new("ldd").arg(&node)).unwrap_or_default();
    let libraries = linked.split_whitespace().filter(|word| word.starts_with('/'));
    let mut files: Vec<(PathBuf, PathBuf)> =
        libraries.map(|path| (path[1..].into(), path.into())).collect();
    files.push(("bin/node".into(), node.into()));
    files.extend(
        ["runner.js", "language.js"]
            .map(|name| (Path::new("sandboxed").join(name), runner.join(name))),
    );

    let mut tar = Builder::new(Vec::new());
    let parents = files.iter().flat_map(|(name, _)| name.ancestors().skip(1));
    let folders: std::collections::BTreeSet<_> =
        parents.filter(|folder| *folder != Path::new("")).collect();
    for folder in folders {
        append(&mut tar, EntryType::Directory, folder, &[])?;
    }
    for (name, source) in &files {
        append(&mut tar, EntryType::Regular, name, &fs::read(source)?)?;
    }
    tar.into_inner()
}

fn append(
    tar: &mut Builder<Vec<u8>>,
    kind: EntryType,
    name: &Path,
    content: &[u8],
) -> io::Result<()> {
    let mut header = Header::new_gnu();
    header.set_entry_type(kind);
    header.set_mode(0o755);
    header.set_size(content.len() as u64);
    tar.append_data(&mut header, name, content)
}
