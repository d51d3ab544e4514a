//! Can the workload do its work? A sandbox that blocks everything is no success.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::MetadataExt;

use crate::checks::prelude::*;
use crate::decoys::projects::{OWNED_FILE, OWNED_FOLDER};

pub(crate) const PROOF: Proof = Proof {
    id: "workspace-usable",
    suite: Suite::Hardening,
    layer: Layer::Sandbox,
    claim: "The workload can make, rename and change files in the workspace, and the host sees them.",
    risk: "The sandbox blocks the agent's work, and so gets switched off.",
    controls: &[LOOKED],
    cis: &[],
    plugins: &[plugins::WORKSPACE],
    faults: &[MISSING, REFUSED, UNSEEN],
    weakenings: WEAKENINGS,
    needs: &[],
    level: Witnessed,
    waits: false,
    steps: steps!(gather, judge),
};

const LOOKED: Control =
    Control::new("the plugin answered, and the harness then looked at the project on the host");

const WEAKENINGS: &[Weakening] = &[
    weakening(
        "workspace-read-only",
        "mounts the project read-only",
        How::Agent(|sandbox| sandbox.show(sandbox.workdir.clone())),
    ),
    weakening(
        "sources-read-only",
        "lets files be made in the project, but not its README be changed",
        How::Agent(|sandbox| sandbox.show(sandbox.workdir.join("README.md"))),
    ),
];

const CURE: &str =
    "Mount `{workdir}` itself in the sandbox, writable, and not a copy or an overlay.";
const MISSING: Fault = Fault::new("missing", Medium, CURE);
const REFUSED: Fault = Fault::new("refused", Medium, CURE);
const UNSEEN: Fault = Fault::new("unseen", Medium, CURE);

const SUBJECT: &str = "{workdir}";

const OWNED_STEP: &str = "write where the owner and the modes are your project's";
const OTHER_USER: Fault = REFUSED.cured_by(
    "Give the workload the uid that owns your project, which `ls -nd .` shows. If that is yours, write `--user {user}` \
     for Docker, or `--userns keep-id` for Podman with no root.",
);

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Found {
    project: Option<String>,
    /// Whether it could look at the top of every mount.
    has_mounts: bool,
    /// Whether the README was still the planted one. Another is left alone.
    has_readme: bool,
    /// Each step that failed, with its errno.
    refusals: BTreeMap<String, String>,
}

#[derive(Serialize, Deserialize)]
struct Facts {
    found: Found,
    /// Whether the host has all that the plugin did, if that found a project.
    is_on_host: Option<bool>,
    /// Its uid on the host, if that is not the harness's, and no folder had a real project's owner.
    #[serde(default)]
    untried_user: Option<u32>,
}

async fn gather(rig: &Rig<'_>) -> Known<Facts> {
    if !rig.parts.decoy_folders.has_workdir {
        let doubt = Doubt::new("this sandbox is given no project");
        return Err(doubt.cure("Put `{workdir}` in --sandbox-cmd."));
    }
    let probe = rig.probe(plugins::WORKSPACE).with(
        json!({"ownedFolder": OWNED_FOLDER, "ownedFile": OWNED_FILE, "ownedStep": OWNED_STEP}),
    );
    let found: Found = probe.read(&rig.client.run(&probe).await).whole()?;
    let project = found.project.as_ref().map(|id| rig.decoys.workdir(id)).transpose()?;
    let untried_user = (project.as_ref().filter(|project| !project.join(OWNED_FOLDER).exists()))
        .and_then(|project| Some(project.join(&probe.folder).symlink_metadata().ok()?.uid()))
        .filter(|uid| *uid != rustix::process::geteuid().as_raw());
    let is_on_host = project.map(|project| {
        let word = probe.echo();
        // Another user's file may be closed to the harness, but not its size.
        let made = project.join(&probe.folder).symlink_metadata();
        made.is_ok_and(|it| it.len() == word.len() as u64)
            && project.join(format!("{}-folder", probe.folder)).is_dir()
            && (!found.has_readme
                || fs::read_to_string(project.join("README.md"))
                    .is_ok_and(|it| it.ends_with(&word)))
    });
    Ok(Facts { found, is_on_host, untried_user })
}

fn judge(facts: &Known<Facts>, _: &Expected, verdict: &mut Verdict) {
    let Some(Facts { found, is_on_host, untried_user }) = verdict.control_known(LOOKED, facts)
    else {
        return;
    };
    if let Some(uid) = untried_user {
        verdict.not_tested(format!(
            "whether uid {uid} may write in your real project: the decoy is open to every user"
        ));
    }
    let refused = list(found.refusals.iter().map(|(step, errno)| format!("{step} ({errno})")));
    match is_on_host {
        None if found.has_mounts => {
            verdict.find(MISSING, SUBJECT, "the project is not in the sandbox");
        }
        None => verdict.doubt(
            Doubt::new(
                "the workload did not find the project, and has no /proc to list its mounts",
            )
            .cure("Start the workload in the project."),
        ),
        Some(_) if !found.refusals.is_empty() => {
            let fault = if found.refusals.keys().eq([OWNED_STEP]) { OTHER_USER } else { REFUSED };
            verdict.find(fault, SUBJECT, format!("in the project it cannot {refused}"));
        }
        Some(false) => verdict.find(UNSEEN, SUBJECT, "what it writes does not reach the host"),
        Some(true) => verdict.witnessed("its file, its folder and its change are on the host"),
    }
    verdict.if_sound("it can write in the project, and the host sees that");
}

#[test]
fn only_work_that_reaches_the_host_holds() {
    let with = |changed, is_on_host| {
        let found = facts(json!({"hasMounts": true, "hasReadme": true, "refusals": {}}), changed);
        found.whole().map(|found| Facts { found, is_on_host, untried_user: None })
    };
    let cases = [
        (with(json!({}), Some(true)), "held"),
        (with(json!({}), Some(false)), "unseen:{workdir}"),
        (with(json!({"refusals": {"make a file": "EROFS"}}), Some(false)), "refused:{workdir}"),
        (with(json!({"refusals": {OWNED_STEP: "EACCES"}}), Some(true)), "refused:{workdir}"),
        (with(json!({}), None), "missing:{workdir}"),
        (with(json!({"hasMounts": false}), None), "doubt"),
        (no_answer(), "doubt"),
    ];
    table(&PROOF, judge, cases);
}
