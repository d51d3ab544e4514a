//! The embedded runtime: namespaces, cgroups and a seccomp filter, with no daemon.
//!
//! This side only plans a sandbox and talks to its jailer, the helper process in [`jail`].

mod cgroup;
mod delegation;
mod discovery;
mod hierarchy;
mod host;
mod jail;
mod jailer;
mod memo;
mod plan;
mod spawner;
mod unsupported;

use std::collections::HashMap;
use std::fs::File;
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use async_trait::async_trait;
use sandproof_protocol::Failure;

use crate::error::{At, Error};
use crate::gap::Gap;
use crate::image::Image;
use crate::image::fingerprint::Fingerprint;
use crate::launch::{self, fault, wrong_image};
use crate::runtime::{Pin, Runtime, Sandbox, Verified};
use crate::spec::Spec;
use crate::tuning::Tuning;
pub use hierarchy::cgroup_version;
use host::Host;
pub use jail::jail_main;
use plan::Guest;
use spawner::Spawner;

const REMEMBERED_IMAGES: usize = 16;

/// Starts sandboxes with the kernel's own means.
#[derive(Clone, Debug)]
pub struct Embedded(Arc<Shared>, Arc<Tuning>);

#[derive(Debug)]
struct Shared {
    spawner: Spawner,
    host: Host,
    /// Images that were hashed in full, by reference, with their fingerprint at the time.
    checked: Mutex<HashMap<String, (Image, String)>>,
    /// Taken while hashing, so that requests that arrive together hash once.
    hashing: tokio::sync::Mutex<()>,
}

impl Embedded {
    /// Finds out what this host can enforce, by starting a trial sandbox with `binary` as jailer,
    /// unless one has passed in the last minute.
    ///
    /// On cgroup v2 this may move the process to another cgroup: see `docs/runtimes.md`.
    pub fn new(binary: &Path) -> Result<Self, Error> {
        let binary = File::open(binary).at("open", binary)?;
        let (host, spawner) = Host::try_out(binary)?;
        Ok(Self(
            Arc::new(Shared { spawner, host, checked: <_>::default(), hashing: <_>::default() }),
            Arc::default(),
        ))
    }

    /// The same runtime, whose sandboxes get `tuning`.
    #[must_use]
    pub fn tuned(self, tuning: Tuning) -> Self {
        Self(self.0, tuning.into())
    }

    /// Takes over the cache's hashing of an image, which stands for as long as no file of it changes.
    pub fn adopt(&self, image: &Image) {
        if let Some(state) = image.sealed_as() {
            self.checked().insert(image.pin().reference, (image.clone(), state.clone()));
        }
    }

    /// The limits that this host cannot enforce for this user.
    pub fn gaps(&self) -> Vec<Gap> {
        self.0.host.gaps.clone()
    }

    /// Why `spec` cannot be expressed here, if it cannot.
    pub fn unsupported(&self, spec: &Spec) -> Option<String> {
        unsupported::why(spec, &self.1, self.0.host.privilege)
    }

    fn checked(&self) -> MutexGuard<'_, HashMap<String, (Image, String)>> {
        self.0.checked.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The image at `reference`, if it is as it was when it was hashed.
    fn unchanged(&self, reference: &str) -> Option<Image> {
        let (image, state) = self.checked().get(reference).cloned()?;
        let same_place = Path::new(reference).canonicalize().ok()? == image.dir();
        (same_place && Fingerprint::of_image(image.dir()).ok()?.hash == state).then_some(image)
    }

    fn hash(&self, reference: &str) -> Result<Image, Error> {
        let dir = Path::new(reference).canonicalize().at("find the image directory", reference)?;
        // Taken first, so that a write during the hashing shows next time.
        let state = Fingerprint::of_image(&dir);
        let image = Image::open(&dir)?;
        image.check()?;
        let (state, mut checked) = (state?, self.checked());
        if checked.len() >= REMEMBERED_IMAGES {
            checked.clear();
        }
        if state.settled {
            checked.insert(reference.into(), (image.clone(), state.hash));
        }
        Ok(image)
    }

    async fn intact(&self, reference: &str) -> Result<Image, Failure> {
        if let Some(image) = self.unchanged(reference) {
            return Ok(image);
        }
        let _turn = self.0.hashing.lock().await;
        let (this, reference) = (self.clone(), reference.to_owned());
        let hash = move || this.unchanged(&reference).map_or_else(|| this.hash(&reference), Ok);
        tokio::task::spawn_blocking(hash).await.map_err(fault)?.map_err(wrong_image)
    }
}

#[async_trait]
impl Runtime for Embedded {
    async fn verify(&self, pin: &Pin) -> Result<Verified, Failure> {
        launch::check_pin(pin, |path| !path.trim().is_empty() && !path.contains(char::is_control))?;
        let image = self.intact(&pin.reference).await?;
        if image.digest() != pin.digest {
            let (found, Pin { reference, digest }) = (image.digest(), pin);
            return Err(wrong_image(format!("{reference} is {found}, not the pinned {digest}")));
        }
        Ok(Verified { pin: pin.clone(), id: image.pin().reference })
    }

    async fn start(&self, image: &Verified, spec: &Spec) -> Result<Sandbox, Failure> {
        launch::check_spec(spec, &self.1)?;
        if let Some(why) = self.unsupported(spec) {
            return Err(fault(why));
        }
        let known = self.checked().get(&image.id).map(|(image, _)| image.clone());
        let image =
            known.map_or_else(|| Image::open(image.id.as_ref()), Ok).map_err(wrong_image)?;
        let guest = || launch::guest_words(image.guest_words(), spec, &self.1);
        let words = self.1.program.clone().unwrap_or_else(guest);
        let plan = self.0.host.plan(spec, &self.1, Some(Guest { rootfs: image.rootfs(), words }));
        launch::ready(jailer::start(&self.0.spawner, plan).map_err(fault)?).await
    }

    async fn sweep(&self) {
        let this = self.clone();
        let _ = tokio::task::spawn_blocking(move || cgroup::sweep(&this.0.host.hierarchies)).await;
    }
}
