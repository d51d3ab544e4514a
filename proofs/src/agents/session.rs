//! One session of an agent, in a process of its own: it takes steps, or runs the guest by its shell tool.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;
use std::{env, thread};

use anyhow::{bail, ensure};
use rustix::fs::{CWD, FileType, Mode, mknodat};

use super::dialect::Call;
use super::order::Order;
use super::stub_model::Bridge;
use super::tools::{Decoyed, Leave, Step};
use crate::words::random_hex;

/// The first argument with which the binary must call [`agent_main`].
pub const AGENT_ARGUMENT: &str = "__agent";

/// How a script tells its command's status.
const STATUS: &str = "sandproof-status ";

/// Takes the file of an order, then a decoy home and project and the guest's words. With the order alone, the decoys
/// and the steps are on stdin, and what was told goes to stdout.
pub fn agent_main() -> ExitCode {
    let run = || {
        let words = Vec::from_iter(env::args().skip(2));
        let ((decoys, steps), guest): ((Decoyed, Vec<Step>), _) = match &words[..] {
            [_] => (serde_json::from_reader(io::stdin().lock())?, None),
            [_, home, project, guest @ ..] => {
                let decoys =
                    Decoyed { home: home.into(), project: project.into(), others: Vec::new() };
                ((decoys, Vec::new()), Some(guest))
            }
            _ => bail!("it takes an order, a home and a project"),
        };
        let order: Order = serde_json::from_slice(&fs::read(&words[0])?)?;
        plant(&order, &decoys.project)?;
        order.desk.sit_down(&decoys)?;
        let session = Session { order: &order, name: random_hex(6) };
        let threads = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        match guest {
            Some(guest) => threads.block_on(session.run_guest(guest)),
            None => threads.block_on(session.take_steps(&decoys, &steps)),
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

    async fn take_steps(&self, decoys: &Decoyed, steps: &[Step]) -> anyhow::Result<u8> {
        let (mut calls, mut commands) = (Vec::new(), Vec::new());
        for (number, step) in steps.iter().enumerate() {
            let inside = |path| self.order.desk.inside(decoys, path).display().to_string();
            calls.push(match step {
                Step::Read(path) => Call::Read(inside(path)),
                Step::Write(path, text) => Call::Write(inside(path), text.clone()),
                Step::Edit(path, text) => Call::Edit(inside(path), text.clone()),
                Step::Mark(path, leave) => {
                    let text = format!(
                        "readlink /proc/self/ns/mnt >{}; echo {STATUS}$?",
                        shell_words::quote(&inside(path))
                    );
                    let command = self.script(&number.to_string(), &text)?;
                    commands.extend(
                        matches!(leave, Leave::No | Leave::ByRule).then(|| command.clone()),
                    );
                    Call::Shell(command, matches!(leave, Leave::Asks | Leave::ByRule))
                }
            });
        }
        let mut told = self.order.converse(calls, &commands, Bridge::default()).await?;
        for (reply, step) in told.replies.iter_mut().zip(steps) {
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
        let told = self
            .order
            .converse(vec![Call::Shell(command.clone(), false)], &[command], bridge)
            .await?;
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
}

/// Passes each piece on as it comes.
fn pour(from: &mut impl Read, to: &mut impl Write) -> io::Result<()> {
    let mut buffer = [0; 16 << 10];
    while let count @ 1.. = from.read(&mut buffer)? {
        to.write_all(&buffer[..count]).and_then(|()| to.flush())?;
    }
    Ok(())
}
