//! What one run of the binary has on the host, seen from outside. Other runs' things are ignored.

use std::collections::BTreeSet;
use std::fs;
use std::io::Read;
use std::path::PathBuf;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use bollard::models::{ContainerSummary, ContainerSummaryStateEnum};
use bollard::query_parameters::{ListContainersOptions, ListImagesOptions};
use procfs::process::Process;
use rustix::process::{Pid, Signal, kill_process};
use sandproof_sandbox::Docker;

use crate::service::Runtime;

/// Far beyond what any step takes on a loaded machine.
pub const PATIENCE: Duration = Duration::from_secs(60);

pub static TOKIO: LazyLock<tokio::runtime::Runtime> =
    LazyLock::new(|| tokio::runtime::Runtime::new().unwrap());

pub static ENGINE: LazyLock<Docker> = LazyLock::new(|| TOKIO.block_on(Docker::connect()).unwrap());

#[derive(Clone)]
pub struct Traces {
    /// The pid and start time, as they stand in every name that the run or its helpers make.
    life: String,
    on: Runtime,
    /// Its working directory, which its helpers inherit.
    folder: PathBuf,
}

impl Traces {
    pub fn of(pid: u32, on: Runtime, folder: PathBuf) -> Self {
        let started = Process::new(pid as i32).unwrap().stat().unwrap().starttime;
        Self { life: format!("-{pid:x}x{started:x}"), on, folder: folder.canonicalize().unwrap() }
    }

    fn containers(&self) -> Vec<ContainerSummary> {
        if self.on != Runtime::Docker {
            return Vec::new();
        }
        let all = ListContainersOptions { all: true, ..<_>::default() };
        let mut listed = TOKIO.block_on(ENGINE.client().list_containers(Some(all))).unwrap();
        listed.retain(|it| it.labels.iter().flatten().any(|(_, text)| text.contains(&self.life)));
        listed
    }

    /// The names of its cgroups and containers, running or not.
    pub fn sandboxes(&self) -> Vec<String> {
        let containers = self.containers().into_iter().filter_map(|it| it.names).flatten();
        let mut names: BTreeSet<_> = containers.map(|name| name.replace('/', "")).collect();
        let mut pending = vec![PathBuf::from("/sys/fs/cgroup")];
        while let Some(dir) = pending.pop() {
            for entry in fs::read_dir(dir).into_iter().flatten().flatten() {
                if entry.file_type().is_ok_and(|it| it.is_dir()) {
                    let name = entry.file_name().display().to_string();
                    let is_ours = name.contains(&self.life) && !name.ends_with(".scope");
                    names.extend(is_ours.then_some(name));
                    pending.push(entry.path());
                }
            }
        }
        names.into_iter().collect()
    }

    /// Whether the kernel or the engine still counts one of its sandboxes as running.
    pub fn has_running_sandbox(&self) -> bool {
        let running = Some(ContainerSummaryStateEnum::RUNNING);
        match self.on {
            Runtime::Embedded => !self.sandboxes().is_empty(),
            Runtime::Docker => self.containers().iter().any(|it| it.state == running),
        }
    }

    /// The living processes inside its sandboxes. A canary runs no plugin, and is left to the sweep.
    pub fn workloads(&self) -> Vec<i32> {
        let mut marks: Vec<_> = self.containers().into_iter().filter_map(|it| it.id).collect();
        marks.push(self.life.clone());
        let holds_a_mark = |cgroup: &str| {
            let leaf = cgroup.rsplit('/').next().unwrap_or_default();
            marks.iter().any(|mark| leaf.contains(mark))
        };
        living(|process| {
            text(process, "cgroup").lines().any(holds_a_mark)
                && !text(process, "cmdline").contains(sandproof_proofs::CANARY_ARGUMENT)
                // The engine's runtime has processes there while it starts a container.
                && !text(process, "comm").starts_with("runc")
        })
    }

    /// The run itself, and its jailers, executors and canaries on the host.
    pub fn helpers(&self) -> Vec<i32> {
        living(|process| process.cwd().is_ok_and(|cwd| cwd == self.folder))
    }

    /// Its sandboxes, workloads and helpers.
    pub fn all(&self) -> Vec<String> {
        let processes = [self.workloads(), self.helpers()].concat().into_iter();
        let describe = |pid| format!("{pid} {:?}", Process::new(pid).and_then(|it| it.cmdline()));
        self.sandboxes().into_iter().chain(processes.map(describe)).collect()
    }

    /// Its temporary directories and image tags, which only a later run removes after a kill.
    pub fn belongings(&self) -> Vec<String> {
        let work = format!("/var/tmp/sandproof-{}/work", rustix::process::geteuid().as_raw());
        let entries = fs::read_dir(work).into_iter().flatten().flatten();
        let mut names: Vec<_> = entries.map(|it| it.path().display().to_string()).collect();
        if self.on == Runtime::Docker {
            let images = TOKIO.block_on(ENGINE.client().list_images(None::<ListImagesOptions>));
            for image in images.unwrap() {
                names.extend(image.repo_tags.into_iter().chain(image.labels.into_values()));
            }
        }
        names.retain(|name| name.contains(&self.life));
        names
    }

    /// The workloads that have given themselves this name.
    pub fn tagged(&self, tag: &str) -> Vec<i32> {
        let named = living(|process| text(process, "comm").trim() == tag);
        self.workloads().into_iter().filter(|pid| named.contains(pid)).collect()
    }

    #[track_caller]
    pub fn await_tag(&self, tag: &str) -> i32 {
        let mut found = None;
        eventually("the plugin runs", || {
            found = self.tagged(tag).pop();
            found.is_some()
        });
        found.unwrap()
    }
}

fn text(process: &Process, file: &str) -> String {
    let mut text = String::new();
    // A process may end at any moment, and then has no text.
    let _ = process.open_relative(file).map(|mut file| file.read_to_string(&mut text));
    text
}

fn living(wanted: impl Fn(&Process) -> bool) -> Vec<i32> {
    let all = procfs::process::all_processes().unwrap().flatten().filter(wanted);
    all.filter(|it| it.stat().is_ok_and(|stat| stat.state != 'Z')).map(|it| it.pid).collect()
}

/// Signals a process that [`Traces`] has just found, unless it has ended since.
pub fn signal(pid: i32, signal: Signal) {
    let _ = kill_process(Pid::from_raw(pid).unwrap(), signal);
}

#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let began = Instant::now();
    while !holds() {
        assert!(began.elapsed() < PATIENCE, "never happened: {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}
