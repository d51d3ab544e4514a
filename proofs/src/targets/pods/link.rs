//! What a witness pod is told while it proves.

use serde::{Deserialize, Serialize};
use serde_json::Value;

#[derive(Serialize, Deserialize)]
pub(crate) enum ToWitness {
    /// To the call of this number.
    Answer(u32, Value),
    /// A plugin said this tag aloud, in the sandbox of that name.
    Said(String, String),
}
