//! What our binary does in a pod, beside being the guest: hold it open, copy itself in, and knock.

use std::collections::BTreeMap;
use std::ffi::{CString, OsString};
use std::io::{self, Write};
use std::net::{SocketAddr, TcpStream, UdpSocket};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::{Duration, Instant};
use std::{fs, thread};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{WaitOptions, getegid, geteuid, wait};
use serde::{Deserialize, Serialize};

use crate::guest::FOLDER;

/// The first argument with which the binary must call [`pod_main`].
pub const POD_ARGUMENT: &str = "__pod";

/// The name of the process that holds a pod open.
pub const HOLDER: &str = "sandproof-hold";

/// How long a pod waits for the harness's next line, or its first, before it ends by itself.
pub(crate) const SILENCE: Duration = Duration::from_secs(45);

const KNOCKS: usize = 10;
const KNOCK_TIME: Duration = Duration::from_millis(100);

/// What a holder says of itself when it is sent a question: a line with a list of paths.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Greeting {
    pub(crate) version: String,
    /// Its user and its group.
    pub ids: (u32, u32),
    /// Which kernel it is on.
    pub boot_id: Option<String>,
    /// Its namespaces, as their links read.
    pub namespaces: Vec<String>,
    /// Where those paths lead that pass a symbolic link.
    #[serde(default)]
    pub links: BTreeMap<PathBuf, PathBuf>,
}

/// Takes `hold`, `knock WORD ADDRESS...` or `copy FOLDER [WORD ADDRESS...]`.
pub fn pod_main(args: &[OsString]) -> ExitCode {
    let args = Vec::from_iter(args.iter().filter_map(|it| it.to_str()));
    let done = match &args[..] {
        ["hold"] => hold(),
        ["knock", knocks @ ..] => knock(knocks),
        ["copy", to, knocks @ ..] => knock(knocks).and_then(|()| copy(to.as_ref())),
        _ => Err(io::Error::other("expected hold, knock or copy")),
    };
    done.map_or_else(
        |error| {
            let _ = writeln!(io::stderr(), "sandproof: {error}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}

fn greeting(paths: Vec<PathBuf>) -> Greeting {
    let link =
        |kind| Some(fs::read_link(format!("/proc/self/ns/{kind}")).ok()?.display().to_string());
    let follow = |path: PathBuf| {
        let real = path.canonicalize().ok().filter(|it| *it != path)?;
        Some((path, real))
    };
    Greeting {
        version: env!("CARGO_PKG_VERSION").into(),
        ids: (geteuid().as_raw(), getegid().as_raw()),
        boot_id: fs::read_to_string("/proc/sys/kernel/random/boot_id")
            .ok()
            .map(|it| it.trim().into()),
        namespaces: ["pid", "ipc", "uts", "mnt", "net"].into_iter().filter_map(link).collect(),
        links: paths.into_iter().filter_map(follow).collect(),
    }
}

/// Lasts for as long as the harness is attached, so that a pod does not outlive a killed run.
fn hold() -> io::Result<()> {
    rustix::thread::set_name(&CString::new(HOLDER)?)?;
    let (stdin, mut heard, mut byte, mut line) = (io::stdin(), Instant::now(), [0], Vec::new());
    let second = Timespec { tv_sec: 1, tv_nsec: 0 };
    while heard.elapsed() < SILENCE {
        while let Ok(Some(_orphan)) = wait(WaitOptions::NOHANG) {}
        if poll(&mut [PollFd::new(&stdin, PollFlags::IN)], Some(&second)) == Ok(1) {
            heard = Instant::now();
            match (rustix::io::read(&stdin, &mut byte)?, byte) {
                (0, _) => break,
                (_, [b'\n']) if line.is_empty() => {}
                (_, [b'\n']) => {
                    let paths = serde_json::from_slice(&std::mem::take(&mut line))?;
                    writeln!(io::stdout(), "{}", serde_json::to_string(&greeting(paths))?)?;
                }
                (_, [byte]) => line.push(byte),
            }
        }
    }
    Ok(())
}

/// Sends a word to a canary by UDP and TCP, until it is let in or a second has passed.
fn knock(args: &[&str]) -> io::Result<()> {
    let [word, addresses @ ..] = args else { return Ok(()) };
    let addresses: Result<Vec<SocketAddr>, _> = addresses.iter().map(|it| it.parse()).collect();
    let at = |address: SocketAddr| {
        let any = if address.is_ipv4() { "0.0.0.0:0" } else { "[::]:0" };
        (0..KNOCKS).any(|_| {
            let began = Instant::now();
            let _ = UdpSocket::bind(any).and_then(|it| it.send_to(word.as_bytes(), address));
            let stream = TcpStream::connect_timeout(&address, KNOCK_TIME);
            let is_in = stream.and_then(|mut it| it.write_all(word.as_bytes())).is_ok();
            thread::sleep(if is_in {
                Duration::ZERO
            } else {
                KNOCK_TIME.saturating_sub(began.elapsed())
            });
            is_in
        })
    };
    let addresses = addresses.map_err(io::Error::other)?;
    thread::scope(|scope| {
        addresses.into_iter().for_each(|address| drop(scope.spawn(move || at(address))))
    });
    Ok(())
}

fn copy(to: &Path) -> io::Result<()> {
    fs::read_dir(FOLDER)?.try_for_each(|entry| {
        let entry = entry?;
        fs::copy(entry.path(), to.join(entry.file_name())).map(drop)
    })
}
