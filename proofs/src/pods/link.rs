//! What the harness and a witness pod tell each other, as lines of JSON.

use sandproof_attestations::run::{Run, Target, Terms};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::channel::Errand;
use crate::custom::CustomProof;
use crate::rig::InPod;

/// The first line: what to prove.
#[derive(Serialize, Deserialize)]
pub(super) struct Brief {
    pub record: Target,
    pub pod: InPod,
    pub terms: Terms,
    pub suites: Vec<String>,
    pub only: Vec<String>,
    pub custom: Vec<CustomProof>,
    pub jobs: usize,
}

#[derive(Serialize, Deserialize)]
pub(super) enum ToWitness {
    /// To the errand of this number.
    Answer(u32, Value),
    /// A plugin said this tag aloud, in the sandbox of that name.
    Said(String, String),
}

#[derive(Serialize, Deserialize)]
pub(super) enum FromWitness {
    Errand(u32, Errand),
    /// Nobody waits for the errand of this number any more.
    Dropped(u32),
    Planned(usize),
    Started(String),
    Finished(String),
    NotRemoved(String),
    Done(Result<Box<Run>, String>),
}

pub(super) fn line(message: &impl Serialize) -> String {
    serde_json::to_string(message).expect("each key of a message is a string") + "\n"
}
