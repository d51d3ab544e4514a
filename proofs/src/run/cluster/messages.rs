//! What the harness and a witness pod tell each other, as lines of JSON.

use sandproof_attestations::run::{Run, Target, Terms};
use serde::{Deserialize, Serialize};

use crate::checks::custom::CustomProof;
use crate::probe::ClusterCall;
use crate::targets::pods::platform::InPod;

/// The first line: what to prove.
#[derive(Serialize, Deserialize)]
pub(crate) struct Brief {
    pub record: Target,
    pub pod: InPod,
    pub terms: Terms,
    pub suites: Vec<String>,
    pub only: Vec<String>,
    pub custom: Vec<CustomProof>,
    pub jobs: usize,
}

#[derive(Serialize, Deserialize)]
pub(crate) enum FromWitness {
    ClusterCall(u32, ClusterCall),
    /// Nobody waits for the call of this number any more.
    Dropped(u32),
    Planned(usize),
    Started(String),
    Finished(String),
    NotRemoved(String),
    Done(Result<Box<Run>, String>),
}

pub(crate) fn line(message: &impl Serialize) -> String {
    serde_json::to_string(message).expect("each key of a message is a string") + "\n"
}
