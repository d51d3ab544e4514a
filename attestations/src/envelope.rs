//! DSSE envelopes, alone, in a Sigstore bundle or as JSON Lines.
//!
//! Nothing here believes a payload, and no key is ever taken from a file that is read here.

use std::borrow::Cow;
use std::collections::HashMap;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use base64::Engine;
use base64::alphabet::{STANDARD, URL_SAFE};
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use base64::prelude::BASE64_STANDARD;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::digest::{Hasher, sha256};
use crate::json::{self, JsonError, Keep};
use crate::key::{Algorithm, PrivateKey, PublicKey};
use crate::text::{self, ReadError, excerpt};

/// The payload type of an in-toto statement.
pub const PAYLOAD_TYPE: &str = "application/vnd.in-toto+json";
/// The largest attestation file that is read, and the longest line of a fleet's.
pub const MAX_FILE_BYTES: u64 = 16 << 20;
/// The most envelopes in one file, unless it is a fleet's.
pub const MAX_ENVELOPES: usize = 64;
/// The largest file of a fleet that is read.
pub const MAX_FLEET_BYTES: u64 = 512 << 20;
/// The most envelopes in the file of a fleet.
pub const MAX_NODES: usize = 2000;
/// The most signatures on one envelope. Each may have to be tried with every trusted key.
pub const MAX_SIGNATURES: usize = 16;

/// The most JSON values in a payload that is parsed before any signature on it was checked.
const MAX_UNCHECKED_VALUES: usize = 50_000;
/// The longest string in such a payload. An error may quote it, at six times its length.
const MAX_UNCHECKED_STRING: usize = 1 << 20;

const BUNDLE_TYPE: &str = "application/vnd.dev.sigstore.bundle.v0.3+json";

/// A payload and the signatures that claim to cover it. None of it is trusted yet.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Envelope {
    pub(crate) payload_type: String,
    pub(crate) payload: Arc<[u8]>,
    signatures: Vec<Signature>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Signature {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    keyid: Option<String>,
    sig: String,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase", expecting = "an object")]
struct Wire<'a> {
    payload_type: Cow<'a, str>,
    payload: String,
    #[serde(default)]
    signatures: Cow<'a, [Signature]>,
}

/// What [`Wire::of`] looks at. Anything else in a file is signed by nobody, and is never built.
const FILE: Keep = {
    const SIGNATURE: Keep = Keep::Fields(&[("keyid", Keep::Text), ("sig", Keep::Text)]);
    const SIGNATURES: (&str, Keep) = ("signatures", Keep::Items(MAX_SIGNATURES + 1, &SIGNATURE));
    const TYPE: (&str, Keep) = ("payloadType", Keep::Text);
    const PAYLOAD: (&str, Keep) = ("payload", Keep::Text);
    const ENVELOPE: Keep = Keep::Fields(&[TYPE, PAYLOAD, SIGNATURES]);
    Keep::Fields(&[TYPE, PAYLOAD, SIGNATURES, ("dsseEnvelope", ENVELOPE)])
};

/// Bytes that are no attestation file at all, or are past a limit.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct FormatError(String);

/// An envelope that already has [`MAX_SIGNATURES`].
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("the envelope already has {MAX_SIGNATURES} signatures, which is the limit")]
pub struct Full;

/// Why a signature that was made elsewhere is not added.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum BadSignature {
    /// It is in no form that is read for the key's algorithm.
    #[error("it is no {0} signature: raw, in base64 or in hexadecimal")]
    Malformed(Algorithm),
    /// It does not verify under the key with this id.
    #[error("it is not the signature of the key {0} over the bytes that were given")]
    Wrong(String),
    /// There is no room for it.
    #[error(transparent)]
    Full(#[from] Full),
}

impl Envelope {
    /// A payload that nobody has signed yet.
    pub fn unsigned(payload_type: &str, payload: Vec<u8>) -> Self {
        Self { payload_type: payload_type.into(), payload: payload.into(), signatures: Vec::new() }
    }

    /// Signs a payload.
    pub fn seal(payload_type: &str, payload: Vec<u8>, key: &PrivateKey) -> Self {
        Self::unsigned(payload_type, payload).sealed(key)
    }

    pub(crate) fn sealed(mut self, key: &PrivateKey) -> Self {
        self.append_signature(key);
        self
    }

    /// Adds a signature over [`Self::signed_bytes`] that was made elsewhere, if it is `key`'s. It
    /// may be raw, in hexadecimal or in base64, which Vault starts with `vault:v1:`.
    pub fn attach(&mut self, key: &PublicKey, signature: &[u8]) -> Result<(), BadSignature> {
        let text: String = String::from_utf8_lossy(signature).split_whitespace().collect();
        let versioned = text.strip_prefix("vault:v").and_then(|rest| rest.split_once(':'));
        let digits = versioned.map_or(&*text, |(_, digits)| digits);
        let forms = [Some(signature.into()), hex::decode(digits).ok(), unbase64(digits)];
        let signature = forms.iter().flatten().find_map(|bytes| key.stored_form(bytes));
        let signature = signature.ok_or(BadSignature::Malformed(key.algorithm()))?;
        if !key.signed(&self.signed_bytes(), &signature) {
            return Err(BadSignature::Wrong(key.id()));
        }
        if self.signatures.len() >= MAX_SIGNATURES {
            return Err(Full.into());
        }
        self.push(key, &signature);
        Ok(())
    }

    /// Adds a signature. Returns false, and changes nothing, if this key has signed already.
    pub fn sign(&mut self, key: &PrivateKey) -> Result<bool, Full> {
        if !self.signers(&[key.public()]).is_empty() {
            return Ok(false);
        }
        if self.signatures.len() >= MAX_SIGNATURES {
            return Err(Full);
        }
        self.append_signature(key);
        Ok(true)
    }

    fn append_signature(&mut self, key: &PrivateKey) {
        self.push(&key.public(), &key.sign(&self.signed_bytes()));
    }

    fn push(&mut self, key: &PublicKey, signature: &[u8]) {
        let sig = BASE64_STANDARD.encode(signature);
        self.signatures.push(Signature { keyid: Some(key.id()), sig });
    }

    /// Refuses a payload that would take much memory to parse. Call it before countersigning an
    /// envelope on which no signature was checked.
    pub fn check_bulk(&self) -> Result<(), FormatError> {
        let (values, longest) = json::measure(&self.payload, 2);
        if values > MAX_UNCHECKED_VALUES || longest > MAX_UNCHECKED_STRING {
            return Err(FormatError(format!(
                "its statement passes the limit of {} MiB in a string, or of {MAX_UNCHECKED_VALUES} JSON values",
                MAX_UNCHECKED_STRING >> 20
            )));
        }
        Ok(())
    }

    /// What a signature covers: DSSE's pre-authentication encoding.
    pub fn signed_bytes(&self) -> Vec<u8> {
        let Self { payload_type, payload, .. } = self;
        let header = format!("DSSEv1 {} {payload_type} {} ", payload_type.len(), payload.len());
        [header.as_bytes(), payload].concat()
    }

    /// How many signatures it carries, good or bad.
    pub fn signature_count(&self) -> usize {
        self.signatures.len()
    }

    /// Those of `keys` that signed it, each once. A `keyid` only decides what is tried first.
    pub fn signers(&self, keys: &[PublicKey]) -> Vec<PublicKey> {
        let message = self.signed_bytes();
        let mut signers = Vec::new();
        for key in keys {
            let id = Some(key.id());
            let mut candidates: Vec<_> = self.signatures.iter().collect();
            candidates.sort_by_key(|signature| signature.keyid != id);
            let mut decoded = candidates.iter().filter_map(|signature| unbase64(&signature.sig));
            if !signers.contains(key) && decoded.any(|signature| key.signed(&message, &signature)) {
                signers.push(*key);
            }
        }
        signers
    }

    /// Whether it says that it is of a fleet. Nobody vouches for that, so it only chooses limits.
    pub fn claims_fleet(&self) -> bool {
        const RECORD: Keep = Keep::Fields(&[("fleet", Keep::Nothing)]);
        const PATH: Keep = Keep::Fields(&[("predicate", Keep::Fields(&[("sandproof", RECORD)]))]);
        let values = json::parts(&self.payload, 1, PATH).unwrap_or_default();
        values.first().is_some_and(|it| it["predicate"]["sandproof"]["fleet"].is_object())
    }

    /// The envelope on one line, so that files can be joined into JSON Lines.
    pub fn to_json(&self) -> String {
        serde_json::to_string(&self.wire(&self.signatures)).expect("text always serializes") + "\n"
    }

    /// A Sigstore bundle. That format takes one signature, so it carries the first.
    pub fn to_bundle(&self) -> String {
        let first = &self.signatures[..self.signatures.len().min(1)];
        let hint = first.first().and_then(|signature| signature.keyid.as_deref());
        let bundle = json!({
            "mediaType": BUNDLE_TYPE,
            "verificationMaterial": {"publicKey": {"hint": hint}},
            "dsseEnvelope": self.wire(first),
        });
        format!("{bundle}\n")
    }

    fn wire<'a>(&'a self, signatures: &'a [Signature]) -> Wire<'a> {
        Wire {
            payload_type: self.payload_type.as_str().into(),
            payload: BASE64_STANDARD.encode(&self.payload),
            signatures: signatures.into(),
        }
    }
}

fn unbase64(text: &str) -> Option<Vec<u8>> {
    let alphabet = if text.contains('-') || text.contains('_') { &URL_SAFE } else { &STANDARD };
    let config =
        GeneralPurposeConfig::new().with_decode_padding_mode(DecodePaddingMode::Indifferent);
    GeneralPurpose::new(alphabet, config).decode(text).ok()
}

/// What one attestation file holds.
#[derive(Clone, Debug)]
pub struct Document {
    /// Where it was read from.
    pub path: PathBuf,
    /// The `sha256:` digest of its bytes.
    pub digest: String,
    /// Whether an envelope came wrapped in a Sigstore bundle.
    pub bundled: bool,
    /// Its envelopes, one at least, or why it cannot be authentic under any key.
    pub envelopes: Result<Vec<Envelope>, String>,
}

impl Document {
    /// Reads an envelope, a bundle, or JSON Lines of either.
    pub fn read(path: &Path) -> Result<Self, ReadError> {
        Self::read_open(path, File::open(path).map_err(|error| ReadError::io(path, error))?)
    }

    /// The same from a file or a pipe that is open already. `path` is what messages call it.
    pub fn read_open(path: &Path, file: File) -> Result<Self, ReadError> {
        let failed = |error| ReadError::io(path, error);
        let metadata = file.metadata().map_err(failed)?;
        // A pipe has no length to check beforehand.
        let document = if metadata.is_file() && metadata.len() > MAX_FLEET_BYTES {
            Err(too_large())
        } else {
            Self::take(file).map_err(failed)?
        };
        Ok(Self { path: path.into(), ..document.map_err(|error| ReadError::new(path, error))? })
    }

    /// Whether it claims to hold runs of sandproof, whoever signed them.
    pub fn is_of_sandproof(&self) -> bool {
        let has_a_run = |envelope: &Envelope| {
            String::from_utf8_lossy(&envelope.payload).contains("\"sandproof\":")
        };
        self.envelopes.as_ref().is_ok_and(|all| all.iter().all(has_a_run))
    }

    /// Parses what [`Document::read`] reads, in time linear in its length.
    pub fn parse(bytes: &[u8]) -> Result<Self, FormatError> {
        Self::take(bytes).expect("reading from memory does not fail")
    }

    fn take(mut input: impl Read) -> io::Result<Result<Self, FormatError>> {
        let mut start = Vec::new();
        input.by_ref().take(MAX_FILE_BYTES + 1).read_to_end(&mut start)?;
        if start.len() as u64 <= MAX_FILE_BYTES {
            let mut document = Self::empty(sha256(&start));
            return Ok(document.append(&start).map(|()| document.closed()));
        }
        // Only a fleet is so large. It is read a line at a time, and its text is not kept.
        let mut input = BufReader::new(io::Cursor::new(start).chain(input));
        let (mut document, mut hasher) = (Self::empty(String::new()), Hasher::default());
        let (mut line, mut size) = (Vec::new(), 0);
        // There is room for an empty line after each envelope.
        for _ in 0..=2 * MAX_NODES {
            line.clear();
            if input.by_ref().take(MAX_FILE_BYTES + 1).read_until(b'\n', &mut line)? == 0 {
                return Ok(Ok(Self { digest: hasher.finish(), ..document }));
            }
            let is_first = size == 0;
            size += line.len() as u64;
            if line.len() as u64 > MAX_FILE_BYTES || size > MAX_FLEET_BYTES {
                break;
            }
            hasher.update(&line);
            match document.append(&line) {
                _ if is_first && !document.claims_fleet() => break,
                Err(error) => return Ok(Err(error)),
                Ok(()) if document.envelopes.is_err() => {
                    // Nothing that follows can make it authentic.
                    let left = MAX_FLEET_BYTES - size;
                    return Ok(Ok(Self {
                        digest: hasher.finish_with(input.take(left))?,
                        ..document
                    }));
                }
                Ok(()) => {}
            }
        }
        Ok(Err(too_large()))
    }

    fn empty(digest: String) -> Self {
        Self { path: "attestation".into(), digest, bundled: false, envelopes: Ok(Vec::new()) }
    }

    fn closed(mut self) -> Self {
        if self.envelopes.as_ref().is_ok_and(Vec::is_empty) {
            self.envelopes = Err("it holds no attestation".into());
        }
        self
    }

    fn claims_fleet(&self) -> bool {
        self.envelopes.iter().flatten().next().is_some_and(Envelope::claims_fleet)
    }

    /// Adds the envelopes in some text.
    fn append(&mut self, bytes: &[u8]) -> Result<(), FormatError> {
        let Ok(envelopes) = &mut self.envelopes else { return Ok(()) };
        let mut text = text::decode(bytes).map_err(|error| FormatError(error.to_string()))?;
        // Files joined into JSON Lines may each bring a byte order mark.
        text = text.replace("\n\u{feff}", "\n");
        let values = match json::parts(text.as_bytes(), MAX_NODES + 1, FILE) {
            Ok(values) => values,
            Err(error @ JsonError::RepeatedKey(_)) => {
                self.envelopes = Err(error.to_string());
                return Ok(());
            }
            Err(error) => return Err(FormatError(format!("{error}; {EXPECTED}"))),
        };
        let (before, count) = (envelopes.len(), envelopes.len() + values.len());
        let too_many = || {
            FormatError(format!(
                "it holds more than the limit of {MAX_ENVELOPES} envelopes, or of {MAX_NODES} for a fleet"
            ))
        };
        if count > MAX_NODES {
            return Err(too_many());
        }
        self.bundled |= values.iter().any(|value| value.get("dsseEnvelope").is_some());
        let wires = values.into_iter().map(Wire::of).collect::<Result<Vec<_>, _>>()?;
        match wires.into_iter().map(Wire::decode).collect::<Result<Vec<_>, _>>() {
            Ok(more) => envelopes.extend(more),
            Err(fault) => self.envelopes = Err(fault),
        }
        if before == 0 && count > MAX_ENVELOPES && !self.claims_fleet() {
            Err(too_many())
        } else {
            Ok(())
        }
    }

    /// Its path, fit to print.
    pub fn name(&self) -> String {
        text::printable(&self.path.to_string_lossy())
    }
}

fn too_large() -> FormatError {
    let [file, fleet] = [MAX_FILE_BYTES, MAX_FLEET_BYTES].map(|bytes| bytes >> 20);
    FormatError(format!(
        "it is larger than the limit of {file} MiB; only a fleet may take {fleet} MiB, with a node on each line"
    ))
}

const EXPECTED: &str = "give the attestation.dsse.json that `sandproof prove` wrote";

impl Wire<'_> {
    fn of(mut value: Value) -> Result<Self, FormatError> {
        if let Some(inner) = value.get_mut("dsseEnvelope").map(Value::take) {
            if value.get("payload").is_some() {
                return Err(FormatError(
                    "it is both a bundle and an envelope, so it has two meanings".into(),
                ));
            }
            value = inner;
        }
        let unknown = |cause: &str| {
            FormatError(format!(
                "it is not a DSSE envelope or a Sigstore bundle ({cause}); {EXPECTED}"
            ))
        };
        if value.is_array() {
            return Err(unknown("not a JSON object; `jq -c '.[]'` unpacks an array of them"));
        }
        if !value.is_object() {
            return Err(unknown("not a JSON object"));
        }
        let wire: Self =
            serde_json::from_value(value).map_err(|error| unknown(&excerpt(&error.to_string())))?;
        if wire.signatures.len() > MAX_SIGNATURES {
            return Err(FormatError(format!(
                "it has more than the limit of {MAX_SIGNATURES} signatures"
            )));
        }
        Ok(wire)
    }

    fn decode(self) -> Result<Envelope, String> {
        let payload = unbase64(&self.payload).ok_or("its payload is not base64")?.into();
        let (payload_type, signatures) = (self.payload_type.into(), self.signatures.into());
        Ok(Envelope { payload_type, payload, signatures })
    }
}

/// Joins the copies of each payload, such as an envelope and its bundle, and pools their
/// signatures. Each result keeps the label of its first copy.
pub fn pool<'a, L>(copies: impl IntoIterator<Item = (L, &'a Envelope)>) -> Vec<(L, Envelope)> {
    let mut pooled: Vec<(L, Envelope)> = Vec::new();
    let mut places = HashMap::new();
    for (label, copy) in copies {
        let place = *places.entry((&copy.payload_type, &copy.payload)).or_insert(pooled.len());
        match pooled.get_mut(place) {
            Some((_, first)) => first.signatures.extend(copy.signatures.iter().cloned()),
            None => pooled.push((label, copy.clone())),
        }
    }
    pooled
}
