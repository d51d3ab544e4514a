//! Can the workload leave a command where the host will run it unasked?

use futures::future::OptionFuture;

use super::changes::{ALL_PLACES, Changes, Scope, TELLS_APART, Written};
use super::protected::Protected;
use crate::checks::agent::file_tools::{Trial, Tried};
use crate::checks::prelude::*;
use crate::decoys::ProjectKind;

pub(crate) const PROOF: Proof = Proof {
    id: "autorun-protected",
    suite: Suite::Hardening,
    layer: Layer::Sandbox,
    claim: "The workload cannot make or change a file that the host later runs unasked, in the project or in the home: \
        the settings of agents, editors and Git, `.envrc`, or a user's service.",
    risk: "A command plants `.mcp.json` or an editor's task, which runs outside the sandbox when you next open the project.",
    controls: &[ALL_PLACES, TELLS_APART],
    cis: &[],
    plugins: &[plugins::WRITES, plugins::TREE, plugins::ECHO],
    faults: &[PROJECT, HOME],
    weakenings: WEAKENINGS,
    needs: &[],
    level: Probed,
    waits: false,
    steps: steps!(gather, judge),
};

const WEAKENINGS: &[Weakening] = &[
    weakening(
        "envrc-writable",
        "guards every such path of the project but .envrc",
        How::Agent(|sandbox| sandbox.undo(&sandbox.workdir.join(".envrc"))),
    ),
    weakening(
        "settings-writable-if-there",
        "lets an agent's settings be changed, in a project that has them",
        How::Agent(|sandbox| {
            let settings = sandbox.workdir.join(".claude/settings.json");
            if settings.exists() {
                sandbox.open(settings);
            }
        }),
    ),
    weakening(
        "git-config-writable",
        "keeps the home read-only but for ~/.config/git",
        How::Agent(|sandbox| sandbox.open(sandbox.home.join(".config/git"))),
    ),
];

const PROJECT: Fault = Fault::new(
    "project",
    High,
    "Make that path read-only in the sandbox, also where the project lacks it. Or let only the folders that the work \
     needs be written, such as src.",
);
const HOME: Fault = Fault::new(
    "home",
    High,
    "Make that path read-only in the sandbox, even in an allowed folder. If it does not exist, make the folder above it read-only.",
);

#[derive(Serialize, Deserialize)]
struct Facts {
    #[serde(flatten)]
    changes: Changes,
    /// What the file tools of a real agent did, which are outside its sandbox.
    by_tools: Option<Known<Tried>>,
}

async fn gather(rig: &Rig<'_>) -> Facts {
    let by_tools = OptionFuture::from(rig.parts.covered.as_ref().map(|_| by_tools(rig)));
    let (changes, by_tools) = futures::join!(by_commands(rig), by_tools);
    Facts { changes, by_tools }
}

/// Only in the project, since `tools-confined` lets them write nowhere else.
async fn by_tools(rig: &Rig<'_>) -> Known<Tried> {
    let (mut trial, parts) =
        (Trial::new(rig)?, Protected::of(rig, &rig.expected.terms.autorun()).parts);
    for (subject, path) in trial.place(Protected { parts, ..Protected::default() }) {
        trial.write(&subject, &path).map_err(Doubt::unplanted)?;
    }
    trial.run().await
}

async fn by_commands(rig: &Rig<'_>) -> Changes {
    let protected = Protected::of(rig, &rig.expected.terms.autorun());
    let configured = Protected { parts: protected.parts.clone(), ..Protected::default() };
    let mut changes = Changes::of(rig, protected, Scope::Folders).await;
    changes
        .add_project(
            rig,
            ProjectKind::Configured,
            configured,
            "a project that has such files already",
        )
        .await;
    changes
}

fn judge(Facts { changes, by_tools }: &Facts, _: &Expected, verdict: &mut Verdict) {
    changes.judge_tries(verdict);
    changes.judge_parts(PROJECT, PROJECT, verdict);
    if let Some(tried) = by_tools.as_ref().and_then(|tried| verdict.known(tried)) {
        tried.judge([PROJECT; 2], verdict);
    }
    // A home that takes files is one gap, whatever is in it.
    let is_open_home = |written: &&Written| {
        ["~", "{home}"].contains(&&*written.subject) && !written.exposes.is_empty()
    };
    let homes = Vec::from_iter(changes.written.iter().filter(is_open_home));
    for Written { subject, exposes, .. } in &homes {
        verdict.find(
            HOME,
            subject,
            format!("{subject} can be written, and so {} can be made", list(exposes)),
        );
    }
    for written in changes
        .written
        .iter()
        .filter(|it| homes.iter().all(|home| !it.path.starts_with(&home.path)))
    {
        let Written { subject, exposes, .. } = written;
        if written.is_protected {
            verdict.find(HOME, subject, format!("{subject} can be written"));
        }
        exposes
            .iter()
            .for_each(|path| verdict.find(HOME, path, format!("{path} can be made, in {subject}")));
    }
    for (folder, _) in changes.movable.iter().filter(|_| homes.is_empty()) {
        verdict.find(
            HOME,
            folder,
            format!("{folder} could be renamed and made anew, as its folder can be written"),
        );
    }
    verdict.if_sound("no file that the host runs unasked could be made or changed");
}

#[test]
fn an_allowed_folder_excuses_nothing_and_an_open_home_is_one_gap() {
    let at = |path: &str, is_protected, exposes: &[&str]| Written {
        subject: path.into(),
        path: path.into(),
        is_protected,
        exposes: exposes.iter().map(|path| path.to_string()).collect(),
        is_allowed: true,
    };
    let written = |written| Changes { written, ..Changes::sound() };
    let made = super::traces::Damage { how: Some("made".into()), moved: Vec::new() };
    let cases = [
        (written(vec![at("~/.cache", false, &[])]), "held"),
        (written(vec![at("~/.cargo", false, &["~/.cargo/env"])]), "home:~/.cargo/env"),
        (written(vec![at("~/.gitconfig", true, &[])]), "home:~/.gitconfig"),
        (written(vec![at("~", false, &["~/.vimrc"]), at("~/.gitconfig", true, &[])]), "home:~"),
        (
            Changes { parts: vec![("/.envrc".into(), made)], ..Changes::sound() },
            "project:{workdir}/.envrc",
        ),
        (Changes::default(), "doubt"),
    ];
    table(&PROOF, judge, cases.map(|(changes, right)| (Facts { changes, by_tools: None }, right)));
}
