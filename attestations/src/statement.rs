//! The in-toto statement: subjects, a standard test result, and the run in full.

use serde::{Serialize, Serializer};
use serde_json::{Value, json};

use crate::envelope::{Envelope, PAYLOAD_TYPE};
use crate::json;
use crate::key::PrivateKey;
use crate::run::Run;
use crate::subject::Subject;
use crate::wire::{FORMAT, Wire};
pub use crate::wire::{PREDICATE_TYPE, STATEMENT_TYPE};

/// What a signer says about a run.
#[derive(Clone, Debug, PartialEq)]
pub struct Statement {
    wire: Wire,
    subjects: Vec<Subject>,
}

/// A payload that is not a sandproof statement of a known format.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct StatementError(String);

impl Statement {
    /// The statement of a run, in the one format that is written.
    pub fn of(run: Run, subjects: Vec<Subject>) -> Self {
        Self::holding(Wire::new(run, subjects))
    }

    fn holding(wire: Wire) -> Self {
        Self { subjects: wire.subjects(), wire }
    }

    /// What the run promised and saw.
    pub fn run(&self) -> &Run {
        &self.wire.predicate.sandproof.run
    }

    /// The manual's other name for [`Self::run`].
    pub fn full_run(&self) -> &Run {
        self.run()
    }

    /// The format in which it was written.
    pub fn format(&self) -> u32 {
        self.wire.predicate.sandproof.format
    }

    /// What the run is about, with the commit of a dirty tree in either format.
    pub fn subjects(&self) -> &[Subject] {
        &self.subjects
    }

    /// Signs it.
    pub fn seal(&self, key: &PrivateKey) -> Envelope {
        self.unsigned().sealed(key)
    }

    /// Its envelope, for a signer whose key is elsewhere.
    pub fn unsigned(&self) -> Envelope {
        Envelope::unsigned(PAYLOAD_TYPE, json!(self.wire).to_string().into_bytes())
    }

    /// Parses a payload, in time linear in its length. This checks no signature: use
    /// [`crate::Attestation::open`] for anything that will be believed.
    pub fn from_payload(payload: &[u8]) -> Result<Self, StatementError> {
        let refuse = |cause: String| StatementError(format!("its statement is unusable: {cause}"));
        let values = json::documents(payload, 2).map_err(|error| refuse(error.to_string()))?;
        let Ok([value]) = <[Value; 1]>::try_from(values) else {
            return Err(refuse("it is not one JSON document".into()));
        };
        Wire::read(value).map(Self::holding).map_err(StatementError)
    }

    /// The JSON Schema of the format that is written.
    pub fn schema() -> Value {
        let mut schema = Value::from(schemars::schema_for!(Wire));
        schema["title"] = format!("sandproof statement, format {FORMAT}").into();
        schema["$defs"]["Record"]["properties"]["format"]["const"] = FORMAT.into();
        schema
    }

    /// Where the parts that other tools read disagree with the run that they sum up.
    pub fn contradictions(&self) -> Vec<String> {
        let mut found = self.wire.contradictions();
        let target = &self.run().target;
        if target.digest != target.true_digest() {
            found.push("its target digest is not that of the target that it describes".into());
        }
        found
    }
}

impl Serialize for Statement {
    fn serialize<S: Serializer>(&self, output: S) -> Result<S::Ok, S::Error> {
        self.wire.serialize(output)
    }
}
