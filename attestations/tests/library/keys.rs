//! Key files. Those that OpenSSL and OpenSSH make are tried in the interop tests.

use base64::prelude::{BASE64_STANDARD, Engine};
use sandproof_attestations::{Algorithm, KeyError, PrivateKey, PublicKey};

use crate::fixture::key;
use crate::keys_p256::p256_key;

fn spki(point: [u8; 32]) -> String {
    let der = [&hex::decode("302a300506032b6570032100").unwrap()[..], &point].concat();
    format!(
        "-----BEGIN PUBLIC KEY-----\n{}\n-----END PUBLIC KEY-----\n",
        BASE64_STANDARD.encode(der)
    )
}

#[test]
fn keys_survive_editors_and_secret_stores() {
    let manglings: [fn(String) -> String; 6] = [
        |pem| pem,
        |pem| format!("\u{feff}{}", pem.replace('\n', "\r\n")),
        |pem| format!("our key\n\n  {}\n\n", pem.replace('\n', " \t\n    ")),
        |pem| pem.replace('\n', " "),
        |pem| pem.replace('\n', ""),
        |pem| format!("{pem:?}"),
    ];
    for mangle in manglings {
        for key in [key(1), p256_key()] {
            assert_eq!(PublicKey::parse(&mangle(key.public().to_pem())), Ok(key.public()));
            assert_eq!(PrivateKey::parse(&mangle(key.to_pem())).unwrap().public(), key.public());
        }
    }
}

#[test]
fn the_wrong_half_is_refused_by_name() {
    assert_eq!(PublicKey::parse(&key(1).to_pem()), Err(KeyError::Private));
    assert_eq!(PrivateKey::parse(&key(1).public().to_pem()).unwrap_err(), KeyError::Public);
}

#[test]
fn a_weak_key_can_never_be_trusted() {
    let mut identity = [0; 32];
    identity[0] = 1;
    assert_eq!(PublicKey::parse(&spki(identity)), Err(KeyError::Weak));
    assert_eq!(PublicKey::parse(&spki([0; 32])), Err(KeyError::Weak));
}

#[test]
fn no_key_half_a_key_and_two_keys_are_told_apart() {
    let pem = key(1).public().to_pem();
    assert_eq!(PublicKey::parse(""), Err(KeyError::Missing));
    assert_eq!(PublicKey::parse(&pem[..60]), Err(KeyError::Damaged));
    assert_eq!(PublicKey::parse(&pem.replace("MCow", "")), Err(KeyError::Damaged));
    assert_eq!(PublicKey::parse(&(pem + &key(2).public().to_pem())), Err(KeyError::Several));
}

#[test]
fn generated_keys_differ_and_debug_output_hides_the_secret() {
    for algorithm in [Algorithm::Ed25519, Algorithm::P256] {
        let [one, other] = [(); 2].map(|()| PrivateKey::generate(algorithm).unwrap().public());
        assert_eq!(one.algorithm(), algorithm);
        assert_ne!(one, other);
    }
    assert!(!format!("{:?}", key(171)).contains("171, 171"));
}
