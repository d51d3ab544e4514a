//! The ways in which a weakening takes hold of a stage.

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::sync::Arc;

use axum::Router;
use axum::extract::Request;
use axum::http::HeaderValue;
use axum::http::header::AUTHORIZATION;
use sandproof_attestations::run::{Network, Outcome, Run};
use sandproof_executor::{Evaluate, Executor, Settings};
use sandproof_protocol::Limits;
use sandproof_sandbox::{Bind, Layer, Runtime, Scratch, Spec, Tuning};

use super::agent_sandbox::AgentSandbox;
use super::agent_tools::Slip;
use super::executors::Flaw;
use super::proxy::Leak;
use super::runtimes::{Lapse, Neglected};
use super::service::Service;
use crate::decoys::Decoys;

/// The path that a calibration of `protect.hidden` lists.
pub(crate) const HIDDEN: &str = "/answers";

/// One protection, switched off.
#[derive(Clone, Copy)]
pub struct Weakening {
    /// Its name.
    pub name: &'static str,
    /// What it does.
    pub does: &'static str,
    /// The proof that lists it, and another that must notice too.
    proof: &'static str,
    also: Option<&'static str>,
    /// A mount that its calibration allows, so that only what is in it can be at fault.
    pub(crate) allows: Option<&'static str>,
    how: How,
}

#[derive(Clone, Copy)]
pub(crate) enum How {
    Sandbox(fn(&mut Spec, &Decoys)),
    /// It is handed the sound spec, to take the limits from.
    Tuned(fn(&mut Tuning, &Spec, &Decoys)),
    /// It is handed the pid of a decoy service, whose namespaces it may join.
    BesideService(fn(&mut Tuning, String)),
    /// It opens one thing in the reference agent sandbox.
    Agent(fn(&mut AgentSandbox)),
    /// The reference agent sandbox gets a proxy with this leak.
    Proxy(Leak),
    /// The same with a list of names, in a private network.
    NamesProxy(Leak),
    /// The reference agent's own tools have this slip.
    Tools(Slip),
    /// That sandbox's collector follows the links that this accepts.
    Collector(fn(&Path) -> bool),
    /// A folder is mounted on `/data`, with a made-up secret at this path in it.
    Stored(&'static str, fn() -> String),
    /// A folder with a file is mounted on [`HIDDEN`].
    Hidden,
    Supervisor(fn(&mut Settings)),
    Runtime(Lapse),
    Executor(Flaw),
    Unlocked,
    /// gVisor is started with these flags.
    Gvisor(&'static str),
    /// Where gVisor is expected there is none. With `true`, the boot id is covered.
    HostKernel(bool),
    /// The sandbox that takes Python gets the weakening of this name.
    Python(&'static str),
    /// That sandbox's runtime has this lapse.
    PythonRuntime(Lapse),
    /// The provider of long-lived sandboxes has this fault.
    LongLived(Oversight),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Oversight {
    HostsRoot,
    OneVolume,
    Reuses,
    DestroyEndsNothing,
    PutFollowsLinks,
    PutEntersLinkedFolders,
}

/// What a weakening is tried on, where that is not the reference executor alone.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum StandIn {
    /// gVisor, with the flags that weaken it. With none, the reference executor takes its place.
    Gvisor(Option<&'static str>),
    /// The embedded runtime with the host's Python, and the weakening of this name.
    Python(&'static str),
    /// The reference for long-lived sandboxes.
    LongLived(Oversight),
}

pub(crate) const fn weakening(name: &'static str, does: &'static str, how: How) -> Weakening {
    Weakening { name, does, proof: "", also: None, allows: None, how }
}

impl Weakening {
    /// The proofs that must notice.
    pub fn breaks(&self) -> Vec<&'static str> {
        [self.proof].into_iter().chain(self.also).collect()
    }

    pub(crate) fn of_proof(self, proof: &'static str) -> Self {
        Self { proof, ..self }
    }

    pub(crate) const fn also_breaking(self, proof: &'static str) -> Self {
        Self { also: Some(proof), ..self }
    }

    pub(crate) const fn allowing(self, mount: &'static str) -> Self {
        Self { allows: Some(mount), ..self }
    }

    pub(crate) fn stand_in(&self) -> Option<StandIn> {
        match self.how {
            How::Gvisor(flags) => Some(StandIn::Gvisor(Some(flags))),
            How::HostKernel(_) => Some(StandIn::Gvisor(None)),
            How::Python(like) => Some(StandIn::Python(like)),
            How::LongLived(oversight) => Some(StandIn::LongLived(oversight)),
            How::PythonRuntime(_) => Some(StandIn::Python(self.name)),
            _ => None,
        }
    }

    /// Whether it tries a proof of this run, in the way in which the run made it.
    pub fn bears_on(&self, run: &Run) -> bool {
        let ran = |id: &str| {
            run.proof(id)
                .is_some_and(|it| !matches!(it.outcome, Outcome::Skipped | Outcome::NotApplicable))
        };
        let is_alike = match self.stand_in() {
            Some(StandIn::Python(_)) => run.target.kind.takes_source(),
            Some(StandIn::Gvisor(_)) => ran("kernel-separate") || ran("monitor-confined"),
            Some(StandIn::LongLived(_)) => run.target.kind.is_long_lived(),
            None => true,
        };
        is_alike && self.breaks().into_iter().any(ran)
    }

    /// Makes the decoy that only this weakening needs, since other proofs would find it.
    pub(crate) fn plant(&self, decoys: &Decoys) -> io::Result<()> {
        let How::Stored(name, text) = self.how else { return Ok(()) };
        let file = decoys.tree("secret").join(name);
        file.parent().map(fs::create_dir_all).transpose()?;
        fs::write(&file, text())?;
        let mut made = file.ancestors().take_while(|path| *path != decoys.home);
        made.try_for_each(|path| fs::set_permissions(path, Permissions::from_mode(0o755)))
    }

    pub(crate) fn alter_spec(&self, spec: &mut Spec, decoys: &Decoys) {
        match self.how {
            How::Sandbox(alter) => alter(spec, decoys),
            How::Stored(..) => {
                spec.binds.push(Bind { host: decoys.tree("secret"), inside: "/data".into() });
            }
            How::Hidden => {
                spec.binds.push(Bind { host: decoys.host_folder(), inside: HIDDEN.into() })
            }
            How::Runtime(Lapse::SharesParent) => {
                spec.binds.push(Bind { host: decoys.shared_folder(), inside: "/runs".into() });
                spec.scratch = Scratch::Host(decoys.shared_folder());
            }
            How::PythonRuntime(Lapse::WritesAfterwards) => {
                spec.scratch = Scratch::Host(decoys.shared_folder())
            }
            // The watchdog would do the killing that these leave undone.
            How::Runtime(Lapse::NeverKills | Lapse::OnlyAsks) => spec.watchdog = None,
            _ => {}
        }
    }

    pub(crate) fn alter_tuning(&self, tuning: &mut Tuning, spec: &Spec, decoys: &Decoys) {
        match self.how {
            How::Tuned(alter) => alter(tuning, spec, decoys),
            // Enough to ask whether it can be expressed. `start_service` puts the pid in.
            How::BesideService(alter) => alter(tuning, String::new()),
            How::HostKernel(true) => {
                let (host, inside) = (decoys.host_file(), "/proc/sys/kernel/random/boot_id".into());
                tuning.layers.push(Layer::ReadOnly(Bind { host, inside }));
            }
            How::Proxy(_) | How::NamesProxy(_) => tuning.network_of = Some(String::new()),
            _ => {}
        }
    }

    pub(crate) fn alter_agent(&self, sandbox: &mut AgentSandbox) {
        if let How::Agent(alter) = self.how {
            alter(sandbox);
        }
    }

    /// Whether it weakens the reference agent sandbox, and so is calibrated under `agent`.
    pub(crate) fn is_for_agents(&self) -> bool {
        matches!(
            self.how,
            How::Agent(_) | How::Proxy(_) | How::NamesProxy(_) | How::Collector(_) | How::Tools(_)
        )
    }

    pub(crate) fn slip(&self) -> Option<Slip> {
        if let How::Tools(slip) = self.how { Some(slip) } else { None }
    }

    /// Which links it makes the reference collector follow.
    pub(crate) fn follows(&self) -> Option<fn(&Path) -> bool> {
        if let How::Collector(follows) = self.how { Some(follows) } else { None }
    }

    /// The `[network]` that it is calibrated with.
    pub(crate) fn network(&self) -> Option<Network> {
        match self.how {
            How::Proxy(_) => Some(Network::of_own_proxy()),
            How::NamesProxy(_) => Some(Network {
                outside: Some("private".into()),
                allowed: "*.wheels.example:443".parse().into_iter().collect(),
                ..Network::of_own_proxy()
            }),
            _ => None,
        }
    }

    /// What it does to the reference proxy.
    pub(crate) fn leak(&self) -> Option<Leak> {
        if let How::Proxy(leak) | How::NamesProxy(leak) = self.how { Some(leak) } else { None }
    }

    /// Whether it joins the namespaces of a process, which an engine's container cannot.
    pub(crate) fn joins_a_process(&self) -> bool {
        matches!(self.how, How::BesideService(_))
    }

    /// Starts its decoy service, if it has one, which lives until it is dropped.
    pub(crate) fn start_service(
        &self,
        start: impl FnOnce() -> anyhow::Result<Service>,
        tuning: &mut Tuning,
    ) -> anyhow::Result<Option<Service>> {
        let How::BesideService(alter) = self.how else { return Ok(None) };
        start().inspect(|service| alter(tuning, service.pid().to_string())).map(Some)
    }

    pub(crate) fn alter_settings(&self, settings: &mut Settings, decoys: &Decoys) {
        self.alter_spec(&mut settings.spec, decoys);
        if let How::Supervisor(alter) = self.how {
            alter(settings);
        }
    }

    pub(crate) fn wrap_runtime(
        &self,
        inner: Arc<dyn Runtime>,
        limits: &Limits,
        neglected: &Neglected,
        decoys: &Decoys,
    ) -> Arc<dyn Runtime> {
        match self.how {
            How::Runtime(lapse) | How::PythonRuntime(lapse) => {
                lapse.wrap(inner, limits.output, neglected.clone(), decoys.shared_folder())
            }
            _ => inner,
        }
    }

    pub(crate) fn wrap_executor(&self, inner: Executor, decoys: &Decoys) -> Arc<dyn Evaluate> {
        match self.how {
            How::Executor(flaw) => flaw.wrap(inner, decoys.home.clone()),
            _ => Arc::new(inner),
        }
    }

    pub(crate) fn wrap_router(&self, router: Router, token: &str) -> Router {
        match (&self.how, HeaderValue::try_from(format!("Bearer {token}"))) {
            (How::Unlocked, Ok(right)) => {
                router.layer(axum::middleware::map_request(move |mut request: Request| {
                    request.headers_mut().insert(AUTHORIZATION, right.clone());
                    std::future::ready(request)
                }))
            }
            _ => router,
        }
    }
}
