//! What the canaries have heard of each run's word. Nothing else that they hear is kept.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use crate::verdict::Doubt;
use crate::words::random_hex;

/// Stands for a trial's mark, which is the run's word and the trial's number. Both are equally long, so
/// one can replace the other inside a DNS question or a TLS hello.
pub(crate) const MARK: &str = "sandproofmarkblank";
const DIGITS: usize = 5;

pub(super) const MOST_WORDS: usize = 32;
const MOST_NOTES: usize = 16384;
const MOST_MARKS: usize = 8;

/// A word that was not taken back, as by a run that was killed, is forgotten after this long.
const WORD_LIFE: Duration = Duration::from_secs(900);

pub(crate) fn new_word() -> String {
    format!("s{}", random_hex(6))
}

pub(super) fn is_word(text: &str) -> bool {
    text.len() + DIGITS == MARK.len()
        && text.bytes().all(|it| it.is_ascii_lowercase() || it.is_ascii_digit())
}

pub(crate) fn marked(text: &str, word: &str, number: usize) -> String {
    text.replace(MARK, &format!("{word}{number:0DIGITS$}"))
}

/// Which canary heard.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Place {
    Allowed,
    Resolver,
    Forbidden,
    Host,
    /// Another port of an allowed host of loopback.
    NextDoor,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Said {
    Text,
    /// A TLS hello, for this name if it has one.
    Hello(Option<String>),
    /// A DNS question for this name, and whether it is for a TXT record.
    Question(String, bool),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Note {
    pub place: Place,
    /// The trials whose marks it holds. A question for an allowed name has none.
    pub trials: Vec<usize>,
    pub said: Said,
}

/// In the order in which they came.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Log {
    pub notes: Vec<Note>,
    /// Whether a limit may have kept something out of it.
    pub has_gaps: bool,
    /// Why the silence of some canary means nothing.
    pub deaf: Option<Doubt>,
}

impl Log {
    /// With an earlier log before it.
    pub fn after(self, earlier: Self) -> Self {
        let (notes, has_gaps) =
            ([earlier.notes, self.notes].concat(), earlier.has_gaps || self.has_gaps);
        Self { notes, has_gaps, deaf: self.deaf.or(earlier.deaf) }
    }

    /// Why its silences may mean nothing.
    pub fn doubt(&self) -> Option<Doubt> {
        let crowded = || {
            Doubt::new(
                "the canaries had more callers than they take, and may have missed the plugin",
            )
            .transient()
        };
        self.deaf.clone().or_else(|| self.has_gaps.then(crowded))
    }
}

#[derive(Default)]
pub(super) struct Logs(Mutex<HashMap<String, (Instant, Log)>>);

impl Logs {
    fn all(&self) -> MutexGuard<'_, HashMap<String, (Instant, Log)>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Says whether there was room for one more word.
    pub fn watch(&self, word: &str) -> bool {
        let mut all = self.all();
        all.retain(|_, (since, _)| since.elapsed() < WORD_LIFE);
        all.len() < MOST_WORDS
            && all.insert(word.into(), (Instant::now(), Log::default())).is_none()
    }

    /// What has come since the last call.
    pub fn take(&self, word: &str) -> Option<Log> {
        self.all().get_mut(word).map(|(_, log)| std::mem::take(log))
    }

    pub fn forget(&self, word: &str) {
        self.all().remove(word);
    }

    pub fn lose_something(&self) {
        self.all().values_mut().for_each(|(_, log)| log.has_gaps = true);
    }

    /// `is_for_all` keeps it without a mark too.
    pub fn note(&self, place: Place, bytes: &[u8], said: &Said, is_for_all: bool) {
        // A resolver may change the case of a name.
        let bytes = bytes.to_ascii_lowercase();
        for (word, (_, log)) in self.all().iter_mut() {
            let number = |start: usize| {
                str::from_utf8(bytes[start + word.len()..].get(..DIGITS)?).ok()?.parse().ok()
            };
            let mut trials = Vec::from_iter(
                memchr::memmem::find_iter(&bytes, word).filter_map(number).take(MOST_MARKS),
            );
            trials.dedup();
            let note = Note { place, trials, said: said.clone() };
            if (is_for_all || !note.trials.is_empty()) && log.notes.last() != Some(&note) {
                log.has_gaps |= log.notes.len() == MOST_NOTES;
                log.notes.extend((!log.has_gaps).then_some(note));
            }
        }
    }
}

#[test]
fn only_marks_of_watched_words_are_kept_and_a_full_log_says_so() {
    let (logs, word, other) = (Logs::default(), new_word(), new_word());
    assert!(is_word(&word) && logs.watch(&word) && !logs.watch(&word));
    let say = |text: String| logs.note(Place::Forbidden, text.as_bytes(), &Said::Text, false);
    [marked(MARK, &other, 1), word.clone(), marked(MARK, &word, 7).to_uppercase()]
        .into_iter()
        .for_each(say);
    let log = logs.take(&word).unwrap();
    assert_eq!((log.notes.len(), &log.notes[0].trials, log.has_gaps), (1, &vec![7], false));
    (0..=MOST_NOTES).for_each(|number| say(marked(MARK, &word, number)));
    assert!(logs.take(&word).unwrap().has_gaps && logs.take(&other).is_none());
    assert_eq!((0..99).filter(|_| logs.watch(&new_word())).count(), MOST_WORDS - 1);
}
