//! ECDSA P-256: a frozen key, the forms of a signature, and keeping the two algorithms apart.

use base64::prelude::{BASE64_STANDARD, Engine};
use p256::ecdsa::Signature;
use sandproof_attestations::envelope::BadSignature;
use sandproof_attestations::{Algorithm, Envelope, KeyError, PrivateKey, PublicKey};
use serde_json::{Value, json};

use crate::case::{Case, assert_allowed, assert_denied, gate};
use crate::fixture::{key, passing, statement};

/// The P-256 key of RFC 6979, appendix A.2.5.
const SECRET: &str = "c9afa9d845ba75166b5c215767b1d6934e50c3db36e89b127b8a622b120f6721";
const X: &str = "60fed4ba255a9d31c961eb74c6356d68c049b8923b61fa6ce669622e60f29fb6";
const Y: &str = "7903fe1008b8bc99a41ae9e95628bc64f2f1b20c2d7e9f5177a3c294d4462299";
/// The DER of the algorithm and of the curve.
const KIND: &str = "301306072a8648ce3d020106082a8648ce3d030107";

fn pem(label: &str, der: &str) -> String {
    let body = BASE64_STANDARD.encode(hex::decode(der).unwrap());
    format!("-----BEGIN {label}-----\n{body}\n-----END {label}-----\n")
}

fn public(point: &str) -> Result<PublicKey, KeyError> {
    PublicKey::parse(&pem("PUBLIC KEY", &format!("3059{KIND}03420004{point}")))
}

/// The frozen key, as `keygen` writes one.
pub fn p256_key() -> PrivateKey {
    let der = format!("308187020100{KIND}046d306b0201010420{SECRET}a14403420004{X}{Y}");
    PrivateKey::parse(&pem("PRIVATE KEY", &der)).unwrap()
}

fn unsigned() -> Envelope {
    statement(passing()).unsigned()
}

fn signature_of(key: &PrivateKey) -> Vec<u8> {
    let file: Value = serde_json::from_str(&statement(passing()).seal(key).to_json()).unwrap();
    BASE64_STANDARD.decode(file["signatures"][0]["sig"].as_str().unwrap()).unwrap()
}

/// A file whose one signature claims to be `key`'s.
fn claiming(key: PublicKey, signature: &[u8]) -> [String; 1] {
    let mut file: Value = serde_json::from_str(&unsigned().to_json()).unwrap();
    file["signatures"] = json!([{"keyid": key.id(), "sig": BASE64_STANDARD.encode(signature)}]);
    [file.to_string()]
}

#[test]
fn the_frozen_key_keeps_its_public_half_and_its_id() {
    let key = p256_key().public();
    assert_eq!(public(&[X, Y].concat()), Ok(key));
    assert_eq!(key.id(), "SHA256:hfuNWmjIYvsBGZ6dpCLTTAEa5LxbZABRHHVoynAxFlo");
    assert!(!format!("{:?}", p256_key()).to_lowercase().contains(&SECRET[..16]));
}

#[test]
fn a_point_off_the_curve_and_a_secret_with_no_curve_are_refused() {
    assert_eq!(public(&[Y, X].concat()), Err(KeyError::Damaged));
    assert_eq!(public(&"00".repeat(64)), Err(KeyError::Damaged));
    let nameless = pem("EC PRIVATE KEY", &format!("30250201010420{SECRET}"));
    assert!(matches!(PrivateKey::parse(&nameless), Err(KeyError::Algorithm(_))));
}

#[test]
fn each_form_of_a_signature_is_stored_as_der() {
    let (key, der) = (p256_key(), signature_of(&p256_key()));
    let plain = Signature::from_der(&der).unwrap().to_vec();
    for bytes in [der, plain] {
        for form in [hex::encode(&bytes).into(), BASE64_STANDARD.encode(&bytes).into(), bytes] {
            let mut envelope = unsigned();
            envelope.attach(&key.public(), &form).unwrap();
            assert_eq!(envelope, statement(passing()).seal(&key));
        }
    }
    let zeros = unsigned().attach(&key.public(), &[0; 64]);
    assert_eq!(zeros, Err(BadSignature::Malformed(Algorithm::P256)));
}

/// Anyone can negate the `s` of a signature, and key stores give either.
#[test]
fn both_twins_of_a_signature_verify_and_count_as_one_signer() {
    let key = p256_key().public();
    let signature = Signature::from_der(&signature_of(&p256_key())).unwrap();
    let twin = Signature::from_scalars(signature.r(), -signature.s()).unwrap();
    let files = [signature, twin].map(|signature| claiming(key, signature.to_der().as_bytes()));
    for file in &files {
        assert_allowed(&Case { keys: vec![key], ..gate("") }.files(file));
    }
    let two = Case { keys: vec![key, key], ..gate("threshold = 2") };
    assert_denied(&two.files(&files.concat()), &["and 1 signed"]);
}

#[test]
fn a_signature_of_one_algorithm_never_passes_as_the_other() {
    // Both keys have the same 32 secret bytes.
    let edwards = PrivateKey::from_seed(&hex::decode(SECRET).unwrap().try_into().unwrap());
    let (der, of_edwards) = (signature_of(&p256_key()), signature_of(&edwards));
    let plain = Signature::from_der(&der).unwrap().to_vec();
    for (key, signature) in [(&edwards, der), (&edwards, plain), (&p256_key(), of_edwards)] {
        let trusting = Case { keys: vec![key.public()], ..gate("") };
        assert_denied(&trusting.files(&claiming(key.public(), &signature)), &["not authentic"]);
        assert!(unsigned().attach(&key.public(), &signature).is_err());
    }
}

#[test]
fn keys_of_both_algorithms_meet_a_threshold_together() {
    let both = Case { keys: vec![key(1).public(), p256_key().public()], ..gate("threshold = 2") };
    let mut envelope = statement(passing()).seal(&p256_key());
    assert_denied(&both.files(&[envelope.to_json()]), &["and 1 signed"]);
    assert_eq!(envelope.sign(&p256_key()), Ok(false));
    assert_eq!(envelope.sign(&key(1)), Ok(true));
    assert_allowed(&both.files(&[envelope.to_json()]));
}
