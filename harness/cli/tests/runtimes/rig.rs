//! A runtime with its image, and ways to look at it from outside.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use sandproof_protocol::{Failure, Limits};
use sandproof_sandbox::{
    Docker, Embedded, Exit, Image, Runtime, Sandbox, Spec, Verified, unique_name,
};
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

/// Far beyond what any step takes on a loaded machine.
pub const PATIENCE: Duration = Duration::from_secs(60);

pub fn binary() -> &'static Path {
    env!("CARGO_BIN_EXE_sandproof").as_ref()
}

pub fn block_on<T>(future: impl Future<Output = T>) -> T {
    tokio::runtime::Runtime::new().unwrap().block_on(future)
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Embedded,
    Docker,
}

pub struct Rig {
    pub runtime: Arc<dyn Runtime>,
    pub verified: Verified,
    pub image: Image,
}

impl Rig {
    pub async fn new(kind: Kind) -> Self {
        let image = Image::build(binary()).unwrap();
        match kind {
            Kind::Embedded => Self::of(Embedded::new(binary()).unwrap(), image).await,
            Kind::Docker => Self::on(Docker::connect().await.unwrap(), image).await,
        }
    }

    pub async fn of(runtime: impl Runtime + 'static, image: Image) -> Self {
        let verified = runtime.verify(&image.pin()).await.unwrap();
        Self { runtime: Arc::new(runtime), verified, image }
    }

    pub async fn on(docker: Docker, image: Image) -> Self {
        let verified = docker.verify(&docker.load(&image).await.unwrap()).await.unwrap();
        Self { runtime: Arc::new(docker), verified, image }
    }

    pub async fn start(&self, spec: &Spec) -> Result<Sandbox, Failure> {
        self.runtime.start(&self.verified, spec).await
    }

    /// A sandbox that has been told to run `body`, a function body in which `os` is in scope.
    pub async fn running(&self, spec: &Spec, body: &str) -> Sandbox {
        let mut sandbox = self.start(spec).await.unwrap();
        let source = format!("const os = sandproofGuest; exports.test = () => {{ {body} }};");
        let plugins = [json!({"source": source, "filename": "test.js"})];
        let request =
            json!({"kind": "playground", "expression": "0 | test", "plugin_sources": plugins});
        sandbox.stdin.write_all(format!("{request}\n").as_bytes()).await.unwrap();
        sandbox.stdin.flush().await.unwrap();
        sandbox
    }

    /// What `body` returns.
    pub async fn value(&self, spec: &Spec, body: &str) -> Value {
        value_of(self.running(spec, body).await).await
    }
}

pub fn strict() -> Spec {
    Spec::strict(&Limits { deadline: PATIENCE, ..Limits::default() })
}

/// Reads both pipes to their end, and destroys the sandbox.
pub async fn finish(mut sandbox: Sandbox) -> (Exit, String) {
    let (mut out, mut err) = (String::new(), String::new());
    let read = tokio::try_join!(
        sandbox.stdout.read_to_string(&mut out),
        sandbox.stderr.read_to_string(&mut err)
    );
    let exit = sandbox.process.wait().await;
    sandbox.process.destroy().await.unwrap();
    read.unwrap();
    (exit.unwrap(), out + &err)
}

pub async fn value_of(sandbox: Sandbox) -> Value {
    let (exit, output) = finish(sandbox).await;
    assert_eq!(exit.code, 0, "{output}");
    let reply: Value = serde_json::from_str(&output).unwrap();
    assert_eq!(reply["ok"], true, "{reply}");
    reply["result"]["result"].clone()
}

pub async fn refusal(started: Result<Sandbox, Failure>) -> Failure {
    match started {
        Ok(sandbox) => panic!("it started, and ended as {:?}", sandbox.process.destroy().await),
        Err(failure) => failure,
    }
}

pub async fn eventually(what: &str, mut holds: impl AsyncFnMut() -> bool) {
    let began = Instant::now();
    while !holds().await {
        assert!(began.elapsed() < PATIENCE, "never happened: {what}");
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
}

/// A process name that nothing else has.
pub fn fresh_tag() -> String {
    format!("t{:x}-{}", std::process::id(), unique_name().rsplit('-').next().unwrap())
}

fn living() -> impl Iterator<Item = procfs::process::Stat> {
    let all = procfs::process::all_processes().unwrap().flatten();
    all.filter_map(|process| process.stat().ok()).filter(|stat| stat.state != 'Z')
}

/// The pids of the living processes with this name.
pub fn tagged(tag: &str) -> Vec<i32> {
    living().filter(|stat| stat.comm == tag).map(|stat| stat.pid).collect()
}

pub const FORKS: &str = "sandproof-forks";

/// Without the process that forks jailers, which lasts as long as its runtime.
pub fn children() -> Vec<i32> {
    let own = living().filter(|stat| stat.ppid as u32 == std::process::id());
    own.filter(|stat| stat.comm != FORKS).map(|stat| stat.pid).collect()
}

/// What all names by the maker of `name` begin with.
pub fn maker(name: &str) -> &str {
    name.trim_end_matches(|it: char| it.is_ascii_digit())
}

/// The cgroups and containers that the maker of `name` has.
pub async fn made_by(kind: Kind, name: &str) -> Vec<String> {
    let mut names = Vec::new();
    if kind == Kind::Docker {
        let all = bollard::query_parameters::ListContainersOptions { all: true, ..<_>::default() };
        let listed = Docker::connect().await.unwrap().client().list_containers(Some(all)).await;
        names.extend(listed.unwrap().into_iter().filter_map(|it| it.names).flatten());
    } else {
        let mut pending = vec![PathBuf::from("/sys/fs/cgroup")];
        while let Some(dir) = pending.pop() {
            let entries = fs::read_dir(&dir).into_iter().flatten().flatten();
            pending
                .extend(entries.filter(|it| it.file_type().unwrap().is_dir()).map(|it| it.path()));
            names.extend(
                dir.file_name()
                    .filter(|_| dir.extension().is_none())
                    .map(|it| it.display().to_string()),
            );
        }
    }
    names.retain(|found| found.contains(maker(name)));
    names
}

pub async fn assert_nothing_left(kind: Kind) {
    assert_eq!(made_by(kind, &unique_name()).await, [""; 0]);
    assert_eq!(children(), [0; 0]);
}

/// A copy of the binary that has another digest and runs the same.
pub fn altered_binary(dir: &Path) -> PathBuf {
    use std::io::Write;
    let path = dir.join(unique_name());
    fs::copy(binary(), &path).unwrap();
    let mut file = fs::File::options().append(true).open(&path).unwrap();
    file.write_all(unique_name().as_bytes()).unwrap();
    path
}
