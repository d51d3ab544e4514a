//! The open descriptors and the terminal of a process.

use std::collections::BTreeMap;
use std::fs;

use procfs::process::Process;
use rustix::fs::OFlags;

use super::seen::Seen;

/// Each descriptor, and whether this word is in the name of what it has open.
pub(crate) fn open(pid: i32, word: &str) -> Seen<BTreeMap<u32, bool>> {
    let one = |entry: fs::DirEntry| -> anyhow::Result<_> {
        let has_word = fs::read_link(entry.path())?.to_string_lossy().contains(word);
        Ok((entry.file_name().to_string_lossy().parse()?, has_word))
    };
    let all = || -> anyhow::Result<_> {
        fs::read_dir(format!("/proc/{pid}/fd"))?.map(|entry| one(entry?)).collect()
    };
    Seen::of("its descriptors", all())
}

/// Whether a program that the process starts gets this descriptor, unless it is closed first.
pub(crate) fn is_passed_on(pid: i32, descriptor: u32) -> Seen<bool> {
    let path = format!("/proc/{pid}/fdinfo/{descriptor}");
    let bits = Seen::text(&path).and_then(|info| {
        let flags = info.lines().find_map(|line| line.strip_prefix("flags:"));
        Seen::of(path, u32::from_str_radix(flags.unwrap_or_default().trim(), 8))
    });
    bits.map(|bits| !OFlags::from_bits_retain(bits).contains(OFlags::CLOEXEC))
}

/// The device of its controlling terminal.
pub(crate) fn terminal(pid: i32) -> Seen<u64> {
    let stat = Process::new(pid).and_then(|process| process.stat());
    Seen::of("the launcher's terminal", stat.map(|stat| stat.tty_nr.cast_unsigned().into()))
}

/// A path by which a process on this kernel may reach that terminal.
pub(crate) fn terminal_path(pid: i32) -> String {
    format!("/proc/{pid}/root/dev/tty")
}
