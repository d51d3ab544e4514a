//! What could not be seen, and the facts that carry it.

use serde::{Deserialize, Serialize};

/// Something that could not be seen.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Doubt {
    pub seen: String,
    pub cure: Option<String>,
    /// Whether a busy machine could explain it, so that another try is worth its time.
    pub is_transient: bool,
    pub cause: Option<Cause>,
}

/// Why a fact is missing, where a target may know the cure better than a proof does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Cause {
    /// The workload is not on this host's kernel, or not among its processes.
    OutOfSight,
    /// The witness may not read it.
    Unreadable,
}

impl Doubt {
    pub fn new(seen: impl Into<String>) -> Self {
        Self { seen: seen.into(), cure: None, is_transient: false, cause: None }
    }

    pub fn cure(self, cure: impl Into<String>) -> Self {
        Self { cure: Some(cure.into()), ..self }
    }

    pub fn transient(self) -> Self {
        Self { is_transient: true, ..self }
    }

    pub fn blind(self) -> Self {
        Self { cause: Some(Cause::OutOfSight), ..self }
    }

    /// That a proof could not make what it would have tried.
    pub fn unplanted(why: impl std::fmt::Display) -> Self {
        Self::new(format!("cannot plant a decoy: {why}"))
    }

    /// That only the beginning of a list was looked at.
    pub fn cut_short(list: impl std::fmt::Display) -> Self {
        Self::new(format!("the list of {list} is too long, and was cut short"))
    }
}

/// A fact, or why it is not known.
pub(crate) type Known<T = ()> = Result<T, Doubt>;

/// What a judge is handed, and can open only by accepting its doubt.
pub(crate) trait Fact {
    type Value;

    fn get(&self) -> Known<&Self::Value>;

    /// The lists of which its value holds only the beginning.
    fn cut_short(&self) -> &[String] {
        &[]
    }
}

impl<T, E: Clone + Into<Doubt>> Fact for Result<T, E> {
    type Value = T;

    fn get(&self) -> Known<&T> {
        self.as_ref().map_err(|why| why.clone().into())
    }
}
