//! The user's own sandbox, given as a command line.
//!
//! This runtime protects nothing and hides nothing: the command gets our environment and
//! descriptors, and whatever outlives its process group is left for the proofs to find.

mod adapter;
mod group;
mod hint;
pub mod long_lived;
mod relative;
mod sending;
mod template;
mod uplink;

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use async_trait::async_trait;
use rustix::process::{getegid, geteuid};
use sandproof_protocol::{ANNOUNCE, Failure, UNHEARD};
use tokio::io::AsyncWriteExt;

use crate::error::Error;
use crate::image::{Bundle, Image};
use crate::launch::{self, fault};
use crate::owner::unique_name;
use crate::runtime::{Pin, Runtime, Sandbox, Verified};
use crate::seccomp;
use crate::spec::Spec;
pub use adapter::Adapter;
pub use group::launch_mark;
pub use hint::hint;
pub use uplink::Uplink;

use template::{Placeholder, Template};

/// What `{workdir}`, `{home}` and their kin become. A line that uses a missing one does not start.
#[derive(Clone, Debug, Default)]
pub struct Places {
    /// The project that the sandbox works on.
    pub workdir: Option<PathBuf>,
    /// Whether the sandbox's command starts in that project.
    pub starts_in_workdir: bool,
    /// A stand-in for the user's home folder.
    pub home: Option<PathBuf>,
    /// The network that it is tested in.
    pub network: Uplink,
}

/// Starts each sandbox by running a command line.
#[derive(Clone, Debug)]
pub struct Command {
    start: Template,
    stop: Option<Template>,
    image: Image,
    engine_id: String,
    /// The path of the seccomp profile, if a command asks for it.
    seccomp: String,
    /// What is sent first, if the command uses `{sent_guest}`.
    guest: Arc<[u8]>,
    is_announced: bool,
    is_unheard: bool,
    /// Whether a guest has been heard. A later one that takes long is then only slow.
    has_started: Arc<AtomicBool>,
    places: Places,
}
impl Command {
    /// Reads `--sandbox-cmd` and `--stop-cmd`. `engine_id` is what `{image}` becomes.
    pub fn new(
        command: &str,
        stop: Option<&str>,
        image: &Image,
        engine_id: Option<String>,
    ) -> Result<Self, Error> {
        let parse = |option, text| {
            let refuse = |why| Error::CommandLine { option, why };
            let template = Template::parse(text).map_err(refuse)?;
            if engine_id.is_none() && template.uses(Placeholder::Image) {
                return Err(refuse(
                    "{image} needs a Docker engine; start one, or use {rootfs}".into(),
                ));
            }
            Ok(template)
        };
        let start = parse("--sandbox-cmd", command)?;
        let stop = stop.map(|stop| parse("--stop-cmd", stop)).transpose()?;
        let is_filtered = stop.iter().chain([&start]).any(|it| it.uses(Placeholder::Seccomp));
        let seccomp = is_filtered.then(seccomp::profile_file).transpose()?.unwrap_or_default();
        let guest = start.uses(Placeholder::SentGuest).then(|| Bundle::small(image)).transpose()?;
        Ok(Self {
            guest: guest.map(|guest| guest.tar()).unwrap_or_default().into(),
            is_announced: command.ends_with(ANNOUNCE),
            is_unheard: command.ends_with(UNHEARD),
            has_started: Arc::default(),
            start,
            stop,
            seccomp: seccomp.display().to_string(),
            image: image.clone(),
            engine_id: engine_id.unwrap_or_default(),
            places: Places::default(),
        })
    }

    /// The same command, for sandboxes in these places.
    #[must_use]
    pub fn at(&self, places: Places) -> Self {
        Self { places, ..self.clone() }
    }

    /// Whether a line uses the placeholder of this name, such as `workdir`.
    pub fn uses(line: &str, placeholder: &str) -> bool {
        Template::parse(line).is_ok_and(|template| template.mentions(placeholder))
    }

    /// Refuses another line that cannot be read. `option` names it in the error.
    pub fn check(option: &'static str, line: &str) -> Result<(), Error> {
        Template::parse(line).map(drop).map_err(|why| Error::CommandLine { option, why })
    }

    /// The words of another line about the sandbox called `name`. `option` names the line in an error.
    pub fn fill(&self, option: &'static str, line: &str, name: &str) -> Result<Vec<String>, Error> {
        let words = Template::parse(line).and_then(|template| self.words(&template, name));
        words.map_err(|why| Error::CommandLine { option, why })
    }

    /// Whether the command uses `{image}`, which must then be loaded into an engine.
    pub fn needs_engine(command: &str) -> bool {
        Self::uses(command, "image")
    }

    fn words(&self, template: &Template, name: &str) -> Result<Vec<String>, String> {
        let text =
            |path: &Option<PathBuf>| path.iter().map(|it| it.display().to_string()).collect();
        let value = |placeholder| match placeholder {
            Placeholder::Image => vec![self.engine_id.clone()],
            Placeholder::Rootfs => vec![self.image.rootfs().display().to_string()],
            Placeholder::Guest => self.image.guest_words(),
            Placeholder::HostGuest => self.image.host_guest_words(),
            Placeholder::SentGuest => sending::words(&self.image, name, self.guest.len()),
            Placeholder::Name => vec![name.into()],
            Placeholder::Seccomp => vec![self.seccomp.clone()],
            Placeholder::Workdir => text(&self.places.workdir),
            Placeholder::Home => text(&self.places.home),
            Placeholder::User => vec![format!("{}:{}", geteuid().as_raw(), getegid().as_raw())],
            Placeholder::Allowed | Placeholder::Resolver => self.places.network.words(placeholder),
            Placeholder::Id | Placeholder::Script | Placeholder::From | Placeholder::To => {
                Vec::new()
            }
        };
        for (placeholder, why) in [
            (Placeholder::Workdir, "{workdir} has no value here"),
            (Placeholder::Home, "{home} has no value here"),
        ] {
            if template.uses(placeholder) && value(placeholder).is_empty() {
                return Err(why.into());
            }
        }
        self.places.network.check(template)?;
        Ok(template.fill(value))
    }
}

#[async_trait]
impl Runtime for Command {
    async fn verify(&self, pin: &Pin) -> Result<Verified, Failure> {
        Ok(Verified { pin: pin.clone(), id: pin.reference.clone() })
    }

    async fn start(&self, _: &Verified, _: &Spec) -> Result<Sandbox, Failure> {
        let name = unique_name();
        let started = async {
            let stop = self.stop.as_ref().map(|stop| self.words(stop, &name));
            let stop = stop.transpose().map_err(fault)?;
            let folder = self.places.workdir.as_deref().filter(|_| self.places.starts_in_workdir);
            let words = self.words(&self.start, &name).map_err(fault)?;
            let mut sandbox = group::start(name, &words, stop, folder, &[], &self.places.network)?;
            if self.is_unheard {
                // A guest that does not start shows that on its request.
                let _ = tokio::time::timeout(
                    launch::ANNOUNCED_WITHIN,
                    sandbox.stdin.write_all(&self.guest),
                )
                .await;
                return Ok(sandbox);
            }
            let may_never_start = self.is_announced && !self.has_started.load(Ordering::Relaxed);
            let within =
                if may_never_start { launch::ANNOUNCED_WITHIN } else { launch::READY_WITHIN };
            let ready = launch::ready_after(sandbox, &self.guest, self.is_announced, within).await;
            ready.inspect(|_| self.has_started.store(true, Ordering::Relaxed))
        };
        started.await.map_err(|failure| match hint(&failure.detail) {
            Some(hint) => fault(format!("{failure}; hint: {hint}")),
            None => failure,
        })
    }

    async fn sweep(&self) {}
}
