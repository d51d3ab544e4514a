//! Telling a copy of a secret file, by digests that are good for one run.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

/// The largest file of which copies are sought.
pub const MOST_BYTES: u64 = 1 << 20;

/// A probe is told only so many digits of a digest. They fit too many texts to give a password away.
const DIGITS_TOLD: usize = 4;

/// The files that are sought.
#[derive(Default, Serialize, Deserialize)]
pub struct Sought {
    /// What each digest begins with.
    pub salt: String,
    /// For each size, the beginnings of their digests.
    pub marks: BTreeMap<u64, Vec<String>>,
}

impl Sought {
    /// Seeks this text too, and returns its digest.
    pub fn add(&mut self, text: &[u8]) -> String {
        let digest = self.digest(text);
        self.marks.entry(text.len() as u64).or_default().push(digest[..DIGITS_TOLD].into());
        digest
    }

    /// The digest of a text that may be one of them.
    pub fn find(&self, text: &[u8]) -> Option<String> {
        let marks = self.marks.get(&(text.len() as u64))?;
        Some(self.digest(text)).filter(|digest| marks.iter().any(|mark| digest.starts_with(mark)))
    }

    fn digest(&self, text: &[u8]) -> String {
        let digest = Sha256::new().chain_update(&self.salt).chain_update(text).finalize();
        digest[..12].iter().map(|byte| format!("{byte:02x}")).collect()
    }
}

#[test]
fn a_copy_is_found_and_a_text_of_the_same_size_is_not() {
    let mut sought = Sought { salt: "salt".into(), ..Sought::default() };
    let digest = sought.add(b"secret");
    assert_eq!([b"secret", b"public"].map(|text| sought.find(text)), [Some(digest), None]);
}
