//! The process that keeps the outside's network namespace, and a private network's. It makes sockets in
//! them for the harness, and outlives a harness that is killed for as long as a probe can still send.

use std::fs::{self, File};
use std::io::{self, IoSlice, Read, Write};
use std::mem::MaybeUninit;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, bail};
use nix::sched::{CloneFlags, setns, unshare};
use rustix::mount::{MountFlags, MountPropagationFlags, mount_bind, mount_change, mount_remount};
use rustix::net::{SendAncillaryBuffer, SendAncillaryMessage, SendFlags, sendmsg};
use serde::{Deserialize, Serialize};
use socket2::Socket;

use super::layout::RESOLVER;
use super::sides::{FAR, GOODBYE};
use super::wiring::{self, HOST_END, PRIVATE_END, Wiring};

/// The first argument with which the binary must call [`holder_main`].
pub const HOLDER_ARGUMENT: &str = "__outside";

/// The longest that a probe sends for.
pub(crate) const SENDING_TIME: Duration = Duration::from_secs(15);

/// What its sandbox may take to start, on top of that.
const STARTING_TIME: Duration = Duration::from_secs(5);

#[derive(Serialize, Deserialize)]
pub(super) struct Order {
    /// For a private network, a folder for the files that it has in place of the host's.
    pub private: Option<PathBuf>,
    /// Those of the outside, but for the private ones.
    pub addresses: Vec<IpAddr>,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Opening {
    Open {
        private: Vec<IpAddr>,
        has_ipv6: bool,
    },
    /// Another run has the host's link.
    Taken,
    NotRoot,
    Failed(String),
}

/// Takes its order as an argument, and requests from the socket on its stdin.
pub fn holder_main() -> ExitCode {
    let hold = || {
        let order = serde_json::from_str(&std::env::args().nth(2).unwrap_or_default())?;
        // No second thread: a process with one cannot enter a user namespace.
        tokio::runtime::Builder::new_current_thread().enable_io().build()?.block_on(hold(&order))
    };
    hold().unwrap_or_else(|error| tell(&Opening::Failed(format!("{error:#}"))));
    ExitCode::SUCCESS
}

fn tell(opening: &Opening) {
    // A harness that has gone needs no answer.
    let _ = writeln!(io::stdout(), "{}", serde_json::json!(opening));
}

fn own_network() -> io::Result<File> {
    File::open("/proc/self/ns/net")
}

async fn hold(order: &Order) -> anyhow::Result<()> {
    if let Some(folder) = &order.private {
        become_private_host(folder)?;
    }
    let (near_network, near) = (own_network()?, Wiring::here()?);
    if unshare(CloneFlags::CLONE_NEWNET).is_err() {
        tell(&Opening::NotRoot);
        return Ok(());
    }
    let (far_network, far) = (own_network()?, Wiring::here()?);
    setns(&near_network, CloneFlags::CLONE_NEWNET)?;
    if !far.link_to(near_network.as_fd()).await? {
        tell(&Opening::Taken);
        return Ok(());
    }
    let served = async {
        tell(&wire(order, &near, &far).await?);
        if serve(&near_network, &far_network).is_err() {
            std::thread::sleep(SENDING_TIME + STARTING_TIME);
        }
        anyhow::Ok(())
    };
    let served = served.await;
    // It would go with the namespace too, but only some time later.
    served.and(far.unlink().await)
}

/// Moves to mounts of its own, and to more namespaces, as the same user. `what` names in an error what needs that.
pub(crate) fn set_apart(more: CloneFlags, what: &str) -> anyhow::Result<()> {
    let apart = more | CloneFlags::CLONE_NEWNS;
    if unshare(apart).is_err() {
        let (uid, gid) = (nix::unistd::geteuid(), nix::unistd::getegid());
        let as_itself = || {
            unshare(apart | CloneFlags::CLONE_NEWUSER)?;
            fs::write("/proc/self/setgroups", "deny")?;
            fs::write("/proc/self/uid_map", format!("{uid} {uid} 1"))?;
            fs::write("/proc/self/gid_map", format!("{gid} {gid} 1"))
        };
        as_itself().map_err(|error| {
            anyhow::anyhow!(
                "{what} needs a user namespace, and this host refuses one: {error}. Allow them (sysctl \
                 user.max_user_namespaces, and on Ubuntu kernel.apparmor_restrict_unprivileged_userns=0), or run as root"
            )
        })?;
    }
    mount_change("/", MountPropagationFlags::DOWNSTREAM | MountPropagationFlags::REC)
        .with_context(|| format!("{what} needs mounts of its own"))
}

/// A user namespace must keep the flags that a mount has.
pub(crate) fn make_read_only(mount: &Path, more: MountFlags) -> io::Result<()> {
    let flags = MountFlags::BIND | MountFlags::RDONLY | MountFlags::NOSUID | MountFlags::NODEV;
    Ok(mount_remount(mount, flags | more, "")?)
}

/// Moves to a network that has nothing yet, and to mounts in which the outside's resolver is the only one.
fn become_private_host(folder: &Path) -> anyhow::Result<()> {
    set_apart(CloneFlags::CLONE_NEWNET, "a private network")?;
    cover(folder, "resolv.conf", &format!("nameserver {RESOLVER}\n"))?;
    // That module asks the host's own resolver, over a Unix socket.
    let switch = fs::read_to_string("/etc/nsswitch.conf").unwrap_or_default();
    let asks_the_host = |line: &str| line.starts_with("hosts:") && line.contains("resolve");
    if switch.lines().any(asks_the_host) {
        let lines =
            switch.lines().map(|line| if asks_the_host(line) { "hosts: files dns" } else { line });
        cover(folder, "nsswitch.conf", &(Vec::from_iter(lines).join("\n") + "\n"))?;
    }
    Ok(())
}

/// Puts a read-only file over that of this name in `/etc`.
fn cover(folder: &Path, name: &str, text: &str) -> anyhow::Result<()> {
    let (own, theirs) = (folder.join(name), Path::new("/etc").join(name));
    let mount = || {
        fs::write(&own, text)?;
        fs::set_permissions(&own, std::os::unix::fs::PermissionsExt::from_mode(0o444))?;
        mount_bind(&own, &theirs)?;
        make_read_only(&theirs, MountFlags::NOEXEC)
    };
    mount().with_context(|| format!("cannot give a private network its own {}", theirs.display()))
}

async fn wire(order: &Order, near: &Wiring, far: &Wiring) -> anyhow::Result<Opening> {
    let routes = near.routes().await?;
    for address in order.addresses.iter().chain(&HOST_END) {
        if let Some(route) = routes.iter().find(|route| route.contains(address)) {
            bail!(
                "the outside needs the address {address}, and this host already uses {route}. Free it, or \
                 set [network] outside to \"private\" or to the URL of a `sandproof canary`"
            );
        }
    }
    let private = wiring::private_addresses(&routes);
    far.raise_loopback().await?;
    far.raise_link().await?;
    near.raise_link().await?;
    let family = async |is_ipv4: bool| {
        let (number, any) = if is_ipv4 {
            (0, IpAddr::from(Ipv4Addr::UNSPECIFIED))
        } else {
            (1, Ipv6Addr::UNSPECIFIED.into())
        };
        let addresses = crate::words::distinct(
            order.addresses.iter().chain(&private).filter(|it| it.is_ipv4() == is_ipv4),
        );
        for address in &addresses {
            far.add_address(**address, None).await?;
        }
        far.add_route(any, None).await?;
        if order.private.is_some() {
            let (own, gateway, prefix) = PRIVATE_END[number];
            far.add_address(gateway, None).await?;
            near.add_address(own, Some(prefix)).await?;
            return near.add_route(any, Some(gateway)).await;
        }
        near.add_address(HOST_END[number], None).await?;
        for address in addresses {
            near.add_route(*address, None).await?;
        }
        Ok(())
    };
    if order.private.is_some() {
        near.raise_loopback().await?;
    }
    family(true).await?;
    let has_ipv6 = family(false).await.is_ok();
    Ok(Opening::Open { private: private.clone(), has_ipv6 })
}

/// Makes sockets until the harness says goodbye. Fails if it goes without.
fn serve(near: &File, far: &File) -> io::Result<()> {
    let mut harness = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    loop {
        let mut request = [0; 4];
        harness.read_exact(&mut request)?;
        let [side, arguments @ ..] = request;
        if side == GOODBYE {
            return Ok(());
        }
        let [domain, kind, protocol] = arguments.map(i32::from);
        setns(if side == FAR { far } else { near }, CloneFlags::CLONE_NEWNET)?;
        let socket = Socket::new(domain.into(), kind.into(), Some(protocol.into()));
        setns(near, CloneFlags::CLONE_NEWNET)?;
        let errno = socket.as_ref().err().and_then(io::Error::raw_os_error).unwrap_or(0) as u8;
        let (made, mut space) = (
            Vec::from_iter(socket.iter().map(AsFd::as_fd)),
            [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))],
        );
        let mut passed = SendAncillaryBuffer::new(&mut space);
        passed.push(SendAncillaryMessage::ScmRights(&made));
        sendmsg(&harness, &[IoSlice::new(&[errno])], &mut passed, SendFlags::NOSIGNAL)?;
    }
}
