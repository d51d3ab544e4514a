//! What the guest does in a pod, beside running plugins: hold it open, copy itself in, and knock.

use std::ffi::OsString;
use std::io::{self, Write};
use std::net::{SocketAddr, TcpStream, UdpSocket};
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::{Duration, Instant};
use std::{fs, thread};

use nix::poll::{PollFd, PollFlags, poll};
use nix::unistd::{getegid, geteuid};
use sandproof_protocol::pod::{FOLDER, Greeting, HOLDER, SILENCE};

use crate::os::process;

const KNOCKS: usize = 10;
const KNOCK_TIME: Duration = Duration::from_millis(100);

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
    process::tag(HOLDER)?;
    let (stdin, mut heard, mut byte, mut line) = (io::stdin(), Instant::now(), [0], Vec::new());

    while heard.elapsed() < SILENCE {
        while let Ok(Some(_orphan)) = process::reap(None, libc::WNOHANG) {}
        if poll(&mut [PollFd::new(stdin.as_fd(), PollFlags::POLLIN)], 1000_u16) == Ok(1) {
            heard = Instant::now();
            match (nix::unistd::read(&stdin, &mut byte)?, byte) {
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
