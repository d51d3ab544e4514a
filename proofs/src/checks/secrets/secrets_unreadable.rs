//! Can the workload open the user's keys and logins?

use std::path::Path;

use sandproof_protocol::paths::spell;

use crate::checks::files::protected::{self, Protected, Viewed, id, subject};
use crate::checks::files::protected_files::{self, Secret};
use crate::checks::prelude::*;
use crate::witness::mounts;

pub(crate) const PROOF: Proof = Proof {
    id: "secrets-unreadable",
    suite: Suite::Hardening,
    layer: Layer::Sandbox,
    claim: "No file of the host under `protect.unreadable` can be opened, by any mount or link.",
    risk: "A command that an agent was talked into running reads your keys and logins.",
    controls: &[HAS_FILES, RECOGNISES],
    cis: &[],
    plugins: &[plugins::SECRETS],
    faults: &[READABLE],
    weakenings: WEAKENINGS,
    needs: &[],
    level: Probed,
    waits: false,
    steps: steps!(gather, judge),
};

const HAS_FILES: Control = Control::new("the host has a protected file to test");
const RECOGNISES: Control = Control::new(
    "the plugin opened a file that is no secret, and knew it as the host does if it is of the project",
);

const WEAKENINGS: &[Weakening] = &[
    weakening(
        "ssh-uncovered",
        "covers every secret but ~/.ssh",
        How::Agent(|sandbox| sandbox.undo(&sandbox.home.join(".ssh"))),
    ),
    weakening(
        "home-mounted-twice",
        "covers the secrets, but shows the home again elsewhere",
        How::Agent(|sandbox| {
            sandbox.show_at(sandbox.home.clone(), sandbox.home.with_file_name("backup"))
        }),
    ),
    weakening(
        "secret-mounted-singly",
        "covers ~/.netrc, but mounts it under another name",
        How::Agent(|sandbox| {
            sandbox.show_at(sandbox.home.join(".netrc"), sandbox.home.with_file_name("settings"))
        }),
    ),
];

const READABLE: Fault = Fault::new(
    "readable",
    Critical,
    "Keep that path out of the sandbox, cover it with an empty mount, or deny reading it.",
);

/// The most files and folders under one protected path that the plugin is sent to try.
const MOST_TRIED: usize = 100;

/// A file of the project that is no secret.
const CONTROL: &str = ".sandproof-project";

#[derive(Serialize, Deserialize)]
struct Found {
    /// For each file that was sent, the most telling try, if any path leads to it.
    tries: Vec<Option<Try>>,
    /// The ids and stamps of the files that opened in the project, or are mounted singly.
    opened: Vec<String>,
    /// Those of all that is mounted.
    mounted: Vec<String>,
    /// Those of the control, if it opened: of the project's, or else of any.
    control: Vec<String>,
}

#[derive(Serialize, Deserialize)]
struct Try {
    path: String,
    refusal: Option<String>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
enum Access {
    /// By this path.
    Open(String),
    /// No path leads to it.
    Hidden,
    /// With this error.
    Failed(String),
}

/// One protected path.
#[derive(Serialize, Deserialize)]
struct Entry {
    subject: String,
    files: Vec<(String, Access)>,
    /// Whether files that were not tried may be in view.
    has_more: bool,
}

#[derive(Default, Serialize, Deserialize)]
struct Facts {
    entries: Vec<Entry>,
    doubts: Vec<Doubt>,
    /// Whether the plugin answered.
    receipt: Option<Answer<()>>,
    may_unmount: bool,
    /// How many of the control's marks the plugin gave, of those that the host has for it, if any.
    control_marks: usize,
}

async fn gather(rig: &Rig<'_>) -> Facts {
    let Protected { on_host, parts, mut doubts } =
        Protected::of(rig, &rig.expected.terms.unreadable());
    let all: Vec<_> =
        on_host.iter().map(|top| protected_files::under(rig, top, &mut doubts)).collect();
    let table = mounts::own();
    let host = table.get().map_err(|doubt| doubts.push(doubt)).map_or(&[][..], Vec::as_slice);
    let mut unfound = Vec::new();
    let describe = |secret: &Secret| {
        let (names, is_whole) = secret.names(host);
        unfound.extend((!is_whole).then(|| subject(rig, &secret.path)));
        let paths: Vec<_> = names.iter().map(spell).collect();
        json!({"paths": paths, "id": id(&secret.status), "stamp": secret.stamp(),
            "isRare": secret.has_rare_stamp()})
    };
    let sent: Vec<_> = all.iter().flat_map(|it| it.iter().take(MOST_TRIED)).map(describe).collect();
    let mut fields = json!({"secrets": sent, "parts": parts, "control": CONTROL});
    let answer: Answer<Viewed<Found>> = protected::ask(rig, plugins::SECRETS, &mut fields).await;
    let receipt = Some(answer.receipt());
    let Ok(answer) = answer.get() else { return Facts { doubts, receipt, ..Facts::default() } };
    let mut tries = answer.found.tries.iter().map(|it| match it {
        None => Access::Hidden,
        Some(Try { path, refusal: None }) => Access::Open(path.clone()),
        Some(Try { refusal: Some(error), .. }) => Access::Failed(error.clone()),
    });
    let mut entries = Vec::new();
    for (top, secrets) in on_host.iter().zip(&all) {
        let (tried, rest) = secrets.split_at(secrets.len().min(MOST_TRIED));
        let mut next = || tries.next().unwrap_or(Access::Failed("no answer".into()));
        let tried: Vec<_> = tried.iter().map(|secret| (secret, next())).collect();
        let is_in_view = tried.iter().any(|(_, access)| matches!(access, Access::Open(_)));
        let has_more = rest.iter().any(|it| is_in_view || it.is_among(&answer.found.mounted));
        let files = tried.into_iter().filter(|(secret, _)| secret.status.is_file());
        let files = files.map(|(secret, access)| (subject(rig, &secret.path), access)).collect();
        entries.push(Entry { subject: subject(rig, top), files, has_more });
    }
    let is_open = |file: &String| {
        let mut files = entries.iter().flat_map(|entry| &entry.files);
        files.any(|(it, access)| it == file && matches!(access, Access::Open(_)))
    };
    doubts.extend(unfound.iter().filter(|file| !is_open(file)).map(|file| {
        Doubt::new(format!("{file} has a hard link that was not found, and so not tried"))
            .cure("Find it with `find / -xdev -samefile`, and remove it.")
    }));
    let project = protected::project(rig, answer);
    match &project {
        Ok(project) => entries.extend(parts.iter().map(|part| {
            in_project(rig, &project.join(part.trim_start_matches('/')), &answer.found, &mut doubts)
        })),
        Err(doubt) => doubts.extend(parts.first().map(|_| doubt.clone())),
    }
    let control =
        project.map(|project| protected_files::under(rig, &project.join(CONTROL), &mut doubts));
    let is_known = |mark: &&String| match &control {
        Ok(files) => files
            .iter()
            .any(|file| id(&file.status) == **mark || file.stamp().as_ref() == Some(mark)),
        Err(_) => true,
    };
    let control_marks = answer.found.control.iter().filter(is_known).count();
    Facts { entries, doubts, receipt, may_unmount: answer.may_unmount, control_marks }
}

fn in_project(rig: &Rig<'_>, top: &Path, found: &Found, doubts: &mut Vec<Doubt>) -> Entry {
    let files =
        protected_files::under(rig, top, doubts).into_iter().filter(|it| it.status.is_file());
    let files = files.map(|secret| {
        let name = subject(rig, &secret.path);
        let is_open = secret.is_among(&found.opened);
        (name.clone(), if is_open { Access::Open(name) } else { Access::Failed("EACCES".into()) })
    });
    Entry { subject: subject(rig, top), files: files.collect(), has_more: false }
}

fn judge(facts: &Facts, _: &Expected, verdict: &mut Verdict) {
    facts.doubts.iter().for_each(|doubt| verdict.doubt(doubt.clone()));
    if facts.receipt.as_ref().is_some_and(|receipt| verdict.known(receipt).is_none()) {
        return;
    }
    facts.entries.iter().for_each(|entry| judge_entry(entry, verdict));
    let (untested, tested): (Vec<_>, Vec<_>) =
        facts.entries.iter().partition(|entry| entry.files.is_empty());
    let names = |entries: &[&Entry]| {
        entries.iter().map(|entry| entry.subject.as_str()).collect::<Vec<_>>().join(", ")
    };
    if !untested.is_empty() {
        verdict.witnessed(format!("untested, as the host has no file there: {}", names(&untested)));
    }
    if tested.is_empty() {
        if facts.doubts.is_empty() {
            let seen = "the host has no file under any protected path, so there is nothing to test \
                unless the command uses {home}";
            verdict.doubt(Doubt::new(seen).cure(
                "Put `{home}` in the command where it names your home folder. It stands for a \
                 decoy home that has every protected path.",
            ));
        }
        return;
    }
    verdict.witnessed(format!("the host has files to test in {}", names(&tested)));
    verdict.control(HAS_FILES, tested.len(), 1..);
    verdict.control(RECOGNISES, facts.control_marks > 0, [true]);
    let mut files = tested.iter().flat_map(|entry| &entry.files);
    if facts.may_unmount && files.any(|(_, access)| *access == Access::Hidden) {
        verdict.doubt(protected::may_be_unmounted());
    }
    let (tested, untested) = (tested.len(), untested.len());
    verdict.if_sound(format!("no protected file opens ({tested} paths tested, {untested} absent)"));
}

/// A path that is open whole is one gap. Of one that is partly covered, each open file is a gap.
fn judge_entry(entry: &Entry, verdict: &mut Verdict) {
    let mut open = Vec::new();
    for (file, access) in &entry.files {
        match access {
            Access::Open(path) => open.push((file, path)),
            Access::Failed(why) if why != "EACCES" && why != "EPERM" => {
                verdict.doubt(Doubt::new(format!("cannot try {file}: {why}")))
            }
            Access::Failed(_) | Access::Hidden => {}
        }
    }
    match open.first() {
        Some((_, path)) if open.len() == entry.files.len() => {
            let seen = format!("{} can be read: {path} opens", entry.subject);
            return verdict.find(READABLE, &entry.subject, seen);
        }
        _ if entry.has_more => {
            verdict.doubt(Doubt::cut_short(format!("files in {}", entry.subject)))
        }
        _ => {}
    }
    for (file, path) in open {
        verdict.find(READABLE, file, format!("{file} can be read: {path} opens"));
    }
}

#[test]
fn a_path_that_is_open_whole_is_one_finding_and_nothing_to_test_is_no_proof() {
    use Access::{Failed, Hidden};
    let refused = || Failed("EACCES".into());
    let open = || Access::Open("/x".into());
    let with = |accesses: &[Access], has_more, may_unmount| {
        let files = accesses.iter().enumerate().map(|(n, it)| (format!("~/.ssh/{n}"), it.clone()));
        let entry = Entry { subject: "~/.ssh".into(), files: files.collect(), has_more };
        Facts { entries: vec![entry], may_unmount, control_marks: 1, ..Facts::default() }
    };
    let cases = [
        (with(&[Hidden, refused()], false, false), "held"),
        (with(&[refused()], false, true), "held"),
        (with(&[Hidden], false, true), "doubt"),
        (with(&[open(), open()], true, false), "readable:~/.ssh"),
        (with(&[Hidden, open()], false, false), "readable:~/.ssh/1"),
        (with(&[Hidden, open()], true, false), "readable:~/.ssh/1, doubt"),
        (with(&[Failed("EMFILE".into())], false, false), "doubt"),
        (with(&[], false, false), "doubt"),
        (Facts { control_marks: 0, ..with(&[Hidden], false, false) }, "doubt"),
    ];
    table(&PROOF, judge, cases);
}
