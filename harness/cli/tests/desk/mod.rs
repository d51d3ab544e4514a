//! Running the binary as a user does, in a folder of its own.

#![allow(dead_code, reason = "each test program uses its own part")]

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

/// A working directory with the key pair `ci`, and a home folder outside it.
pub struct Desk {
    pub root: TempDir,
}

/// How a command ended.
#[derive(Debug)]
pub struct Done {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Desk {
    pub fn new() -> Self {
        let desk = Self { root: tempfile::tempdir().unwrap() };
        fs::create_dir(desk.path("")).unwrap();
        desk.run("keygen ci").exits(0);
        desk
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.root.path().join("work").join(name)
    }

    pub fn write(&self, name: &str, text: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), text).unwrap();
    }

    /// The path of a file of the last run that ended. A later run sets it aside as soon as its flags are read.
    pub fn latest(&self, name: &str) -> String {
        let path = format!("sandproof-out/{name}");
        if self.path(&path).exists() { path } else { format!("{path}.earlier") }
    }

    pub fn earlier_attestation(&self) -> String {
        self.read(&self.latest("attestation.dsse.json"))
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    pub fn program(&self, program: &str, line: &str) -> Command {
        let mut command = Command::new(program);
        command.args(shell_words::split(line).unwrap()).current_dir(self.path(""));
        command.env_clear().env("PATH", std::env::var_os("PATH").unwrap());
        command.envs(std::env::var_os("DOCKER_HOST").map(|host| ("DOCKER_HOST", host)));
        command.env("HOME", self.root.path().join("home"));
        command
    }

    pub fn command(&self, line: &str) -> Command {
        self.program(env!("CARGO_BIN_EXE_sandproof"), line)
    }

    /// The binary as a program such as `nohup` starts it.
    pub fn command_under(&self, parent: &str, line: &str) -> Command {
        let (program, flags) = parent.split_once(' ').unwrap_or((parent, ""));
        let binary = shell_words::quote(env!("CARGO_BIN_EXE_sandproof"));
        self.program(program, &format!("{flags} {binary} {line}"))
    }

    pub fn run(&self, line: &str) -> Done {
        Done::of(&mut self.command(line))
    }
}

impl Done {
    pub fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self {
            code: output.status.code(),
            stdout: text(output.stdout),
            stderr: text(output.stderr),
        }
    }

    #[track_caller]
    pub fn exits(&self, code: i32) -> &Self {
        assert_eq!(self.code, Some(code), "{self:#?}");
        self
    }

    #[track_caller]
    pub fn says(&self, text: &str) -> &Self {
        assert!(
            self.stdout.contains(text) || self.stderr.contains(text),
            "no `{text}` in {self:#?}"
        );
        self
    }

    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap()
    }
}
