//! Seeded property tests of the readers and the gate.

use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;
use sandproof_attestations::envelope::{Document, PAYLOAD_TYPE};
use sandproof_attestations::report::{Format, render};
use sandproof_attestations::run::Outcome;
use sandproof_attestations::text::{self, printable};
use sandproof_attestations::{Attestation, Envelope, PrivateKey, PublicKey};
use serde_json::{Value, json};

use crate::case::{gate, parse_policy, signed};
use crate::fixture::{failing, key, passing, statement};
use crate::policy_files::FULL;

const AWKWARD: &str = r"(::|##|[:#\[a ]|\\|\PC|\pC){0,30}";

fn pointers(value: &Value, path: String, found: &mut Vec<String>) {
    match value {
        Value::Object(fields) => {
            fields.iter().for_each(|(key, field)| pointers(field, format!("{path}/{key}"), found))
        }
        Value::Array(items) => items
            .iter()
            .take(11)
            .enumerate()
            .for_each(|(at, item)| pointers(item, format!("{path}/{at}"), found)),
        _ => {}
    }
    found.push(path);
}

fn splice(text: &str, at: Index, cut: usize, insert: &str) -> String {
    let start = at.index(text.len());
    [&text[..start], insert, &text[(start + cut).min(text.len())..]].concat()
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 200, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn printable_text_has_no_control_or_command_and_stays_as_it_is(text in AWKWARD) {
        let line = printable(&text);
        prop_assert!(!line.contains(char::is_control) && !line.contains("##[") && !line.contains("##a"));
        prop_assert!(!line.trim_start().starts_with("::a"));
        prop_assert_eq!(printable(&line), line);
    }

    #[test]
    fn safe_json_reads_back_unchanged(text in AWKWARD) {
        let written = text::json(&json!({&text: [&text]})).unwrap();
        prop_assert!(written.lines().all(|line| !line.contains(char::is_control) && !line.contains("##[")));
        prop_assert_eq!(serde_json::from_str::<Value>(&written).unwrap(), json!({&text: [&text]}));
    }

    #[test]
    fn no_changed_byte_gives_another_authentic_statement(at: Index, byte: u8) {
        let mut bytes = signed(passing(), &[1]).into_bytes();
        *at.get_mut(&mut bytes) = byte;
        for envelope in Document::parse(&bytes).into_iter().flat_map(|document| document.envelopes).flatten() {
            if let Ok(opened) = Attestation::open(&envelope, &[key(1).public()]) {
                prop_assert_eq!(opened.statement(), &statement(passing()));
            }
        }
    }

    #[test]
    fn a_signed_statement_with_any_odd_value_is_judged_and_rendered(
        at: Index,
        odd in select(vec![json!(null), json!(0), json!(-1), json!(u64::MAX), json!(1e308), json!(""), json!("-009999-01-03T00:00:00Z"), json!([]), json!({})]),
    ) {
        let (mut value, mut found) = (json!(statement(failing())), Vec::new());
        pointers(&value, String::new(), &mut found);
        *value.pointer_mut(at.get::<String>(&found)).unwrap() = odd;
        let envelope = Envelope::seal(PAYLOAD_TYPE, value.to_string().into_bytes(), &key(1));
        let decision = gate("max_age = '1d'\nrequire_calibration = true").files(&[envelope.to_json()]);
        prop_assert!(!decision.allowed);
        if let Ok(opened) = Attestation::open(&envelope, &[key(1).public()]) {
            for format in [Format::Html, Format::Markdown, Format::Junit, Format::Sarif] {
                prop_assert!(render(format, &opened, Some(&decision)).contains("DENIED"));
            }
        }
    }

    #[test]
    fn shards_are_allowed_exactly_when_each_proof_held_in_one_and_failed_in_none(
        changes in prop::collection::vec(
            prop::collection::vec((0..3usize, select(vec![Outcome::Skipped, Outcome::Skipped, Outcome::Skipped, Outcome::Broken, Outcome::Inconclusive])), 0..3),
            1..4,
        ),
    ) {
        let mut runs = vec![passing(); changes.len()];
        for (run, changes) in runs.iter_mut().zip(changes) {
            changes.into_iter().for_each(|(at, outcome)| run.proofs[at].outcome = outcome);
        }
        let outcomes = |at: usize| runs.iter().map(move |run| run.proofs[at].outcome);
        let sound = (0..3).all(|at| outcomes(at).any(|it| it == Outcome::Held) && !outcomes(at).any(Outcome::is_failure));
        let files: Vec<_> = runs.into_iter().map(|run| signed(run, &[1])).collect();
        prop_assert_eq!(gate("").files(&files).allowed, sound);
    }

    #[test]
    fn a_damaged_policy_is_read_or_refused_on_one_printable_line(at: Index, cut in 0..8usize, insert in AWKWARD) {
        if let Err(error) = parse_policy(&splice(FULL, at, cut, &insert)) {
            prop_assert!(!error.to_string().contains(char::is_control));
        }
    }

    #[test]
    fn a_key_with_a_part_cut_out_never_reads_as_another_key(at: Index, cut in 1..12usize) {
        let public = PublicKey::parse(&splice(&key(1).public().to_pem(), at, cut, ""));
        let private = PrivateKey::parse(&splice(&key(1).to_pem(), at, cut, "")).map(|key| key.public());
        prop_assert!(public.into_iter().chain(private).all(|read| read == key(1).public()));
    }
}
