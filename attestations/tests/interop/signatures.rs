//! Signatures and keys, against cosign, OpenSSL, OpenSSH and securesystemslib.

use base64::prelude::{BASE64_STANDARD, Engine};
use sandproof_attestations::envelope::Document;
use sandproof_attestations::statement::PREDICATE_TYPE;
use sandproof_attestations::{
    Algorithm, Attestation, Envelope, KeyError, PrivateKey, PublicKey, Rejection,
};
use serde_json::{Value, json};

use crate::Folder;
use crate::fixture::{key, passing, statement};

/// A key of each algorithm.
fn keys() -> [PrivateKey; 2] {
    [key(1), PrivateKey::generate(Algorithm::P256).unwrap()]
}

fn envelope(folder: &Folder, key: &PrivateKey) -> Envelope {
    folder.write("key.pub.pem", key.public().to_pem());
    statement(passing()).seal(key)
}

fn open(file: &str, key: PublicKey) -> Result<Attestation, Rejection> {
    Attestation::open(&Document::parse(file.as_bytes()).unwrap().envelopes.unwrap()[0], &[key])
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
    for subject in ["image", "executor", "other"] {
        folder.write(subject, subject);
    }
    let cosign = format!(
        "unshare -rn cosign verify-blob-attestation --key key.pub.pem --insecure-ignore-tlog --type {PREDICATE_TYPE} --bundle"
    );
    for key in keys() {
        let bundle = envelope(folder, &key).to_bundle();
        folder.write("good.json", &bundle);
        folder.write("bad.json", tampered(&bundle, "/dsseEnvelope/payload"));
        folder.run(&format!("{cosign} good.json image"));
        folder.fails(&format!("{cosign} bad.json image"), "signature");
    }
    folder.run(&format!("{cosign} good.json executor"));
    folder.fails(&format!("{cosign} good.json other"), "digest");
}

pub fn what_cosign_signs_with_its_own_key_opens(folder: &Folder) {
    let cosign = "unshare -rn env COSIGN_PASSWORD=made-up cosign";
    folder.write("statement.json", json!(statement(passing())).to_string());
    folder.run(&format!("{cosign} generate-key-pair"));
    folder.run(&format!(
        "{cosign} attest-blob --key cosign.key --statement statement.json --type {PREDICATE_TYPE} \
         --use-signing-config=false --tlog-upload=false --bundle theirs.json"
    ));
    let (bundle, key) =
        (folder.read("theirs.json"), PublicKey::parse(&folder.read("cosign.pub")).unwrap());
    assert_eq!(*open(&bundle, key).unwrap().statement(), statement(passing()));
    assert_eq!(open(&tampered(&bundle, "/dsseEnvelope/payload"), key), Err(Rejection::Untrusted));
    assert_eq!(PrivateKey::parse(&folder.read("cosign.key")).unwrap_err(), KeyError::Encrypted);
}

pub fn openssl_accepts_our_signature_and_rejects_a_tampered_payload(folder: &Folder) {
    for key in keys() {
        let file = envelope(folder, &key).to_json();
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
}

const OTHER_CURVE: &str = "does not name the curve P-256";

/// The public key of the files `NAME` and `NAME.pub`, which must agree.
#[track_caller]
fn pair(folder: &Folder, name: &str) -> PublicKey {
    let public = PublicKey::parse(&folder.read(&format!("{name}.pub"))).unwrap();
    assert_eq!(PrivateKey::parse(&folder.read(name)).unwrap().public(), public);
    public
}

#[track_caller]
fn assert_refused(folder: &Folder, name: &str, cause: &str) {
    let errors = [
        PrivateKey::parse(&folder.read(name)).unwrap_err(),
        PublicKey::parse(&folder.read(&format!("{name}.pub"))).unwrap_err(),
    ];
    assert!(errors.iter().all(|error| error.to_string().contains(cause)), "{errors:?}");
}

pub fn openssl_keys_are_read_or_refused_by_name(folder: &Folder) {
    for key in keys() {
        folder.write("ours.pem", key.to_pem());
        assert_eq!(folder.run("openssl pkey -in ours.pem -pubout"), key.public().to_pem());
    }

    for (name, command) in [
        ("ed25519", "genpkey -algorithm ed25519"),
        ("p256", "genpkey -algorithm ec -pkeyopt ec_paramgen_curve:P-256"),
        ("p256-sec1", "ecparam -genkey -name prime256v1"),
        ("p384", "genpkey -algorithm ec -pkeyopt ec_paramgen_curve:P-384"),
        ("k256-sec1", "ecparam -genkey -name secp256k1"),
        ("rsa", "genpkey -algorithm rsa"),
        ("x25519", "genpkey -algorithm x25519"),
    ] {
        folder.run(&format!("openssl {command} -out {name}"));
        folder.run(&format!("openssl pkey -in {name} -pubout -out {name}.pub"));
    }
    for name in ["ed25519", "p256", "p256-sec1"] {
        pair(folder, name);
    }
    let compressed = folder.run("openssl ec -in p256 -pubout -conv_form compressed");
    assert_eq!(PublicKey::parse(&compressed).unwrap().id(), pair(folder, "p256").id());
    assert_refused(folder, "rsa", "RSA");
    assert_refused(folder, "p384", OTHER_CURVE);
    assert_refused(folder, "k256-sec1", OTHER_CURVE);
    assert_refused(folder, "x25519", "another kind of key");
    let encrypted = folder.run("openssl pkey -in ed25519 -aes256 -passout pass:secret");
    assert_eq!(PrivateKey::parse(&encrypted).unwrap_err(), KeyError::Encrypted);
}

pub fn openssh_keys_are_read_or_refused_by_name(folder: &Folder) {
    for kind in ["ed25519", "rsa", "ecdsa"] {
        folder.run(&format!("ssh-keygen -t {kind} -N '' -f {kind}"));
    }
    folder.run("ssh-keygen -t ecdsa -b 384 -N '' -f p384");
    for name in ["ed25519", "ecdsa"] {
        let listed = folder.run(&format!("ssh-keygen -l -f {name}.pub"));
        assert_eq!(listed.split(' ').nth(1), Some(&*pair(folder, name).id()));
    }
    assert_eq!(PublicKey::parse(&folder.read("ed25519")), Err(KeyError::Private));
    assert_eq!(PrivateKey::parse(&folder.read("ed25519.pub")).unwrap_err(), KeyError::Public);
    assert_refused(folder, "rsa", "RSA");
    assert_refused(folder, "p384", OTHER_CURVE);
    folder.run("ssh-keygen -t ed25519 -N passphrase -f locked");
    assert_eq!(PrivateKey::parse(&folder.read("locked")).unwrap_err(), KeyError::Encrypted);
}

pub fn securesystemslib_accepts_our_envelope_and_rejects_a_tampered_one(folder: &Folder) {
    let file = envelope(folder, &key(1)).to_json();
    folder.write("good.json", &file);
    folder.write("bad.json", tampered(&file, "/payload"));
    let verify = format!("python3 dsse.py verify key.pub.pem {}", key(1).public().id());
    folder.run(&format!("{verify} good.json"));
    folder.fails(&format!("{verify} bad.json"), "VerificationError");
}

pub fn an_envelope_that_securesystemslib_signed_opens(folder: &Folder) {
    folder.write("statement.json", format!("{:#}", json!(statement(passing()))));
    let file = folder.run("python3 dsse.py sign statement.json theirs.pub.pem");
    let key = PublicKey::parse(&folder.read("theirs.pub.pem")).unwrap();
    assert_eq!(*open(&file, key).unwrap().statement(), statement(passing()));
    assert_eq!(open(&tampered(&file, "/payload"), key), Err(Rejection::Untrusted));
}
