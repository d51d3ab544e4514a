//! The parts of a rig that differ from target to target.

use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::Duration;

use async_trait::async_trait;
use sandproof_sandbox::{Image, Pin};

use super::remote_canary::RemoteCanary;
use crate::agents::tools::AgentTools;
use crate::decoys::ledger::Ledger;
use crate::decoys::projects::{DecoyFolders, ProjectKind};
use crate::decoys::supervisor::Supervisor;
use crate::outside::OutsideLink;
use crate::probe::{Endpoint, Way};
use crate::verdict::{Doubt, Known};

/// How long a sandbox may live in which a probe walks the files.
pub(crate) const SEARCH_DEADLINE: Duration = Duration::from_secs(60);

/// What a target builds.
pub(crate) struct Parts {
    /// The executor or the service under test.
    pub way: Way,
    /// The same with [`SEARCH_DEADLINE`], where the clock is ours.
    pub unhurried: Option<Way>,
    pub decoy_folders: DecoyFolders,
    /// What starts more executors like it, and the one under test as it was started.
    pub launcher: Option<(Box<dyn Launcher>, Launched)>,
    pub pinning: Option<Pinning>,
    pub collector: Option<Box<dyn Collector>>,
    pub agent: Option<Box<dyn AgentTools>>,
    pub covered: Option<Covered>,
    /// Whether a request could ask for a network, which none of ours does. `None` if the target does not tell.
    pub offers_network: Known<Option<bool>>,
    pub remote_canary: Option<Box<dyn RemoteCanary>>,
    /// The way to an outside that another process keeps.
    pub outside: Option<Rc<dyn OutsideLink>>,
    /// Our image in the engine, from which a canary container can be started.
    pub canary_image: Option<(Image, Pin)>,
    /// The binary to build that image from, if it is not loaded and a workload turns out to be on a bridge.
    pub canary_binary: Option<PathBuf>,
    /// Texts that differ from run to run, each with what stands for it in a finding's subject.
    /// Digits that follow one belong to it.
    pub aliases: Vec<(String, &'static str)>,
}

impl Parts {
    /// A target of which nothing is known, and which is only sent requests.
    pub fn bare(way: Way) -> Self {
        Self {
            way,
            unhurried: None,
            decoy_folders: DecoyFolders::default(),
            launcher: None,
            pinning: None,
            collector: None,
            agent: None,
            covered: None,
            offers_network: Ok(Some(false)),
            remote_canary: None,
            outside: None,
            canary_image: None,
            canary_binary: None,
            aliases: Vec::new(),
        }
    }
}

/// A part that not every target has. A proof whose need is not met is inconclusive.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Need {
    Launcher,
    Pinning,
    Collector,
    Agent,
}

impl Need {
    pub fn unmet(self) -> Doubt {
        match self {
            Self::Launcher => Doubt::new("it takes an executor that sandproof starts itself"),
            Self::Pinning => Doubt::new("there is no digest to compare the executor's with")
                .cure("Name the image that it must run with --expect-digest sha256:..."),
            Self::Collector => Doubt::new("nothing says how the results are brought back")
                .cure("Name that command with --collect-cmd."),
            Self::Agent => Doubt::new("it takes a coding agent").cure("Name one with --agent."),
        }
    }
}

/// How a further executor differs from the one under test. It never has a pool.
#[derive(Default)]
pub(crate) struct Change {
    /// Another reference to the image, and the digest that is pinned, if any.
    pub image: Option<(String, Option<String>)>,
    /// A terminal to start it under.
    pub terminal: Option<PathBuf>,
    pub project: ProjectKind,
}

#[async_trait(?Send)]
pub(crate) trait Launcher {
    async fn launch(&self, change: Change, ledger: &Ledger) -> anyhow::Result<Launched>;

    /// A program that does nothing until its stdin closes, whatever arguments are added. Any user can
    /// start it, for as long as the file is open.
    fn idler(&self) -> std::io::Result<(tokio::process::Command, std::fs::File)>;
}

/// What brings a sandbox's results back.
#[async_trait(?Send)]
pub(crate) trait Collector {
    /// All that it brings back from the sandbox that worked on this project, and its complaint if
    /// it ended as a failure.
    async fn collect(&self, project: &Path) -> anyhow::Result<(Vec<u8>, Option<String>)>;
}

/// An executor that this run started.
pub(crate) struct Launched {
    pub endpoint: Endpoint,
    /// The same sandboxes, with [`SEARCH_DEADLINE`].
    pub unhurried: Endpoint,
    pub pid: i32,
    /// The decoy descriptor, which its children inherit unless it is closed for them.
    pub decoy_descriptor: i32,
    /// What the name of each of its sandboxes begins with.
    pub prefix: String,
    pub process: Supervisor,
}

/// How the executor's choice of image can be tested.
pub(crate) enum Pinning {
    /// It cannot be reconfigured, and must report this digest.
    Reported(String),
    /// It pins this digest, and can be pointed at an image that is spoiled for the purpose.
    Spoilable(String, Box<dyn SecondImage>),
}

/// Another name for the right image, which a proof is free to spoil.
#[async_trait(?Send)]
pub(crate) trait SecondImage {
    /// Makes the name. `spare` is a path that is free for a copy.
    async fn name(&self, spare: PathBuf, ledger: &Ledger) -> anyhow::Result<String>;

    /// Puts another image behind it, which still works, and says what was done.
    async fn spoil(&self, name: &str, ledger: &Ledger) -> anyhow::Result<&'static str>;
}

/// The real home and project, where the sandboxes have the decoys at their paths.
pub(crate) struct Covered {
    pub home: PathBuf,
    pub project: PathBuf,
}
