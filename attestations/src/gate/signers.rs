//! Which envelopes are authentic, and whether enough owners signed, with keys still in use.

use std::collections::{BTreeSet, HashSet};

use super::case::{Gate, Remarks};
use crate::attestation::Attestation;
use crate::date;
use crate::envelope::{Document, pool};
use crate::fleet::fold::{counted, fold};
use crate::key::PublicKey;

/// An attestation, and where it was found.
pub(super) struct Opened {
    pub(super) name: String,
    pub(super) attestation: Attestation,
    /// Whether one file holds it twice.
    pub(super) is_repeated: bool,
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct Fault {
    is_authentic: bool,
    text: String,
}

/// Opens each statement once, with the signatures of all its copies.
pub(super) fn open(
    gate: &Gate<'_>,
    documents: &[Document],
    keys: &[PublicKey],
    remarks: &mut Remarks,
) -> Vec<Opened> {
    let trusted = [gate.policy.keys(), keys.to_vec()].concat();
    if documents.is_empty() {
        remarks.not_authentic("no attestation was given".into());
    }
    let (mut copies, mut repeated) = (Vec::new(), HashSet::new());
    for document in documents {
        let mut seen = HashSet::new();
        match &document.envelopes {
            Err(fault) => remarks.not_authentic(format!("{}: {fault}", document.name())),
            Ok(envelopes) => copies.extend(envelopes.iter().zip(1..).map(|(envelope, number)| {
                repeated.extend(seen.replace(&envelope.payload));
                let number = (envelopes.len() > 1).then(|| u32::to_string(&number));
                ((document.name(), number.unwrap_or_default()), envelope)
            })),
        }
    }
    let name = |file: &str, numbers: &[&str]| match numbers {
        [""] => file.into(),
        [number] => format!("{file}, envelope {number}"),
        _ => format!("{file}, {}", counted(numbers, "envelopes")),
    };
    let (pooled, mut opened, mut faults) = (pool(copies), Vec::new(), Vec::new());
    for ((file, number), envelope) in &pooled {
        let fault = match Attestation::open(envelope, &trusted) {
            Ok(attestation) => {
                let fault = count_owners(gate, attestation.signers());
                let is_repeated = repeated.contains(&envelope.payload);
                opened.push(Opened { name: name(file, &[number]), attestation, is_repeated });
                fault
            }
            Err(it) => Some(Fault { is_authentic: it.is_authentic(), text: it.to_string() }),
        };
        // Files of one envelope may share a name, and have no number to tell them by.
        let key = |fault: &Fault| (file, number.is_empty().then_some(faults.len()), fault.clone());
        faults.push((number.as_str(), fault.map(|fault| (key(&fault), (file, fault)))));
    }
    for ((file, Fault { is_authentic, text }), numbers) in fold(faults) {
        let reason = format!("{}: {text}", name(file, &numbers));
        if is_authentic { remarks.deny(reason) } else { remarks.not_authentic(reason) }
    }
    opened
}

fn count_owners(gate: &Gate<'_>, signers: &[PublicKey]) -> Option<Fault> {
    let policy = gate.policy;
    let mut owners = BTreeSet::new();
    let mut unowned = 0;
    let mut retired = Vec::new();
    for signer in signers {
        let Some(listed) = policy.keys.iter().find(|listed| listed.key == *signer) else {
            unowned += 1;
            continue;
        };
        // Judged by the verifier's clock: whoever holds a retired key can write any date.
        match listed.not_after.filter(|last| gate.at > *last) {
            Some(last) => {
                retired.push(format!("the key {} expired at {}", signer.id(), date::show(last)))
            }
            None => drop(owners.insert(&listed.owner)),
        }
    }
    // A key from outside the policy may be a listed owner's second, so it adds to no such count.
    let count = if policy.keys.is_empty() { unowned } else { owners.len().max(unowned.min(1)) };
    let retired: String = retired.iter().map(|text| format!("; {text}")).collect();
    let threshold = policy.threshold;
    let text = match count {
        0 => format!("no key that is still trusted signed it{retired}"),
        _ if count >= threshold => return None,
        _ => format!("the threshold is {threshold} distinct owners, and {count} signed{retired}"),
    };
    Some(Fault { is_authentic: count > 0, text })
}
