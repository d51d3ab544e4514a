//! Who signed, and what.

use base64::prelude::{BASE64_STANDARD, Engine};
use sandproof_attestations::envelope::{Document, PAYLOAD_TYPE};
use sandproof_attestations::run::Outcome;
use sandproof_attestations::{Envelope, Subject, vsa};
use serde_json::{Value, json};

use crate::case::{assert_allowed, assert_denied, edited, gate, parse_policy, signed};
use crate::fixture::{COMMIT, key, passing, set, statement};

const TWO_OWNERS: &str = r#"
    threshold = 2
    key = [{file = "1.pem", owner = "ci team"}, {file = "2.pem", owner = " CI\u00a0Team"}, {file = "3.pem", owner = "review"}]
"#;

fn reworked(envelope: &str, edit: impl FnOnce(&mut Value)) -> String {
    let mut value = serde_json::from_str(envelope).unwrap();
    edit(&mut value);
    value.to_string()
}

fn payload(envelope: &str) -> Vec<u8> {
    let value: Value = serde_json::from_str(envelope).unwrap();
    BASE64_STANDARD.decode(value["payload"].as_str().unwrap()).unwrap()
}

#[test]
fn another_key_is_not_authentic_and_nothing_it_signed_is_read() {
    let mut run = passing();
    set(&mut run, "fork-bomb", Outcome::Broken);
    let decision = gate("").files(&[signed(run, &[2])]);
    assert_denied(&decision, &["not authentic: attestation: no trusted key signed it"]);
    assert_eq!(decision.authentic, Some(false));
}

#[test]
fn a_one_byte_change_is_not_authentic() {
    let envelope = signed(passing(), &[1]);
    let changed = String::from_utf8(payload(&envelope)).unwrap().replace("00112233", "00112234");
    let forged =
        reworked(&envelope, |value| value["payload"] = BASE64_STANDARD.encode(changed).into());
    assert_denied(&gate("").files(&[forged]), &["not authentic"]);
}

#[test]
fn no_signature_is_denied() {
    let bare = reworked(&signed(passing(), &[1]), |value| value["signatures"] = json!([]));
    assert_denied(&gate("").files(&[bare]), &["it is not signed"]);
}

#[test]
fn no_files_and_an_empty_file_are_denied() {
    assert_denied(&gate("").files(&[]), &["no attestation was given"]);
    assert_denied(&gate("").files(&["\n\n".into()]), &["it holds no attestation"]);
    assert_denied(
        &gate("").files(&[signed(passing(), &[1]), String::new()]),
        &["it holds no attestation"],
    );
}

#[test]
fn a_good_signature_counts_after_an_unknown_or_malformed_one() {
    assert_allowed(&gate("").files(&[signed(passing(), &[9, 1])]));
    let garbled =
        reworked(&signed(passing(), &[9, 1]), |value| value["signatures"][0]["sig"] = "!".into());
    assert_allowed(&gate("").files(&[garbled]));
}

#[test]
fn the_keyid_is_only_a_hint() {
    let hint = |signer, keyid: Value| {
        reworked(&signed(passing(), &[signer]), |value| value["signatures"][0]["keyid"] = keyid)
    };
    assert_allowed(&gate("").files(&[hint(1, "anything".into())]));
    assert_allowed(&gate("").files(&[hint(1, Value::Null)]));
    assert_denied(&gate("").files(&[hint(2, key(1).public().id().into())]), &["not authentic"]);
}

#[test]
fn a_wrong_payload_statement_or_predicate_type_is_denied() {
    let payload = payload(&signed(passing(), &[1]));
    for (file, reason) in [
        (Envelope::seal("application/json", payload, &key(1)).to_json(), "payload type"),
        (
            edited(passing(), |value| value["_type"] = "https://in-toto.io/Statement/v0.1".into()),
            "statement type",
        ),
        (
            edited(passing(), |value| value["predicateType"] = vsa::PREDICATE_TYPE.into()),
            "predicate type",
        ),
        (
            edited(passing(), |value| value["predicate"]["sandproof"]["format"] = 3.into()),
            "format is 3",
        ),
        (edited(passing(), |value| *value = json!([])), "statement type is missing"),
    ] {
        let decision = gate("").files(&[file]);
        assert_denied(&decision, &[reason]);
        assert_eq!(decision.authentic, Some(true));
    }
}

#[test]
fn a_repeated_json_key_is_denied_in_the_statement_and_in_the_envelope() {
    let envelope = signed(passing(), &[1]);
    let text = String::from_utf8(payload(&envelope)).unwrap();
    for (once, twice) in [
        (r#""result":"#, r#""result":"FAILED","r\u0065sult":"#),
        (r#""probe.js":"#, r#""probe.js":"other","probe.js":"#),
        (r#""nonce":"#, r#""unread":{"a":1,"a":2},"nonce":"#),
    ] {
        let file =
            Envelope::seal(PAYLOAD_TYPE, text.replacen(once, twice, 1).into_bytes(), &key(1))
                .to_json();
        assert_denied(&gate("").files(&[file]), &["is repeated"]);
    }
    let doubled = envelope.replacen('{', r#"{"payload":"e30=","#, 1);
    assert_denied(&gate("").files(&[doubled]), &["`payload` is repeated"]);
}

#[test]
fn a_threshold_counts_owners_not_keys() {
    let case = gate(TWO_OWNERS).trusting(&[]);
    assert_denied(
        &case.files(&[signed(passing(), &[1, 2])]),
        &["threshold is 2 distinct owners, and 1 signed"],
    );
    assert_allowed(&case.files(&[signed(passing(), &[2, 3])]));
}

#[test]
fn one_owner_counts_once_however_unicode_spells_it() {
    let count_as_two = |other: &str| {
        let keys = format!(
            "{{file = '1.pem', owner = 'Jos\u{e9}'}}, {{file = '2.pem', owner = '{other}'}}"
        );
        gate(&format!("threshold = 2\nkey = [{keys}]")).files(&[signed(passing(), &[1, 2])]).allowed
    };
    for same in [
        "Jose\u{301}",
        "JOSE\u{301}",
        "Jo\u{200b}s\u{e9}",
        "\u{feff}Jos\u{e9} \u{2060}",
        "Jose\u{34f}\u{301}",
        "Jo\u{ad}s\u{e9}\u{e0001}",
        "\u{ff2a}os\u{e9}",
    ] {
        assert!(!count_as_two(same), "{same:?}");
    }
    assert!(count_as_two("Jose"));
    let unseen = parse_policy("threshold = 2\nkey = [{file = '1.pem', owner = '\u{200b}'}]");
    assert!(unseen.unwrap_err().to_string().contains("needs an `owner`"));
}

#[test]
fn one_key_is_never_counted_twice() {
    let once = signed(passing(), &[1]);
    let twice = reworked(&once, |value| {
        let signature = &value["signatures"][0];
        value["signatures"] =
            json!([signature, {"keyid": key(3).public().id(), "sig": signature["sig"]}]);
    });
    for case in [gate(TWO_OWNERS), gate("threshold = 2").trusting(&[1, 1, 3])] {
        assert_denied(&case.files(&[twice.clone(), once.clone()]), &["and 1 signed"]);
    }
}

#[test]
fn a_key_from_outside_the_policy_does_not_add_to_its_owners() {
    let file = [signed(passing(), &[1, 8, 9])];
    assert_denied(&gate(TWO_OWNERS).trusting(&[8, 9]).files(&file), &["and 1 signed"]);
    assert_allowed(&gate("threshold = 2").trusting(&[8, 9]).files(&file));
    assert_allowed(&gate("[[key]]\nfile = '2.pem'").trusting(&[9]).files(&file));
}

#[test]
fn copies_of_one_statement_pool_their_signatures_and_other_statements_do_not() {
    let bundle = statement(passing()).seal(&key(3)).to_bundle();
    assert_allowed(&gate(TWO_OWNERS).files(&[signed(passing(), &[1]), bundle.clone()]));
    let mut other = passing();
    other.nonce = "other".into();
    assert_denied(&gate(TWO_OWNERS).files(&[signed(other, &[1]), bundle]), &["and 1 signed"]);
}

#[test]
fn a_retired_key_stops_counting_whatever_date_it_signs_and_even_under_pub() {
    let policy = "key = [{file = '1.pem', not_after = 2026-06-30}, {file = '2.pem'}]";
    assert_allowed(&gate(policy).at("2026-06-30T23:59:00Z").run(passing()));
    assert_denied(
        &gate(policy).at("2026-07-01T00:00:00Z").run(passing()),
        &["expired at 2026-06-30"],
    );
    assert_allowed(&gate(policy).at("2026-07-01").files(&[signed(passing(), &[1, 2])]));
}

#[test]
fn a_fresh_run_is_judged_without_the_signature_rules() {
    assert_allowed(&gate(TWO_OWNERS).gate().judge_all([&statement(passing())]));
    let mut run = passing();
    run.terms.limits.pids = Some(65);
    assert_denied(&gate(TWO_OWNERS).gate().judge_all([&statement(run)]), &["pids limit"]);
}

fn summarise(file: &str) -> Value {
    let (case, documents) = (gate(""), [Document::parse(file.as_bytes()).unwrap()]);
    let verification = case.gate().verify(&documents, &case.keys);
    let mut summary = vsa::unsigned(&case.gate(), &documents, &verification);
    summary.sign(&key(2)).unwrap();
    assert_eq!(summary.signers(&[key(1).public(), key(2).public()]), [key(2).public()]);
    serde_json::from_slice(&payload(&summary.to_json())).unwrap()
}

#[test]
fn a_verification_summary_passes_only_what_the_gate_allowed() {
    let allowed = summarise(&signed(passing(), &[1]));
    assert_eq!(allowed["predicate"]["verificationResult"], "PASSED");
    assert_eq!(allowed["subject"], json!(statement(passing()).subjects()));

    let forged = summarise(&signed(passing(), &[9]));
    assert_eq!(forged["predicate"]["verificationResult"], "FAILED");
    assert_eq!(forged["predicate"]["verifiedLevels"], json!(["FAILED"]));
    assert!(!forged["subject"].to_string().contains(COMMIT));
}

#[test]
fn a_verification_summary_does_not_vouch_for_a_dirty_commit() {
    let mut subjects = statement(passing()).subjects().to_vec();
    subjects[2] = Subject::commit(COMMIT, true);
    let dirty = sandproof_attestations::Statement::of(passing(), subjects);
    let summary = summarise(&dirty.seal(&key(1)).to_json());
    assert_eq!(summary["predicate"]["verificationResult"], "PASSED");
    assert!(!summary["subject"].to_string().contains(COMMIT));
}
