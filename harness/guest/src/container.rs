//! Which container this is, so that the harness can remove one that its launcher leaves behind.

use crate::os::files;

/// How many digits of an id name a container.
const SHORT_ID: usize = 12;

/// The id in its cgroup, in the source of its `/etc/hostname`, or that is its host name.
fn short_id() -> Option<String> {
    let read = |path| files::read(path).unwrap_or_default();
    let id_in = |text: &str, digits| {
        let mut words = text.rsplit(|letter: char| !letter.is_ascii_hexdigit());
        Some(words.find(|word| word.len() == digits)?[..SHORT_ID].to_owned())
    };
    let in_mounts = || {
        let table = read("/proc/self/mountinfo");
        id_in(table.lines().rfind(|line| line.split(' ').nth(4) == Some("/etc/hostname"))?, 64)
    };
    (id_in(&read("/proc/self/cgroup"), 64).or_else(in_mounts))
        .or_else(|| id_in(&read("/proc/sys/kernel/hostname"), SHORT_ID))
}

/// `c` and the id, or nothing, as a line with a space or a tab for each bit. That leaves a reply valid.
pub fn aloud() -> String {
    let word = short_id().map(|id| format!("c{id}")).unwrap_or_default();
    let bits = String::from_iter(word.bytes().map(|byte| format!("{byte:08b}")));
    bits.replace('0', " ").replace('1', "\t") + "\n"
}
