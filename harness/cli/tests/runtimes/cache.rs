//! Building, caching and exporting the image.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::{FileExt, MetadataExt, PermissionsExt, chown, symlink};
use std::path::Path;
use std::time::{Duration, SystemTime};

use rustix::mount::{MountFlags, mount, mount_remount};
use sandproof_sandbox::{Error, Image, Workspace};

use crate::rig::{altered_binary, binary, eventually};
use crate::roles;

fn names(dir: &Path) -> Vec<String> {
    let entries = fs::read_dir(dir).unwrap();
    let mut names: Vec<_> =
        entries.map(|it| it.unwrap().file_name().display().to_string()).collect();
    names.sort();
    names
}

/// Changes one byte, and puts the modification time back.
pub fn flip_a_byte(path: &Path) {
    let file = File::options().read(true).write(true).open(path).unwrap();
    let before = file.metadata().unwrap();
    let mut byte = [0];
    file.read_exact_at(&mut byte, before.len() / 2).unwrap();
    file.write_all_at(&[!byte[0]], before.len() / 2).unwrap();
    file.set_modified(before.modified().unwrap()).unwrap();
}

pub async fn two_builds_give_the_same_bytes() {
    let work = Workspace::create().unwrap();
    let copy = work.path().join("renamed");
    fs::copy(binary(), &copy).unwrap();
    let first = Image::build_in(&work.path().join("a"), binary()).unwrap();
    let umask = rustix::process::umask(0o077.into());
    let second = Image::build_in(&work.path().join("b"), &copy);
    rustix::process::umask(umask);
    let second = second.unwrap();

    assert_eq!(first.digest(), second.digest());
    let archive = |image: &Image| fs::read(image.dir().join("image.tar")).unwrap();
    assert!(archive(&first) == archive(&second));
    assert_eq!(names(&first.rootfs()), ["dev", "proc", "sandproof", "sys", "tmp"]);
    for path in second.rootfs().join("sandproof/sandproof").ancestors().take(6) {
        assert_eq!(path.metadata().unwrap().mode() & 0o777, 0o755, "{path:?}");
    }
    let other = Image::build_in(&work.path().join("a"), &altered_binary(work.path())).unwrap();
    assert_ne!(other.digest(), first.digest());
}

fn assert_refused(cache: &Path, why: &str) {
    let error = Image::build_in(cache, binary()).unwrap_err();
    assert!(
        matches!(error, Error::UnsafeCache { .. }) && error.to_string().contains(why),
        "{error}"
    );
}

pub async fn a_cache_that_others_could_alter_is_refused() {
    let work = Workspace::create().unwrap();
    let [real, link, file] = ["real", "link", "file"].map(|name| work.path().join(name));
    fs::create_dir(&real).unwrap();
    symlink(&real, &link).unwrap();
    fs::write(&file, "").unwrap();
    assert_refused(&link, "symbolic link");
    assert_refused(&link.join(""), "symbolic link");
    assert_refused(&file, "not a directory");
    for mode in [0o775, 0o757] {
        fs::set_permissions(&real, Permissions::from_mode(mode)).unwrap();
        assert_refused(&real, "others can write");
    }
    assert_eq!(names(&real), [""; 0]);
    fs::set_permissions(&real, Permissions::from_mode(0o755)).unwrap();
    Image::build_in(&real, binary()).unwrap();
}

pub async fn another_users_cache_is_refused() {
    let work = Workspace::create().unwrap();
    chown(work.path(), Some(4242), None).unwrap();
    assert_refused(work.path(), "belongs to uid 4242");
}

pub async fn an_altered_image_is_repaired() {
    let work = Workspace::create().unwrap();
    let build = || Image::build_in(work.path(), binary()).unwrap();
    let image = build();
    let (program, archive) =
        (image.rootfs().join("sandproof/sandproof"), image.dir().join("image.tar"));
    let state = || {
        let mode = program.metadata().unwrap().mode();
        (fs::read(&program).unwrap(), mode, fs::read(&archive).unwrap(), names(&image.rootfs()))
    };
    let (intact, inode) = (state(), program.metadata().unwrap().ino());
    let sealed = async || names(&build().dir().join("../../seals")).len() == 1;
    eventually("the image is sealed", sealed).await;
    assert_eq!(program.metadata().unwrap().ino(), inode, "an intact image is reused");

    let alterations: [&dyn Fn(); 5] = [
        &|| flip_a_byte(&program),
        &|| flip_a_byte(&archive),
        &|| fs::set_permissions(&program, Permissions::from_mode(0o777)).unwrap(),
        &|| fs::write(image.rootfs().join("extra"), "").unwrap(),
        &|| fs::remove_dir_all(image.rootfs()).unwrap(),
    ];
    for (index, alter) in alterations.into_iter().enumerate() {
        alter();
        assert_eq!(build().digest(), image.digest());
        assert!(state() == intact, "alteration {index} stayed");
        assert_eq!(names(image.dir()), ["image.tar", "rootfs"]);
    }
}

pub async fn old_images_are_pruned_unless_held() {
    let work = Workspace::create().unwrap();
    let build = |binary: &Path| Image::build_in(&work.path().join("cache"), binary).unwrap();
    let old = build(&altered_binary(work.path()));
    let dir = old.dir().to_owned();
    File::open(&dir).unwrap().set_modified(SystemTime::now() - Duration::from_secs(3600)).unwrap();
    build(binary());
    assert!(dir.exists());
    drop(old);
    build(binary());
    assert!(!dir.exists());
}

pub async fn a_full_disk_is_named_and_leaves_nothing() {
    let work = Workspace::create().unwrap();
    let role = roles::command(
        &std::env::current_exe().unwrap(),
        &["full-disk", work.path().to_str().unwrap()],
    );
    let mut unshare = std::process::Command::new("unshare");
    assert!(
        unshare
            .arg("--mount")
            .arg(role.get_program())
            .args(role.get_args())
            .status()
            .unwrap()
            .success()
    );
}

/// Runs in a mount namespace of its own.
pub fn fill_a_small_disk(dir: &Path) {
    mount("tmpfs", dir, "tmpfs", MountFlags::empty(), c"mode=755,size=64k").unwrap();
    let size = binary().metadata().unwrap().len();
    // Too small for the archive, and then for the unpacked files beside it.
    for room in [size / 2, size * 7 / 4] {
        mount_remount(dir, MountFlags::empty(), format!("size={room}")).unwrap();
        let error = Image::build_in(dir, binary()).unwrap_err().to_string();
        assert!(
            error.contains("free some space") && error.contains(dir.to_str().unwrap()),
            "{error}"
        );
        assert_eq!(names(&dir.join("images")), [""; 0]);
    }
    mount_remount(dir, MountFlags::empty(), "size=1g").unwrap();
    Image::build_in(dir, binary()).unwrap();
}

pub async fn an_export_replaces_only_an_image() {
    let work = Workspace::create().unwrap();
    let out = work.path().join("new/out");
    let image = Image::build(binary()).unwrap();
    let earlier =
        Image::build_in(&work.path().join("cache"), &altered_binary(work.path())).unwrap();
    earlier.export(&out).unwrap();
    fs::write(out.join("notes"), "mine").unwrap();
    image.export(&out).unwrap();
    assert_eq!(Image::open(&out).unwrap().digest(), image.digest());
    assert_eq!(names(&out), ["image.tar", "notes", "rootfs"]);

    fs::write(out.join("rootfs/notes"), "mine").unwrap();
    assert!(matches!(image.export(&out), Err(Error::Occupied { .. })));
    assert!(out.join("rootfs/notes").exists());
    fs::write(work.path().join("image.tar"), "mine").unwrap();
    assert!(matches!(image.export(work.path()), Err(Error::Occupied { .. })));
    assert_eq!(fs::read(work.path().join("image.tar")).unwrap(), b"mine");
}

pub async fn what_is_no_program_or_no_image_is_refused() {
    let work = Workspace::create().unwrap();
    let archive = work.path().join("image.tar");
    fs::create_dir(work.path().join("rootfs")).unwrap();
    for bytes in [&b""[..], b"#!/bin/sh\n", b"\x7fELF\x02\x01", &[0xff; 2048]] {
        fs::write(&archive, bytes).unwrap();
        assert!(matches!(Image::build(&archive), Err(Error::Binary { .. })));
        assert!(matches!(Image::open(work.path()), Err(Error::NotAnImage { .. })));
    }
}
