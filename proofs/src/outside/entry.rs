//! Starting a launcher in a private network, as its own user and in its own folder.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode};

use anyhow::{Context, anyhow};
use nix::sched::{CloneFlags, setns};

/// The first argument with which the binary must call [`entry_main`].
pub const ENTRY_ARGUMENT: &str = "__enter";

/// Joins the namespaces of the process whose pid it is given, and becomes the command that follows.
pub fn entry_main() -> ExitCode {
    let enter = || {
        let mut words = std::env::args_os().skip(2);
        let (holder, program) =
            words.next().zip(words.next()).context("it takes a pid and a command")?;
        let folder = std::env::current_dir()?;
        let mut namespaces = Vec::new();
        for kind in ["user", "net", "mnt"] {
            let theirs = format!("/proc/{}/ns/{kind}", holder.display());
            if fs::read_link(&theirs)? != fs::read_link(format!("/proc/self/ns/{kind}"))? {
                namespaces.push(File::open(theirs)?);
            }
        }
        namespaces.into_iter().try_for_each(|namespace| setns(namespace, CloneFlags::empty()))?;
        std::env::set_current_dir(folder)?;
        anyhow::Ok(anyhow!("cannot run {program:?}: {}", Command::new(&program).args(words).exec()))
    };
    let (Ok(error) | Err(error)) = enter().context("cannot enter the private network");
    let _ = writeln!(std::io::stderr(), "{error:#}");
    ExitCode::from(127)
}
