//! What a test needs of the host. Where that is missing the test is listed as ignored, since a
//! skip at run time would show as a pass. `SANDPROOF_REQUIRE_ALL=1` refuses the skip.

#![allow(dead_code, reason = "each test program uses its own part")]

use std::process::Command;
use std::sync::LazyLock;

use libtest_mimic::Trial;
use sandproof_sandbox::{Docker, Embedded};

#[derive(Clone, Copy)]
pub enum Need {
    Root,
    /// The embedded runtime can enforce every limit.
    Cgroups,
    Engine,
    /// The `docker` command, and its engine.
    DockerCli,
    /// A Node that the prelude works on.
    Node,
    OpenSsl,
    BusyBox,
    /// `/usr/bin/python3`.
    Python,
    /// The kernel has Landlock switched on.
    Landlock,
    /// A kernel for a virtual machine.
    Kernel,
    /// A cluster to test in: that of `SANDPROOF_CLUSTER` or of `SANDPROOF_TEST_KUBECONFIG`.
    Cluster,
    /// The first of those, whose nodes can be altered.
    OwnCluster,
    /// The folder that `AGENT_PACKAGES` names, with the agents' packages from PyPI. No agent on PATH is used.
    AgentPackages,
    /// A program that answers `--version`.
    Program(&'static str),
    /// One that does not.
    OnPath(&'static str),
}

impl Need {
    fn is_met(self) -> bool {
        static CGROUPS: LazyLock<bool> = LazyLock::new(|| {
            let binary = env!("CARGO_BIN_EXE_sandproof").as_ref();
            Embedded::new(binary).is_ok_and(|runtime| runtime.gaps().is_empty())
        });
        static ENGINE: LazyLock<bool> = LazyLock::new(|| {
            tokio::runtime::Runtime::new().unwrap().block_on(Docker::connect()).is_ok()
        });
        static DOCKER_CLI: LazyLock<bool> = LazyLock::new(|| works("docker", &["version"]));
        static NODE: LazyLock<bool> =
            LazyLock::new(|| works("node", &["-e", "process.getBuiltinModule('fs')"]));
        match self {
            Self::Root => rustix::process::geteuid().is_root(),
            Self::Cgroups => *CGROUPS,
            Self::Engine => *ENGINE,
            Self::DockerCli => *ENGINE && *DOCKER_CLI,
            Self::Node => *NODE,
            Self::BusyBox => works("busybox", &["true"]),
            Self::OpenSsl => works("openssl", &["version"]),
            Self::Python => works("/usr/bin/python3", &["--version"]),
            Self::Landlock => works(
                "/usr/bin/python3",
                &["-c", "import ctypes; assert ctypes.CDLL(None).syscall(444, 0, 0, 1) > 0"],
            ),
            Self::Kernel => kernel().is_some(),
            Self::Cluster => is_set("SANDPROOF_CLUSTER") || is_set("SANDPROOF_TEST_KUBECONFIG"),
            Self::OwnCluster => is_set("SANDPROOF_CLUSTER"),
            Self::AgentPackages => is_set("AGENT_PACKAGES"),
            Self::Program(program) => works(program, &["--version"]),
            Self::OnPath(program) => works("sh", &["-c", &format!("command -v {program}")]),
        }
    }
}

/// The file that `KERNEL` names.
pub fn kernel() -> Option<std::ffi::OsString> {
    std::env::var_os("KERNEL")
}

fn is_set(variable: &str) -> bool {
    std::env::var_os(variable).is_some()
}

fn works(program: &str, args: &[&str]) -> bool {
    Command::new(program).args(args).output().is_ok_and(|output| output.status.success())
}

pub fn trial(
    name: impl Into<String>,
    needs: &[Need],
    test: impl FnOnce() + Send + 'static,
) -> Trial {
    let required = std::env::var_os("SANDPROOF_REQUIRE_ALL").is_some_and(|value| value == "1");
    let trial = Trial::test(name, move || {
        test();
        Ok(())
    });
    trial.with_ignored_flag(!required && !needs.iter().all(|need| need.is_met()))
}
