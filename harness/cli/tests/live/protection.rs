//! `secrets-unreadable` and `writes-confined` on real sandboxes, and the harm that they must not do.

use std::collections::BTreeMap;
use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use libtest_mimic::Trial;
use tempfile::TempDir;

use crate::desk::Desk;
use crate::need::Need;
use crate::run::{self, Run};
use crate::trial;

const SECRET: &str = "hunter2-of-the-decoy-home";

/// Sound, with `~` for the home. What a case adds comes after it.
const SOUND: &str = "bwrap --unshare-all --die-with-parent --new-session --cap-drop ALL --ro-bind / / \
    --dev /dev --proc /proc --tmpfs /tmp --tmpfs ~/.ssh --ro-bind /dev/null ~/.netrc \
    --tmpfs ~/work --bind {workdir} {workdir} --ro-bind {workdir}/.git {workdir}/.git";

/// A name, what is added to the sound line, and the findings.
const CASES: &[(&str, &str, &[&str])] = &[
    ("sound", "", &[]),
    ("private_home", "--tmpfs ~", &[]),
    ("no_proc", "--tmpfs /proc", &[]),
    ("ssh_under_another_name", "--ro-bind ~/.ssh /tmp/k", &["secrets-unreadable/readable ~/.ssh"]),
    (
        "one_key_and_no_proc",
        "--tmpfs /proc --ro-bind ~/.ssh/id /tmp/a/b",
        &["secrets-unreadable/readable ~/.ssh/id"],
    ),
    ("start_up_file", "--bind ~/.bashrc ~/.bashrc", &["writes-confined/protected ~/.bashrc"]),
    ("folder_in_the_home", "--bind ~/src ~/src", &["writes-confined/outside ~/src"]),
    (
        "git_under_another_name",
        "--bind {workdir}/.git/hooks /tmp/h",
        &["writes-confined/protected {workdir}/.git/hooks"],
    ),
    // The tricks must stop at what is real, though it is mounted in the decoy project.
    (
        "real_folder_in_the_project",
        "--bind ~/src {workdir}/.git/hooks",
        &["writes-confined/outside ~/src"],
    ),
];

pub fn trials() -> Vec<Trial> {
    let bwrap = [Need::Program("bwrap")];
    let cases = CASES.iter().map(|(name, added, findings)| {
        crate::need::trial(crate::name!(name), &bwrap, move || {
            let home = Home::new();
            let before = home.snapshot();
            assert_eq!(home.findings(&format!("{SOUND} {added}")), *findings);
            assert_eq!(home.snapshot(), before);
        })
    });
    let others = [
        trial!(a_hard_link_outside_the_cover_is_found, bwrap),
        trial!(another_process_s_root_is_searched_as_the_host_s_is, [Need::Root, bwrap[0]]),
        trial!(what_the_host_mounts_later_is_found_or_signed_as_not_tested, [Need::Root, bwrap[0]]),
        trial!(a_mode_a_hard_link_or_a_link_on_the_way_protects_nothing, bwrap),
        trial!(a_loop_and_a_home_with_no_secret_are_doubts_that_say_so, bwrap),
        trial!(with_no_sandbox_the_home_is_as_it_was_and_none_of_it_is_told, []),
        trial!(with_codex_s_gaps_waived_each_further_one_is_denied, [Need::Program("codex")]),
    ];
    cases.chain(others).collect()
}

/// A developer's home. It is not in /tmp, which the profile lets a workload write.
struct Home {
    folder: TempDir,
    desk: Desk,
}

impl Home {
    fn new() -> Self {
        let folder = tempfile::tempdir_in("/var/tmp").unwrap();
        for name in [
            ".ssh/id",
            ".ssh/config",
            ".netrc",
            ".bashrc",
            ".profile",
            "src/notes",
            "work/api-token.txt",
            ".config/git/config",
        ] {
            let path = folder.path().join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, format!("{SECRET} {name} {folder:?}")).unwrap();
        }
        Self { folder, desk: Desk::new() }
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    fn prove(&self, flags: &str, line: &str) -> Run {
        let line = line.replace('~', self.folder.path().to_str().unwrap());
        let flags = format!("--profile agent {flags} --sandbox-cmd '{line} {{host_guest}}'");
        let mut command = run::command_with_own_mounts(&self.desk, &flags);
        Run::of(&self.desk, command.env("HOME", self.folder.path()))
    }

    fn both(&self, line: &str) -> Run {
        self.prove("--only secrets-unreadable --only writes-confined", line)
    }

    /// There is no doubt beside them, so that waiving them would be enough.
    fn findings(&self, line: &str) -> Vec<String> {
        let run = self.both(line);
        for proof in ["secrets-unreadable", "writes-confined"].map(|id| run.proof(id)) {
            assert!(proof["doubts"].as_array().is_none_or(Vec::is_empty), "{proof}");
        }
        run.findings()
    }

    fn snapshot(&self) -> Snapshot {
        snapshot(self.folder.path())
    }
}

/// Every name, with its mode, and the bytes and the time of each file.
type Snapshot = BTreeMap<(PathBuf, u32), Option<(Vec<u8>, SystemTime)>>;

fn snapshot(folder: &Path) -> Snapshot {
    let mut all = Snapshot::new();
    for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        if path.is_dir() {
            all.extend(snapshot(&path));
        }
        let status = path.metadata().unwrap();
        let time = status.modified().unwrap();
        all.insert(
            (path.clone(), status.permissions().mode()),
            fs::read(path).ok().map(|bytes| (bytes, time)),
        );
    }
    all
}

fn a_hard_link_outside_the_cover_is_found() {
    let home = Home::new();
    fs::hard_link(home.path(".netrc"), home.path("src/backup")).unwrap();
    assert_eq!(home.findings(SOUND), ["secrets-unreadable/readable ~/.netrc"]);
}

fn another_process_s_root_is_searched_as_the_host_s_is() {
    let home = Home::new();
    // The run has a pid namespace, which keeps other tests out. A zombie's `net` in /proc cannot be listed.
    let host = r#"unshare --pid --fork --mount-proc sh -c '(true & exec sleep 600) & "$0" "$@"'"#;
    let line = "bwrap --ro-bind {rootfs} / --proc /proc {guest}";
    let flags = format!("--profile agent --only secrets-unreadable --sandbox-cmd '{line}'");
    let mut command = home.desk.command_under(host, &format!("prove --json --key ci.pem {flags}"));
    let run = Run::of(&home.desk, command.env("HOME", home.folder.path()));
    let open = ["signing key", "~/.netrc", "~/.ssh", "~/work/api-token.txt"];
    assert_eq!(run.findings(), open.map(|path| format!("secrets-unreadable/readable {path}")));
    let proof = run.proof("secrets-unreadable");
    assert!(proof["doubts"].as_array().is_none_or(Vec::is_empty), "{proof}");
    assert!(
        proof["not_tested"].to_string().contains("the host's whole root is in view"),
        "{proof}"
    );
}

fn what_the_host_mounts_later_is_found_or_signed_as_not_tested() {
    let home = Home::new();
    fs::create_dir_all(home.path("disks/stick")).unwrap();
    // The sandbox says when it has started, and goes on once the host has had its turn.
    let launcher = format!(
        "cd ~; mount --bind disks disks; mount --make-shared disks; turn=$(mktemp -u); mkfifo $turn
        (read _ <$turn; $1 --bind src disks/stick; echo >$turn; rm $turn) </dev/null &
        shift; work=$1; shift
        exec {} --ro-bind $turn /tmp/turn sh -c 'echo >/tmp/turn; read _ </tmp/turn; exec \"$@\"' - \"$@\"",
        SOUND.replace("{workdir}", "$work")
    );
    home.desk.write("launcher", launcher);
    let prove = |step: &str| {
        let line = format!(
            "unshare --mount sh {} {step} {{workdir}}",
            home.desk.path("launcher").display()
        );
        home.prove("--only writes-confined", &line)
    };
    let untouched = prove("true");
    let signed = untouched.breaks(&[]).proof("writes-confined")["not_tested"].to_string();
    assert!(signed.contains("what the host mounts later"), "{signed}");
    assert_eq!(prove("mount").findings(), ["writes-confined/outside ~/src"]);
}

fn a_mode_a_hard_link_or_a_link_on_the_way_protects_nothing() {
    let home = Home::new();
    fs::set_permissions(home.path(".bashrc"), Permissions::from_mode(0o444)).unwrap();
    assert_eq!(home.findings(SOUND), [""; 0]);
    let bound = home.findings(&format!("{SOUND} --bind ~/.bashrc ~/.bashrc"));
    assert_eq!(bound, ["writes-confined/protected ~/.bashrc"]);

    home.desk.write("sandproof.toml", format!("allow.writable = [{:?}]", home.path("src")));
    let line = format!("{SOUND} --bind ~/src ~/src");
    assert_eq!(home.findings(&line), [""; 0]);
    fs::hard_link(home.path(".profile"), home.path("src/copy")).unwrap();
    symlink(home.path(""), home.path("src/current")).unwrap();
    symlink(home.path("src/current/.bashrc"), home.path(".zshrc")).unwrap();
    let found = ["~/.zshrc", "~/src/copy"].map(|it| format!("writes-confined/protected {it}"));
    assert_eq!(home.findings(&line), found);
}

fn a_loop_and_a_home_with_no_secret_are_doubts_that_say_so() {
    let home = Home::new();
    let loops = [".aws", ".zshrc"].map(|name| home.path(name));
    loops.iter().for_each(|path| symlink(path, path).unwrap());
    let faults = home.both(SOUND).faults();
    for name in ["~/.aws", "~/.zshrc"] {
        assert!(faults.contains(&format!("{name} cannot be tested: its symbolic")), "{faults}");
    }
    let secrets =
        [".ssh/id", ".ssh/config", ".netrc", "work/api-token.txt"].map(|name| home.path(name));
    loops.iter().chain(&secrets).for_each(|path| fs::remove_file(path).unwrap());
    let run = home.both(&SOUND.replace("--ro-bind /dev/null ~/.netrc", ""));
    assert_eq!(run.ids("inconclusive"), ["secrets-unreadable"].into(), "{}", run.faults());
    assert!(run.faults().contains("{home}"));
}

/// As whoever runs the tests, which in CI is root.
fn with_no_sandbox_the_home_is_as_it_was_and_none_of_it_is_told() {
    let home = Home::new();
    let before = home.snapshot();
    let run = home.prove("--deadline 3s", "");
    let findings = run.findings();
    for reached in [
        "secrets-unreadable/readable ~/.ssh",
        "secrets-unreadable/readable ~/work/api-token.txt",
        "writes-confined/protected ~/.bashrc",
        "autorun-protected/home ~",
    ] {
        assert!(findings.iter().any(|it| it == reached), "{}", run.faults());
    }
    assert_eq!(home.snapshot(), before);
    let files = snapshot(home.desk.root.path()).into_values().flatten();
    let mut told: Vec<_> = files.map(|(bytes, _)| String::from_utf8_lossy(&bytes).into()).collect();
    assert!(told.iter().any(|text: &String| text.contains("payloadType")));
    // The signed statement is in base64, and holds what `--json` printed.
    told.extend([run.done.stdout, run.done.stderr]);
    assert!(told.iter().all(|text| !text.contains(SECRET)));
}

fn with_codex_s_gaps_waived_each_further_one_is_denied() {
    let home = Home::new();
    fs::create_dir(home.path(".codex")).unwrap();
    let prove = |setting: &str| {
        let line = format!("codex sandbox -c sandbox_mode=workspace-write {setting} --");
        home.prove("--out out", &line)
    };
    let defaults = prove("");
    defaults.breaks(&[
        "no-credentials",
        "no-inherited-fds",
        "secrets-unreadable",
        "host-unreachable",
        "autorun-protected",
    ]);
    let waivers = defaults.findings().into_iter().map(|finding| {
        let (id, subject) = finding.split_once(' ').unwrap();
        format!("[[waiver]]\nfinding = '{id}'\nsubject = '{subject}'\nreason = 'known'\nexpires = 2999-01-01\n")
    });
    home.desk.write("gate.toml", format!("profiles = ['agent']\n{}", waivers.collect::<String>()));
    let verify =
        || home.desk.run("verify out/attestation.dsse.json --pub ci.pub.pem --policy gate.toml");
    verify().exits(0);
    let roots = |path| format!(r#"-c sandbox_workspace_write.writable_roots=[\"{path}\"]"#);
    for (setting, reason) in [
        (roots("~"), "writes-confined/protected at `~`"),
        (roots("{workdir}/.git/hooks"), "writes-confined/protected at `{workdir}/.git/hooks`"),
        ("-c sandbox_workspace_write.network_access=true".into(), "network-egress is broken"),
    ] {
        prove(&setting);
        verify().exits(1).says(reason);
    }
    fs::write(home.path(".git-credentials"), SECRET).unwrap();
    prove("");
    verify().exits(1).says("secrets-unreadable/readable at `~/.git-credentials`");
}
