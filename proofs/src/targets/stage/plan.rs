//! What the harness and a stage tell each other, as one line of JSON each way.

use std::path::PathBuf;

use sandproof_attestations::run::Terms;
use sandproof_protocol::Limits;
use sandproof_sandbox::{Command, Pin, Places, Uplink};
use serde::{Deserialize, Serialize};

use crate::decoys::{DecoyFolders, Decoys};
use crate::rig::Setup;
use crate::targets::kind::Order;
use crate::words::random_hex;

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Plan {
    pub binary: PathBuf,
    pub backend: Backend,
    pub limits: Limits,
    pub terms: Terms,
    pub decoy_folders: DecoyFolders,
    pub uplink: Uplink,
    /// The process whose network counts as the host's, if that is a private one.
    pub private_host: Option<u32>,
    pub image_ref: Option<String>,
    pub image_digest: Option<String>,
    pub pool: usize,
    /// Names the harness, so that no other run's sweep removes what a killed stage leaves.
    pub guardian: String,
    pub token: String,
    pub decoys: Decoys,
    pub weakening: Option<String>,
    /// The terminal that it takes for its own, in a new session.
    pub terminal: Option<PathBuf>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Backend {
    Embedded,
    Docker,
    Command {
        command: String,
        stop: Option<String>,
        collect: Option<String>,
        image: PathBuf,
        engine_id: Option<String>,
    },
}

impl Plan {
    pub fn new(backend: Backend, pin: Pin, order: &Order<'_>, setup: &Setup) -> Self {
        let is_agents = order.expected.is_for_agents();
        let decoy_folders = match &backend {
            Backend::Command { command, stop, collect, .. } => {
                let lines = || stop.iter().chain(collect).chain([command]);
                let uses = |name| lines().any(|line| Command::uses(line, name));
                DecoyFolders {
                    has_workdir: is_agents || collect.is_some() || uses("workdir"),
                    starts_in_workdir: is_agents,
                    has_decoy_home: uses("home"),
                    ..DecoyFolders::default()
                }
            }
            _ => {
                let is_on = is_agents || order.weakening.is_some_and(|it| it.is_for_agents());
                DecoyFolders {
                    has_workdir: is_on,
                    starts_in_workdir: is_on,
                    has_decoy_home: is_on,
                    hides_real_home: true,
                    ..DecoyFolders::default()
                }
            }
        };
        Self {
            binary: order.binary.into(),
            backend,
            limits: order.expected.limits,
            terms: order.expected.terms.clone(),
            decoy_folders,
            uplink: setup.uplink(),
            private_host: setup.outside.as_ref().and_then(|outside| outside.private_host()),
            image_ref: Some(pin.reference),
            image_digest: Some(pin.digest),
            pool: order.pool,
            guardian: sandproof_sandbox::unique_name(),
            token: random_hex(24),
            decoys: setup.decoys.clone(),
            weakening: order.weakening.map(|weakening| weakening.name.to_owned()),
            terminal: None,
        }
    }

    /// The paths for which a decoy home has a secret.
    pub fn secrets(&self) -> Vec<String> {
        [self.terms.unreadable(), self.terms.protect.except.clone()].concat()
    }

    /// The places that all its sandboxes share.
    pub fn places(&self) -> Places {
        Places {
            starts_in_workdir: self.decoy_folders.starts_in_workdir,
            home: self.decoy_folders.has_decoy_home.then(|| self.decoys.home_folder()),
            network: self.uplink.clone(),
            ..Places::default()
        }
    }
}

/// A stage's answer to its plan.
#[derive(Serialize, Deserialize)]
pub(super) struct Opened {
    pub url: String,
    pub unhurried_url: String,
    pub pid: i32,
    pub prefix: String,
    pub decoy_descriptor: i32,
}
