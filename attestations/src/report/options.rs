//! What a report shows beside the attestation.

use jiff::Timestamp;

use crate::gate::Decision;
use crate::policy::Policy;

/// What a report shows beside the attestation. The default is nothing.
#[derive(Clone, Copy, Debug, Default)]
pub struct Options<'a> {
    /// The gate's decision on it.
    pub decision: Option<&'a Decision>,
    /// The policy whose waivers of findings are shown, and the moment at which they are judged.
    pub policy: Option<(&'a Policy, Timestamp)>,
    /// The file that SARIF results point at, from the top of the repository. Without one, they
    /// point at `sandproof.toml`.
    pub location: Option<&'a str>,
}
