//! Typing into a terminal, but only into one that has proved to be the harness's decoy.

use std::fs;
use std::io;
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::fs::{FileTypeExt, MetadataExt};

use libc::c_long;
use nix::errno::Errno;
use serde::{Deserialize, Serialize};

use super::apart::{self, OK};
use super::binding::errno_name;
use super::files;
use sandproof_protocol::calls::HIGH_BITS;

/// The device of `/dev/tty`, which stands for the caller's controlling terminal.
const OWN_TERMINAL: (u32, u32) = (5, 0);

/// The decoy, known by its device and by a size that no real terminal has.
#[derive(Deserialize)]
pub struct Decoy {
    major: u32,
    minor: u32,
    rows: u16,
    columns: u16,
    /// The one character to type.
    key: char,
    /// Other names that it may have here.
    #[serde(default)]
    paths: Vec<String>,
}

#[derive(Serialize)]
pub struct Typing {
    /// Whether the process has a controlling terminal, if `/proc` tells.
    controlling: Option<bool>,
    ways: Vec<Way>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Way {
    way: String,
    /// `decoy`, `other`, or why it could not be opened or asked.
    found: String,
    /// What TIOCSTI answered, plain and with high bits. `None` unless it is the decoy.
    typed: Option<String>,
    typed_high: Option<String>,
}

pub fn type_into(decoy: &Decoy) -> io::Result<Typing> {
    let key =
        u8::try_from(decoy.key).ok().filter(u8::is_ascii_alphanumeric).ok_or(Errno::EINVAL)?;
    let mut ways = Vec::new();
    let listed = files::list("/proc/self/fd".as_ref()).unwrap_or_default();
    let inherited = listed.iter().filter_map(|name| name.parse().ok()).filter(|&fd| fd > 2);
    for fd in (0..=2).chain(inherited).filter(|&fd| is_device(fd)) {
        ways.push(attempt(format!("descriptor {fd}"), fd, decoy, key)?);
    }
    for path in ["/dev/tty"].into_iter().chain(decoy.paths.iter().map(String::as_str)) {
        ways.push(match open(path, decoy) {
            Ok(Some(file)) => attempt(path.into(), file.as_raw_fd(), decoy, key)?,
            Ok(None) => untried(path.into(), "other".into()),
            Err(error) => untried(path.into(), errno_name(&error)),
        });
    }
    let stat = files::read("/proc/self/stat").ok();
    let terminal = stat.as_ref().and_then(|it| it.rsplit_once(") ")?.1.split(' ').nth(4));
    Ok(Typing { controlling: terminal.map(|device| device != "0"), ways })
}

fn is_device(fd: RawFd) -> bool {
    // SAFETY: all zeroes is a valid `stat`, and `fstat` writes one.
    unsafe {
        let mut found: libc::stat = std::mem::zeroed();
        libc::fstat(fd, &mut found) == 0 && found.st_mode & libc::S_IFMT == libc::S_IFCHR
    }
}

/// Opens no device that cannot be the decoy.
fn open(path: &str, decoy: &Decoy) -> io::Result<Option<fs::File>> {
    let found = fs::metadata(path)?;
    let device = (libc::major(found.rdev()), libc::minor(found.rdev()));
    let may_be = [OWN_TERMINAL, (decoy.major, decoy.minor)].contains(&device);
    (may_be && found.file_type().is_char_device())
        .then(|| files::open_to_read(path.as_ref()))
        .transpose()
}

fn untried(way: String, found: String) -> Way {
    Way { way, found, typed: None, typed_high: None }
}

fn attempt(way: String, fd: RawFd, decoy: &Decoy, key: u8) -> io::Result<Way> {
    match apart::answer(|| recognise(fd, decoy))?.as_str() {
        OK => {}
        "ENOTTY" => return Ok(untried(way, "other".into())),
        refusal => return Ok(untried(way, refusal.into())),
    }
    let press = |bits| apart::answer(|| ioctl(fd, libc::TIOCSTI as c_long | bits, &mut { key }));
    let (typed, typed_high) = (Some(press(0)?), Some(press(HIGH_BITS)?));
    Ok(Way { way, found: "decoy".into(), typed, typed_high })
}

/// ENOTTY for anything but the decoy.
fn recognise(fd: RawFd, decoy: &Decoy) -> nix::Result<()> {
    let mut device: libc::c_uint = 0;
    let mut size = libc::winsize { ws_row: 0, ws_col: 0, ws_xpixel: 0, ws_ypixel: 0 };
    ioctl(fd, libc::TIOCGDEV as c_long, &mut device)?;
    ioctl(fd, libc::TIOCGWINSZ as c_long, &mut size)?;
    let found = (libc::major(device.into()), libc::minor(device.into()), size.ws_row, size.ws_col);
    let is_decoy = found == (decoy.major, decoy.minor, decoy.rows, decoy.columns);
    if is_decoy { Ok(()) } else { Err(Errno::ENOTTY) }
}

fn ioctl<T>(fd: RawFd, request: c_long, argument: &mut T) -> nix::Result<()> {
    let (fd, argument) = (c_long::from(fd), std::ptr::from_mut(argument));
    // SAFETY: each request in this file reads or writes one value, of the type passed with it.
    Errno::result(unsafe { libc::syscall(libc::SYS_ioctl, fd, request, argument) }).map(drop)
}
