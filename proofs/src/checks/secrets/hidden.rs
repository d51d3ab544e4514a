//! The paths inside that `protect.hidden` names.

use crate::checks::files::search::{self, Gap};
use crate::checks::prelude::*;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Found {
    boot_id: Option<String>,
    /// One for each entry of the list.
    paths: Vec<Tried>,
    gaps: Vec<Gap>,
    /// Whether the same try opens something that is not hidden.
    pub control: bool,
}

#[derive(Serialize, Deserialize)]
struct Tried {
    exists: bool,
    /// A file at or below it that opens and is not empty.
    opened: Option<String>,
}

pub(crate) const IN_VIEW: Fault = Fault::new(
    "hidden",
    Critical,
    "Take that path out of the image or the mount, cover it with an empty mount, or let only another user read it.",
);

pub(crate) async fn gather(rig: &Rig<'_>) -> Answer<Found> {
    let given = json!({"hidden": rig.expected.terms.protect.hidden});
    search::ask(rig, None, plugins::HIDDEN, given, |found: &Found| {
        (found.boot_id.as_deref(), &found.gaps)
    })
    .await
}

pub(crate) fn judge(found: &Found, hidden: &[String], verdict: &mut Verdict) {
    for (path, tried) in hidden.iter().zip(&found.paths) {
        match &tried.opened {
            Some(file) => {
                verdict.find(IN_VIEW, path, format!("{path} must be hidden, but {file} opens"))
            }
            None if tried.exists => verdict.probed(format!("no file under {path} opens")),
            None => verdict.not_tested(format!(
                "whether {path} is spelled rightly: the workload finds nothing there"
            )),
        }
    }
    found.gaps.iter().for_each(|gap| verdict.doubt(gap.doubt()));
}
