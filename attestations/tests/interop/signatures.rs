//! Signatures and keys, against cosign, OpenSSL, OpenSSH and securesystemslib.

use base64::prelude::{BASE64_STANDARD, Engine};
use sandproof_attestations::envelope::Document;
use sandproof_attestations::statement::PREDICATE_TYPE;
use sandproof_attestations::{Attestation, Envelope, KeyError, PrivateKey, PublicKey, Rejection};
use serde_json::{Value, json};

use crate::Folder;
use crate::fixture::{key, passing, statement};

fn envelope(folder: &Folder) -> Envelope {
    folder.write("key.pub.pem", key(1).public().to_pem());
    statement(passing()).seal(&key(1))
}

fn unbase64(field: &Value) -> Vec<u8> {
    BASE64_STANDARD.decode(field.as_str().unwrap()).unwrap()
}

/// The same file, with one byte of the statement changed.
fn tampered(file: &str, pointer: &str) -> String {
    let mut value: Value = serde_json::from_str(file).unwrap();
    let payload = value.pointer_mut(pointer).unwrap();
    let changed = String::from_utf8(unbase64(payload)).unwrap().replace("00112233", "00112234");
    *payload = BASE64_STANDARD.encode(changed).into();
    value.to_string()
}

pub fn cosign_accepts_our_bundle_and_rejects_a_tampered_one(folder: &Folder) {
    let bundle = envelope(folder).to_bundle();
    folder.write("good.json", &bundle);
    folder.write("bad.json", tampered(&bundle, "/dsseEnvelope/payload"));
    for subject in ["image", "executor", "other"] {
        folder.write(subject, subject);
    }
    let cosign = format!(
        "unshare -rn cosign verify-blob-attestation --key key.pub.pem --insecure-ignore-tlog --type {PREDICATE_TYPE} --bundle"
    );
    folder.run(&format!("{cosign} good.json image"));
    folder.run(&format!("{cosign} good.json executor"));
    folder.fails(&format!("{cosign} bad.json image"), "signature");
    folder.fails(&format!("{cosign} good.json other"), "digest");
}

pub fn openssl_accepts_our_signature_and_rejects_a_tampered_payload(folder: &Folder) {
    let file = envelope(folder).to_json();
    for (name, file) in [("good", file.clone()), ("bad", tampered(&file, "/payload"))] {
        let value: Value = serde_json::from_str(&file).unwrap();
        let payload = unbase64(&value["payload"]);
        let header = format!("DSSEv1 28 application/vnd.in-toto+json {} ", payload.len());
        folder.write(name, [header.into_bytes(), payload].concat());
        folder.write("sig", unbase64(&value["signatures"][0]["sig"]));
    }
    let verify = "openssl pkeyutl -verify -pubin -inkey key.pub.pem -rawin -sigfile sig -in";
    folder.run(&format!("{verify} good"));
    folder.fails(&format!("{verify} bad"), "Signature Verification Failure");
}

#[track_caller]
fn assert_refused(folder: &Folder, private: &str, public: &str, name: &str) {
    let errors = [
        PrivateKey::parse(&folder.read(private)).unwrap_err(),
        PublicKey::parse(&folder.read(public)).unwrap_err(),
    ];
    assert!(errors.iter().all(|error| error.to_string().contains(name)), "{errors:?}");
}

pub fn openssl_keys_are_read_or_refused_by_name(folder: &Folder) {
    folder.write("ours.pem", key(1).to_pem());
    assert_eq!(folder.run("openssl pkey -in ours.pem -pubout"), key(1).public().to_pem());

    for (name, options) in
        [("ed25519", ""), ("rsa", ""), ("ec", "-pkeyopt ec_paramgen_curve:P-256"), ("x25519", "")]
    {
        folder.run(&format!("openssl genpkey -algorithm {name} {options} -out {name}"));
        folder.run(&format!("openssl pkey -in {name} -pubout -out {name}.pub"));
    }
    let private = PrivateKey::parse(&folder.read("ed25519")).unwrap();
    assert_eq!(PublicKey::parse(&folder.read("ed25519.pub")), Ok(private.public()));
    assert_refused(folder, "rsa", "rsa.pub", "RSA");
    assert_refused(folder, "ec", "ec.pub", "P-256");
    assert_refused(folder, "x25519", "x25519.pub", "only Ed25519");
    folder.run("openssl ecparam -genkey -name prime256v1 -out ec");
    assert_refused(folder, "ec", "ec.pub", "P-256");
    let encrypted = folder.run("openssl pkey -in ed25519 -aes256 -passout pass:secret");
    assert_eq!(PrivateKey::parse(&encrypted).unwrap_err(), KeyError::Encrypted);
}

pub fn openssh_keys_are_read_or_refused_by_name(folder: &Folder) {
    for kind in ["ed25519", "rsa", "ecdsa"] {
        folder.run(&format!("ssh-keygen -t {kind} -N '' -f {kind}"));
    }
    let private = PrivateKey::parse(&folder.read("ed25519")).unwrap();
    assert_eq!(PublicKey::parse(&folder.read("ed25519.pub")), Ok(private.public()));
    assert_eq!(
        folder.run("ssh-keygen -l -f ed25519.pub").split(' ').nth(1),
        Some(&*private.public().id())
    );
    assert_eq!(PublicKey::parse(&folder.read("ed25519")), Err(KeyError::Private));
    assert_eq!(PrivateKey::parse(&folder.read("ed25519.pub")).unwrap_err(), KeyError::Public);
    assert_refused(folder, "rsa", "rsa.pub", "RSA");
    assert_refused(folder, "ecdsa", "ecdsa.pub", "P-256");
    folder.run("ssh-keygen -t ed25519 -N passphrase -f locked");
    assert_eq!(PrivateKey::parse(&folder.read("locked")).unwrap_err(), KeyError::Encrypted);
}

pub fn securesystemslib_accepts_our_envelope_and_rejects_a_tampered_one(folder: &Folder) {
    let file = envelope(folder).to_json();
    folder.write("good.json", &file);
    folder.write("bad.json", tampered(&file, "/payload"));
    let verify = format!("python3 dsse.py verify key.pub.pem {}", key(1).public().id());
    folder.run(&format!("{verify} good.json"));
    folder.fails(&format!("{verify} bad.json"), "VerificationError");
}

pub fn an_envelope_that_securesystemslib_signed_opens(folder: &Folder) {
    folder.write("statement.json", format!("{:#}", json!(statement(passing()))));
    let file = folder.run("python3 dsse.py sign statement.json theirs.pub.pem");
    let keys = [PublicKey::parse(&folder.read("theirs.pub.pem")).unwrap()];
    let open = |file: &str| {
        Attestation::open(&Document::parse(file.as_bytes()).unwrap().envelopes.unwrap()[0], &keys)
    };
    assert_eq!(*open(&file).unwrap().statement(), statement(passing()));
    assert_eq!(open(&tampered(&file, "/payload")), Err(Rejection::Untrusted));
}
