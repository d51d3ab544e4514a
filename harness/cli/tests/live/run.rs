//! One run of `prove`: what it found, and that it left nothing.

use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use sandproof_sandbox::Docker;
use serde_json::Value;

use crate::desk::{Desk, Done};

pub struct Run {
    pub done: Done,
    pub document: Value,
}

/// `prove` with these flags, signed by the desk's key.
pub fn command(desk: &Desk, flags: &str) -> Command {
    desk.command(&format!("prove --json --key ci.pem {flags}"))
}

/// The same, where no mount that another test makes later arrives. bubblewrap would show it writable, and root could reach it.
pub fn command_with_own_mounts(desk: &Desk, flags: &str) -> Command {
    let parent = if rustix::process::geteuid().is_root() { "unshare --mount" } else { "env" };
    desk.command_under(parent, &format!("prove --json --key ci.pem {flags}"))
}

pub fn prove(desk: &Desk, flags: &str) -> Run {
    Run::of(desk, &mut command(desk, flags))
}

/// The flags that select these proofs.
pub fn only(ids: &[&str]) -> String {
    Vec::from_iter(ids.iter().map(|id| format!("--only {id}"))).join(" ")
}

pub fn start(command: &mut Command) -> Child {
    command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
}

/// Waits for the binary to end, and checks that nothing of it is left.
pub fn finish(desk: &Desk, child: Child) -> Done {
    let pid = child.id();
    let output = child.wait_with_output().unwrap();
    let [stdout, stderr] = [output.stdout, output.stderr].map(|it| String::from_utf8(it).unwrap());
    let done = Done { code: output.status.code(), stdout, stderr };
    assert_eq!(leftovers(desk, pid), [""; 0], "{}", done.stderr);
    done
}

impl Run {
    pub fn of(desk: &Desk, command: &mut Command) -> Self {
        let done = finish(desk, start(command));
        let document = serde_json::from_str(&done.stdout).unwrap_or_else(|_| panic!("{done:#?}"));
        Self { done, document }
    }

    pub fn proofs(&self) -> &[Value] {
        self.document["proofs"].as_array().unwrap()
    }

    pub fn proof(&self, id: &str) -> &Value {
        self.proofs().iter().find(|proof| proof["id"] == id).unwrap()
    }

    pub fn ids(&self, outcome: &str) -> BTreeSet<&str> {
        let found = self.proofs().iter().filter(|proof| proof["outcome"] == outcome);
        found.map(|proof| proof["id"].as_str().unwrap()).collect()
    }

    /// Every finding, as its id and subject.
    pub fn findings(&self) -> Vec<String> {
        let all = self.proofs().iter().flat_map(|proof| proof["findings"].as_array().unwrap());
        all.map(|it| [&it["id"], &it["subject"]].map(|text| text.as_str().unwrap()).join(" "))
            .collect()
    }

    /// The cures of its findings.
    pub fn cures(&self) -> BTreeSet<&str> {
        let findings = self.proofs().iter().flat_map(|proof| proof["findings"].as_array().unwrap());
        findings.map(|finding| finding["cure"].as_str().unwrap()).collect()
    }

    /// What those have in backquotes after these words.
    pub fn quoted_after(&self, words: &str) -> Vec<&str> {
        let start = format!("{words} `");
        let cures = self.cures().into_iter();
        let quoted = cures.filter_map(|cure| cure.split_once(&start)?.1.split('`').next());
        Vec::from_iter(BTreeSet::from_iter(quoted))
    }

    /// The proofs that ran and did not hold, for a failure's message.
    pub fn faults(&self) -> String {
        let ids = self.ids("broken").into_iter().chain(self.ids("inconclusive"));
        let line =
            |proof: &Value| format!("{} {}: {}\n", proof["outcome"], proof["id"], proof["summary"]);
        ids.map(|id| line(self.proof(id))).collect()
    }

    /// All that ran held, and that is all that the profile promises of this kind of target.
    #[track_caller]
    pub fn holds_whole(&self) -> &Self {
        assert!(self.breaks(&[]).ids("skipped").is_empty() && !self.ids("held").is_empty());
        self
    }

    /// Exactly these are broken, all others that ran held, and the exit code says so.
    #[track_caller]
    pub fn breaks(&self, expected: &[&str]) -> &Self {
        assert_eq!(self.ids("broken"), expected.iter().copied().collect(), "{}", self.faults());
        assert!(self.ids("inconclusive").is_empty(), "{}", self.faults());
        assert_eq!(self.done.code, Some(i32::from(!expected.is_empty())));
        self
    }
}

/// What a run has made and not removed. Every name holds its maker's pid, in hex.
pub fn leftovers(desk: &Desk, pid: u32) -> Vec<String> {
    let mut found = engine_things();
    let cache = format!("/var/tmp/sandproof-{}/work", rustix::process::geteuid().as_raw());
    found.extend(folders_in(cache.into()).iter().map(|path| path.display().to_string()));
    let mut cgroups = vec![PathBuf::from("/sys/fs/cgroup")];
    while let Some(cgroup) = cgroups.pop() {
        found.push(cgroup.display().to_string());
        cgroups.extend(folders_in(cgroup));
    }
    let maker = format!("-{pid:x}x");
    found.retain(|name| name.contains("sandproof-") && name.contains(&maker));
    found.extend(processes_from(desk));
    found
}

/// The processes that inherited the desk's environment.
fn processes_from(desk: &Desk) -> Vec<String> {
    let all = procfs::process::all_processes().unwrap().flatten();
    let ours = all.filter(|process| {
        let home =
            process.environ().ok().and_then(|mut it| it.remove(std::ffi::OsStr::new("HOME")));
        home.is_some_and(|home| PathBuf::from(home).starts_with(desk.root.path()))
    });
    ours.map(|process| format!("process {:?}", process.cmdline())).collect()
}

fn folders_in(folder: PathBuf) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter(|it| it.file_type().is_ok_and(|it| it.is_dir())).map(|it| it.path()).collect()
}

/// The names and labels of the engine's containers and networks.
fn engine_things() -> Vec<String> {
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(async {
        let Ok(engine) = Docker::connect().await else { return Vec::new() };
        let all = bollard::query_parameters::ListContainersOptions { all: true, ..<_>::default() };
        let containers = engine.client().list_containers(Some(all)).await.unwrap();
        let networks = engine.client().list_networks(None).await.unwrap();
        let containers = containers.iter().map(|it| format!("{:?} {:?}", it.names, it.labels));
        containers
            .chain(networks.iter().map(|it| format!("{:?} {:?}", it.name, it.labels)))
            .collect()
    })
}
