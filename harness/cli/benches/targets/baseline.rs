//! The other ways to run our guest: one `docker run` for each evaluation, and bare bubblewrap.

use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result};
use sandproof_protocol::Limits;
use sandproof_sandbox::{Docker, Image};

use crate::bench::{Bench, installed};
use crate::timing;
use crate::workload::Workload;

/// A command line that starts the guest.
pub struct Baseline {
    program: PathBuf,
    words: Vec<String>,
    /// Keeps the image in the cache.
    _image: Image,
}

/// The words of B between `docker` and the image.
pub fn docker_flags() -> String {
    let Limits { memory, cpus, pids, scratch, .. } = Limits::default();
    format!(
        "run --rm -i --pull never --network none --ipc none --read-only --cap-drop ALL \
         --security-opt no-new-privileges --log-driver none --user 65534:65534 --memory {memory} \
         --memory-swap {memory} --cpus {cpus} --pids-limit {pids} \
         --tmpfs /tmp:rw,noexec,nosuid,nodev,size={scratch}"
    )
}

impl Baseline {
    /// B: the same image and limits, with the image loaded beforehand.
    pub fn docker_run(bench: &Bench) -> Result<Self> {
        let program = installed("docker", "the Docker client and an engine")?;
        let image = Image::build(&bench.binary)?;
        let load = async { Docker::connect().await?.load(&image).await };
        let pin = tokio::runtime::Runtime::new()?.block_on(load).context("B needs an engine")?;
        let line = format!("{} {}", docker_flags(), pin.reference);
        Ok(Self { program, words: line.split(' ').map(Into::into).collect(), _image: image })
    }

    /// Namespaces alone: no cgroup, no seccomp filter, no `/proc` and no supervisor.
    pub fn bwrap(bench: &Bench) -> Result<Self> {
        let program = installed("bwrap", "bubblewrap")?;
        let image = Image::build(&bench.binary)?;
        let root = image.rootfs().display().to_string();
        let mut words = ["--unshare-all", "--ro-bind", &root, "/"].map(String::from).to_vec();
        words.extend(image.guest_words());
        Ok(Self { program, words, _image: image })
    }

    /// Times the usual request, from the start of the command to its end.
    pub fn evaluate(&self, serial: usize) -> Result<Duration> {
        let case = Workload::USUAL.case(serial);
        let mut command = Command::new(&self.program);
        command.args(&self.words).env_remove("LD_LIBRARY_PATH");
        let (time, output) = timing::process(&mut command, &case.line, 0)?;
        case.check_reply(&output.stdout).map(|()| time)
    }
}
