//! The in-toto statement: subjects, a standard test result, and the run in full.

use std::borrow::Cow;
use std::sync::OnceLock;

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;

use crate::compat::record;
use crate::envelope::{Envelope, PAYLOAD_TYPE};
use crate::json;
use crate::key::PrivateKey;
use crate::run::Run;
use crate::subject::Subject;
use crate::wire::Wire;
pub use crate::wire::{PREDICATE_TYPE, STATEMENT_TYPE};

/// What a signer says about a run.
#[derive(Clone, Debug)]
pub struct Statement {
    wire: Wire,
    subjects: Vec<Subject>,
    projection: OnceLock<record::Run>,
}

/// A payload that is not a sandproof statement of a known format.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct StatementError(String);

impl Statement {
    /// The statement of a run, in the format that the run needs.
    pub fn of(run: Run, subjects: Vec<Subject>) -> Self {
        Self::holding(Wire::new(run, subjects))
    }

    /// The statement of a run that has the profile `container`, and no findings or doubts.
    pub fn new(run: record::Run, subjects: Vec<Subject>) -> Self {
        Self::of(run.into(), subjects)
    }

    fn holding(wire: Wire) -> Self {
        Self { subjects: wire.subjects(), wire, projection: OnceLock::new() }
    }

    /// What the run promised and saw.
    pub fn full_run(&self) -> &Run {
        &self.wire.predicate.sandproof.run
    }

    /// What the run saw, without its profile, findings and doubts. A withdrawn limit shows as its
    /// default, so use [`Self::full_run`] where the `format` is not 1.
    pub fn run(&self) -> &record::Run {
        self.projection.get_or_init(|| self.full_run().clone().into())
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
        Envelope::unsigned(PAYLOAD_TYPE, self.wire.write().to_string().into_bytes())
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

    /// The JSON Schema of a statement of format 1.
    pub fn schema() -> Value {
        serde_json::from_str(include_str!("../schema/statement-1.schema.json"))
            .expect("the published schema is JSON")
    }

    /// The JSON Schema of a statement of this format, if this release knows it.
    pub fn schema_of(format: u32) -> Option<Value> {
        match format {
            1 => Some(Self::schema()),
            2 => {
                let mut schema = Value::from(schemars::schema_for!(Wire));
                schema["title"] = "sandproof statement, format 2".into();
                schema["$defs"]["Record"]["properties"]["format"]["const"] = 2.into();
                Some(schema)
            }
            _ => None,
        }
    }

    /// Where the parts that other tools read disagree with the run that they sum up.
    pub fn contradictions(&self) -> Vec<String> {
        let mut found = self.wire.contradictions();
        let target = &self.full_run().target;
        if target.digest != target.true_digest() {
            found.push("its target digest is not that of the target that it describes".into());
        }
        found
    }
}

impl PartialEq for Statement {
    fn eq(&self, other: &Self) -> bool {
        self.wire == other.wire
    }
}

impl Serialize for Statement {
    fn serialize<S: Serializer>(&self, output: S) -> Result<S::Ok, S::Error> {
        self.wire.write().serialize(output)
    }
}

impl<'de> Deserialize<'de> for Statement {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        Wire::read(Value::deserialize(input)?).map(Self::holding).map_err(Error::custom)
    }
}

/// The shape of either format.
impl JsonSchema for Statement {
    fn schema_name() -> Cow<'static, str> {
        "Statement".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        Wire::json_schema(generator)
    }
}
