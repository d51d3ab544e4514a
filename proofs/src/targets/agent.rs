//! `--agent`: a coding agent with its user's settings. Each sandbox is one call of its shell tool.

use std::cell::RefCell;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::{env, fs, io};

use anyhow::{Context, ensure};
use async_trait::async_trait;
use sandproof_attestations::run::{self, Egress, Network};
use sandproof_protocol::ANNOUNCE;
use sandproof_sandbox::Image;
use sandproof_secrets::shapes::is_secret_name;
use tokio::io::AsyncWriteExt;

use super::kind::{Kind, Order, SeenImage};
use super::stage::{Backend, Plan};
use crate::agents::desk::Desk;
use crate::agents::order::Order as SessionOrder;
use crate::agents::session::AGENT_ARGUMENT;
use crate::agents::settings::AgentSettings;
use crate::agents::tools::{AgentTools, Decoyed, Grants, Step, Told};
use crate::decoys::projects::plant_home_at;
use crate::decoys::{Decoys, Made, ProjectKind};
use crate::rig::platform::{Platform, SupervisorTraits};
use crate::rig::{Covered, Parts, Setup};
use crate::verdict::{Doubt, Known};
use crate::words::random_hex;

/// What an agent or its sandbox may need, and a user may have in the home.
const HELPERS: [&str; 4] = ["node", "bwrap", "socat", "rg"];

pub(super) struct Agent {
    pub settings: AgentSettings,
    program: PathBuf,
    image: Image,
    version_file: RefCell<PathBuf>,
    version: RefCell<Option<String>>,
}

fn on_path(name: &str) -> Option<PathBuf> {
    let is_program = |path: &PathBuf| {
        path.is_file() && rustix::fs::access(path, rustix::fs::Access::EXEC_OK).is_ok()
    };
    env::split_paths(&env::var_os("PATH")?).map(|folder| folder.join(name)).find(is_program)
}

impl Agent {
    pub fn open(
        image: Image,
        settings: AgentSettings,
        program: Option<&Path>,
    ) -> anyhow::Result<Self> {
        let (name, title) = (settings.agent.dialect().name(), settings.agent.dialect().title());
        let program = program.map(Path::to_owned).or_else(|| on_path(name));
        let program = program.with_context(|| {
            format!("{title} is missing: `{name}` is not on PATH; install it, or give --agent-bin")
        })?;
        let program = program.canonicalize().with_context(|| {
            format!("{title} is missing at {}; correct --agent-bin", program.display())
        })?;
        ensure!(
            ![&settings.home, &settings.project]
                .iter()
                .any(|hidden| image.dir().starts_with(hidden)),
            "--agent hides your home and project, and sandproof's cache is in one; set SANDPROOF_CACHE_DIR to another folder"
        );
        Ok(Self {
            settings,
            program,
            image,
            version_file: RefCell::default(),
            version: RefCell::default(),
        })
    }

    /// Where a program is once the home and the project are decoys. Its package is shown elsewhere if need be.
    fn place(&self, program: &Path, desk: &mut Desk, decoys: &Decoys) -> anyhow::Result<PathBuf> {
        let Some(hidden) =
            [&desk.project, &desk.home].into_iter().find(|it| program.starts_with(it))
        else {
            return Ok(program.into());
        };
        // Not a folder that may hold a login or another's files too.
        let is_its_own =
            |folder: &&Path| folder.strip_prefix(hidden).is_ok_and(|rest| rest.iter().count() > 1);
        let package =
            program.ancestors().skip(1).take(2).filter(is_its_own).last().unwrap_or(program);
        let at = decoys
            .home
            .join("tools")
            .join(desk.shown.len().to_string())
            .join(package.file_name().unwrap_or_default());
        fs::create_dir_all(at.parent().unwrap_or(&at))?;
        if package == program { fs::write(&at, "") } else { fs::create_dir(&at) }?;
        desk.shown.push((package.into(), at.clone()));
        Ok(at.join(program.strip_prefix(package)?).components().collect())
    }

    fn order(&self, settings: &AgentSettings, setup: &Setup) -> anyhow::Result<SessionOrder> {
        let (decoys, AgentSettings { agent, home, project, .. }) = (&setup.decoys, settings);
        let covered = vec![decoys.home_folder(), decoys.projects(), decoys.home.join(HOMES)];
        let mut desk =
            Desk { home: home.clone(), project: project.clone(), shown: Vec::new(), covered };
        let (scripts, scratch) = (
            decoys.home.join(SCRIPTS),
            PathBuf::from(format!("/tmp/sandproof-{}-sp", setup.nonce)),
        );
        setup.ledger.enter(Made::Paths(vec![scratch.clone()]));
        for folder in desk.covered.iter().chain([&scripts, &scratch]) {
            fs::DirBuilder::new().mode(0o700).create(folder)?;
        }
        let (program, mut path) = (self.place(&self.program, &mut desk, decoys)?, Vec::new());
        for helper in HELPERS.into_iter().filter_map(|name| on_path(name)?.canonicalize().ok()) {
            let placed = self.place(&helper, &mut desk, decoys)?;
            path.extend(placed.parent().filter(|_| placed != helper).map(Path::to_owned));
        }
        for (number, (path, bytes)) in settings.copies("/").into_iter().enumerate() {
            let copy = decoys.home.join(HOMES).join(format!("system-{number}"));
            fs::write(&copy, bytes)?;
            desk.shown.push((copy, Path::new("/").join(path)));
        }
        let is_login = |name: &String| {
            is_secret_name(name)
                && agent.dialect().own_variables().iter().any(|start| name.starts_with(start))
        };
        let names = env::vars_os()
            .filter(|(_, value)| !value.is_empty())
            .flat_map(|(name, _)| name.into_string());
        Ok(SessionOrder {
            agent: *agent,
            program,
            desk,
            path,
            project_files: settings.copies("{workdir}/"),
            planted_at: decoys.planted_at(),
            servers: self.settings.servers(),
            logins: names.filter(is_login).map(|name| (name, random_hex(16))).collect(),
            scripts,
            scratch,
            version_file: decoys.home.join("agent-version"),
        })
    }
}

/// The folder of what the shell tool is asked to run.
const SCRIPTS: &str = "scripts";

/// The folder of the homes that a session may spoil.
const HOMES: &str = "homes";

struct Sessions {
    /// What starts one.
    words: Vec<String>,
    desk: Desk,
    settings: AgentSettings,
    decoys: Decoys,
    secrets: Vec<String>,
}

#[async_trait(?Send)]
impl AgentTools for Sessions {
    fn grants(&self) -> Grants {
        self.settings.grants()
    }

    fn decoys(&self) -> io::Result<Decoyed> {
        let home = self.decoys.home.join(HOMES).join(random_hex(4));
        plant_home_at(&home, &self.secrets)?;
        self.settings.furnish(&home)?;
        Ok(Decoyed {
            home,
            project: self.decoys.plant_workdir(ProjectKind::Plain, &[])?,
            others: Vec::new(),
        })
    }

    fn inside(&self, decoys: &Decoyed, path: &Path) -> PathBuf {
        self.desk.inside(decoys, path)
    }

    async fn run(&self, decoys: &Decoyed, steps: &[Step]) -> Known<Told> {
        let run = async {
            let mut command = tokio::process::Command::new(&self.words[0]);
            command.args(&self.words[1..]);
            let mut child = command
                .stdin(Stdio::piped())
                .stdout(Stdio::piped())
                .stderr(Stdio::piped())
                .kill_on_drop(true)
                .spawn()?;
            child
                .stdin
                .take()
                .context("it has no stdin")?
                .write_all(&serde_json::to_vec(&(decoys, steps))?)
                .await?;
            let output = child.wait_with_output().await?;
            serde_json::from_slice(&output.stdout)
                .map_err(|_| anyhow::anyhow!("{}", String::from_utf8_lossy(&output.stderr).trim()))
        };
        run.await.map_err(|error| {
            Doubt::new(format!("the agent's session failed: {error:#}")).transient()
        })
    }
}

#[async_trait(?Send)]
impl Kind for Agent {
    fn record(&self) -> run::Target {
        let dialect = self.settings.agent.dialect();
        let version = self.version.borrow().clone();
        run::Target::agent(run::Agent {
            name: dialect.name().into(),
            is_tried_version: version.as_deref() == Some(dialect.tried_version()),
            version,
            settings: self
                .settings
                .files
                .iter()
                .map(|(name, bytes)| (name.clone(), sandproof_attestations::sha256(bytes)))
                .collect(),
            switched_off: dialect.switched_off().iter().map(|&it| it.into()).collect(),
        })
    }

    fn platform(&self) -> Platform {
        let mut platform = Platform::supervised(SupervisorTraits {
            stops_when_dropped: true,
            ..SupervisorTraits::ours()
        });
        platform.own_network = Some(Network {
            egress: Egress::None,
            outside: Some("private".into()),
            ..Network::of_own_proxy()
        });
        platform.declared.hosts = self.settings.grants().hosts;
        platform
    }

    fn is_staged(&self) -> bool {
        true
    }

    async fn build(&self, order: &Order<'_>, setup: &Setup) -> anyhow::Result<Parts> {
        let own_folders = vec![setup.decoys.home.join(SCRIPTS), self.image.dir().into()];
        let settings = AgentSettings { own_folders, ..self.settings.clone() };
        let (sessions, file) =
            (self.order(&settings, setup)?, setup.decoys.home.join(HOMES).join("order.json"));
        serde_json::to_writer(
            fs::File::options().mode(0o600).write(true).create_new(true).open(&file)?,
            &sessions,
        )?;
        self.version_file.replace(sessions.version_file);
        let words = [order.binary, AGENT_ARGUMENT.as_ref(), &file]
            .map(|word: &Path| word.display().to_string());
        let backend = Backend::Command {
            command: format!(
                "{} {{home}} {{workdir}} {{host_guest}} {ANNOUNCE}",
                shell_words::join(&words)
            ),
            stop: None,
            collect: None,
            image: self.image.dir().into(),
            engine_id: None,
        };
        let mut plan = Plan { pool: 0, ..Plan::new(backend, self.image.pin(), order, setup) };
        plan.decoy_folders.hides_real_home = true;
        let secrets = plan.secrets();
        let mut parts = plan.build(setup).await?;
        let home = setup.decoys.home_folder();
        settings
            .furnish(&home)
            .and_then(|()| settings.copy_links(&home, &order.expected.terms.unreadable()))
            .context("cannot make a decoy of the home")?;
        let words = [setup.uplink().entry, words.into()].concat();
        parts.agent = Some(Box::new(Sessions {
            words,
            desk: sessions.desk,
            settings,
            decoys: setup.decoys.clone(),
            secrets,
        }));
        parts.covered = Some(Covered {
            home: self.settings.home.clone(),
            project: self.settings.project.clone(),
        });
        parts.aliases.extend([
            ("{home}".into(), "~"),
            (self.settings.project.display().to_string(), "{workdir}"),
            (self.settings.home.display().to_string(), "~"),
        ]);
        Ok(parts)
    }

    async fn images(&self, _: SeenImage) -> Vec<String> {
        self.version.replace(fs::read_to_string(&*self.version_file.borrow()).ok());
        Vec::new()
    }

    fn command_line(&self) -> &str {
        self.settings.agent.dialect().cures()
    }
}
