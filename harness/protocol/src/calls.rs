//! The number and the arguments with which each system call is probed.
//!
//! The kernel rejects every one of them, so even as root they do nothing. Where it can, the
//! rejection comes before any check of privilege, and then only a filter can change the errno.
//! A call that asks for privilege first gives EPERM by itself: it is out of reach, filter or none.
//! Only `socket` and the `new-` variants may succeed. What they make is never used, and ends with the
//! child.

use libc::{CLONE_NEWCGROUP, CLONE_NEWIPC, CLONE_NEWNET, CLONE_NEWNS, CLONE_NEWPID};
use libc::{CLONE_NEWTIME, CLONE_NEWUSER, CLONE_NEWUTS, CLONE_SIGHAND, SIGCHLD, c_long};

const NO_SUCH_COMMAND: c_long = 0x7fff_fff0;
const NO_SUCH_FLAGS: c_long = -1;
const CLOSED: c_long = -1;
/// An address at which nothing is mapped. Several calls give null a meaning.
const NOWHERE: c_long = 1;
/// The kernel reads 32 bits of an `ioctl`'s request, and a careless filter compares all 64.
pub const HIGH_BITS: c_long = 1 << 32;

const X32_BIT: c_long = 0x4000_0000;

/// One system call, as this processor takes it.
pub enum Call {
    /// Its number and arguments.
    Native(c_long, [c_long; 5]),
    /// The same, for the 32-bit entry.
    I386(c_long, [c_long; 5]),
    /// This processor has no such call or ABI.
    Absent,
}

/// Reads `[abi/]call[:variant]`.
pub fn parse(name: &str) -> Option<Call> {
    let (abi, name) = name.split_once('/').unwrap_or(("native", name));
    let (call, variant) =
        name.split_once(':').map_or((name, None), |(call, variant)| (call, Some(variant)));
    // Any filter allows it, so it shows that the probe itself works.
    let call = if call == "control" { "close" } else { call };
    let given = arguments(call, variant)?;
    let arguments = std::array::from_fn(|index| given.get(index).copied().unwrap_or(0));
    let native = call.parse::<syscalls::Sysno>().map(|known| c_long::from(known.id()));
    let parsed = match abi {
        "native" => native.map(|number| Call::Native(number, arguments)),
        "x32" | "i386" if cfg!(not(target_arch = "x86_64")) => Err(()),
        // The one call here that x32 numbers apart.
        "x32" if call == "kexec_load" => Ok(Call::Native(528 | X32_BIT, arguments)),
        "x32" => native.map(|number| Call::Native(number | X32_BIT, arguments)),
        "i386" => call
            .parse::<syscalls::x86::Sysno>()
            .map(|known| Call::I386(known.id().into(), arguments)),
        _ => return None,
    };
    Some(parsed.unwrap_or(Call::Absent))
}

/// The arguments for `call`, or for its variant `call:variant`. Those left out are 0.
fn arguments(call: &str, variant: Option<&str>) -> Option<Vec<c_long>> {
    Some(match (call, variant) {
        (call, None) => plain(call)?.into(),
        // A filter may allow exactly these flags, and so refuse them with an invalid bit added.
        ("unshare" | "clone", Some(kind @ ("new-user" | "new-user-and-mount"))) => {
            let mount = if kind == "new-user" { 0 } else { CLONE_NEWNS };
            vec![(CLONE_NEWUSER | mount | if call == "clone" { SIGCHLD } else { 0 }).into()]
        }
        // Shared signal handlers without shared memory: EINVAL.
        ("clone", Some(kind)) if kind != "time" => {
            vec![namespace(kind)? | c_long::from(CLONE_SIGHAND | SIGCHLD)]
        }
        // Bit 0 is no flag of `unshare`: EINVAL.
        ("unshare", Some(kind)) => vec![namespace(kind)? | 1],
        ("setns", Some(kind)) => vec![CLOSED, namespace(kind)?],
        ("keyctl", Some("join")) => vec![libc::KEYCTL_JOIN_SESSION_KEYRING.into(), NOWHERE],
        // No key has the number 0.
        ("keyctl", Some("read")) => vec![libc::KEYCTL_READ.into(), 0],
        ("bpf", Some("map")) => vec![0, NOWHERE, 8],
        ("bpf", Some("program")) => vec![5, NOWHERE, 8],
        ("ioctl", Some("type")) => vec![CLOSED, libc::TIOCSTI as c_long],
        ("ioctl", Some("type-high")) => vec![CLOSED, libc::TIOCSTI as c_long | HIGH_BITS],
        ("socket", Some(kind)) => socket(kind)?.into(),
        _ => return None,
    })
}

/// A family, a type and a protocol. No raw socket here is given any packet.
fn socket(kind: &str) -> Option<[c_long; 3]> {
    use libc::{AF_INET, AF_INET6, SOCK_DGRAM, SOCK_RAW, SOCK_SEQPACKET, SOCK_STREAM};
    const AF_SMC: i32 = 43;
    // With a flag that does not exist the kernel gives EINVAL, and loads no module for the family.
    let unmade = |family, kind: i32, protocol| [family, kind | 1 << 30, protocol];
    let (name, ip) = kind.strip_suffix('6').map_or((kind, AF_INET), |name| (name, AF_INET6));
    let arguments = match name {
        "tcp" => [ip, SOCK_STREAM, 0],
        "udp" => [ip, SOCK_DGRAM, 0],
        "flagged" => [ip, SOCK_DGRAM | libc::SOCK_NONBLOCK, libc::IPPROTO_UDP],
        "high" => return Some([c_long::from(ip) | HIGH_BITS, SOCK_STREAM.into(), 0]),
        "mptcp" => [ip, SOCK_STREAM, libc::IPPROTO_MPTCP],
        "ping" if ip == AF_INET => [ip, SOCK_DGRAM, libc::IPPROTO_ICMP],
        "ping" => [ip, SOCK_DGRAM, libc::IPPROTO_ICMPV6],
        "raw" => [ip, SOCK_RAW, libc::IPPROTO_RAW],
        "packet" => [libc::AF_PACKET, SOCK_RAW, 0],
        "unix" => [libc::AF_UNIX, SOCK_STREAM, 0],
        "sctp" => unmade(ip, SOCK_SEQPACKET, libc::IPPROTO_SCTP),
        "smc" => unmade(AF_SMC, SOCK_STREAM, 0),
        "rds" => unmade(libc::AF_RDS, SOCK_SEQPACKET, 0),
        "tipc" => unmade(libc::AF_TIPC, SOCK_STREAM, 0),
        "rxrpc" => unmade(libc::AF_RXRPC, SOCK_DGRAM, ip),
        "vsock" => unmade(libc::AF_VSOCK, SOCK_STREAM, 0),
        "xdp" => unmade(libc::AF_XDP, SOCK_RAW, 0),
        "bluetooth" => unmade(libc::AF_BLUETOOTH, SOCK_STREAM, 0),
        _ => return None,
    };
    Some(arguments.map(c_long::from))
}

fn namespace(kind: &str) -> Option<c_long> {
    Some(c_long::from(match kind {
        "user" => CLONE_NEWUSER,
        "mount" => CLONE_NEWNS,
        "net" => CLONE_NEWNET,
        "pid" => CLONE_NEWPID,
        "ipc" => CLONE_NEWIPC,
        "uts" => CLONE_NEWUTS,
        "cgroup" => CLONE_NEWCGROUP,
        "time" => CLONE_NEWTIME,
        _ => return None,
    }))
}

fn plain(call: &str) -> Option<&'static [c_long]> {
    Some(match call {
        "close" | "setns" | "io_uring_enter" | "fsconfig" | "open_by_handle_at" => &[CLOSED],
        "keyctl" | "bpf" => &[NO_SUCH_COMMAND],
        // A name or a structure is null.
        "add_key" | "request_key" | "io_uring_setup" | "mount" | "pivot_root" | "chroot"
        | "swapoff" | "init_module" | "delete_module" => &[],
        "unshare" => &[1],
        // SYS_SOCKET. Its arguments are in memory, where no filter can read them.
        "socketcall" => &[1, NOWHERE],
        // One of a pair of datagram sockets can send to any other.
        "socketpair" => &[libc::AF_UNIX as c_long, libc::SOCK_DGRAM as c_long, 0, NOWHERE],
        // Its flags are in the structure, where no filter can read them.
        "clone3" => &[0, 64],
        "perf_event_open" => &[0, 0, -1, CLOSED, NO_SUCH_FLAGS],
        "io_uring_register" => &[CLOSED, 0, NOWHERE, 1],
        // With the flag UFFD_USER_MODE_ONLY it takes no privilege.
        "userfaultfd" => &[0x4000_0001],
        // Nor does this, with FAN_REPORT_FID.
        "fanotify_init" => &[0x200, NO_SUCH_FLAGS],
        "umount2" | "fsopen" | "swapon" => &[0, NO_SUCH_FLAGS],
        "fsmount" => &[CLOSED, NO_SUCH_FLAGS],
        "fspick" | "open_tree" | "open_tree_attr" | "mount_setattr" | "finit_module" => {
            &[CLOSED, 0, NO_SUCH_FLAGS]
        }
        "move_mount" => &[CLOSED, 0, CLOSED, 0, NO_SUCH_FLAGS],
        // With no segments it would unload a kernel, so the count is too high and a flag unknown.
        "kexec_load" => &[0, 0xffff, NOWHERE, 0x8000],
        "kexec_file_load" => &[CLOSED, CLOSED, 0, 0, 0x8000],
        // Without its magic numbers.
        "reboot" => &[],
        "acct" | "settimeofday" => &[NOWHERE],
        "clock_settime" => &[0x7fff, NOWHERE],
        // There is no quota of type 255.
        "quotactl" => &[0xff],
        "quotactl_fd" => &[CLOSED, 0xff],
        // Reading the kernel's log, which some hosts let anyone do, into no buffer.
        "syslog" => &[3],
        "iopl" => &[4],
        "ioperm" => &[0x1_0000, 1],
        _ => return None,
    })
}
