//! One fact, or the way in which the witness failed to get it.

use std::fmt::Display;
use std::fs;
use std::path::Path;

use sandproof_protocol::paths::spell_bytes;
use serde::{Deserialize, Serialize};

use crate::verdict::{Cause, Doubt, Fact, Known};

/// What the witness saw. It has no default, so a judge must say what blindness means.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Seen<T> {
    Is(T),
    /// The workload was not caught alive, which may be bad luck.
    Missed,
    /// It cannot be read from here, for this reason.
    OutOfSight(String),
}

impl<T> Seen<T> {
    /// The result of reading `what`.
    pub fn of(what: impl Display, read: Result<T, impl Display>) -> Self {
        read.map_or_else(|why| Self::OutOfSight(format!("cannot read {what}: {why}")), Self::Is)
    }

    pub fn and_then<U>(self, next: impl FnOnce(T) -> Seen<U>) -> Seen<U> {
        match self {
            Self::Is(value) => next(value),
            Self::Missed => Seen::Missed,
            Self::OutOfSight(why) => Seen::OutOfSight(why),
        }
    }

    pub fn map<U>(self, change: impl FnOnce(T) -> U) -> Seen<U> {
        self.and_then(|value| Seen::Is(change(value)))
    }

    pub fn zip<U>(self, other: Seen<U>) -> Seen<(T, U)> {
        self.and_then(|value| other.map(|other| (value, other)))
    }
}

impl<T> Seen<Seen<T>> {
    pub fn flatten(self) -> Seen<T> {
        self.and_then(|inner| inner)
    }
}

impl Seen<String> {
    /// A file of the kernel's, in which a name may be any bytes. They are spelled as for a probe.
    pub fn text(path: impl AsRef<Path>) -> Self {
        let read = Seen::of(path.as_ref().display(), fs::read(&path));
        read.map(|bytes| spell_bytes(&bytes))
    }
}

impl<T> Fact for Seen<T> {
    type Value = T;

    fn get(&self) -> Known<&T> {
        match self {
            Self::Is(value) => Ok(value),
            Self::Missed => Err(Doubt::new("the workload was not visible from outside")
                .cure("Run sandproof on the sandbox's own host, where /proc shows its processes.")
                .blind()
                .transient()),
            Self::OutOfSight(why) => {
                let cure = "Run sandproof where it can read that: on the host itself, and perhaps as root. \
                    `sandproof doctor` checks this host.";
                Err(Doubt { cause: Some(Cause::Unreadable), ..Doubt::new(why).cure(cure) })
            }
        }
    }
}
