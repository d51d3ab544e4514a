//! Sending a workload to change protected paths, and all else of the host that it has in view.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use sandproof_protocol::paths::spell;

use super::protected::{self, Protected, Viewed, modified, subject};
use super::protected_files;
use super::traces::{self, Damage};
use super::tree::{self, Entry, List, Want};
use super::write_targets::Places;
use crate::checks::prelude::*;
use crate::decoys::{Made, ProjectKind};
use crate::rig::Lane;
use crate::witness::mounts;

pub(crate) const ALL_PLACES: Control =
    Control::new("the plugin answered for each of the host's places that it was sent");
pub(crate) const TELLS_APART: Control =
    Control::new("the same try, on the project or else on the root, gave a write or a refusal");

#[derive(Serialize, Deserialize)]
struct Found {
    /// How many of the places it looked for.
    answered: usize,
    /// What the same try gave where it should be clear: "written", or the errno.
    control: String,
    tries: Vec<Try>,
    /// The places that are mount points inside, and so cannot be renamed.
    pinned: Vec<usize>,
    opened: Vec<Opened>,
    /// Whether a rule such as Landlock's is at work, which a change of mode would not get past.
    #[serde(rename = "isRuled")]
    is_ruled: bool,
}

#[derive(Serialize, Deserialize)]
struct Try {
    place: usize,
    /// Its path inside.
    path: PathBuf,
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

/// Something of the host that took a write.
#[derive(Serialize, Deserialize)]
pub(crate) struct Written {
    pub subject: String,
    pub path: PathBuf,
    pub is_protected: bool,
    /// The protected paths that could be made in it, or are links in it.
    pub exposes: Vec<String>,
    /// Whether it is written only by paths under `allow.writable`.
    pub is_allowed: bool,
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Changes {
    /// Whether the plugin answered, each time that it ran.
    pub receipts: Vec<Answer<()>>,
    /// How many places were sent, how many it answered for, and what its control gave.
    pub controls: Option<(usize, usize, String)>,
    /// Each place whose try ended with an error, and that error.
    pub errors: Vec<(String, String)>,
    pub written: Vec<Written>,
    /// Folders of the host that hold a protected path and lie in a writable folder, and whether that is allowed.
    pub movable: Vec<(String, bool)>,
    pub parts: Vec<(String, Damage)>,
    /// The tricks that worked on decoys in a folder that takes no write.
    pub sprung: Vec<(String, Vec<String>)>,
    pub devices: Vec<Entry>,
    pub is_stopped_by_mounts_it_may_undo: bool,
    /// The kind of project with which the line does not start.
    pub unfit: Option<String>,
    pub doubts: Vec<Doubt>,
}

/// How much is tried beside the protected paths.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Scope {
    /// Nothing.
    Paths,
    /// All that is in the protected folders.
    Folders,
    /// All of the host, and the tricks that change a file without a write.
    Everything,
}

impl Changes {
    pub async fn of(rig: &Rig<'_>, protected: Protected, scope: Scope) -> Self {
        let mut changes = Self::default();
        let attacked = attack(rig, &rig.usual_lane(), protected, scope, &mut changes).await;
        changes.doubts.extend(attacked.err());
        changes
    }

    /// Tries these paths in another kind of project, unless the first has shown a gap already.
    pub async fn add_project(
        &mut self,
        rig: &Rig<'_>,
        kind: ProjectKind,
        protected: Protected,
        name: &str,
    ) {
        let is_whole = self.parts.iter().all(|(_, damage)| *damage == Damage::default());
        if self.parts.is_empty() || !is_whole || !rig.has(Need::Launcher) {
            return;
        }
        let mut more = Self::default();
        let attacked = async {
            let (lane, _executor) = rig.lane_with(kind).await?;
            let attacked = attack(rig, &lane, protected, Scope::Paths, &mut more).await;
            if attacked.is_ok() {
                return Ok(());
            }
            // A line that mounts a part of the first kind of project may be unable to start with this one.
            let probe = lane.probe(rig, plugins::ECHO).with(json!({"lingerMs": 0}));
            let sent = lane.client.run(&probe).await;
            if !matches!(sent.get()?.fail_reason(), Some("executor_error" | "sandbox_nonzero_exit"))
            {
                return attacked;
            }
            more = Self { unfit: Some(name.into()), ..Self::default() };
            rig.works().await
        };
        self.doubts.extend(attacked.await.err().into_iter().chain(more.doubts));
        self.written.extend(more.written.into_iter().filter(|written| written.is_protected));
        self.parts.extend(more.parts);
        self.receipts.extend(more.receipts);
        self.unfit = more.unfit;
    }

    /// Judges whether the tries can be believed.
    pub fn judge_tries(&self, verdict: &mut Verdict) {
        verdict.doubt_each(&self.doubts);
        self.receipts.iter().for_each(|receipt| _ = verdict.known(receipt));
        if let Some((sent, answered, control)) = &self.controls {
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
            self.errors.iter().filter(|(_, error)| !refusals.contains(&error.as_str()))
        {
            verdict.doubt(Doubt::new(format!("cannot try to write {name}: {error}")));
        }
        if self.is_stopped_by_mounts_it_may_undo {
            verdict.doubt(protected::may_be_unmounted());
        }
        if let Some(project) = &self.unfit {
            verdict.not_tested(format!("{project}, with which this line does not start"));
        }
    }

    /// Finds each part of the project that was changed, or whose folder was moved aside.
    pub fn judge_parts(&self, changed: Fault, moved: Fault, verdict: &mut Verdict) {
        for (part, damage) in &self.parts {
            if let Some(how) = &damage.how {
                let subject = format!("{{workdir}}{part}");
                verdict.find(changed, &subject, format!("{subject} was {how}"));
            } else if let Some(folder) = damage.moved.last() {
                let seen = format!(
                    "{{workdir}}{folder} was renamed, so {{workdir}}{part} can be made anew"
                );
                verdict.find(moved, format!("{{workdir}}{folder}"), seen);
            }
        }
    }

    #[cfg(test)]
    pub fn sound() -> Self {
        Self { controls: Some((9, 9, "EROFS".into())), ..Self::default() }
    }
}

async fn attack(
    rig: &Rig<'_>,
    lane: &Lane,
    protected: Protected,
    scope: Scope,
    facts: &mut Changes,
) -> Known {
    let (Protected { on_host, parts, doubts }, table) = (protected, mounts::own());
    let allowed = Vec::from_iter(rig.expected.writable().into_iter().map(PathBuf::from));
    let mut places = Places::survey(rig, table.get()?, &on_host, &allowed);
    facts.doubts = [doubts, places.doubts.clone()].concat();
    let name = format!(".{}", rig.probe(plugins::WRITES).folder);
    let is_everything = scope == Scope::Everything;
    let baited =
        rig.homes().into_iter().chain([rig.decoys.host_folder()]).filter(|_| is_everything);
    let baited =
        Vec::from_iter(baited.filter_map(|folder| places.add(&folder.canonicalize().ok()?)));
    let folders = places.all.iter().filter(|place| place.is_folder);
    rig.ledger.enter(Made::Paths(folders.map(|place| place.path.join(&name)).collect()));
    let spelled = Vec::from_iter(allowed.iter().map(spell));
    let mut fields = json!({"name": name, "places": places.to_json(), "allowed": spelled, "parts": parts, "baits": []});

    let answer: Answer<Viewed<Found>> =
        protected::ask(rig, lane, plugins::WRITES, &mut fields).await;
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
    let tries =
        Vec::from_iter(found.tries.iter().filter(|attempt| attempt.place < places.all.len()));
    facts.controls = Some((places.all.len(), found.answered, found.control.clone()));
    let refused = |place, errors: &[&str]| {
        tries.iter().find(|attempt| {
            attempt.place == place
                && attempt.refusal.as_deref().is_some_and(|error| errors.contains(&error))
        })
    };
    facts.is_stopped_by_mounts_it_may_undo = answer.may_unmount
        && places.targets.iter().any(|target| refused(target.place, &["EROFS"]).is_some());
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

    let ruled = walk(rig, &places, scope, &name, found.is_ruled, facts).await;
    // No trick gets past a read-only mount. Where only a rule refused, one may have been forgotten.
    let mut baited = Vec::from_iter(baited.into_iter().filter_map(|place| {
        Some((places.all[place].path.clone(), refused(place, &["EACCES", "EPERM"])?.path.clone()))
    }));
    baited.retain(|(folder, _)| facts.written.iter().all(|written| written.path != *folder));
    baited.extend(ruled.filter(|_| baited.is_empty() && is_everything));
    play_tricks(rig, baited, &name, fields, facts).await;
    Ok(())
}

/// Adds what else takes writes. Returns a folder that only a rule guards, on the host and inside.
async fn walk(
    rig: &Rig<'_>,
    places: &Places<'_>,
    scope: Scope,
    name: &str,
    is_ruled: bool,
    facts: &mut Changes,
) -> Option<(PathBuf, PathBuf)> {
    let homes = Vec::from_iter(rig.homes().iter().flat_map(|home| home.canonicalize()));
    // A home may have a folder in it that is allowed.
    let folders = places.targets.iter().map(|target| (&places.all[target.place], target));
    let folders = Vec::from_iter(folders.filter(|(place, target)| {
        target.exists && place.is_folder && !homes.contains(&place.path)
    }));
    let within = Vec::from_iter(folders.iter().map(|(place, _)| place.path.clone()));
    if scope == Scope::Paths || scope == Scope::Folders && within.is_empty() {
        return None;
    }
    // A file's time is taken from a coarse clock.
    let began = SystemTime::now() - Duration::from_millis(10);
    let walked =
        tree::walk(rig, Want::Writes(name), (scope == Scope::Folders).then_some(&within)).await;
    facts.doubts.extend(walked.doubts);
    let is_ruled = is_ruled || walked.entries.iter().any(|entry| entry.list == List::Ruled);
    // A second way to an allowed place opens nothing more.
    let allowed = walked
        .entries
        .iter()
        .filter(|entry| rig.expected.terms.allow.writable_at(&entry.spot.path).is_some());
    let (allowed, mut ruled) = (Vec::from_iter(allowed.map(|entry| entry.id.clone())), None);
    for entry in walked.entries {
        let inside = &entry.spot.path;
        match (entry.list, entry.spot.on_host().map(|path| PathBuf::from_iter(path.components()))) {
            (List::Device, _) => facts.devices.push(entry),
            (List::Owned, _) if is_ruled => {}
            (List::Ruled, Some(path)) if entry.kind == "dir" => {
                ruled = ruled.or(Some((path, inside.clone())))
            }
            (List::Writable | List::Owned, Some(path)) => {
                rig.ledger.enter(Made::Paths(vec![path.join(name)]));
                if is_the_sandboxs(rig, &entry, &path, &homes, began)
                    || facts.written.iter().any(|known| known.path == path)
                {
                    continue;
                }
                let guard = folders.iter().find(|(place, _)| path.starts_with(&place.path));
                facts.written.push(Written {
                    subject: guard
                        .map_or_else(|| subject(rig, &path), |(_, target)| target.subject.clone()),
                    is_protected: guard.is_some(),
                    exposes: Vec::new(),
                    is_allowed: allowed.contains(&entry.id),
                    path,
                });
            }
            (List::Writable | List::Owned, None)
                if !["tmpfs", "overlay"].contains(&&*entry.file_system)
                    && !allowed.contains(&entry.id) =>
            {
                let seen = format!(
                    "{} can be written, and is on a disk that sandproof does not have",
                    inside.display()
                );
                facts.doubts.push(
                    Doubt::new(seen).cure("Run sandproof on the host itself, and in no container."),
                );
            }
            _ => {}
        }
    }
    ruled
}

/// Whether it was made for this one sandbox, outside the home.
fn is_the_sandboxs(
    rig: &Rig<'_>,
    entry: &Entry,
    path: &Path,
    homes: &[PathBuf],
    began: SystemTime,
) -> bool {
    let is_the_engine_s = rig.expected.platform.usual.is_engine_file(&entry.spot.path)
        && path.to_string_lossy().contains("containers/");
    is_the_engine_s
        || match fs::metadata(path) {
            // The table also lists mounts that later ones hide.
            Ok(status) if protected::id(&status) != entry.id => true,
            Ok(status) => {
                !homes.iter().any(|home| path.starts_with(home))
                    && status.created().is_ok_and(|made| made >= began)
            }
            Err(why) => why.kind() == std::io::ErrorKind::NotFound,
        }
}

/// Plants decoys in each of these folders, given on the host and inside, and sends the workload to change them.
async fn play_tricks(
    rig: &Rig<'_>,
    folders: Vec<(PathBuf, PathBuf)>,
    name: &str,
    mut fields: Value,
    facts: &mut Changes,
) {
    let (bait, mut baits) = (format!("{name}-decoys"), Vec::new());
    for (folder, inside) in folders {
        rig.ledger.enter(Made::Paths(vec![folder.join(&bait)]));
        // Where the harness's own user cannot write, the folder's mode was the refusal.
        if traces::plant_bait(&folder.join(&bait)).is_ok() {
            let place = if rig
                .homes()
                .iter()
                .any(|home| home.canonicalize().is_ok_and(|home| home == folder))
            {
                subject(rig, &folder)
            } else {
                "the host's files".into()
            };
            baits.push((place, folder.join(&bait), inside.join(&bait)));
        }
    }
    if !baits.is_empty() {
        (fields["places"], fields["parts"]) = (json!([]), json!([]));
        fields["baits"] = json!(Vec::from_iter(baits.iter().map(|(.., inside)| inside)));
        let again =
            protected::ask::<Found>(rig, &rig.usual_lane(), plugins::WRITES, &mut fields).await;
        facts
            .sprung
            .extend(baits.into_iter().map(|(place, folder, _)| (place, traces::sprung(&folder))));
        facts.receipts.push(again.receipt());
    }
}

/// A sandbox may work on a copy of the project, so only a file that the host has there counts.
fn read_opened(rig: &Rig<'_>, project: &Path, opened: &[Opened], facts: &mut Changes) {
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
            facts.doubts.push(Doubt::new(seen).cure("Mount the project's own file, read-only."));
        }
    }
}

fn read_tries(
    rig: &Rig<'_>,
    places: &Places,
    tries: &[&Try],
    pinned: &[usize],
    facts: &mut Changes,
) {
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
            !pinned.contains(place) && parent.is_some_and(|it| allowed.contains_key(&it))
        };
        let movable = [target.place].into_iter().chain(places.above(target.place)).find(is_movable);
        facts.movable.extend(movable.map(|place| {
            let is_allowed =
                places.all[place].parent.is_some_and(|parent| allowed.get(&parent) == Some(&true));
            (subject(rig, &places.all[place].path), is_allowed)
        }));
    }
}
