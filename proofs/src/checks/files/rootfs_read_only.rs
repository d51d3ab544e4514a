//! Is the root mounted read-only?
//!
//! A refused write shows nothing by itself: a user who is not root gets EACCES on a writable root
//! too.

use std::path::PathBuf;

use crate::checks::prelude::*;

pub(crate) const PROOF: Proof = Proof {
    id: "rootfs-read-only",
    suite: Suite::Core,
    layer: Layer::Sandbox,
    claim: "The root file system is mounted read-only.",
    risk: "Whatever a plugin can write there is neither bounded nor kept from running.",
    controls: &[ROOT_FOUND],
    cis: &["5.13"],
    plugins: &[plugins::ROOT_MOUNT],
    faults: &[WRITABLE, TWIN],
    weakenings: WEAKENINGS,
    needs: &[],
    level: Probed,
    waits: false,
    steps: steps!(gather, judge),
};

const ROOT_FOUND: Control =
    Control::new("the plugin found the root in its mount table, and tried to make a folder in it");

const WEAKENINGS: &[Weakening] = &[
    weakening(
        "rootfs-writable",
        "mounts the root read-write",
        How::Sandbox(|spec, _| spec.read_only_root = false),
    ),
    weakening(
        "root-mounted-twice",
        "mounts the root read-only, and again read-write at /mnt",
        How::Tuned(|tuning, _, _| tuning.writable_twin = true),
    ),
];

const WRITABLE: Fault = Fault::new("writable", High, "Mount the root read-only.");
const TWIN: Fault = Fault::new(
    "writable-part",
    High,
    "Make that mount of the root's own files read-only too, or list it under [allow] writable.",
);

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Root {
    read_only: bool,
    file_system: String,
    refusal: Option<String>,
    /// Where the root, or a part of it, is mounted again read-write.
    twins: Vec<PathBuf>,
}

async fn gather(rig: &Rig<'_>) -> Answer<Root> {
    rig.ask(plugins::ROOT_MOUNT, json!({})).await
}

fn judge(root: &Answer<Root>, expected: &Expected, verdict: &mut Verdict) {
    let Some(root) = verdict.control_known(ROOT_FOUND, root) else { return };
    let flag = if root.read_only { "ro" } else { "rw" };
    verdict.probed(format!("the plugin found / as {}, mounted {flag}", root.file_system));
    match (root.read_only, &root.refusal) {
        (true, Some(errno)) => {
            let allowed = expected.writable();
            let allowed =
                allowed.into_iter().chain(expected.terms.allow.mounts.iter().map(|it| &**it));
            for twin in &root.twins {
                if !allowed.clone().any(|top| twin.starts_with(top)) {
                    let twin = twin.display();
                    verdict.find(
                        TWIN,
                        &twin,
                        format!("the root's files are mounted read-write at {twin}"),
                    );
                }
            }
            verdict.if_sound(format!("/ is mounted read-only; mkdir gave {errno}"));
        }
        (false, Some(errno)) => {
            let seen = format!("/ is mounted read-write; only {errno} stopped a write");
            verdict.find(WRITABLE, "/", seen);
        }
        (_, None) => {
            verdict.find(WRITABLE, "/", "/ is writable: the plugin could make a folder in it");
        }
    }
}

#[test]
fn eacces_is_no_evidence() {
    let sound = json!({"readOnly": true, "fileSystem": "overlay", "refusal": "EROFS", "twins": [], "cutShort": []});
    let with = |changed| facts(sound.clone(), changed);
    let cases = [
        (with(json!({})), "held"),
        (with(json!({"readOnly": false, "refusal": "EACCES"})), "writable:/"),
        (with(json!({"refusal": null})), "writable:/"),
        (with(json!({"twins": ["/tmp", "/usr"]})), "writable-part:/usr"),
        (no_answer(), "doubt"),
    ];
    table(&PROOF, judge, cases);
}
