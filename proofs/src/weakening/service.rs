//! A decoy service, whose namespaces a weakened sandbox joins.

use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener};
use std::path::Path;
use std::process::{Child, Command, Stdio};

use nix::sched::{CloneFlags, unshare};

/// An idle process in new network and pid namespaces, with a listener that leads nowhere.
pub(crate) struct Service {
    process: Child,
    _listener: UnixListener,
}

impl Service {
    /// `waits` is the argument with which `binary` does nothing until its stdin closes.
    pub fn start(binary: &Path, waits: &str) -> anyhow::Result<Self> {
        // Only this thread, and what it starts, leaves the host's namespaces.
        let start = || {
            unshare(CloneFlags::CLONE_NEWNET | CloneFlags::CLONE_NEWPID)?;
            let listener = UnixListener::bind_addr(&SocketAddr::from_abstract_name("relay")?)?;
            let process = Command::new(binary)
                .arg(waits)
                .stdin(Stdio::piped())
                .stdout(Stdio::null())
                .spawn()?;
            Ok(Self { process, _listener: listener })
        };
        let started = std::thread::scope(|threads| threads.spawn(start).join());
        started.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }

    pub fn pid(&self) -> u32 {
        self.process.id()
    }
}

impl Drop for Service {
    fn drop(&mut self) {
        // This closes its stdin first.
        let _ = self.process.wait();
    }
}
