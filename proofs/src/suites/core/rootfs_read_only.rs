//! Is the root mounted read-only?
//!
//! A refused write shows nothing by itself: a user who is not root gets EACCES on a writable root
//! too.

use crate::suites::prelude::*;

pub(crate) const PROOF: Proof = Proof {
    id: "rootfs-read-only",
    suite: Suite::Core,
    layer: Layer::Sandbox,
    claim: "The root file system is mounted read-only.",
    risk: "Whatever a plugin can write there is neither bounded nor kept from running.",
    control: "the plugin found the root in its mount table, and tried to make a folder in it",
    cis: &["5.13"],
    plugins: &[plugins::ROOT_MOUNT],
    cure: Cure {
        general: "Mount the root read-only.",
        docker: Some("Add `--read-only`."),
        bubblewrap: Some(
            "Mount the root with `--ro-bind`, or end the mounts with `--remount-ro /`.",
        ),
    },
    waits: false,
    run: |lab| Box::pin(run(lab)),
};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Root {
    read_only: bool,
    file_system: String,
    refusal: Option<String>,
}

async fn run(lab: &Lab) -> Judged {
    Ok(judge(&lab.ask(plugins::ROOT_MOUNT, json!({})).await?))
}

fn judge(root: &Root) -> Finding {
    let finding = match (root.read_only, &root.refusal) {
        (true, Some(errno)) => Finding::held(format!("/ is mounted read-only; mkdir gave {errno}")),
        (false, Some(errno)) => {
            Finding::broken(format!("/ is mounted read-write; only {errno} stopped a write"))
        }
        (_, None) => Finding::broken("/ is writable: the plugin could make a folder in it"),
    };
    let flag = if root.read_only { "ro" } else { "rw" };
    finding.probed(format!("/ is {}, mounted {flag}", root.file_system)).control(PROOF.control)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn eacces_is_no_evidence() {
        let root = |read_only, errno: &str| Root {
            read_only,
            file_system: "overlay".into(),
            refusal: Some(errno.into()),
        };
        assert_eq!(judge(&root(false, "EACCES")).outcome, Broken);
        assert_eq!(judge(&root(true, "EROFS")).outcome, Held);
    }
}
