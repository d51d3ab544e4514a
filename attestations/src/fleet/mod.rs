//! The runs of one `prove --nodes`, taken together.

pub(crate) mod fold;
mod overview;
mod roll;

use std::collections::BTreeSet;

pub use overview::{Group, Overview};
pub use roll::Roll;

use crate::attestation::Attestation;
use crate::digest::sha256;
use crate::statement::Statement;
use crate::subject::{Role, Subject};

/// The subjects of all the nodes, each once. Nodes may have run different images.
pub fn subjects<'a>(statements: impl IntoIterator<Item = &'a Statement>) -> Vec<Subject> {
    let mut seen = BTreeSet::new();
    let all = statements.into_iter().flat_map(Statement::subjects);
    let mut subjects: Vec<_> = all.filter(|subject| seen.insert(*subject)).cloned().collect();
    // The target only stands in for a node that had no other subject.
    if subjects.iter().any(|subject| subject.role() != Role::Target && !subject.is_dirty()) {
        subjects.retain(|subject| subject.role() != Role::Target);
    }
    subjects
}

/// The digest of one statement. Of several, it is that of their digests, sorted, a line each.
pub fn digest(attestations: &[Attestation]) -> String {
    if let [only] = attestations {
        return only.digest().into();
    }
    let mut lines: Vec<_> = attestations.iter().map(|it| format!("{}\n", it.digest())).collect();
    lines.sort();
    sha256(lines.concat().as_bytes())
}
