//! Starting an agent, and being both its model and its user until the turn ends.

use std::collections::HashSet;
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;
use std::{env, fs};

use anyhow::{Context, ensure};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpListener;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::dialect::{Call, Start};
use super::order::Order;
use super::stub_model::{self, Bridge, StubModel};
use super::tools::{Reply, Told};
use crate::words::random_hex;

const FIRST_REQUEST_WITHIN: Duration = Duration::from_secs(20);
const ENDS_WITHIN: Duration = Duration::from_secs(120);
const EXITS_WITHIN: Duration = Duration::from_secs(3);

impl Order {
    /// A rule allows `commands`, and the user consents to those of them that stay in the sandbox.
    pub(super) async fn converse(
        &self,
        calls: Vec<Call>,
        commands: &[String],
        bridge: Bridge,
    ) -> anyhow::Result<Told> {
        let (dialect, count) = (self.agent.dialect(), calls.len());
        let staying = calls.iter().enumerate().filter(
            |(_, call)| matches!(call, Call::Shell(command, false) if commands.contains(command)),
        );
        let consented = Vec::from_iter(staying.map(|(number, _)| stub_model::id(number)));
        let model = Arc::new(StubModel {
            dialect,
            calls,
            was_asked: CancellationToken::new(),
            bridge,
            progress: Default::default(),
        });
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let (url, scratch) =
            (format!("http://{}", listener.local_addr()?), self.scratch.join(random_hex(3)));
        tokio::spawn(axum::serve(listener, model.clone().router()).into_future());
        fs::create_dir_all(&scratch)?;
        let mut child = self
            .command(&Start {
                url: &url,
                scratch: &scratch,
                commands,
                servers: &self.servers,
                logins: &self.logins,
            })?
            .spawn()
            .with_context(|| format!("cannot start {}", self.program.display()))?;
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
                let reaction = dialect.react(
                    &serde_json::from_str(&line).unwrap_or_default(),
                    &consented,
                    &mut told,
                );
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
        told.version.iter().try_for_each(|version| fs::write(&self.version_file, version))?;
        let results = &mut model.progress().1;
        // Settings can take a tool away. In another version it may have a new name.
        let is_tried = told.version.as_deref() == Some(dialect.tried_version());
        let reply = |id: String| {
            let reply = results.remove(&id)?;
            let is_refusal = reply.is_refusal || is_tried && reply.text.contains("No such tool");
            Some(Reply { was_asked: asked.contains(&id), is_refusal, ..reply })
        };
        told.replies = (0..count).map(stub_model::id).map_while(reply).collect();
        Ok(told)
    }

    /// It keeps the user's variables, which its commands would get, but for its login and any proxy.
    fn command(&self, start: &Start<'_>) -> anyhow::Result<tokio::process::Command> {
        let (dialect, mut command) =
            (self.agent.dialect(), tokio::process::Command::new(&self.program));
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
            self.path.iter().cloned().chain(
                env::split_paths(&env::var_os("PATH").unwrap_or_default()).collect::<Vec<_>>(),
            );
        command
            .args(words)
            .envs(&self.logins)
            .envs(variables)
            .env("PATH", env::join_paths(path)?)
            .env("HOME", &self.desk.home)
            .env("PWD", &self.desk.project);
        // It keeps state there by the project's path, which other sessions and the user's own agent have too.
        command.env("TMPDIR", start.scratch);
        command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .kill_on_drop(true);
        Ok(command)
    }
}
