//! Making sandboxes by the user's commands, and seeing to it that each is destroyed.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use futures::future::join_all;
use sandproof_protocol::packed::marked;
use sandproof_secrets::mask;
use tokio_util::task::TaskTracker;

use super::call::{Call, Output};
use super::commands::{CREATE_WITHIN, Commands, DESTROY_WITHIN, EXEC_WITHIN, Templates};
use super::notes::{Note, Notes};
use super::scripts;
use crate::command::template::{Placeholder, Template};
use crate::command::uplink::Uplink;
use crate::error::Error;
use crate::owner::unique_name;

/// How long the guest's removal may hold up a destroy.
const TIDY_WITHIN: Duration = Duration::from_secs(10);

/// One target's commands, and the sandboxes that are still to be cleared up.
pub struct Provider {
    templates: Templates,
    /// Whether a sandbox may be known by its name, though its create printed something else.
    creates_by_name: bool,
    /// Added to ours for each command.
    variables: Vec<(String, String)>,
    uplink: Uplink,
    notes: Option<Notes>,
    open: Mutex<Vec<Arc<Instance>>>,
    made: Mutex<Vec<String>>,
    /// Creates and destroys, which are never cut short.
    tasks: TaskTracker,
}

/// One sandbox.
pub struct Instance {
    /// `{name}`
    pub name: String,
    /// `{id}`
    pub id: String,
    /// Whether a script has run in it, which shows that its id is right.
    has_answered: AtomicBool,
    /// Whether the guest may lie where a destroy does not remove it.
    pub(super) needs_tidying: AtomicBool,
    note: Option<Note>,
}

impl Instance {
    fn new(name: String, id: Option<&str>, note: Option<Note>) -> Self {
        let id = id.unwrap_or(&name).into();
        Self { name, id, has_answered: false.into(), needs_tidying: false.into(), note }
    }
}

/// Whether a word can stand in any command, and be neither an option nor more than a word.
fn is_an_id(word: &str) -> bool {
    let is_plain = |letter: char| letter.is_ascii_alphanumeric() || "-_.:/@=+,".contains(letter);
    (1..=256).contains(&word.len()) && !word.starts_with('-') && word.chars().all(is_plain)
}

impl Provider {
    /// With `keeps_notes`, its sandboxes are entered in a ledger in the cache.
    pub fn new(
        commands: &Commands,
        variables: Vec<(String, String)>,
        uplink: Uplink,
        keeps_notes: bool,
    ) -> Result<Arc<Self>, Error> {
        let target = mask(&commands.joined());
        Ok(Arc::new(Self {
            templates: commands.templates()?,
            creates_by_name: commands.create.as_ref().is_some_and(|line| line.contains("{name}")),
            variables,
            uplink,
            notes: keeps_notes.then(|| Notes::of(&target)).transpose()?,
            open: Mutex::default(),
            made: Mutex::default(),
            tasks: TaskTracker::new(),
        }))
    }

    fn open(&self) -> MutexGuard<'_, Vec<Arc<Instance>>> {
        self.open.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Whether its sandbox was there before the run, and stays.
    pub(super) fn is_anothers(&self) -> bool {
        self.templates.destroy.is_none()
    }

    fn note(&self, name: &str) -> Result<Option<Note>, String> {
        self.notes
            .as_ref()
            .map(|notes| notes.enter(name))
            .transpose()
            .map_err(|error| error.to_string())
    }

    /// A name for a new sandbox. None is the beginning of another, since some tools take a name's beginning for it.
    pub fn new_name() -> String {
        let name = unique_name();
        let stem = name.trim_end_matches(char::is_numeric);
        format!("{stem}{:0>5}", &name[stem.len()..])
    }

    /// The id of each sandbox that it has made.
    pub fn made(&self) -> Vec<String> {
        self.made.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    /// The sandbox that exists.
    pub fn visit(&self) -> Result<Arc<Instance>, String> {
        let name = unique_name();
        let instance = Arc::new(Instance::new(name.clone(), None, self.note(&name)?));
        self.open().push(instance.clone());
        Ok(instance)
    }

    /// Makes the sandbox of this name, by these words of `--create-cmd`.
    pub async fn create(
        self: &Arc<Self>,
        name: String,
        words: Vec<String>,
    ) -> Result<Arc<Instance>, String> {
        let (this, note) = (self.clone(), self.note(&name)?);
        let create = async move {
            let call = Call {
                option: "--create-cmd",
                name: &name,
                words,
                variables: &this.variables,
                uplink: &this.uplink,
                within: CREATE_WITHIN,
            };
            let output = call.run(&[], |_| ()).await;
            let last = output.stdout.lines().map(str::trim).rfind(|line| !line.is_empty());
            let id = last.filter(|line| is_an_id(line));
            let noted = note.iter().zip(id).try_for_each(|(note, id)| note.add_id(id));
            // One that fails half-way may have made a sandbox all the same.
            let instance = Arc::new(Instance::new(name, id, note));
            this.open().push(instance.clone());
            this.made.lock().unwrap_or_else(PoisonError::into_inner).push(instance.id.clone());
            output.succeeded()?;
            noted.map_err(|error| error.to_string())?;
            if last != id {
                return Err(output.complaint("must end with a line that is the sandbox's id, or print nothing on stdout, and it printed"));
            }
            Ok(instance)
        };
        self.tasks.spawn(create).await.map_err(|error| error.to_string())?
    }

    fn call<'a>(
        &'a self,
        (option, template): (&'static str, &Template),
        (name, id): (&'a str, &str),
        values: &[(Placeholder, &str)],
        within: Duration,
    ) -> Call<'a> {
        let values = [values, &[(Placeholder::Id, id), (Placeholder::Name, name)]].concat();
        let value = |wanted| {
            values
                .iter()
                .filter(|(hole, _)| *hole == wanted)
                .map(|(_, value)| (*value).into())
                .collect()
        };
        Call {
            option,
            name,
            words: template.fill(value),
            variables: &self.variables,
            uplink: &self.uplink,
            within,
        }
    }

    /// Runs a script, whose marks then include its `status`.
    pub(super) async fn exec(
        &self,
        instance: &Instance,
        script: &str,
        input: &[u8],
        within: Duration,
        hear: impl FnMut(&[u8]),
    ) -> Output {
        let script = [(Placeholder::Script, &*scripts::telling_status(script))];
        let call = self.call(
            ("--exec-cmd", &self.templates.exec),
            (&instance.name, &instance.id),
            &script,
            within,
        );
        let output = call.run(input, hear).await;
        instance
            .has_answered
            .fetch_or(marked(&output.stdout, "status").is_some(), Ordering::Relaxed);
        output
    }

    /// Copies a file in, if there is a `--put-cmd`. Gives its complaint if it refuses, and fails if it hangs.
    pub async fn put(
        &self,
        instance: &Instance,
        from: &str,
        to: &str,
    ) -> Result<Option<String>, String> {
        let Some(template) = &self.templates.put else {
            return Ok(Some("there is no --put-cmd".into()));
        };
        let paths = [(Placeholder::From, from), (Placeholder::To, to)];
        let call =
            self.call(("--put-cmd", template), (&instance.name, &instance.id), &paths, EXEC_WITHIN);
        let output = call.run(&[], |_| ()).await;
        if output.ending.is_ok() { Ok(output.succeeded().err()) } else { Err(output.complaint("")) }
    }

    /// Takes the guest out of a sandbox, and destroys that if it is ours.
    pub async fn destroy(self: &Arc<Self>, instance: &Arc<Instance>) -> Result<(), String> {
        self.open().retain(|other| !Arc::ptr_eq(other, instance));
        let (this, instance) = (self.clone(), instance.clone());
        let destroy = async move {
            let cleared = this.clear(&instance).await;
            if cleared.is_ok() || !instance.has_answered.load(Ordering::Relaxed) {
                instance.note.iter().for_each(Note::strike);
            }
            cleared
        };
        self.tasks.spawn(destroy).await.map_err(|error| error.to_string())?
    }

    async fn clear(&self, instance: &Instance) -> Result<(), String> {
        let Instance { name, id, .. } = instance;
        let mut tidied = Ok(());
        if instance.needs_tidying.load(Ordering::Relaxed) {
            let output = self.exec(instance, &scripts::tidy(name), &[], TIDY_WITHIN, |_| ()).await;
            if marked(&output.stdout, "status") != Some("0") {
                tidied =
                    Err(format!("the folder .{name}: {}", output.complaint("did not remove it")));
            }
        }
        let Some(template) = &self.templates.destroy else { return tidied };
        let perhaps =
            if instance.has_answered.load(Ordering::Relaxed) { "" } else { ", if it was made" };
        let destroy = async |id| {
            let call = self.call(("--destroy-cmd", template), (name, id), &[], DESTROY_WITHIN);
            call.run(&[], |_| ())
                .await
                .succeeded()
                .map_err(|why| format!("the sandbox {id}{perhaps}: {why}"))
        };
        let destroyed = destroy(id).await;
        if id != name && self.creates_by_name && !instance.has_answered.load(Ordering::Relaxed) {
            return destroy(name).await.or(destroyed);
        }
        destroyed
    }

    /// Waits for any create under way, and clears up every sandbox. Says what may be left.
    pub async fn close(self: &Arc<Self>) -> Vec<String> {
        self.tasks.close();
        self.tasks.wait().await;
        let open = std::mem::take(&mut *self.open());
        let cleared = join_all(open.iter().map(|instance| self.destroy(instance))).await;
        cleared.into_iter().filter_map(Result::err).collect()
    }

    /// Clears up after this target's dead runs, and says what may be left. Each sandbox is tried once.
    pub async fn sweep(&self) -> Vec<String> {
        let clear = async |(name, id, note): (String, String, Note)| {
            let instance = Instance::new(name, Some(&*id).filter(|id| is_an_id(id)), None);
            instance.needs_tidying.store(true, Ordering::Relaxed);
            let cleared = self.clear(&instance).await;
            note.strike();
            cleared.err().map(|why| format!("of an earlier run, {why}"))
        };
        join_all(self.notes.iter().flat_map(Notes::orphans).map(clear))
            .await
            .into_iter()
            .flatten()
            .collect()
    }
}

#[test]
fn an_id_is_one_plain_word() {
    for id in ["3f2a9c", "sb-i9x_1.e2b.app", "me@10.0.0.2", "ns/pod", "arn:aws:ecs:task/1"] {
        assert!(is_an_id(id), "{id}");
    }
    for rubbish in [
        "",
        "Created box 7",
        "--all",
        "a;b",
        "$(id)",
        "*",
        "{\"id\":1}",
        "\u{1b}[0m",
        &"a".repeat(300),
    ] {
        assert!(!is_an_id(rubbish), "{rubbish}");
    }
}
