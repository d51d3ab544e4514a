//! What was tested, and where.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::agent::Agent;
use super::named_file::NamedFiles;
use super::plain::{Clock, display_as_serialized};
use super::pod::Pod;
use crate::digest::sha256;

/// The kinds of sandbox that can be tested.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum TargetKind {
    /// The reference executor on its built-in runtime.
    Embedded,
    /// The reference executor on a Docker engine.
    Docker,
    /// The user's command line.
    Command,
    /// The user's executor, over HTTP.
    Executor,
    /// A service that runs posted Python, over HTTP.
    Service,
    /// The user's command that runs Python from its stdin.
    RunCmd,
    /// A pod of a Kubernetes cluster.
    Kubernetes,
    /// Sandboxes that the user's commands create, run scripts in, and destroy.
    LongLived,
    /// A sandbox that exists, in which the user's command runs scripts.
    Existing,
    /// The sandbox in which the harness itself ran, and which it shared with the workload.
    Here,
    /// A coding agent with its user's settings, whose model sandproof played.
    Agent,
}

display_as_serialized!(TargetKind);

impl TargetKind {
    /// Whether it is sandproof's own sandbox, so that nothing of the user's is tested.
    pub fn is_built_in(self) -> bool {
        matches!(self, Self::Embedded | Self::Docker)
    }

    /// Whether one sandbox of it takes many commands.
    pub fn is_long_lived(self) -> bool {
        matches!(self, Self::LongLived | Self::Existing | Self::Here)
    }

    /// Whether it is sent Python source, and not our guest.
    pub fn takes_source(self) -> bool {
        matches!(self, Self::Service | Self::RunCmd)
    }
}

/// The sandbox under test.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Target {
    /// What kind it is.
    pub kind: TargetKind,
    /// `--sandbox-cmd`, `--run-cmd` or `--create-cmd` as typed.
    pub command: Option<String>,
    /// `--stop-cmd` or `--destroy-cmd` as typed.
    pub stop_command: Option<String>,
    /// `--executor` or `--service` as typed.
    pub url: Option<String>,
    /// `--collect-cmd` as typed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub collect_command: Option<String>,
    /// `--exec-cmd` as typed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub exec_command: Option<String>,
    /// `--put-cmd` as typed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub put_command: Option<String>,
    /// Whether `command` is a line as its user types it, to which sandproof added the guest.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub as_typed: bool,
    /// `--api`: which API the service speaks.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub api: Option<String>,
    /// What `--kubernetes` named, and what became of it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pod: Option<Pod>,
    /// What `--agent` named. Only its name enters the digest.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub agent: Option<Agent>,
    /// `sha256:` of the fields above, stable from run to run. Of a pod it covers the namespace, the
    /// container, the labels and the spec.
    pub digest: String,
    /// The `sha256:` digest of the image that was seen running, where that can be told.
    pub image: Option<String>,
    /// The scripts, settings and links that its commands name. Absent if it has no command, or the
    /// release that ran did not look.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub files: Option<NamedFiles>,
    /// Who timed the deadline.
    pub clock: Clock,
}

impl Target {
    /// A target as the user named it. Its image is not known yet.
    pub fn new(
        kind: TargetKind,
        command: Option<String>,
        stop_command: Option<String>,
        url: Option<String>,
    ) -> Self {
        let clock = match kind {
            TargetKind::Command | TargetKind::Kubernetes | TargetKind::Agent => Clock::Harness,
            TargetKind::RunCmd if stop_command.is_some() => Clock::Harness,
            _ if kind.is_long_lived() => Clock::Harness,
            _ => Clock::Executor,
        };
        Self {
            kind,
            command,
            stop_command,
            url,
            collect_command: None,
            exec_command: None,
            put_command: None,
            as_typed: false,
            agent: None,
            api: None,
            pod: None,
            digest: String::new(),
            image: None,
            files: None,
            clock,
        }
        .collected_by(None)
    }

    /// A service that runs posted source.
    pub fn service(url: impl Into<String>, api: impl Into<String>) -> Self {
        let service = Self::new(TargetKind::Service, None, None, Some(url.into()));
        Self { api: Some(api.into()), ..service }.collected_by(None)
    }

    /// Sandboxes that these commands create and destroy, or with neither, one that exists.
    pub fn long_lived(
        create: Option<String>,
        exec: String,
        put: Option<String>,
        destroy: Option<String>,
    ) -> Self {
        let kind = if create.is_some() { TargetKind::LongLived } else { TargetKind::Existing };
        let target = Self::new(kind, create, destroy, None);
        Self { exec_command: Some(exec), put_command: put, ..target }.collected_by(None)
    }

    /// Its commands beside `command`, each with the first word of its flag.
    pub fn further_commands(&self) -> [(&'static str, Option<&str>); 4] {
        let stop = if self.kind == TargetKind::LongLived { "destroy" } else { "stop" };
        [
            ("exec", self.exec_command.as_deref()),
            ("put", self.put_command.as_deref()),
            (stop, self.stop_command.as_deref()),
            ("collect", self.collect_command.as_deref()),
        ]
    }

    /// A coding agent.
    pub fn agent(agent: Agent) -> Self {
        Self { agent: Some(agent), ..Self::new(TargetKind::Agent, None, None, None) }
            .collected_by(None)
    }

    /// A pod of a cluster.
    pub fn kubernetes(pod: Pod) -> Self {
        Self { pod: Some(pod), ..Self::new(TargetKind::Kubernetes, None, None, None) }
            .collected_by(None)
    }

    /// The same target, with the command that brings its results back.
    #[must_use]
    pub fn collected_by(mut self, command: Option<String>) -> Self {
        self.collect_command = command;
        self.digest = self.true_digest();
        self
    }

    /// What `digest` must be. A later field enters it only when it is set, so that pins last.
    pub(crate) fn true_digest(&self) -> String {
        let first =
            [json!(self.kind), json!(self.command), json!(self.stop_command), json!(self.url)];
        let later = self.collect_command.iter().map(|it| json!({"collect_command": it}));
        let later = later.chain(self.api.iter().map(|it| json!({"api": it})));
        let later = later.chain(self.as_typed.then(|| json!({"as_typed": true})));
        let later = later.chain(self.exec_command.iter().map(|line| json!({"exec_command": line})));
        let later = later.chain(self.put_command.iter().map(|line| json!({"put_command": line})));
        let later = later.chain(self.pod.iter().map(Pod::identity));
        let later = later.chain(self.agent.iter().map(|agent| json!({"agent": agent.name})));
        sha256(Value::from_iter(first.into_iter().chain(later)).to_string().as_bytes())
    }

    /// What was tested, in a few words. May hold text that the user chose.
    pub fn describe(&self) -> String {
        let [command, url, api] =
            [&self.command, &self.url, &self.api].map(|it| it.as_deref().unwrap_or_default());
        match self.kind {
            TargetKind::Embedded => "the reference executor on the embedded runtime".into(),
            TargetKind::Docker => "the reference executor on Docker".into(),
            TargetKind::Command if self.as_typed => format!("the line {command}"),
            TargetKind::Command => format!("the command {command}"),
            TargetKind::Executor => format!("the executor at {url}"),
            TargetKind::Service => format!("the {api} service at {url}"),
            TargetKind::RunCmd => format!("Python run by the command {command}"),
            TargetKind::LongLived => format!("the long-lived sandboxes of {command}"),
            TargetKind::Existing => format!(
                "the sandbox that exists behind {}",
                self.exec_command.as_deref().unwrap_or_default()
            ),
            TargetKind::Agent => format!(
                "the agent {}, as it is set up",
                self.agent.as_ref().map_or("", |it| &it.name)
            ),
            TargetKind::Here => "the sandbox that sandproof itself ran in".into(),
            TargetKind::Kubernetes => match &self.pod {
                Some(Pod { source, namespace, .. }) => {
                    format!("{source} in the namespace {namespace}")
                }
                None => "a pod".into(),
            },
        }
    }
}

/// The machine that the harness ran on.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Host {
    /// The kernel's release.
    pub kernel: String,
    /// The processor family, such as `x86_64`.
    pub architecture: String,
    /// 1 or 2, where control groups are mounted.
    pub cgroup_version: Option<u8>,
    /// The container engine and its release, where one was used.
    pub engine: Option<String>,
}

impl Host {
    /// A host whose control groups and engine are not known yet.
    pub fn new(kernel: impl Into<String>, architecture: impl Into<String>) -> Self {
        let (kernel, architecture) = (kernel.into(), architecture.into());
        Self { kernel, architecture, cgroup_version: None, engine: None }
    }
}
