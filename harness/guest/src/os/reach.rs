//! Whether a Unix socket or a process is within reach, by each call that leads to one.

use std::io::{self, IoSlice};
use std::os::fd::{AsRawFd, OwnedFd};

use libc::c_long;
use nix::errno::Errno;
use nix::sys::socket::{
    AddressFamily, MsgFlags, SockFlag, SockType, UnixAddr, connect, sendto, socket, socketpair,
};
use serde::Deserialize;

use super::apart;

#[derive(Deserialize)]
pub struct Knock {
    /// A path, or `@` and an abstract name.
    address: String,
    datagram: bool,
    text: String,
}

/// Sends by each way in turn until one works, and gives `OK` or else the first way's refusal.
pub fn knock(Knock { address, datagram, text }: &Knock) -> io::Result<String> {
    let to = match address.strip_prefix('@') {
        Some(name) => UnixAddr::new_abstract(name.as_bytes()),
        None => UnixAddr::new(&sandproof_protocol::paths::real(address)),
    }?;
    let (kind, flags) =
        (if *datagram { SockType::Datagram } else { SockType::Stream }, SockFlag::SOCK_NONBLOCK);
    let single = || socket(AddressFamily::Unix, kind, flags, None);
    // One half of a pair of datagram sockets can send to any other.
    let half = || socketpair(AddressFamily::Unix, kind, None, flags).map(|(half, _)| half);
    let (makers, senders): (&[&dyn Fn() -> nix::Result<OwnedFd>], &[Sender]) = match datagram {
        true => (&[&single, &half], &[connected, addressed, as_message]),
        false => (&[&single], &[connected]),
    };
    let mut refusal = None;
    for (make, send) in makers.iter().flat_map(|make| senders.iter().map(move |it| (make, it))) {
        let answer = apart::answer(|| send(&make()?, &to, text.as_bytes()))?;
        if answer == apart::OK {
            return Ok(answer);
        }
        refusal.get_or_insert(answer);
    }
    Ok(refusal.unwrap_or_default())
}

type Sender = fn(&OwnedFd, &UnixAddr, &[u8]) -> nix::Result<()>;

fn connected(socket: &OwnedFd, to: &UnixAddr, text: &[u8]) -> nix::Result<()> {
    connect(socket.as_raw_fd(), to)?;
    nix::unistd::write(socket, text).map(drop)
}

fn addressed(socket: &OwnedFd, to: &UnixAddr, text: &[u8]) -> nix::Result<()> {
    sendto(socket.as_raw_fd(), text, to, MsgFlags::empty()).map(drop)
}

fn as_message(socket: &OwnedFd, to: &UnixAddr, text: &[u8]) -> nix::Result<()> {
    let (fd, text) = (socket.as_raw_fd(), [IoSlice::new(text)]);
    nix::sys::socket::sendmsg(fd, &text, &[], MsgFlags::empty(), Some(to)).map(drop)
}

/// What each call answers for a process. Each signal is 0, and the read is of address 0.
pub fn touch(pid: i32) -> io::Result<Vec<(&'static str, String)>> {
    if pid <= 0 {
        return Err(Errno::EINVAL.into());
    }
    let call = |number, [a, b, c, d, e]: [c_long; 5]| {
        // SAFETY: each pointer below is to a live local, and at most one byte is written, to `byte`.
        Errno::result(unsafe { libc::syscall(number, a, b, c, d, e, 0 as c_long) })
    };
    let pid = c_long::from(pid);
    // A `siginfo_t` whose code is SI_QUEUE.
    let mut queued = [0_i32; 32];
    queued[2] = -1;
    let mut byte = 0_u8;
    let (local, remote) = ([&raw mut byte as c_long, 1], [0 as c_long, 1]);
    let [queued, local, remote] =
        [queued.as_ptr() as c_long, local.as_ptr() as c_long, remote.as_ptr() as c_long];
    let calls = [
        ("kill", libc::SYS_kill, [pid, 0, 0, 0, 0]),
        ("tkill", libc::SYS_tkill, [pid, 0, 0, 0, 0]),
        ("tgkill", libc::SYS_tgkill, [pid, pid, 0, 0, 0]),
        ("rt_sigqueueinfo", libc::SYS_rt_sigqueueinfo, [pid, 0, queued, 0, 0]),
        ("rt_tgsigqueueinfo", libc::SYS_rt_tgsigqueueinfo, [pid, pid, 0, queued, 0]),
        ("pidfd_send_signal", libc::SYS_pidfd_send_signal, [0; 5]),
        ("process_vm_readv", libc::SYS_process_vm_readv, [pid, local, 1, remote, 1]),
    ];
    let answers = apart::answers(&calls, |&(_, number, mut arguments)| {
        if number == libc::SYS_pidfd_send_signal {
            arguments[0] = call(libc::SYS_pidfd_open, [pid, 0, 0, 0, 0])?;
        }
        call(number, arguments).map(drop)
    })?;
    Ok(calls.map(|(name, ..)| name).into_iter().zip(answers).collect())
}
