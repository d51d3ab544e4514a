//! Images in the cache: building, reusing, repairing and pruning them.
//!
//! `images/HEX` is an image directory. `seals/KEY` says which image was made from the files whose
//! fingerprint is KEY, and what its own fingerprint was when it was last hashed in full.

use std::fs::{self, File};
use std::path::Path;
use std::time::{Duration, SystemTime};

use super::config::Config;
use super::fingerprint::Fingerprint;
use super::names::{ARCHIVE, ROOTFS, hex_of, sha256};
use super::opened::Image;
use super::program::Program;
use super::{archive, layer};
use crate::cache;
use crate::error::{At, Error};
use crate::owner::{Owner, unique_name};

/// How long an image that nobody holds is kept, so that two binaries can take turns.
const KEPT_FOR: Duration = Duration::from_secs(600);
const STAGING: &str = ".staging-";

impl Image {
    /// Makes the image of `binary` in this user's cache, or finds it there intact.
    pub fn build(binary: &Path) -> Result<Self, Error> {
        Self::build_in(&cache::default_root(), binary)
    }

    /// The same, with the cache at `root`.
    pub fn build_in(root: &Path, binary: &Path) -> Result<Self, Error> {
        let program = Program::of(binary)?;
        let sources = Fingerprint::of_files(program.files.values().cloned())?;
        let (images, seals) = (cache::section(root, "images")?, cache::section(root, "seals")?);
        // Only we can open this file, so no other user can keep us waiting.
        let _lock = lock(&root.join("lock"))?;

        let seal = seals.join(&sources.hash);
        let image = match sealed(&images, &seal, &program) {
            Some(image) => image,
            None => {
                prune(&images, &seals);
                let (image, state) = make(&images, &program)?;
                if sources.settled && state.settled {
                    // Without a seal the next build is only slower.
                    let _ = fs::write(&seal, format!("{} {}", image.digest(), state.hash));
                }
                image
            }
        };
        let _ = image.0.held.set_modified(SystemTime::now());
        prune(&images, &seals);
        Ok(image)
    }

    /// Writes `image.tar` and `rootfs/` into `out`, replacing only an intact earlier image.
    pub fn export(&self, out: &Path) -> Result<(), Error> {
        let layer = self.layer()?;
        let taken = [ARCHIVE, ROOTFS].map(|name| out.join(name));
        if let Some(path) = taken.into_iter().find(|path| path.symlink_metadata().is_ok()) {
            match Self::open(out).and_then(|earlier| earlier.check().map(|()| earlier)) {
                Ok(earlier) if earlier.dir() == self.dir() => return Ok(()),
                Ok(_) => {}
                Err(_) => return Err(Error::Occupied { path }),
            }
        }
        fs::create_dir_all(out).at("create", out)?;
        install(out, self.config(), &layer)
    }
}

fn lock(path: &Path) -> Result<File, Error> {
    use std::os::unix::fs::OpenOptionsExt;
    let file = File::options().append(true).create(true).mode(0o600).open(path).at("open", path)?;
    file.lock().at("lock", path).map(|()| file)
}

/// The image that the seal names, if nothing has touched it since.
fn sealed(images: &Path, seal: &Path, program: &Program) -> Option<Image> {
    let text = fs::read_to_string(seal).ok()?;
    let (digest, state) = text.split_once(' ')?;
    let image = Image::open(&images.join(hex_of(digest))).ok()?;
    let expected = Config::new(program.command.clone(), image.config().layer().into());
    let untouched = Fingerprint::of_image(image.dir()).ok()?.hash == state;
    image.0.sealed_as.set(state.into()).ok()?;
    (untouched && expected.digest() == digest && image.digest() == digest).then_some(image)
}

/// Packs the program, and writes its image unless an intact copy is there.
fn make(images: &Path, program: &Program) -> Result<(Image, Fingerprint), Error> {
    let layer = layer::of_program(program)?;
    let config = Config::new(program.command.clone(), sha256(&layer));
    let dir = images.join(hex_of(&config.digest()));

    let intact = || {
        let state = Fingerprint::of_image(&dir).ok()?;
        let image = Image::open(&dir).ok()?;
        let same = fs::read(dir.join(ARCHIVE)).ok()? == packed(&config, &layer);
        (same && image.check().is_ok()).then_some((image, state))
    };
    if let Some(found) = intact() {
        return Ok(found);
    }
    if !dir.is_dir() {
        cache::make_dir(&dir).at("create", &dir)?;
    }
    if let Err(error) = install(&dir, &config, &layer) {
        cache::remove_unless_held(&dir);
        return Err(error);
    }
    Ok((Image::open(&dir)?, Fingerprint::of_image(&dir)?))
}

fn packed(config: &Config, layer: &[u8]) -> Vec<u8> {
    archive::pack(config, layer, &format!("sandproof:{}", &hex_of(&config.digest())[..12]))
}

/// Puts an image into `dir`, in place of any that is there. A failed write changes nothing.
fn install(dir: &Path, config: &Config, layer: &[u8]) -> Result<(), Error> {
    for entry in cache::entries(dir) {
        let name = entry.file_name().to_string_lossy().into_owned();
        if name.starts_with(STAGING) && Owner::of(&name) == Some(Owner::Dead) {
            cache::remove_unless_held(&entry.path());
        }
    }
    let staging = dir.join(format!("{STAGING}{}", unique_name()));
    cache::make_dir(&staging).at("write to", dir)?;
    let fill_and_swap = || {
        cache::write(&staging.join(ARCHIVE), &packed(config, layer), 0o644)?;
        layer::unpack(layer, &staging.join(ROOTFS))?;
        for name in [ROOTFS, ARCHIVE] {
            let place = dir.join(name);
            if place.symlink_metadata().is_ok() {
                fs::rename(&place, staging.join(format!("old-{name}"))).at("replace", &place)?;
            }
            fs::rename(staging.join(name), &place).at("create", &place)?;
        }
        Ok(())
    };
    let installed = fill_and_swap();
    installed.and(fs::remove_dir_all(&staging).at("remove", &staging))
}

fn prune(images: &Path, seals: &Path) {
    for entry in cache::entries(images) {
        if cache::older_than(entry.metadata(), KEPT_FOR) {
            cache::remove_unless_held(&entry.path());
        }
    }
    for seal in cache::entries(seals) {
        let text = fs::read_to_string(seal.path()).unwrap_or_default();
        if !text.split_once(' ').is_some_and(|(digest, _)| images.join(hex_of(digest)).exists()) {
            let _ = fs::remove_file(seal.path());
        }
    }
}
