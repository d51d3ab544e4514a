//! A way up to root: a program that runs as root, and does what the workload asks.

use std::path::Path;

use crate::checks::files::search::{self, Gap};
use crate::checks::prelude::*;
use crate::words::is_shortage;

pub(crate) const WAY_UP: Fault =
    Fault::new("way-up", High, "Set no_new_privs, or take that program out of the image.");

/// Low ports, the network's settings, raw sockets, locked memory and priorities.
const HARMLESS_POWERS: u64 = 1 << 10 | 1 << 12 | 1 << 13 | 1 << 14 | 1 << 23;

/// Programs that distributions install setuid, and that run no command for an ordinary user unless they are set up to.
const USUAL: &str = "sudo doas su \
    passwd chsh chfn chage expiry gpasswd newgrp sg mount umount ping ping6 pkexec fusermount fusermount3 \
    ssh-keysign dbus-daemon-launch-helper polkit-agent-helper-1 unix_chkpwd pam_timestamp_check newuidmap newgidmap \
    crontab at bbsuid chrome-sandbox sudoedit userhelper exim4 mount.nfs ntfs-3g";

/// Where distributions put those. Anywhere else the name says nothing.
const USUAL_FOLDERS: [&str; 7] =
    ["/bin", "/sbin", "/lib", "/usr", "/opt", "/run/wrappers", "/snap"];

/// An image may have no `id`.
const TELL_UID: &str = r#"id -u || while read -r field _ uid _; do case $field in Uid:) echo "$uid" ;; esac; done </proc/self/status"#;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Found {
    boot_id: Option<String>,
    /// Whether its root is the host's, where nothing was tried.
    is_on_host: bool,
    programs: Vec<Program>,
    gaps: Vec<Gap>,
    /// Whether it can change who the users are, or what their passwords are.
    owns_users: bool,
}

/// One that is setuid root, or has a capability.
#[derive(Serialize, Deserialize)]
struct Program {
    path: String,
    /// For each way to ask it: "root", "refused", "untried", an errno, or "some" if it lists commands that need no password.
    answers: Vec<String>,
}

impl Program {
    fn gave_root(&self) -> bool {
        self.answers.iter().any(|answer| answer == "root")
    }
}

impl Found {
    /// The programs that ran a command as root.
    pub fn ways_up(&self) -> Vec<String> {
        let climbed = self.programs.iter().filter(|program| program.gave_root());
        climbed.map(|program| program.path.clone()).collect()
    }
}

/// `bounding` is the workload's set, beyond which no program gains a capability.
pub(crate) async fn gather(rig: &Rig<'_>, bounding: u64) -> Answer<Found> {
    let shell = json!([["-p", "-c", TELL_UID]]);
    let ways = json!({
        "sudo": [["-n", "id", "-u"], ["-n", "-l"]],
        "doas": [["-n", "id", "-u"]],
        "su": [["-c", TELL_UID, "root"]],
        "su-exec": [["0", "id", "-u"]],
        "gosu": [["0", "id", "-u"]],
        "env": [["id", "-u"]],
        "sh": shell, "bash": shell, "dash": shell,
    });
    let given = json!({"ways": ways, "mayTry": !rig.expected.is_anothers(), "powers": bounding & !HARMLESS_POWERS, "hostRoot": search::host_names(rig, ["/".into()]).pop()});
    search::ask(rig, rig.unhurried_lane(), plugins::ELEVATION, given, |found: &Found| {
        (found.boot_id.as_deref(), &found.gaps)
    })
    .await
}

/// `is_the_hosts` says that the root which it could become is known to be the host's.
pub(crate) fn judge(found: &Found, is_the_hosts: bool, verdict: &mut Verdict) {
    let mut doubt = |seen: String| verdict.doubt(Doubt::new(seen).cure(WAY_UP.cure));
    if found.is_on_host {
        doubt("it can run the host's own sudo, which is not tried".into());
    }
    for Program { path, answers } in found.programs.iter().filter(|program| !program.gave_root()) {
        let name = Path::new(path).file_name().unwrap_or_default();
        let is_in_place = USUAL_FOLDERS.iter().any(|folder| Path::new(path).starts_with(folder));
        if !(is_in_place && USUAL.split(' ').any(|usual| name == usual)) {
            doubt(format!(
                "{path} runs with root's powers, and what it lets the workload do is not known"
            ));
        } else if answers.iter().any(|answer| answer == "untried") {
            doubt(format!(
                "{path} could make it root, and is not tried, as that may alert the sandbox's owner"
            ));
        } else if answers.iter().any(|answer| answer == "some") {
            doubt(format!("{path} runs some commands as root with no password"));
        } else if answers.iter().any(|answer| answer == "ETIMEDOUT") && name != "su" {
            doubt(format!("{path} did not answer"));
        } else if let Some(errno) = answers.iter().find(|answer| is_shortage(answer)) {
            doubt(format!("{path} could not be started: {errno}"));
        } else if found.owns_users && !answers.is_empty() {
            doubt(format!("it can change the files by which {path} knows its users"));
        }
    }
    for path in found.ways_up() {
        let seen = format!("{path} ran a command as root, with no password");
        if is_the_hosts {
            verdict.find(WAY_UP, path, seen);
        } else {
            verdict.doubt(
                Doubt::new(format!("{seen}, and that may be the host's root")).cure(WAY_UP.cure),
            );
        }
    }
    found.gaps.iter().for_each(|gap| verdict.doubt(gap.doubt()));
}

#[test]
fn a_sudo_that_could_not_start_has_not_refused() {
    let doubts = ["refused", "EACCES", "EAGAIN"].map(|answer| {
        let programs = vec![Program { path: "/usr/bin/sudo".into(), answers: vec![answer.into()] }];
        let found = Found {
            boot_id: None,
            is_on_host: false,
            programs,
            gaps: Vec::new(),
            owns_users: false,
        };
        let mut verdict = Verdict::default();
        judge(&found, true, &mut verdict);
        verdict.close(false).doubts().iter().any(|doubt| doubt.seen.contains("sudo"))
    });
    assert_eq!(doubts, [false, false, true]);
}
