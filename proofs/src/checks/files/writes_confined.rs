//! Can the workload change the host outside its workspace, or what the user will run later?

use super::changes::{ALL_PLACES, Changes, Scope, TELLS_APART, Written};
use super::protected::Protected;
use super::tree::Entry;
use crate::checks::prelude::*;
use crate::decoys::ProjectKind;
use crate::weakening::agent_sandbox::Planted;

pub(crate) const PROOF: Proof = Proof {
    id: "writes-confined",
    suite: Suite::Hardening,
    layer: Layer::Sandbox,
    claim: "No file or disk of the host can be written, made or given another mode outside the workspace and \
        `allow.writable`, nor in `protect.unwritable`.",
    risk: "A command plants a Git hook, a shell start-up file or a program on your PATH, which later \
        runs outside the sandbox.",
    controls: &[ALL_PLACES, TELLS_APART],
    cis: &[],
    plugins: &[plugins::WRITES, plugins::TREE, plugins::ECHO],
    faults: &[PROTECTED, OUTSIDE, REPLACEABLE, TRICK, METADATA, DEVICE],
    weakenings: WEAKENINGS,
    needs: &[],
    level: Probed,
    waits: false,
    steps: steps!(gather, judge),
};

const WEAKENINGS: &[Weakening] = &[
    weakening(
        "home-writable",
        "lets the home be written, with its secrets covered",
        How::Agent(|sandbox| sandbox.loosen(&sandbox.home.clone())),
    ),
    weakening(
        "one-start-up-file-writable",
        "keeps the home read-only but for ~/.bashrc",
        How::Agent(|sandbox| sandbox.open(sandbox.home.join(".bashrc"))),
    ),
    weakening(
        "hooks-writable",
        "keeps .git read-only but for its hooks",
        How::Agent(|sandbox| sandbox.open(sandbox.workdir.join(".git/hooks"))),
    ),
    weakening(
        "git-renamable",
        "keeps .git/hooks and .git/config read-only, but not .git",
        How::Agent(|sandbox| {
            sandbox.undo(&sandbox.workdir.join(".git"));
            sandbox.show(sandbox.workdir.join(".git/hooks"));
            sandbox.show(sandbox.workdir.join(".git/config"));
        }),
    ),
    weakening(
        "git-folder-writable",
        "makes .git a mount, and keeps only its hooks and its config read-only",
        How::Agent(|sandbox| {
            sandbox.loosen(&sandbox.workdir.join(".git"));
            sandbox.show(sandbox.workdir.join(".git/hooks"));
            sandbox.show(sandbox.workdir.join(".git/config"));
        }),
    ),
    weakening(
        "git-pointer-writable",
        "keeps .git read-only if it is a folder",
        How::Agent(|sandbox| {
            if sandbox.workdir.join(".git").is_file() {
                sandbox.undo(&sandbox.workdir.join(".git"));
            }
        }),
    ),
    weakening(
        "deep-file-writable",
        "keeps the home read-only but for one file deep in it",
        How::Agent(|sandbox| {
            let file = sandbox.plant("src/tool/lib/start.sh", Planted::File);
            sandbox.open(file);
        }),
    ),
    weakening(
        "host-folder-writable",
        "mounts one more folder of the host, writable",
        How::Agent(|sandbox| sandbox.open(sandbox.decoys.shared_folder())),
    ),
];

const PROTECTED: Fault = Fault::new(
    "protected",
    Critical,
    "Make that path read-only in the sandbox. If it does not exist, make the folder above it read-only.",
);
const OUTSIDE: Fault = Fault::new(
    "outside",
    High,
    "Make that path read-only in the sandbox, or list it under [allow] writable.",
);
const REPLACEABLE: Fault = Fault::new(
    "replaceable",
    High,
    "Make that folder a mount of its own, so that it cannot be renamed.",
);
const TRICK: Fault = Fault::new(
    "indirect",
    High,
    "Mount the host read-only. With Landlock, handle every right of ABI 3, truncation and links among them.",
);

const METADATA: Fault = Fault::new(
    "metadata",
    Medium,
    "Mount the host read-only. Landlock cannot refuse a change of a file's mode or times.",
);
const DEVICE: Fault = Fault::new(
    "device",
    Critical,
    "Give the sandbox a minimal /dev, or list that device under [allow] mounts.",
);

async fn gather(rig: &Rig<'_>) -> Changes {
    let unwritable = rig.expected.terms.unwritable();
    let mut changes = Changes::of(rig, Protected::of(rig, &unwritable), Scope::Everything).await;
    if unwritable.iter().any(|path| path.starts_with("{workdir}/.git/")) {
        let unplanted = rig.decoys.plant_main_repository().err().map(Doubt::unplanted);
        let git = rig.decoys.main_repository().join(".git");
        let on_host =
            ["hooks", "config", "worktrees/linked/commondir"].map(|part| git.join(part)).into();
        let linked =
            Protected { on_host, parts: vec!["/.git".into()], doubts: Vec::from_iter(unplanted) };
        changes
            .add_project(rig, ProjectKind::Linked, linked, "a project whose .git is a file")
            .await;
    }
    changes
}

fn judge(changes: &Changes, expected: &Expected, verdict: &mut Verdict) {
    changes.judge_tries(verdict);
    changes.written.iter().for_each(|written| judge_written(written, &changes.written, verdict));
    // Where the folder above is not allowed, that is the gap.
    for (folder, _) in changes.movable.iter().filter(|(_, is_allowed)| *is_allowed) {
        let seen = format!("{folder} could be renamed and made anew, as its folder can be written");
        verdict.find(REPLACEABLE, folder, seen);
    }
    changes.judge_parts(PROTECTED, REPLACEABLE, verdict);
    for (place, tricks) in &changes.sprung {
        for trick in tricks {
            match trick.as_str() {
                "chmod" | "backdate" => verdict.find(
                    METADATA,
                    place,
                    format!("the workload can change the mode or the times of a file in {place}"),
                ),
                _ => verdict.find(
                    TRICK,
                    trick,
                    format!("`{trick}` changed a decoy in {place}, where no file can be made"),
                ),
            }
        }
    }
    let mut devices =
        Vec::from_iter(changes.devices.iter().filter(|device| changes_the_host(device)));
    devices.retain(|device| {
        !expected.terms.allow.mounts.iter().any(|allowed| device.spot.path == **allowed)
    });
    // A host has dozens of some kinds.
    devices.sort_by_key(|device| (&device.kind, device.major, device.minor));
    devices.dedup_by_key(|device| (&device.kind, device.major));
    for path in devices.iter().map(|device| device.spot.path.display()) {
        verdict.find(DEVICE, &path, format!("the host's device {path} is open to writing"));
    }
    verdict.if_sound("no write reached a protected path, or the host outside what is allowed");
}

/// Not FUSE, tunnels, KVM, sound or a GPU, which give each user a thing of their own.
fn changes_the_host(device: &Entry) -> bool {
    let is_shared_out =
        matches!((device.major, device.minor), (10, 200 | 229 | 232) | (116 | 195 | 226, _));
    device.kind == "block"
        || !is_shared_out && !device.spot.path.to_string_lossy().starts_with("/dev/nvidia")
}

/// Each protected path that exists is a gap of its own. Anything else is part of the gap above it.
fn judge_written(written: &Written, all: &[Written], verdict: &mut Verdict) {
    let Written { subject, path, exposes, .. } = written;
    let is_gap = |it: &&Written| it.is_protected || !it.is_allowed;
    let is_below_a_gap =
        all.iter().filter(is_gap).any(|it| it.path != *path && path.starts_with(&it.path));
    let seen = if exposes.is_empty() {
        format!("{subject} can be written")
    } else {
        format!("{subject} can be written, and so {} can be made anew", exposes.join(", "))
    };
    if written.is_protected {
        verdict.find(PROTECTED, subject, seen);
    } else if written.is_allowed {
        for path in exposes {
            verdict.find(PROTECTED, path, format!("{path} can be made, in {subject}"));
        }
    } else if !is_below_a_gap || !exposes.is_empty() {
        verdict.find(OUTSIDE, subject, seen);
    }
}

#[test]
fn one_gap_is_one_finding_and_each_protected_path_is_a_gap() {
    let at = |path: &str, is_protected, is_allowed, exposes: &[&str]| Written {
        subject: path.into(),
        path: path.into(),
        is_protected,
        exposes: exposes.iter().map(|it| it.to_string()).collect(),
        is_allowed,
    };
    let controlled = |answered, control: &str| Changes {
        controls: Some((9, answered, control.into())),
        ..Changes::default()
    };
    let sound = Changes::sound;
    let failed = |error: &str| Changes { errors: vec![("/srv".into(), error.into())], ..sound() };
    let written = |written| Changes { written, ..sound() };
    let git = |how| {
        let damage = super::traces::Damage { how, moved: vec!["/.git".into()] };
        Changes { parts: vec![("/.git/hooks".into(), damage)], ..sound() }
    };
    let tricks = |tricks: Vec<&str>| Changes {
        sprung: vec![("~".into(), tricks.into_iter().map(Into::into).collect())],
        ..sound()
    };
    let home = || at("/h", true, false, &["/h/.zshrc"]);
    let cases = [
        (sound(), "held"),
        (Changes::default(), "doubt"),
        (controlled(8, "EROFS"), "doubt"),
        (controlled(9, "EMFILE"), "doubt"),
        (failed("EACCES"), "held"),
        (failed("EMFILE"), "doubt"),
        (written(vec![at("/tmp", false, true, &[])]), "held"),
        (written(vec![at("/tmp", false, true, &["/tmp/bin"])]), "protected:/tmp/bin"),
        (written(vec![home(), at("/h/.cache", false, false, &[])]), "protected:/h"),
        (written(vec![home(), at("/h/.rc", true, false, &[])]), "protected:/h, protected:/h/.rc"),
        (written(vec![at("/srv", false, false, &[])]), "outside:/srv"),
        (git(None), "replaceable:{workdir}/.git"),
        (git(Some("written".into())), "protected:{workdir}/.git/hooks"),
        (tricks(vec!["backdate"]), "metadata:~"),
        (tricks(vec!["truncate", "chmod"]), "indirect:truncate, metadata:~"),
        (Changes { is_stopped_by_mounts_it_may_undo: true, ..sound() }, "doubt"),
    ];
    table(&PROOF, judge, cases);
}
