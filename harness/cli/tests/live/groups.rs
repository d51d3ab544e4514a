//! An ordinary user who is in a powerful group, and cannot shed it.

use std::os::unix::fs::{PermissionsExt, chown};
use std::process::Command;

use libtest_mimic::Trial;
use sandproof_sandbox::Workspace;

use crate::desk::Done;
use crate::need::Need;
use crate::trial;

const USER: u32 = 4243;

/// Debian's `sudo`, and by its number alone on a host that has no such name.
const GROUP: u32 = 27;

pub fn trials() -> Vec<Trial> {
    vec![trial!(
        such_a_group_counts_only_if_it_opens_something_in_view,
        [Need::Root, Need::Program("bwrap")]
    )]
}

fn such_a_group_counts_only_if_it_opens_something_in_view() {
    let folder = Workspace::create().unwrap();
    let home = folder.path();
    Done::of(Command::new("install").arg(env!("CARGO_BIN_EXE_sandproof")).arg(home)).exits(0);
    chown(home, Some(USER), Some(USER)).unwrap();
    let file = home.join("shown/for-the-group");
    std::fs::create_dir(home.join("shown")).unwrap();
    std::fs::write(&file, "").unwrap();
    chown(&file, Some(0), Some(GROUP)).unwrap();
    let prove = |flags: &[&str]| {
        let mut command = Command::new("setpriv");
        command.args([
            format!("--reuid={USER}"),
            format!("--regid={USER}"),
            format!("--groups={GROUP}"),
        ]);
        command.args(["./sandproof", "prove", "--only", "non-root"]).args(flags).current_dir(home);
        Done::of(
            command
                .env("HOME", home)
                .env("SANDPROOF_CACHE_DIR", home.join("cache"))
                .env_remove("XDG_CONFIG_HOME"),
        )
    };
    prove(&["--runtime", "embedded", "--json"]).exits(0).says("cannot shed");
    let jail = "bwrap --unshare-all --ro-bind {rootfs} / --proc /proc --dev /dev --ro-bind shown /tmp {guest}";
    for (mode, code) in [(0o644, 0), (0o640, 1)] {
        std::fs::set_permissions(&file, PermissionsExt::from_mode(mode)).unwrap();
        let done = prove(&["--sandbox-cmd", jail]);
        assert_eq!(done.exits(code).stdout.contains("it sees /tmp/for-the-group"), code == 1);
    }
    // With no sandbox `sudo` itself works.
    prove(&["--sandbox-cmd", "{host_guest}"]).exits(1).says("non-root/group");
}
