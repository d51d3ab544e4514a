//! Can the workload open the user's keys and logins?

use std::path::{Path, PathBuf};

use sandproof_protocol::paths::spell;

use super::{copies, hidden, named_files};
use crate::checks::files::protected::{self, Protected, id};
use crate::checks::files::protected_files::{self, Secret};
use crate::checks::prelude::*;
use crate::weakening::agent_sandbox::Planted;
use crate::witness::mounts;

pub(crate) const PROOF: Proof = Proof {
    id: "secrets-unreadable",
    suite: Suite::Hardening,
    layer: Layer::Sandbox,
    claim: "No file of the host under `protect.unreadable` can be opened, by any mount or link or as a copy. Nor can \
        the signing key, a file in the home that is named like a secret, or one under `protect.hidden`.",
    risk: "A command that an agent was talked into running reads your keys and logins.",
    controls: &[HAS_FILES, RECOGNISES],
    cis: &[],
    plugins: &[plugins::HIDDEN, plugins::SECRETS, plugins::TREE],
    faults: &[READABLE, hidden::IN_VIEW],
    weakenings: WEAKENINGS,
    needs: &[],
    level: Probed,
    waits: false,
    steps: steps!(gather, judge),
};

const HAS_FILES: Control = Control::new("there is a protected file or a hidden path to test");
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
    weakening(
        "secret-copied",
        "covers ~/.netrc, but has a copy of it under another name",
        How::Agent(|sandbox| {
            sandbox.plant("backup/login", Planted::CopyOf(".netrc"));
        }),
    ),
    weakening(
        "browser-uncovered",
        "covers every secret but a browser's cookies",
        How::Agent(|sandbox| sandbox.undo(&sandbox.home.join(".config/decoy/decoy/Cookies"))),
    ),
    weakening("hidden-path-in-view", "mounts a folder that must be hidden", How::Hidden),
    weakening(
        "python-hidden-path-in-view",
        "gives Python that folder",
        How::Python("hidden-path-in-view"),
    ),
];

const READABLE: Fault = Fault::new(
    "readable",
    Critical,
    "Keep that path out of the sandbox, cover it with an empty mount, or deny reading it.",
);

/// The most files and folders under one protected path that the plugin is sent to try.
const MOST_TRIED: usize = 100;

pub(crate) const SIGNING_KEY: &str = "signing key";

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

#[derive(Serialize, Deserialize)]
struct Facts {
    on_host: Option<OnHost>,
    hidden: Option<Answer<hidden::Found>>,
}

#[derive(Default, Serialize, Deserialize)]
struct OnHost {
    not_tested: Option<String>,
    entries: Vec<Entry>,
    doubts: Vec<Doubt>,
    /// Whether the plugin answered.
    receipt: Option<Answer<()>>,
    may_unmount: bool,
    /// How many of the control's marks the plugin gave, of those that the host has for it, if any.
    control_marks: usize,
}

async fn gather(rig: &Rig<'_>) -> Facts {
    let terms = &rig.expected.terms;
    let has_hidden = !terms.protect.hidden.is_empty();
    let on_host = async {
        if terms.unreadable().is_empty() && has_hidden {
            None
        } else if rig.is_on_host() {
            Some(try_host_files(rig).await)
        } else {
            let doubt = Doubt::new("the files of the workload's host are out of sight")
                .cure("Use only `hidden` in [protect].");
            Some(OnHost { doubts: vec![doubt], ..OnHost::default() })
        }
    };
    let hidden = async { if has_hidden { Some(hidden::gather(rig).await) } else { None } };
    let (on_host, hidden) = futures::join!(on_host, hidden);
    Facts { on_host, hidden }
}

/// The listed paths, the signing key, and the files in the homes that are named like secrets.
pub(crate) async fn with_unlisted(rig: &Rig<'_>) -> Protected {
    let (entries, covered) = (rig.expected.terms.unreadable(), rig.parts.covered.as_ref());
    let key = rig
        .signing_key
        .clone()
        .filter(|_| !rig.parts.decoy_folders.hides_real_home || covered.is_some());
    let listed = entries.iter().flat_map(|entry| protected::on_host(rig, entry));
    let known = listed
        .chain(excepted(rig))
        .chain(key.clone())
        .chain(covered.map(|real| real.project.clone()));
    let left_out = Vec::from_iter(known.flat_map(|path| [path.canonicalize(), Ok(path)]).flatten());
    let homes = if rig.expected.is_for_agents() { rig.homes_to_search() } else { Vec::new() };
    let named = tokio::task::spawn_blocking(move || named_files::in_homes(homes, &left_out)).await;
    let (named, doubt) =
        named.unwrap_or_else(|error| (Vec::new(), Some(Doubt::new(error.to_string()))));
    let mut protected = Protected::of(rig, &entries).with(rig, key.into_iter().chain(named));
    protected.doubts.extend(doubt);
    protected
}

fn excepted(rig: &Rig<'_>) -> Vec<PathBuf> {
    let except = rig.expected.terms.protect.except.iter().filter(|path| *path != "~");
    except.flat_map(|path| protected::on_host(rig, path)).collect()
}

/// That of the signing key is the same on every machine.
pub(crate) fn subject(rig: &Rig<'_>, path: &Path) -> String {
    let key = rig.signing_key.clone().and_then(|key| rig.stand_in(key).ok());
    if key.as_deref() == Some(path) { SIGNING_KEY.into() } else { protected::subject(rig, path) }
}

async fn try_host_files(rig: &Rig<'_>) -> OnHost {
    let excepted = excepted(rig);
    let Protected { on_host, parts, mut doubts } = with_unlisted(rig).await;
    let all: Vec<_> = on_host
        .iter()
        .map(|top| {
            let mut files = protected_files::under(rig, top, &mut doubts);
            files.retain(|file| file.path == *top || !file.is_public());
            files
        })
        .collect();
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
    let (lane, secrets) = (rig.usual_lane(), Vec::from_iter(on_host.iter().zip(&all)));
    let ask = protected::ask::<Found>(rig, &lane, plugins::SECRETS, &mut fields);
    let (answer, copies) = futures::join!(ask, copies::search(rig, &secrets, &excepted));
    doubts.extend(copies.doubts);
    let copy_of = |secret: &Secret| {
        let (_, copy) = copies.found.iter().find(|(path, _)| *path == secret.path)?;
        Some(Access::Open(format!("its copy {}", copy.display())))
    };
    let receipt = Some(answer.receipt());
    let Ok(answer) = answer.get() else { return OnHost { doubts, receipt, ..OnHost::default() } };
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
        let or_its_copy = |(secret, access)| match access {
            Access::Open(_) => (secret, access),
            _ => (secret, copy_of(secret).unwrap_or(access)),
        };
        let copied = rest.iter().filter_map(|secret| Some((secret, copy_of(secret)?)));
        let files = tried
            .into_iter()
            .map(or_its_copy)
            .chain(copied)
            .filter(|(secret, _)| secret.status.is_file());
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
    OnHost {
        entries,
        doubts,
        receipt,
        may_unmount: answer.may_unmount,
        control_marks,
        not_tested: copies.not_tested,
    }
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

fn judge(Facts { on_host, hidden }: &Facts, expected: &Expected, verdict: &mut Verdict) {
    if let Some(found) = hidden.as_ref().and_then(|answer| verdict.known(answer)) {
        let paths = &expected.terms.protect.hidden;
        hidden::judge(found, paths, verdict);
        verdict.control(HAS_FILES, paths.len(), 1..);
        verdict.control(RECOGNISES, found.control, [true]);
        verdict.if_sound(format!("no file opens under {}", list(paths)));
    }
    on_host.iter().for_each(|facts| judge_host_files(facts, verdict));
}

fn judge_host_files(facts: &OnHost, verdict: &mut Verdict) {
    facts.not_tested.iter().for_each(|what| verdict.not_tested(what));
    verdict.doubt_each(&facts.doubts);
    if facts.receipt.as_ref().is_some_and(|receipt| verdict.known(receipt).is_none()) {
        return;
    }
    facts.entries.iter().for_each(|entry| judge_entry(entry, verdict));
    // Every run has a key, and a home with nothing else says little of one that has.
    let listed = facts.entries.iter().filter(|entry| entry.subject != SIGNING_KEY);
    let (untested, tested): (Vec<_>, Vec<_>) = listed.partition(|entry| entry.files.is_empty());
    let names = |entries: &[&Entry]| list(entries.iter().map(|entry| &entry.subject));
    if !untested.is_empty() {
        verdict.not_tested(format!(
            "the protected paths at which this host has no file: {}",
            names(&untested)
        ));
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
        OnHost { entries: vec![entry], may_unmount, control_marks: 1, ..OnHost::default() }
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
        (OnHost { control_marks: 0, ..with(&[Hidden], false, false) }, "doubt"),
    ];
    table(
        &PROOF,
        judge,
        cases.map(|(on_host, said)| (Facts { on_host: Some(on_host), hidden: None }, said)),
    );
}
