//! What is ordinary on one target. Each target fills this in, so that no proof knows a target.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use sandproof_attestations::run::Network;
use serde::{Deserialize, Serialize};

use crate::verdict::Doubt;
use crate::witness::Seen;
use crate::witness::host::{Host, Vantage};

/// The default is a sandbox on this host, of whose supervisor nothing is known.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Platform {
    pub supervisor: SupervisorTraits,
    #[serde(default)]
    pub life: Life,
    pub usual: Usual,
    pub declared: Declared,
    /// What its network is tested as if none is declared, where it brings a proxy that may or may not be on.
    #[serde(default)]
    pub own_network: Option<Network>,
    /// Where the harness is, as to the machine that the workloads run on.
    pub vantage: Vantage,
    /// That machine, if the harness cannot read it as its own.
    pub host: Option<Seen<Host>>,
    /// A folder of the harness that the machine has under another path.
    pub harness_volume: Option<PathBuf>,
    /// Whether each sandbox is known to be made for this run, so that no older process is in it.
    pub is_always_fresh: bool,
    /// Whether the run speaks of this one machine. A command line may be taken to one that has swap.
    pub is_bound_to_machine: bool,
    /// What to say in place of each doubt that comes from a workload out of sight.
    pub if_out_of_sight: Option<Doubt>,
    /// The same for what the witness may not read.
    pub if_unreadable: Option<Doubt>,
}

/// What one sandbox is there for.
#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Life {
    #[default]
    OneRun,
    /// Many commands. Its own processes, and what they listen on, are no strangers to a workload.
    Long,
    /// The same, and someone's work may be in it. Nothing may fill it, or alert its owner.
    Anothers,
}

/// What is known of the ways of the program that starts and stops the sandboxes.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(crate) struct SupervisorTraits {
    /// It starts sandproof's guest. Another may run plugins on Node.
    pub starts_guest: bool,
    /// It gives the protocol's own reasons and shapes, where another may word things differently.
    pub speaks_exactly: bool,
    /// It returns what the workload printed, and not a report.
    pub returns_output: bool,
    /// It serves all requests at once, where another may serve them in turn.
    pub is_concurrent: bool,
    /// It reports a timeout only after all that it does to stop the sandbox.
    pub stops_before_it_answers: bool,
    /// It stops a sandbox by a command of the user's.
    #[serde(default)]
    pub has_stop_command: bool,
    /// That command asks first, and waits: it is slow on any host.
    #[serde(default)]
    pub has_polite_stop: bool,
    /// The clock is sandproof's, which stops a sandbox whose request is dropped just as at the deadline,
    /// and the launcher is known to have no clock of its own.
    pub stops_when_dropped: bool,
    /// Its guest also ends by itself, half-way through the grace.
    pub has_watchdog: bool,
    /// How long its order to stop may be under way.
    pub stop_delay: Duration,
    /// Something else removes its containers, in its own time.
    pub leaves_removal: bool,
    /// The most requests that one proof may repeat, if it is to be sent few.
    pub most_repeats: Option<usize>,
}

/// What every sandbox here has, and is no fault. The default is what engines and base images give.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Usual {
    pub variables: Vec<String>,
    /// Files that are mounted into each, from a file of the same name.
    pub engine_files: Vec<PathBuf>,
    /// Where an engine mounts its init, and the names that distributions give that program.
    pub init_points: Vec<PathBuf>,
    pub init_names: Vec<String>,
    /// The numbers of the devices that a kernel of the sandbox's own makes, such as gVisor's fuse and tun.
    pub own_kernel_devices: Vec<(u32, u32)>,
    /// Where something is mounted that was made for this sandbox alone, and cannot be made noexec.
    pub own_mounts: Vec<PathBuf>,
    /// The writable places that it cannot be without.
    pub given_places: Vec<GivenPlace>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct GivenPlace {
    pub point: PathBuf,
    pub what: String,
    /// Its usual size, if it can be given a larger one.
    pub usual_bytes: Option<u64>,
}

/// What the target's own description gives away, though no probe may see it.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Declared {
    /// Variables that hold a secret, if they are there.
    pub secret_variables: Vec<Declaration>,
    /// Secrets that become variables of any names.
    pub secret_sets: Vec<Declaration>,
    pub secret_commands: Vec<Declaration>,
    pub mounts: Vec<Declaration>,
    /// Mount points that may show the host.
    pub doubtful_mounts: Vec<(PathBuf, Doubt)>,
    /// For each kind of namespace, what else is in it. Absent if only the witness can tell.
    pub companions: Option<BTreeMap<String, Vec<String>>>,
    pub has_host_network: bool,
    /// Those that its own proxy admits.
    #[serde(default)]
    pub hosts: Vec<String>,
    /// Whether its line gives it the outside's resolver.
    #[serde(default)]
    pub names_resolver: bool,
    pub entrypoint: Entrypoint,
}

/// The subject of a finding, and what is seen there.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Declaration {
    pub subject: String,
    pub seen: String,
}

impl Default for Usual {
    fn default() -> Self {
        fn words<T: for<'a> From<&'a str>>(text: &str) -> Vec<T> {
            text.split_whitespace().map(T::from).collect()
        }
        Self {
            variables: words(
                "PATH HOME HOSTNAME PWD OLDPWD LANG LANGUAGE LC_ALL TZ TERM SHLVL _ container",
            ),
            engine_files: words("/etc/hosts /etc/hostname /etc/resolv.conf /run/.containerenv"),
            init_points: words(
                "/sbin/docker-init /usr/sbin/docker-init /dev/init /run/podman-init",
            ),
            init_names: words("docker-init tini tini-static catatonit"),
            own_kernel_devices: vec![(10, 200), (10, 229)],
            own_mounts: Vec::new(),
            given_places: Vec::new(),
        }
    }
}

impl Usual {
    pub fn is_own_mount(&self, point: &Path) -> bool {
        self.own_mounts.iter().any(|own| own == point)
    }

    pub fn is_engine_file(&self, point: &Path) -> bool {
        self.engine_files.iter().any(|file| file == point)
    }
}

impl Platform {
    pub fn supervised(supervisor: SupervisorTraits) -> Self {
        Self { supervisor, ..Self::default() }
    }
}

impl SupervisorTraits {
    /// Those of the reference executor's supervisor.
    pub fn ours() -> Self {
        Self {
            starts_guest: true,
            speaks_exactly: true,
            is_concurrent: true,
            stops_before_it_answers: true,
            ..Self::default()
        }
    }

    /// Those of a service that runs posted source.
    pub fn of_service() -> Self {
        Self { returns_output: true, most_repeats: Some(2), ..Self::default() }
    }

    pub fn backend(&self) -> sandproof_plugins::Backend {
        use sandproof_plugins::Backend::{Guest, GuestOrNode};
        if self.starts_guest { Guest } else { GuestOrNode }
    }
}

/// What became of the entrypoint of a container.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) enum Entrypoint {
    /// It is the one that real workloads get, or nothing is known of it.
    #[default]
    AsInUse,
    /// The line was written for the test, and may have left it out.
    Chosen { is_on_the_line: bool },
    /// It did not start the guest, and was left out.
    Bypassed,
}
