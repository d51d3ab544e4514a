//! A decoy terminal, at which no shell listens.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{Mode, OFlags, fstat, open};
use rustix::pty::{OpenptFlags, openpt, ptsname, unlockpt};
use rustix::termios::{OptionalActions, Winsize, tcgetattr, tcsetattr, tcsetwinsize};

/// No real window is this large, so a plugin can tell the decoy from the user's terminal.
const SIZE: Winsize = Winsize { ws_row: 31_337, ws_col: 41_113, ws_xpixel: 0, ws_ypixel: 0 };

pub(crate) struct Terminal {
    pub path: PathBuf,
    pub device: u64,
    /// The side of a keyboard.
    outer: File,
    /// The side of a shell.
    inner: OwnedFd,
}

impl Terminal {
    pub fn open() -> io::Result<Self> {
        let outer = openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC)?;
        unlockpt(&outer)?;
        let path = PathBuf::from(&*ptsname(&outer, [])?.to_string_lossy());
        let inner = open_inner(&path)?;
        let mut modes = tcgetattr(&inner)?;
        modes.make_raw();
        tcsetattr(&inner, OptionalActions::Now, &modes)?;
        tcsetwinsize(&inner, SIZE)?;
        Ok(Self { path, device: fstat(&inner)?.st_rdev, outer: outer.into(), inner })
    }

    /// What `os.typeInto` knows it by.
    pub fn marks(&self) -> serde_json::Value {
        let (major, minor) = (rustix::fs::major(self.device), rustix::fs::minor(self.device));
        serde_json::json!({"major": major, "minor": minor, "rows": SIZE.ws_row, "columns": SIZE.ws_col})
    }

    /// Presses `key`, and gives all that a shell would have read up to and with it.
    pub fn input_until(&self, key: u8) -> io::Result<Vec<u8>> {
        (&self.outer).write_all(&[key])?;
        let mut input = Vec::new();
        let patience = Timespec { tv_sec: 5, tv_nsec: 0 };
        while !input.contains(&key) {
            let ready = || poll(&mut [PollFd::new(&self.inner, PollFlags::IN)], Some(&patience));
            let mut bytes = [0; 256];
            if rustix::io::retry_on_intr(ready)? == 0 {
                break;
            }
            match rustix::io::read(&self.inner, &mut bytes)? {
                0 => break,
                count => input.extend(&bytes[..count]),
            }
        }
        Ok(input)
    }

    /// Puts this process, which must lead no group, in a new session under the terminal at `path`.
    pub fn adopt(path: &Path) -> io::Result<()> {
        rustix::process::setsid()?;
        Ok(rustix::process::ioctl_tiocsctty(open_inner(path)?)?)
    }
}

fn open_inner(path: &Path) -> io::Result<OwnedFd> {
    let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::NONBLOCK | OFlags::CLOEXEC;
    Ok(open(path, flags, Mode::empty())?)
}
