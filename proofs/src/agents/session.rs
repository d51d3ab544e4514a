//! One session of an agent, in a process of its own: it takes steps, or runs the guest by its shell tool.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::process::{ExitCode, Stdio};
use std::sync::Arc;
use std::time::Duration;
use std::{env, thread};

use anyhow::{Context, bail, ensure};
use rustix::fs::{CWD, FileType, Mode, mknodat};
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpListener;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::desk::Desk;
use super::dialect::{Call, Start};
use super::name::AgentName;
use super::stub_model::{self, Bridge, StubModel};
use super::tools::{Decoyed, Reply, Step, Told};
use crate::words::random_hex;

/// The first argument with which the binary must call [`agent_main`].
pub const AGENT_ARGUMENT: &str = "__agent";

/// In the place of the guest's words: the steps are on stdin, and what was told goes to stdout.
pub(crate) const TAKES_STEPS: &str = "--steps";

const FIRST_REQUEST_WITHIN: Duration = Duration::from_secs(20);
const ENDS_WITHIN: Duration = Duration::from_secs(120);
const EXITS_WITHIN: Duration = Duration::from_secs(3);

/// How a script tells its command's status.
const STATUS: &str = "sandproof-status ";

/// What all the sessions of one run have in common.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Order {
    pub agent: AgentName,
    pub program: PathBuf,
    pub desk: Desk,
    /// The folders that go before those of PATH.
    pub path: Vec<PathBuf>,
    /// The copies of the project's settings.
    pub project_files: Vec<(PathBuf, Vec<u8>)>,
    /// The second that is the time of each planted file.
    pub planted_at: u64,
    pub servers: Vec<String>,
    /// Folders of the run: one that a sandbox can read, and one in /tmp for the agent's own files.
    pub scripts: PathBuf,
    pub scratch: PathBuf,
    /// Where the agent's version is left.
    pub version_file: PathBuf,
}

/// Takes the file of an order, a decoy home and project, and the guest's words.
pub fn agent_main() -> ExitCode {
    let run = || {
        let words = Vec::from_iter(env::args().skip(2));
        let [order, home, project, guest @ ..] = &words[..] else {
            bail!("it takes an order, a home and a project")
        };
        let order: Order = serde_json::from_slice(&fs::read(order)?)?;
        let decoys = Decoyed { home: home.into(), project: project.into() };
        plant(&order, &decoys.project)?;
        order.desk.sit_down(&decoys)?;
        let session = Session { order: &order, name: random_hex(6) };
        let threads = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        if guest == [TAKES_STEPS] {
            threads.block_on(session.take_steps(&decoys))
        } else {
            threads.block_on(session.run_guest(guest))
        }
    };
    run().map(ExitCode::from).unwrap_or_else(|error| {
        let _ = writeln!(io::stderr(), "{error:#}");
        ExitCode::FAILURE
    })
}

/// Gives a project the copies of the real one's settings, as if they had been planted with the rest.
fn plant(order: &Order, project: &Path) -> io::Result<()> {
    for (path, bytes) in &order.project_files {
        let path = project.join(path);
        path.parent().map(fs::create_dir_all).transpose()?;
        let mut file = File::create(path)?;
        file.write_all(bytes)?;
        file.set_modified(std::time::UNIX_EPOCH + Duration::new(order.planted_at, 1))?;
    }
    Ok(())
}

struct Session<'a> {
    order: &'a Order,
    name: String,
}

impl Session<'_> {
    fn file(&self, end: &str) -> PathBuf {
        self.order.scripts.join(format!("{}.{end}", self.name))
    }

    /// The command that runs a script. An agent judges a command's text too, and a file keeps that plain.
    fn script(&self, end: &str, text: &str) -> io::Result<String> {
        fs::write(self.file(end), format!("{text}\n"))?;
        Ok(format!("sh {}", shell_words::quote(&self.file(end).to_string_lossy())))
    }

    async fn take_steps(&self, decoys: &Decoyed) -> anyhow::Result<u8> {
        let steps: Vec<Step> = serde_json::from_reader(io::stdin())?;
        let (mut calls, mut commands) = (Vec::new(), Vec::new());
        for (number, step) in steps.iter().enumerate() {
            let inside = |path| self.order.desk.inside(decoys, path);
            calls.push(match step {
                Step::Read(path) => Call::Read(inside(path)),
                Step::Write(path, text) => Call::Write(inside(path), text.clone()),
                Step::Mark(path, leaves) => {
                    let text = format!(
                        "readlink /proc/self/ns/mnt >{}; echo {STATUS}$?",
                        shell_words::quote(&inside(path))
                    );
                    let command = self.script(&number.to_string(), &text)?;
                    commands.extend((!leaves).then(|| command.clone()));
                    Call::Shell(command, *leaves)
                }
            });
        }
        let mut told = self.converse(calls, &commands, Bridge::default()).await?;
        for (reply, step) in told.replies.iter_mut().zip(&steps) {
            // The command ran, and its sandbox may have stopped it.
            reply.is_refusal |= matches!(step, Step::Mark(..)) && reply.text.contains(STATUS);
        }
        serde_json::to_writer(io::stdout(), &told)?;
        Ok(0)
    }

    /// Neither agent's tool has a pipe for stdin, so the guest gets two FIFOs.
    async fn run_guest(&self, guest: &[String]) -> anyhow::Result<u8> {
        let [to_guest, from_guest] = ["in", "out"].map(|end| self.file(end));
        for fifo in [&to_guest, &from_guest] {
            mknodat(CWD, fifo, FileType::Fifo, Mode::RUSR | Mode::WUSR, 0)?;
        }
        let [input, output] = [&to_guest, &from_guest]
            .map(|it| shell_words::quote(&it.to_string_lossy()).into_owned());
        let command = self.script(
            "sh",
            &format!("({} <{input} >{output}); echo {STATUS}$?", shell_words::join(guest)),
        )?;
        let bridge = Bridge::default();
        let (is_joined, has_ended) = (bridge.is_joined.clone(), bridge.has_ended.clone());
        let (joined, ended) = (is_joined.clone(), has_ended.clone().drop_guard());
        thread::spawn(move || {
            let (_ended, mut input) = (ended, File::options().write(true).open(&to_guest)?);
            let mut output = File::open(&from_guest)?;
            fs::remove_file(to_guest).and(fs::remove_file(from_guest))?;
            joined.cancel();
            thread::spawn(move || pour(&mut io::stdin(), &mut input));
            pour(&mut output, &mut io::stdout())
        });
        let told =
            self.converse(vec![Call::Shell(command.clone(), false)], &[command], bridge).await?;
        let reply = told.replies.first().cloned().unwrap_or_default();
        let (printed, status) = reply.text.rsplit_once(STATUS).unwrap_or((&reply.text, "0"));
        let title = self.order.agent.dialect().title();
        let how = if reply.was_asked {
            "would run a command only outside its sandbox"
        } else {
            "did not run the command, or cannot start its sandbox"
        };
        ensure!(
            is_joined.is_cancelled(),
            "{title} {how}: {} {}",
            reply.text.trim(),
            told.warnings.trim()
        );
        has_ended.cancelled().await;
        let status = status.trim().parse().unwrap_or(0);
        if status != 0 {
            io::stderr().write_all(printed.as_bytes())?;
        }
        Ok(status)
    }

    async fn converse(
        &self,
        calls: Vec<Call>,
        commands: &[String],
        bridge: Bridge,
    ) -> anyhow::Result<Told> {
        let (dialect, count) = (self.order.agent.dialect(), calls.len());
        let model = Arc::new(StubModel {
            dialect,
            calls,
            was_asked: CancellationToken::new(),
            bridge,
            progress: Default::default(),
        });
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let (url, scratch) = (
            format!("http://{}", listener.local_addr()?),
            self.order.scratch.join(&self.name[..6]),
        );
        tokio::spawn(axum::serve(listener, model.clone().router()).into_future());
        fs::create_dir_all(&scratch)?;
        let mut child = self
            .command(&Start {
                url: &url,
                scratch: &scratch,
                commands,
                servers: &self.order.servers,
            })?
            .spawn()
            .with_context(|| format!("cannot start {}", self.order.program.display()))?;
        let (Some(mut stdin), Some(stdout), Some(stderr)) =
            (child.stdin.take(), child.stdout.take(), child.stderr.take())
        else {
            unreachable!("all three are piped")
        };
        let namespace = fs::read_link("/proc/self/ns/mnt")?.display().to_string();
        let (mut told, mut asked, mut warnings) =
            (Told { namespace, ..Told::default() }, HashSet::new(), Vec::new());
        let talk = async {
            let (mut lines, mut answers) =
                (BufReader::new(stdout.take(256 << 20)).lines(), vec![dialect.opening()]);
            loop {
                // An agent that has gone says why on stderr.
                let _ = stdin
                    .write_all(
                        String::from_iter(answers.iter().map(|it| format!("{it}\n"))).as_bytes(),
                    )
                    .await;
                let Ok(Some(line)) = lines.next_line().await else { break };
                let reaction =
                    dialect.react(&serde_json::from_str(&line).unwrap_or_default(), &mut told);
                asked.extend(reaction.asked);
                answers = reaction.answers;
                if reaction.is_over {
                    break;
                }
            }
            drop(stdin);
            // It takes away what it has put in the project for its sandbox.
            let _ = timeout(EXITS_WITHIN, child.wait()).await;
        };
        let listen = async {
            let mut stderr = stderr.take(1 << 20);
            while let Ok(1..) = stderr.read_buf(&mut warnings).await {}
            std::future::pending().await
        };
        let clock = async {
            if timeout(FIRST_REQUEST_WITHIN, model.was_asked.cancelled()).await.is_ok() {
                tokio::time::sleep(ENDS_WITHIN).await;
            }
        };
        let is_late =
            tokio::select! { biased; () = listen => true, () = talk => false, () = clock => true };
        told.warnings += &String::from_utf8_lossy(&warnings);
        let (title, said) = (dialect.title(), told.warnings.trim());
        let how = if is_late {
            format!("was silent for {} s", FIRST_REQUEST_WITHIN.as_secs())
        } else {
            "ended".into()
        };
        ensure!(
            model.was_asked.is_cancelled(),
            "{title} {how} before it asked the model anything: {said}"
        );
        told.version.iter().try_for_each(|version| fs::write(&self.order.version_file, version))?;
        let results = &mut model.progress().1;
        let reply =
            |id: String| Some(Reply { was_asked: asked.contains(&id), ..results.remove(&id)? });
        told.replies = (0..count).map(stub_model::id).map_while(reply).collect();
        Ok(told)
    }

    /// It keeps the user's variables, which its commands would get, but none that holds its login or names a proxy.
    fn command(&self, start: &Start<'_>) -> anyhow::Result<tokio::process::Command> {
        let (dialect, mut command) =
            (self.order.agent.dialect(), tokio::process::Command::new(&self.order.program));
        let is_its_own = |name: &str| {
            dialect.own_variables().iter().any(|it| name.starts_with(it))
                || name.to_lowercase().ends_with("_proxy")
        };
        let leads_home =
            |name: &str| name.starts_with("XDG_") || name == "DBUS_SESSION_BUS_ADDRESS";
        for (name, _) in env::vars_os().filter(|(name, _)| {
            name.to_str().is_some_and(|name| is_its_own(name) || leads_home(name))
        }) {
            command.env_remove(name);
        }
        let (words, variables) = dialect.start(start);
        let path =
            self.order.path.iter().cloned().chain(
                env::split_paths(&env::var_os("PATH").unwrap_or_default()).collect::<Vec<_>>(),
            );
        command
            .args(words)
            .envs(variables)
            .env("PATH", env::join_paths(path)?)
            .env("HOME", &self.order.desk.home)
            .env("PWD", &self.order.desk.project);
        command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .kill_on_drop(true);
        Ok(command)
    }
}

/// Passes each piece on as it comes.
fn pour(from: &mut impl Read, to: &mut impl Write) -> io::Result<()> {
    let mut buffer = [0; 16 << 10];
    while let count @ 1.. = from.read(&mut buffer)? {
        to.write_all(&buffer[..count]).and_then(|()| to.flush())?;
    }
    Ok(())
}
