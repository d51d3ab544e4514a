//! Another name for the reference executor's image, on each runtime, for `image-pinned` to spoil.

use std::fs::{self, OpenOptions, Permissions};
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use async_trait::async_trait;
use sandproof_sandbox::{Docker, Image, Pin};

use crate::decoys::{Ledger, Made};
use crate::rig::SecondImage;

/// A copy of the image's folder.
pub(super) struct Copied(pub Image);

#[async_trait(?Send)]
impl SecondImage for Copied {
    async fn name(&self, spare: PathBuf, ledger: &Ledger) -> anyhow::Result<String> {
        let (image, name) = (self.0.clone(), spare.to_string_lossy().into_owned());
        ledger.tasks.spawn_blocking(move || image.export(&spare)).await??;
        Ok(name)
    }

    async fn spoil(&self, name: &str, _: &Ledger) -> anyhow::Result<&'static str> {
        let guest = format!("{name}/rootfs/sandproof/sandproof");
        fs::set_permissions(&guest, Permissions::from_mode(0o755))?;
        OpenOptions::new().append(true).open(&guest)?.write_all(b"altered")?;
        Ok("an altered image")
    }
}

/// A tag in the engine.
pub(super) struct Tagged(pub Docker, pub Image, pub Pin);

#[async_trait(?Send)]
impl SecondImage for Tagged {
    async fn name(&self, _: PathBuf, ledger: &Ledger) -> anyhow::Result<String> {
        let Self(engine, _, pin) = self;
        // A unique name, so that the next run sweeps the tag if this one is killed.
        let tag = format!("sandproof-pin:{}", sandproof_sandbox::unique_name());
        ledger.enter(Made::ImageTag(tag.clone()));
        engine.tag(&pin.reference, &tag).await?;
        Ok(tag)
    }

    async fn spoil(&self, name: &str, ledger: &Ledger) -> anyhow::Result<&'static str> {
        let (engine, image, tag) = (self.0.clone(), self.1.clone(), name.to_owned());
        ledger.tasks.spawn(async move { engine.load_impostor(&image, &tag).await }).await??;
        Ok("a moved tag")
    }
}
