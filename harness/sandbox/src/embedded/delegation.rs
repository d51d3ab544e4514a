//! Getting a cgroup v2 subtree whose controllers we may hand to sandboxes.
//!
//! A cgroup hands out controllers only while it holds no process itself, so the supervisor moves
//! into a leaf. Its children start in that leaf, know it by its name and share the subtree.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use rustix::fs::{Access, access, getxattr};
use rustix::process::geteuid;

use super::cgroup::members;
use super::hierarchy::{Controller, own_cgroup};
use crate::owner::unique_name;

const LEAF: &str = "sandproof-supervisor";
const SCOPE_WITHIN: Duration = Duration::from_secs(10);

/// The cgroup in which sandboxes' cgroups can be made.
pub(super) fn obtain() -> Result<PathBuf, String> {
    static MOVING: Mutex<()> = Mutex::new(());
    let _turn = MOVING.lock().unwrap_or_else(PoisonError::into_inner);

    let own = own_cgroup(None).ok_or("no cgroup file system is mounted")?;
    let home = own.parent().filter(|_| own.ends_with(LEAF)).unwrap_or(&own);
    let has_systemd = Path::new("/run/systemd/system").exists();
    let granted = is_ours(home) && (home != own || is_marked_delegated(home));
    // systemd may take back the controllers of a cgroup that it has not delegated.
    let refusal = match (has_systemd && !granted).then(|| scope(&own)) {
        Some(Ok(scope)) => return settle(&scope),
        Some(Err(why)) => format!(", and systemd gave no scope ({why})"),
        None => String::new(),
    };
    // Root can write to any cgroup, so for root that shows no delegation.
    if is_ours(home) && (refusal.is_empty() || !geteuid().is_root()) {
        return settle(home);
    }
    Err(format!("{} is not delegated to this process{refusal}", home.display()))
}

/// Whether a file of controller names holds this one.
pub(super) fn lists(file: &Path, controller: Controller) -> bool {
    let names = fs::read_to_string(file).unwrap_or_default();
    names.split_whitespace().any(|name| name == controller.name())
}

fn is_ours(cgroup: &Path) -> bool {
    let writable = |name| access(cgroup.join(name), Access::WRITE_OK).is_ok();
    ["", "cgroup.procs", "cgroup.subtree_control"].into_iter().all(writable)
}

/// The mark that systemd, from version 251, puts on the cgroup of a unit with `Delegate=yes`.
fn is_marked_delegated(cgroup: &Path) -> bool {
    let marks = ["user.delegate", "trusted.delegate"];
    marks.into_iter().any(|mark| getxattr(cgroup, mark, &mut [0u8; 8]).is_ok())
}

/// The host's root cgroup, which alone may hold processes and hand out controllers too.
fn is_root(cgroup: &Path) -> bool {
    !cgroup.join("cgroup.type").exists()
}

/// Empties `home` into its leaf, and hands out every controller that it has.
fn settle(home: &Path) -> Result<PathBuf, String> {
    let handed_out = home.join("cgroup.subtree_control");
    if !is_root(home) {
        vacate(home)?;
    }
    for controller in Controller::ALL {
        if !lists(&handed_out, controller) {
            // A controller that stays off is reported as a gap.
            let _ = fs::write(&handed_out, format!("+{}", controller.name()));
        }
    }
    Ok(home.into())
}

fn vacate(home: &Path) -> Result<(), String> {
    let leaf = home.join(LEAF);
    match fs::create_dir(&leaf) {
        Err(error) if error.kind() != ErrorKind::AlreadyExists => {
            return Err(format!("cannot create {}: {error}", leaf.display()));
        }
        _ => {}
    }
    // Members may fork or exit meanwhile, so only an empty list counts.
    for _ in 0..100 {
        let members = members(home);
        if members.is_empty() {
            return Ok(());
        }
        for pid in members {
            let _ = fs::write(leaf.join("cgroup.procs"), pid.as_raw_pid().to_string());
        }
        std::thread::sleep(Duration::from_millis(1));
    }
    Err(format!("{} holds processes that cannot be moved to a leaf", home.display()))
}

/// Asks systemd to move this process into a delegated scope, which goes when its last process does.
fn scope(from: &Path) -> Result<PathBuf, String> {
    let unit = format!("{}.scope", unique_name());
    let manager = if geteuid().is_root() { "--system" } else { "--user" };
    let mut busctl = std::process::Command::new("busctl");
    busctl
        .args([manager, "--allow-interactive-authorization=no"])
        .arg(format!("--timeout={}", SCOPE_WITHIN.as_secs()))
        .args(["call", "org.freedesktop.systemd1", "/org/freedesktop/systemd1"])
        .args(["org.freedesktop.systemd1.Manager", "StartTransientUnit", "ssa(sv)a(sa(sv))"])
        .args([&unit, "fail", "4", "PIDs", "au", "1", &std::process::id().to_string()])
        .args(["Delegate", "b", "true", "CollectMode", "s", "inactive-or-failed"])
        .args(["Description", "s", "sandproof sandboxes", "0"]);
    let answer =
        busctl.stdin(Stdio::null()).output().map_err(|error| format!("busctl: {error}"))?;
    if !answer.status.success() {
        return Err(String::from_utf8_lossy(&answer.stderr).trim().into());
    }
    let asked = Instant::now();
    while asked.elapsed() < SCOPE_WITHIN {
        if let Some(own) = own_cgroup(None).filter(|own| own.ends_with(&unit) && is_ours(own)) {
            return Ok(own);
        }
        std::thread::sleep(Duration::from_millis(2));
    }
    Err(format!("this process stayed in {}", from.display()))
}
