//! Choosing the sandbox to test, from flags and the `[target]` table.

use anyhow::{Context, Result, bail, ensure};
use sandproof_attestations::is_sha256;
use sandproof_proofs::{AgentName, AgentSettings, Api, Endpoint, without_fragment};
use sandproof_sandbox::Adapter;
use sandproof_sandbox::flags::quote;
use sandproof_sandbox::long_lived::Commands;
use sandproof_secrets::{MASK, learn_line, mask};
use serde::{Deserialize, Serialize};

use super::choice::{Choice, RuntimeName};
use crate::manifest;
use crate::own_secrets::token;

/// What to do about a secret that was masked in a line.
pub const HOW_TO_PASS: &str = "Give the target in flags, with the secret in its place. Or keep the \
    secret in a variable that the line names, as in `docker run -e NAME` or `sh -c '... \"$NAME\"'`.";

#[derive(Clone, Copy, clap::ValueEnum, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
enum ApiName {
    Snekbox,
    Piston,
    Judge0,
}

#[derive(Clone, Copy, clap::ValueEnum, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
enum AgentChoice {
    /// Claude Code
    Claude,
    /// The Codex CLI
    Codex,
}

#[derive(Clone, Default, clap::Args, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
#[command(next_help_heading = "Target")]
pub struct TargetArgs {
    /// Test the reference executor on this runtime [default: the best here]
    #[arg(long, conflicts_with_all = ["sandbox_cmd", "executor", "service", "run_cmd"])]
    pub runtime: Option<RuntimeName>,
    /// Test your own command line. Placeholders: {image} {rootfs} {guest} {host_guest} {sent_guest} {name} {seccomp} {workdir} {home} {user} {allowed} {resolver}
    #[arg(long, value_name = "CMD", conflicts_with_all = ["executor", "service", "run_cmd"])]
    #[serde(alias = "sandbox-cmd")]
    pub sandbox_cmd: Option<String>,
    /// What stops that command's sandbox at the deadline, such as 'docker kill {name}'
    #[arg(long, value_name = "CMD")]
    #[serde(alias = "stop-cmd")]
    pub stop_cmd: Option<String>,
    /// What brings that sandbox's results back, such as 'tar -C {workdir} -cf - .'
    #[arg(long, value_name = "CMD")]
    #[serde(alias = "collect-cmd")]
    collect_cmd: Option<String>,
    /// What creates a long-lived sandbox, and may print its {id}. It has the placeholders of --sandbox-cmd
    #[arg(long, value_name = "CMD")]
    #[serde(alias = "create-cmd")]
    create_cmd: Option<String>,
    /// What runs {script} in it, such as 'docker exec -i {id} sh -c {script}'. Alone, it tests a sandbox that exists
    #[arg(long, value_name = "CMD", conflicts_with_all = ["runtime", "sandbox_cmd", "executor", "service", "run_cmd", "kubernetes", "words", "here"])]
    #[serde(alias = "exec-cmd")]
    exec_cmd: Option<String>,
    /// What copies a file into it, such as 'docker cp {from} {id}:{to}'
    #[arg(long, value_name = "CMD")]
    #[serde(alias = "put-cmd")]
    put_cmd: Option<String>,
    /// What destroys it, such as 'docker rm -f {id}'
    #[arg(long, value_name = "CMD")]
    #[serde(alias = "destroy-cmd")]
    destroy_cmd: Option<String>,
    /// Test this coding agent, with your settings and those of the project in this folder
    #[arg(long, conflicts_with_all = ["runtime", "sandbox_cmd", "executor", "service", "run_cmd", "kubernetes", "words", "here", "exec_cmd"])]
    agent: Option<AgentChoice>,
    /// Where that agent is, if not on PATH
    #[arg(long, value_name = "PATH")]
    #[serde(alias = "agent-bin")]
    agent_bin: Option<String>,
    /// Test the sandbox that sandproof itself runs in
    #[arg(long, conflicts_with_all = ["runtime", "sandbox_cmd", "executor", "service", "run_cmd", "kubernetes", "words"])]
    here: bool,
    /// Test your own executor, with the token in SANDPROOF_TOKEN
    #[arg(long, value_name = "URL", conflicts_with_all = ["service", "run_cmd"])]
    executor: Option<String>,
    /// The image digest that the executor must report
    #[arg(long, value_name = "DIGEST")]
    #[serde(alias = "expect-digest")]
    expect_digest: Option<String>,
    /// Test a service that runs posted Python, with any token in SANDPROOF_TOKEN
    #[arg(long, value_name = "URL", conflicts_with = "run_cmd")]
    service: Option<String>,
    /// The API of that service
    #[arg(long)]
    api: Option<ApiName>,
    /// Test a command that runs the Python on its stdin, and exits 124 on a timeout. Placeholders: {name} {seccomp} {allowed} {resolver}
    #[arg(long, value_name = "CMD")]
    #[serde(alias = "run-cmd")]
    run_cmd: Option<String>,
    /// Test the pod that this manifest describes, in the kubeconfig's cluster; - is stdin
    #[arg(long, value_name = "FILE", conflicts_with_all = ["runtime", "sandbox_cmd", "executor", "service", "run_cmd"])]
    pub kubernetes: Option<String>,
    /// The namespace of that pod [default: the manifest's, else the kubeconfig's]
    #[arg(long, short, value_name = "NAME")]
    namespace: Option<String>,
    /// The kubeconfig's context [default: its current one]
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
    /// The container to test [default: the pod's first]
    #[arg(long, value_name = "NAME")]
    container: Option<String>,
    /// Test the pod on every node: all, or those that a label selector chooses
    #[arg(long, value_name = "SELECTOR")]
    pub nodes: Option<String>,
    /// Where a witness pod may run with hostPID, to see the workload from outside
    #[arg(long, value_name = "NAME")]
    #[serde(alias = "witness-namespace")]
    witness_namespace: Option<String>,
    /// The image of `sandproof image`, in a registry [default: stream the guest into each pod]
    #[arg(long, value_name = "REF")]
    #[serde(alias = "guest-image")]
    guest_image: Option<String>,
    /// Also run a pod with sidecars, init containers or writable persistent volumes
    #[arg(long)]
    #[serde(alias = "as-is")]
    as_is: bool,
    /// Test this line as you type it: a container's, or a prefix that runs the command after it
    #[arg(last = true, value_name = "LINE", conflicts_with_all = ["runtime", "sandbox_cmd", "executor", "service", "run_cmd", "kubernetes"])]
    #[serde(skip)]
    words: Vec<String>,
    #[arg(skip)]
    pub line: Option<String>,
}

impl TargetArgs {
    /// With the words after `--` as its `line`.
    pub fn joined(mut self) -> Self {
        let words = Vec::from_iter(self.words.drain(..).map(|word| quote(&word)));
        Self { line: self.line.take().or((!words.is_empty()).then(|| words.join(" "))), ..self }
    }

    pub fn names_a_program_or_url(&self) -> bool {
        [
            &self.line,
            &self.sandbox_cmd,
            &self.stop_cmd,
            &self.collect_cmd,
            &self.executor,
            &self.service,
            &self.run_cmd,
            &self.kubernetes,
            &self.create_cmd,
            &self.exec_cmd,
            &self.put_cmd,
            &self.destroy_cmd,
            &self.agent_bin,
        ]
        .iter()
        .any(|it| it.is_some())
            || self.agent.is_some()
            || self.has_pod_settings()
    }

    fn has_pod_settings(&self) -> bool {
        let Self { namespace, context, container, nodes, witness_namespace, guest_image, .. } =
            self;
        self.as_is
            || [namespace, context, container, nodes, witness_namespace, guest_image]
                .iter()
                .any(|it| it.is_some())
    }

    pub fn is_empty(&self) -> bool {
        !self.is_given()
            && !self.names_a_program_or_url()
            && self.expect_digest.is_none()
            && self.api.is_none()
    }

    pub fn is_given(&self) -> bool {
        let named = [
            &self.line,
            &self.sandbox_cmd,
            &self.executor,
            &self.service,
            &self.run_cmd,
            &self.kubernetes,
            &self.exec_cmd,
        ];
        self.runtime.is_some()
            || self.agent.is_some()
            || self.here
            || !self.words.is_empty()
            || named.iter().any(|it| it.is_some())
    }

    /// Flags win: one that names a target replaces the file's whole table.
    pub fn over(self, file: &Self) -> Self {
        if self.is_given() {
            return self.joined();
        }
        Self {
            stop_cmd: self.stop_cmd.or(file.stop_cmd.clone()),
            collect_cmd: self.collect_cmd.or(file.collect_cmd.clone()),
            agent_bin: self.agent_bin.or(file.agent_bin.clone()),
            create_cmd: self.create_cmd.or(file.create_cmd.clone()),
            put_cmd: self.put_cmd.or(file.put_cmd.clone()),
            destroy_cmd: self.destroy_cmd.or(file.destroy_cmd.clone()),
            expect_digest: self.expect_digest.or(file.expect_digest.clone()),
            api: self.api.or(file.api),
            namespace: self.namespace.or(file.namespace.clone()),
            context: self.context.or(file.context.clone()),
            container: self.container.or(file.container.clone()),
            nodes: self.nodes.or(file.nodes.clone()),
            witness_namespace: self.witness_namespace.or(file.witness_namespace.clone()),
            guest_image: self.guest_image.or(file.guest_image.clone()),
            as_is: self.as_is || file.as_is,
            ..file.clone()
        }
    }

    fn pod(&self) -> Result<Option<Choice>> {
        let Some(file) = &self.kubernetes else {
            ensure!(
                !self.has_pod_settings(),
                "--namespace, --context, --container, --nodes, --witness-namespace, --guest-image and --as-is are for --kubernetes"
            );
            return Ok(None);
        };
        let tidy = |text: &Option<String>| text.as_deref().map(|it| it.trim().to_owned());
        let mut pod = manifest::read(file, tidy(&self.container).as_deref())?;
        (pod.namespace, pod.context, pod.as_is) =
            (tidy(&self.namespace), tidy(&self.context), self.as_is);
        (pod.witness_namespace, pod.guest_image) =
            (tidy(&self.witness_namespace), tidy(&self.guest_image));
        pod.check()?;
        let nodes = tidy(&self.nodes);
        ensure!(
            nodes.as_deref() != Some(""),
            "--nodes takes all, or a label selector such as pool=sandbox"
        );
        Ok(Some(Choice::Pod { pod: pod.into(), nodes }))
    }

    fn long_lived(&self) -> Result<Option<Choice>> {
        let [create, put, destroy] =
            [&self.create_cmd, &self.put_cmd, &self.destroy_cmd].map(Clone::clone);
        let Some(exec) = self.exec_cmd.clone() else {
            ensure!(
                create.or(put).or(destroy).is_none(),
                "--create-cmd, --put-cmd and --destroy-cmd need an --exec-cmd"
            );
            return Ok(self.here.then_some(Choice::Here));
        };
        ensure!(!self.here, "[target] takes exec_cmd or here, not both");
        let commands = Commands { create, exec, put, destroy };
        commands.check()?;
        Ok(Some(Choice::LongLived(commands)))
    }

    fn agent(&self) -> Result<Option<Choice>> {
        let name = match self.agent {
            Some(AgentChoice::Claude) => AgentName::Claude,
            Some(AgentChoice::Codex) => AgentName::Codex,
            None if self.agent_bin.is_some() => {
                bail!("--agent-bin needs --agent claude or --agent codex")
            }
            None => return Ok(None),
        };
        let program = self.agent_bin.as_deref().map(|path| path.trim().into());
        Ok(Some(Choice::Agent { settings: AgentSettings::read(name)?, program }))
    }

    /// The lines and URLs, each with its flag.
    fn texts(&mut self) -> impl Iterator<Item = (&'static str, &mut String)> {
        let texts = [
            ("the line", &mut self.line),
            ("--sandbox-cmd", &mut self.sandbox_cmd),
            ("--run-cmd", &mut self.run_cmd),
            ("--stop-cmd", &mut self.stop_cmd),
            ("--collect-cmd", &mut self.collect_cmd),
            ("--create-cmd", &mut self.create_cmd),
            ("--exec-cmd", &mut self.exec_cmd),
            ("--put-cmd", &mut self.put_cmd),
            ("--destroy-cmd", &mut self.destroy_cmd),
            ("--executor", &mut self.executor),
            ("--service", &mut self.service),
        ];
        texts.into_iter().filter_map(|(flag, text)| Some((flag, text.as_mut()?)))
    }

    /// The same without its secrets, and the flag of each text that had one.
    pub fn masked(mut self) -> (Self, Vec<&'static str>) {
        for url in [&mut self.executor, &mut self.service].into_iter().flatten() {
            *url = without_fragment(url).into();
        }
        let mut flags = Vec::new();
        for (flag, text) in self.texts() {
            *text = mask(text);
            flags.extend(text.contains(MASK).then_some(flag));
        }
        (self, flags)
    }

    pub fn choose(mut self) -> Result<Choice> {
        self = self.joined();
        for (flag, text) in self.texts() {
            ensure!(!text.contains(MASK), "{flag} has {MASK} where a secret was. {HOW_TO_PASS}");
            learn_line(text);
        }
        let others = [
            (self.pod()?, "kubernetes"),
            (self.long_lived()?, "exec_cmd, here"),
            (self.agent()?, "agent"),
        ];
        let mut others = others.into_iter().filter(|(choice, _)| choice.is_some());
        let (other, key) = others.next().unwrap_or((None, ""));
        ensure!(others.next().is_none(), "[target] takes {key} or another target, not both");
        let Self {
            runtime,
            line,
            sandbox_cmd,
            stop_cmd: stop,
            collect_cmd: collect,
            executor,
            expect_digest,
            service,
            api,
            run_cmd,
            ..
        } = self;
        ensure!(
            line.is_none() || sandbox_cmd.is_none(),
            "[target] takes line or sandbox_cmd, not both"
        );
        let (is_typed, sandbox_cmd) = (line.is_some(), line.or(sandbox_cmd));
        ensure!(
            stop.is_none() || sandbox_cmd.is_some() || run_cmd.is_some(),
            "--stop-cmd needs the --sandbox-cmd or --run-cmd that it stops"
        );
        ensure!(
            collect.is_none() || sandbox_cmd.is_some(),
            "--collect-cmd needs the --sandbox-cmd whose results it collects"
        );
        ensure!(
            collect.as_ref().is_none_or(|line| !line.trim().is_empty()),
            "--collect-cmd is empty"
        );
        ensure!(expect_digest.is_none() || executor.is_some(), "--expect-digest is for --executor");
        ensure!(api.is_none() || service.is_some(), "--api is for --service");
        match (runtime, sandbox_cmd, executor, service, run_cmd) {
            (None, None, None, None, None) if let Some(other) = other => Ok(other),
            _ if other.is_some() => bail!("[target] takes {key} or another target, not both"),
            (runtime, None, None, None, None) => Ok(Choice::Reference(runtime)),
            (None, Some(command), None, None, None) => {
                Ok(Choice::Command { command, is_typed, stop, collect })
            }
            (None, None, Some(url), None, None) => {
                let expect_digest = expect_digest.map(|digest| digest.trim().to_lowercase());
                ensure!(
                    expect_digest.as_deref().is_none_or(is_sha256),
                    "--expect-digest takes sha256: and 64 hex digits"
                );
                let token =
                    token().context("--executor needs the executor's token in SANDPROOF_TOKEN")?;
                Ok(Choice::Executor { endpoint: Endpoint::new(url.trim(), &token)?, expect_digest })
            }
            (None, None, None, Some(url), None) => {
                let api = match api.context("--service needs --api: snekbox, piston or judge0")? {
                    ApiName::Snekbox => Api::Snekbox,
                    ApiName::Piston => Api::Piston,
                    ApiName::Judge0 => Api::Judge0,
                };
                let endpoint = api.endpoint(url.trim(), &token().unwrap_or_default())?;
                Ok(Choice::Service { api, endpoint })
            }
            (None, None, None, None, Some(command)) => {
                Adapter::new(&command, stop.as_deref())?;
                Ok(Choice::RunCommand { command, stop })
            }
            _ => bail!(
                "[target] takes only one of runtime, sandbox_cmd, executor, service and run_cmd"
            ),
        }
    }
}
