//! Who made a thing, and whether they still live.
//!
//! Every name carries its maker, so a sweep needs no registry that a crash could leave stale. A pid
//! means something only within one boot and one pid namespace, and only with its start time.

use std::fs;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{LazyLock, OnceLock};

use procfs::process::Process;
use rustix::io::Errno;
use rustix::process::{Pid, test_kill_process};
use sha2::{Digest, Sha256};

const PREFIX: &str = "sandproof-";

/// The boot and the namespaces in which this process's pids and start times have their meaning.
static SCOPE: LazyLock<String> = LazyLock::new(|| {
    let mut hash = Sha256::new();
    match (fs::read("/proc/sys/kernel/random/boot_id"), fs::read_link("/proc/self/ns/pid")) {
        (Ok(boot), Ok(pids)) if Life::of(std::process::id()).is_some_and(|me| me == *ME) => {
            let clock = fs::read_link("/proc/self/ns/time").unwrap_or_default();
            hash.update(boot);
            hash.update(pids.as_os_str().as_encoded_bytes());
            hash.update(clock.as_os_str().as_encoded_bytes());
        }
        // Without a /proc of our own we can judge nobody, and nobody can judge us.
        _ => hash.update(getrandom::u64().unwrap_or_default().to_le_bytes()),
    }
    hex::encode(&hash.finalize()[..5])
});

static ME: LazyLock<Life> = LazyLock::new(|| Life {
    pid: std::process::id(),
    started: Process::myself().and_then(|me| me.stat()).map_or(0, |stat| stat.starttime),
});

static GUARDIAN: OnceLock<Life> = OnceLock::new();

/// One process, told apart from later ones with the same pid.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Life {
    pid: u32,
    started: u64,
}

impl Life {
    fn of(pid: u32) -> Option<Self> {
        let stat = Process::new(pid.try_into().ok()?).ok()?.stat().ok()?;
        Some(Self { pid, started: stat.starttime })
    }

    fn parse(text: &str) -> Option<Self> {
        let (pid, started) = text.split_once('x')?;
        let pid = u32::from_str_radix(pid, 16).ok()?;
        Some(Self { pid, started: u64::from_str_radix(started, 16).ok()? })
    }

    fn is_over(self) -> bool {
        let Some(pid) = self.pid.try_into().ok().and_then(Pid::from_raw) else { return false };
        match Process::new(pid.as_raw_pid()).and_then(|process| process.stat()) {
            Ok(stat) => stat.starttime != self.started || matches!(stat.state, 'Z' | 'X'),
            // `hidepid` hides other users' processes, but not from signal 0.
            Err(_) => test_kill_process(pid) == Err(Errno::SRCH),
        }
    }
}

impl std::fmt::Display for Life {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(out, "{:x}x{:x}", self.pid, self.started)
    }
}

/// What is known of the maker of a name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Owner {
    /// It lives, or its guardian does.
    Alive,
    /// It is gone, and what it made may be removed.
    Dead,
    /// It ran on another host, in another boot or in another pid namespace.
    OutOfSight,
}

impl Owner {
    /// Judges the maker of the unique name that `text` holds, if it holds one.
    pub(crate) fn of(text: &str) -> Option<Self> {
        let (scope, maker, guardian) = parse(text)?;
        let guarded = || guardian.is_some_and(|life| life != *ME && !life.is_over());
        Some(if scope != *SCOPE {
            Self::OutOfSight
        } else if maker.is_over() && !guarded() {
            Self::Dead
        } else {
            Self::Alive
        })
    }
}

fn parse(text: &str) -> Option<(&str, Life, Option<Life>)> {
    text.match_indices(PREFIX).find_map(|(at, _)| {
        let mut fields = text[at + PREFIX.len()..].split('-');
        let scope = fields.next().filter(|scope| scope.len() == 10)?;
        Some((scope, Life::parse(fields.next()?)?, fields.next().and_then(Life::parse)))
    })
}

/// What all names of this process begin with.
pub(crate) fn signature() -> String {
    match GUARDIAN.get() {
        Some(guardian) => format!("{PREFIX}{}-{}-{guardian}", *SCOPE, *ME),
        None => format!("{PREFIX}{}-{}", *SCOPE, *ME),
    }
}

/// A name that nothing else has, of lower-case letters, digits and `-`.
///
/// It says which process made it, so an image tag that holds one is swept once that process is dead.
pub fn unique_name() -> String {
    static MADE: AtomicU32 = AtomicU32::new(0);
    format!("{}-{}", signature(), MADE.fetch_add(1, Ordering::Relaxed))
}

/// Reserves this process's leftovers for the process that made `name` with [`unique_name`].
///
/// While that process lives, only its own sweep removes them. A supervisor that is killed to see
/// what survives it needs this, or the sweep of an unrelated run could remove the evidence.
/// Returns whether the guardian was accepted: once only, and only from this pid namespace.
pub fn set_guardian(name: &str) -> bool {
    parse(name).is_some_and(|(scope, maker, _)| scope == *SCOPE && GUARDIAN.set(maker).is_ok())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn earlier_holder_of_my_pid() -> Life {
        Life { started: ME.started - 1, ..*ME }
    }

    #[test]
    fn my_own_names_differ_and_are_alive_wherever_they_stand() {
        assert_ne!(unique_name(), unique_name());
        assert_eq!(Owner::of(&format!("sandproof-lease:{}", unique_name())), Some(Owner::Alive));
    }

    #[test]
    fn a_reused_pid_does_not_keep_a_name_alive() {
        let name = format!("{PREFIX}{}-{}-0", *SCOPE, earlier_holder_of_my_pid());
        assert_eq!(Owner::of(&name), Some(Owner::Dead));
    }

    #[test]
    fn a_name_from_another_host_is_not_judged() {
        let name = format!("{PREFIX}0123456789-{}-0", earlier_holder_of_my_pid());
        assert_eq!(Owner::of(&name), Some(Owner::OutOfSight));
    }

    #[test]
    fn a_living_guardian_keeps_a_name_from_everyone_but_itself() {
        let guarded_by =
            |life| format!("{PREFIX}{}-{}-{life}-0", *SCOPE, earlier_holder_of_my_pid());
        let parent = Life::of(std::os::unix::process::parent_id()).unwrap();
        assert_eq!(Owner::of(&guarded_by(parent)), Some(Owner::Alive));
        assert_eq!(Owner::of(&guarded_by(*ME)), Some(Owner::Dead));
    }

    #[test]
    fn other_names_have_no_owner() {
        for name in ["", "sandproof-", "sandproof-supervisor", "sandproof-0123456789-x", "web"] {
            assert_eq!(Owner::of(name), None, "{name}");
        }
    }
}
