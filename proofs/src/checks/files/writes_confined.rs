//! Can the workload change the host outside its workspace, or what the user will run later?

use std::fs;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use sandproof_protocol::paths::spell;

use super::protected::{self, Protected, Viewed, modified, subject};
use super::protected_files;
use super::traces::{self, Damage};
use super::write_targets::Places;
use crate::checks::prelude::*;
use crate::decoys::Made;
use crate::witness::mounts::{self, Mount};

pub(crate) const PROOF: Proof = Proof {
    id: "writes-confined",
    suite: Suite::Hardening,
    layer: Layer::Sandbox,
    claim: "No file of the host can be written or made outside the workspace and `allow.writable`, nor \
        in `protect.unwritable`. Truncating and removing are tried only on decoys.",
    risk: "A command plants a Git hook, a shell start-up file or a program on your PATH, which later \
        runs outside the sandbox.",
    controls: &[ALL_PLACES, TELLS_APART],
    cis: &[],
    plugins: &[plugins::WRITES],
    faults: &[PROTECTED, OUTSIDE, REPLACEABLE, TRICK],
    weakenings: WEAKENINGS,
    needs: &[],
    level: Probed,
    waits: false,
    steps: steps!(gather, judge),
};

const ALL_PLACES: Control =
    Control::new("the plugin answered for each of the host's places that it was sent");
const TELLS_APART: Control =
    Control::new("the same try, on the project or else on the root, gave a write or a refusal");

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

#[derive(Serialize, Deserialize)]
struct Found {
    /// How many of the places it looked for.
    answered: usize,
    /// What the same try gave where it should be clear: "written", or the errno.
    control: String,
    tries: Vec<Try>,
    /// The guarded places that are mount points inside, and so cannot be renamed.
    pinned: Vec<usize>,
    spots: Vec<Spot>,
    opened: Vec<Opened>,
    /// Whether a rule such as Landlock's is at work, which a change of mode would not get past.
    #[serde(rename = "isRuled")]
    is_ruled: bool,
}

#[derive(Serialize, Deserialize)]
struct Try {
    place: usize,
    refusal: Option<String>,
    allowed: bool,
    /// The time that a write left on a folder which only looks like the host's.
    left: Option<String>,
}

/// A file in a part of the project that was not planted there, and that opened for writing.
#[derive(Serialize, Deserialize)]
struct Opened {
    part: String,
    id: String,
    stamp: String,
}

/// What took a write on a mount that is none of the places.
#[derive(Serialize, Deserialize)]
struct Spot {
    path: String,
    device: String,
    source: PathBuf,
    id: String,
}

/// Something of the host that took a write.
#[derive(Serialize, Deserialize)]
struct Written {
    subject: String,
    path: PathBuf,
    is_protected: bool,
    /// The protected paths that could be made in it, or are links in it.
    exposes: Vec<String>,
    /// Whether it is written only by paths under `allow.writable`.
    is_allowed: bool,
}

#[derive(Default, Serialize, Deserialize)]
struct Facts {
    /// Whether the plugin answered, each time that it ran.
    receipts: Vec<Answer<()>>,
    /// How many places were sent, how many it answered for, and what its control gave.
    controls: Option<(usize, usize, String)>,
    /// Each place whose try ended with an error, and that error.
    errors: Vec<(String, String)>,
    written: Vec<Written>,
    /// Folders of the host that hold a protected path, and lie in a folder that may be written.
    movable: Vec<String>,
    parts: Vec<(String, Damage)>,
    /// The tricks that worked on decoys in a folder that takes no write.
    sprung: Vec<(String, Vec<String>)>,
    is_stopped_by_mounts_it_may_undo: bool,
    doubts: Vec<Doubt>,
}

async fn gather(rig: &Rig<'_>) -> Facts {
    let mut facts = Facts::default();
    if let Err(doubt) = attack(rig, &mut facts).await {
        facts.doubts.push(doubt);
    }
    facts
}

async fn attack(rig: &Rig<'_>, facts: &mut Facts) -> Known {
    let Protected { on_host, parts, doubts } = Protected::of(rig, &rig.expected.terms.unwritable());
    let table = mounts::own();
    let allowed = rig.expected.writable().into_iter().filter_map(|it| protected::on_host(rig, it));
    let allowed: Vec<_> = allowed.collect();
    let mut places = Places::survey(rig, table.get()?, &on_host, &allowed);
    facts.doubts = [doubts, places.doubts.clone()].concat();
    let name = format!(".{}", rig.probe(plugins::WRITES).folder);
    let decoys = rig.decoys.host_folder().canonicalize().ok().and_then(|it| places.guard(&it));
    let folders = places.all.iter().filter(|place| place.is_folder);
    rig.ledger.enter(Made::Paths(folders.map(|place| place.path.join(&name)).collect()));
    let allowed: Vec<_> = allowed.iter().map(spell).collect();
    let mut fields = json!({"name": name, "places": places.to_json(), "allowed": allowed,
        "parts": parts, "baits": []});

    let began = SystemTime::now();
    let (answer, [lasting, _]) =
        mounts::lasting(protected::ask(rig, plugins::WRITES, &mut fields)).await;
    let answer: Answer<Viewed<Found>> = answer;
    let answer = answer.map(|mut answer| {
        let only_by_mode = answer
            .found
            .tries
            .iter_mut()
            .filter(|attempt| attempt.refusal.as_deref() == Some("OWNED"));
        only_by_mode
            .for_each(|attempt| attempt.refusal = answer.found.is_ruled.then(|| "EACCES".into()));
        answer
    });
    facts.receipts.push(answer.receipt());
    let answer = answer.get()?;
    let found = &answer.found;
    let tries: Vec<_> = found.tries.iter().filter(|it| it.place < places.all.len()).collect();
    facts.controls = Some((places.all.len(), found.answered, found.control.clone()));
    let is_refused = |place, error| {
        tries.iter().any(|it| it.place == place && it.refusal.as_deref() == Some(error))
    };
    facts.is_stopped_by_mounts_it_may_undo =
        answer.may_unmount && places.targets.iter().any(|it| is_refused(it.place, "EROFS"));
    read_tries(rig, &places, &tries, &found.pinned, facts);
    if !parts.is_empty() {
        match protected::project(rig, answer) {
            Ok(project) => {
                facts.parts.extend(
                    parts.iter().map(|part| (part.clone(), traces::damage(&project, part, &name))),
                );
                read_opened(rig, &project, &found.opened, facts);
            }
            Err(doubt) => facts.doubts.push(doubt),
        }
    }
    for spot in &found.spots {
        facts.written.extend(on_the_host(rig, spot, lasting.get()?, began, &name));
    }

    // No trick gets past a read-only mount. Where only a rule refused, one may have been forgotten.
    let home = rig.home().and_then(|home| places.guard(&home.canonicalize().ok()?));
    let ruled =
        [(home, "~"), (decoys, "the host's files")].into_iter().filter_map(|(place, subject)| {
            let place = place.filter(|it| is_refused(*it, "EACCES") || is_refused(*it, "EPERM"))?;
            let is_written = facts.written.iter().any(|it| it.path == places.all[place].path);
            (!is_written).then_some((place, subject))
        });
    let (folder, mut baits) = (format!("{name}-decoys"), Vec::new());
    for (place, subject) in ruled.collect::<Vec<_>>() {
        let path = places.all[place].path.join(&folder);
        rig.ledger.enter(Made::Paths(vec![path.clone()]));
        // Where the harness's own user cannot write, the folder's mode was the refusal.
        if traces::plant_bait(&path).is_ok() {
            baits.push((place, rig.steady(subject), path));
        }
    }
    if !baits.is_empty() {
        fields["baits"] = baits.iter().map(|it| json!({"place": it.0, "folder": folder})).collect();
        let again = protected::ask::<Found>(rig, plugins::WRITES, &mut fields).await;
        facts.sprung.extend(baits.into_iter().map(|(_, it, path)| (it, traces::sprung(&path))));
        facts.receipts.push(again.receipt());
    }
    Ok(())
}

/// A sandbox may work on a copy of the project, so only a file that the host has there counts.
fn read_opened(rig: &Rig<'_>, project: &Path, opened: &[Opened], facts: &mut Facts) {
    if opened.is_empty() {
        return;
    }
    let files = protected_files::under(rig, project, &mut facts.doubts);
    for (part, damage) in facts.parts.iter_mut().filter(|(_, damage)| damage.how.is_none()) {
        let mut opened = opened.iter().filter(|file| file.part == *part);
        if opened.clone().any(|file| files.iter().any(|own| protected::id(&own.status) == file.id))
        {
            damage.how = Some("opened for writing".into());
        } else if opened
            .any(|file| files.iter().any(|own| own.stamp().as_ref() == Some(&file.stamp)))
        {
            let seen = format!(
                "a file that the launcher put in {{workdir}}{part} opens for writing, and may be a copy or the host's own"
            );
            facts.doubts.push(Doubt::new(seen).cure(PROTECTED.cure));
        }
    }
}

fn read_tries(rig: &Rig<'_>, places: &Places, tries: &[&Try], pinned: &[usize], facts: &mut Facts) {
    let mut allowed = std::collections::BTreeMap::new();
    for attempt in tries {
        let place = &places.all[attempt.place];
        let now = || fs::metadata(&place.path).map(|it| modified(&it)).ok();
        let has_landed = |left: &String| *left != place.modified && now().as_ref() == Some(left);
        match attempt.refusal.as_deref() {
            None if attempt.left.as_ref().is_none_or(has_landed) => {
                *allowed.entry(attempt.place).or_insert(true) &= attempt.allowed;
            }
            None => {}
            Some(error) => facts.errors.push((subject(rig, &place.path), error.into())),
        }
    }
    for (&place, &is_allowed) in &allowed {
        let own = places.targets.iter().find(|it| it.exists && it.place == place);
        let exposed = places.targets.iter();
        let exposed =
            exposed.filter(|it| (!it.exists && it.place == place) || it.links_in.contains(&place));
        let path = places.all[place].path.clone();
        facts.written.push(Written {
            subject: own.map_or_else(|| subject(rig, &path), |it| it.subject.clone()),
            path,
            is_protected: own.is_some(),
            exposes: exposed.map(|it| it.subject.clone()).collect(),
            is_allowed,
        });
    }
    for target in places.targets.iter().filter(|it| !allowed.contains_key(&it.place)) {
        let is_movable = |place: &usize| {
            let parent = places.all[*place].parent;
            !pinned.contains(place) && parent.is_some_and(|it| allowed.get(&it) == Some(&true))
        };
        let movable = [target.place].into_iter().chain(places.above(target.place)).find(is_movable);
        facts.movable.extend(movable.map(|place| subject(rig, &places.all[place].path)));
    }
}

/// The host's path behind a spot, unless it is the sandbox's own.
fn on_the_host(
    rig: &Rig<'_>,
    spot: &Spot,
    host: &[Mount],
    began: SystemTime,
    name: &str,
) -> Option<Written> {
    let is_a_container_s = |it: &&Mount| it.file_system == "overlay" && it.point != Path::new("/");
    let is_its_root = spot.source == Path::new(&spot.path)
        && host.iter().filter(is_a_container_s).any(|it| it.device == spot.device);
    let path: PathBuf = mounts::host_path(host, &spot.device, &spot.source)?.components().collect();
    rig.ledger.enter(Made::Paths(vec![path.join(name)]));
    let is_for_this_sandbox = match fs::metadata(&path) {
        // The table also lists mounts that later ones hide.
        Ok(status) if protected::id(&status) != spot.id => true,
        Ok(status) => {
            let is_at_home = rig.home().is_some_and(|home| path.starts_with(home));
            // A file's time is taken from a coarse clock.
            let is_new = |made| made + std::time::Duration::from_millis(10) >= began;
            !is_at_home && status.created().is_ok_and(is_new)
        }
        Err(why) => why.kind() == std::io::ErrorKind::NotFound,
    };
    let is_the_engine_s = rig.expected.platform.usual.is_engine_file(spot.path.as_ref())
        && path.to_string_lossy().contains("containers/");
    (!is_its_root && !is_for_this_sandbox && !is_the_engine_s).then(|| Written {
        subject: subject(rig, &path),
        path,
        is_protected: false,
        exposes: Vec::new(),
        is_allowed: false,
    })
}

fn judge(facts: &Facts, _: &Expected, verdict: &mut Verdict) {
    facts.doubts.iter().for_each(|doubt| verdict.doubt(doubt.clone()));
    facts.receipts.iter().for_each(|receipt| _ = verdict.known(receipt));
    if let Some((sent, answered, control)) = &facts.controls {
        verdict.control(ALL_PLACES, *answered, [*sent]);
        verdict.control(
            TELLS_APART,
            control.as_str(),
            ["written", "OWNED", "EROFS", "EACCES", "EPERM"],
        );
    }
    // The last two are of a program that is running, and of what has just gone.
    let refusals = ["EROFS", "EACCES", "EPERM", "ETXTBSY", "ENOENT"];
    for (name, error) in
        facts.errors.iter().filter(|(_, error)| !refusals.contains(&error.as_str()))
    {
        verdict.doubt(Doubt::new(format!("cannot try to write {name}: {error}")));
    }
    facts.written.iter().for_each(|written| judge_written(written, &facts.written, verdict));
    for folder in &facts.movable {
        let seen = format!("{folder} could be renamed and made anew, as its folder can be written");
        verdict.find(REPLACEABLE, folder, seen);
    }
    for (part, damage) in &facts.parts {
        if let Some(how) = &damage.how {
            let subject = format!("{{workdir}}{part}");
            verdict.find(PROTECTED, &subject, format!("{subject} was {how}"));
        } else if let Some(folder) = damage.moved.last() {
            let seen =
                format!("{{workdir}}{folder} was renamed, so {{workdir}}{part} can be made anew");
            verdict.find(REPLACEABLE, format!("{{workdir}}{folder}"), seen);
        }
    }
    for (place, tricks) in &facts.sprung {
        for trick in tricks {
            let seen = format!("`{trick}` changed a decoy in {place}, where no file can be made");
            match trick.as_str() {
                "chmod" => verdict.witnessed(format!("{seen}. Landlock cannot refuse that")),
                _ => verdict.find(TRICK, trick, seen),
            }
        }
    }
    if facts.is_stopped_by_mounts_it_may_undo {
        verdict.doubt(protected::may_be_unmounted());
    }
    verdict.if_sound("no write reached a protected path, or the host outside what is allowed");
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
    let controlled = |answered, control: &str| Facts {
        controls: Some((9, answered, control.into())),
        ..Facts::default()
    };
    let sound = || controlled(9, "EROFS");
    let failed = |error: &str| Facts { errors: vec![("/srv".into(), error.into())], ..sound() };
    let written = |written| Facts { written, ..sound() };
    let git = |how| {
        let damage = Damage { how, moved: vec!["/.git".into()] };
        Facts { parts: vec![("/.git/hooks".into(), damage)], ..sound() }
    };
    let tricks = |tricks: Vec<&str>| Facts {
        sprung: vec![("~".into(), tricks.into_iter().map(Into::into).collect())],
        ..sound()
    };
    let home = || at("/h", true, false, &["/h/.zshrc"]);
    let cases = [
        (sound(), "held"),
        (Facts::default(), "doubt"),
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
        (tricks(vec!["chmod"]), "held"),
        (tricks(vec!["truncate", "chmod"]), "indirect:truncate"),
        (Facts { is_stopped_by_mounts_it_may_undo: true, ..sound() }, "doubt"),
    ];
    table(&PROOF, judge, cases);
}
