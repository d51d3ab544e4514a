//! What is published of each format, and real runs that an earlier release signed.

use std::path::{Path, PathBuf};
use std::{env, fs};

use sandproof_attestations::envelope::Document;
use sandproof_attestations::gate::Verification;
use sandproof_attestations::report::{Format, render};
use sandproof_attestations::{Policy, PublicKey, Statement};
use serde_json::{Value, json};

use crate::case::{Case, assert_allowed, assert_denied, gate};

/// Each frozen sample, with its format and a day on which its policy allows it. Beside it are
/// `policy.toml` and the key that the policy names. Those files never change: a new format or feature
/// gets a new folder, and an entry here.
const SAMPLES: &[(&str, u32, &str)] = &[
    ("samples/format-1/attestation.dsse.json", 1, "2026-12-26"),
    ("samples/format-2/attestation.dsse.json", 2, "2026-12-26"),
    ("samples/format-2-plain/attestation.dsse.json", 2, "2027-01-01"),
    ("samples/format-2-typed/attestation.dsse.json", 2, "2027-01-01"),
    ("samples/format-2-agent/attestation.dsse.json", 2, "2027-01-01"),
    ("samples/format-2-long-lived/attestation.dsse.json", 2, "2027-01-01"),
    ("samples/format-2-here/attestation.dsse.json", 2, "2027-01-01"),
    ("samples/format-2-network/attestation.dsse.json", 2, "2027-01-01"),
    ("samples/format-2-coding-agent/attestation.dsse.json", 2, "2027-01-01"),
    ("samples/format-2-p256/attestation.dsse.json", 2, "2027-01-02"),
    ("samples/format-2-named-files/attestation.dsse.json", 2, "2027-01-01"),
    ("samples/format-2-subjects/attestation.dsse.json", 2, "2027-01-01"),
    ("samples/format-2-service/attestation.dsse.json", 2, "2026-12-27"),
    ("samples/format-2-fleet/fleet.intoto.jsonl", 2, "2026-12-30"),
];

fn in_crate(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

fn verified(case: &Case, file: &str) -> (Document, Verification) {
    let documents = [Document::read(&in_crate(file)).unwrap()];
    let verification = case.gate().verify(&documents, &case.keys);
    let [document] = documents;
    (document, verification)
}

/// Whether all that was stored has been read. A later field may stand beside it.
fn keeps(read: &Value, stored: &Value) -> bool {
    match (read, stored) {
        (_, Value::Object(fields)) => fields.iter().all(|(key, field)| keeps(&read[key], field)),
        (Value::Array(read), Value::Array(stored)) => {
            read.len() == stored.len()
                && read.iter().zip(stored).all(|(one, other)| keeps(one, other))
        }
        _ => read == stored,
    }
}

#[test]
fn each_frozen_sample_is_allowed_by_its_policy_and_opens_whole() {
    for (file, format, day) in SAMPLES {
        let policy = Policy::read(&in_crate(file).with_file_name("policy.toml")).unwrap();
        let case = Case { policy, ..gate("").trusting(&[]).at(day) };
        let (document, verification) = verified(&case, file);
        assert_allowed(&verification.decision);

        let envelopes = document.envelopes.unwrap();
        assert_eq!(envelopes.len(), verification.attestations.len());
        for (envelope, opened) in envelopes.iter().zip(&verification.attestations) {
            let signed = envelope.signed_bytes();
            let payload = signed.splitn(5, |&byte| byte == b' ').last().unwrap();
            assert!(keeps(&json!(opened.statement()), &serde_json::from_slice(payload).unwrap()));
            let (run, page) = (opened.statement().run(), render(Format::Html, opened, None));
            assert_eq!(opened.statement().format(), *format);
            assert!(run.proofs.iter().all(|proof| page.contains(&proof.id)));
        }
    }
}

#[test]
fn runs_that_the_first_release_signed_get_the_decisions_that_it_gave() {
    let folder = "tests/library/signed-by-0.1.0";
    let key = PublicKey::read(&in_crate(&format!("{folder}/key.pub.pem"))).unwrap();
    let decide = |file: &str, policy: &str| {
        let case = Case { keys: vec![key], ..gate(policy).at("2026-12-26") };
        verified(&case, &format!("{folder}/{file}")).1.decision
    };
    assert_allowed(&decide("shards.intoto.jsonl", "require = ['auth-required']"));
    assert_denied(
        &decide("shards.intoto.jsonl", "require_calibration = true"),
        &["none is attested"],
    );

    let broken =
        ["cpu-capped", "fork-bomb", "memory-capped", "no-inherited-fds", "syscalls-filtered"];
    let waiver = |id| {
        format!(
            "[[waiver]]\nproof = '{id}'\noutcome = 'broken'\nreason = 'known'\nexpires = 2027-01-01\n"
        )
    };
    let waivers = broken.map(waiver);
    assert_denied(&decide("bubblewrap.dsse.json", ""), &broken);
    assert_denied(&decide("bubblewrap.dsse.json", &waivers[1..].concat()), &broken[..1]);
    assert_allowed(&decide("bubblewrap.dsse.json", &waivers.concat()));
}

/// The schema of format 1 is frozen, as its readers have it.
#[test]
fn the_published_schema_of_format_2_is_that_of_the_code() {
    let path = in_crate("schema/statement-2.schema.json");
    let schema = format!("{:#}\n", Statement::schema());
    if env::var_os("UPDATE_SCHEMA").is_some() {
        fs::write(&path, &schema).unwrap();
    }
    assert!(fs::read_to_string(path).unwrap() == schema, "run this test with UPDATE_SCHEMA=1");
}
