//! The forms of an attestation file, and their limits.

use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use sandproof_attestations::envelope::{
    Document, Full, MAX_ENVELOPES, MAX_FILE_BYTES, MAX_SIGNATURES,
};
use sandproof_attestations::run::{Figure, Unit};
use sandproof_attestations::{Attestation, Envelope};
use serde_json::{Value, json};

use crate::fixture::{attestation, hostile, key, passing, statement};

fn small() -> Envelope {
    Envelope::seal("http://example.com/HelloWorld", b"hello world".into(), &key(1))
}

fn refusal(text: &str) -> String {
    Document::parse(text.as_bytes()).unwrap_err().to_string()
}

#[test]
fn the_signed_bytes_are_those_of_the_dsse_specification() {
    assert_eq!(small().signed_bytes(), b"DSSEv1 29 http://example.com/HelloWorld 11 hello world");
}

#[test]
fn every_form_of_file_opens_to_the_same_statement() {
    let envelope = statement(hostile()).seal(&key(1));
    let plain: Value = serde_json::from_str(&envelope.to_json()).unwrap();
    let mut url_safe = plain.clone();
    for pointer in ["/payload", "/signatures/0/sig"] {
        let field = url_safe.pointer_mut(pointer).unwrap();
        *field = BASE64_URL_SAFE_NO_PAD
            .encode(BASE64_STANDARD.decode(field.as_str().unwrap()).unwrap())
            .into();
    }
    assert!(url_safe["payload"].as_str().unwrap().contains(['-', '_']));
    let windows = format!("\u{feff}{plain:#}\n").replace('\n', "\r\n");
    let forms: [Vec<u8>; 6] = [
        envelope.to_json().into(),
        envelope.to_bundle().into(),
        url_safe.to_string().into(),
        windows.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        format!("{windows}\r\n{windows}{}", envelope.to_bundle()).into(),
        windows.into(),
    ];
    for form in forms {
        for envelope in Document::parse(&form).unwrap().envelopes.unwrap() {
            assert_eq!(
                *Attestation::open(&envelope, &[key(1).public()]).unwrap().statement(),
                statement(hostile())
            );
        }
    }
}

#[test]
fn a_key_signs_once_and_a_bundle_keeps_one_signature() {
    let mut envelope = small();
    assert_eq!(envelope.sign(&key(1)), Ok(false));
    for number in 2..=MAX_SIGNATURES as u8 {
        assert_eq!(envelope.sign(&key(number)), Ok(true));
    }
    assert_eq!(envelope.sign(&key(99)), Err(Full));
    assert_eq!(envelope.to_bundle(), small().to_bundle());
}

#[test]
fn a_file_of_another_kind_is_refused_with_what_to_give() {
    for text in [
        "<html>",
        "[]",
        r#"{"result": "PASSED"}"#,
        &small().to_json()[..40],
        &(small().to_json() + "x"),
    ] {
        assert!(refusal(text).contains("give the attestation.dsse.json"), "{text}");
    }
}

#[test]
fn a_bundle_that_is_also_an_envelope_is_refused() {
    let mut both: Value = serde_json::from_str(&small().to_json()).unwrap();
    both["dsseEnvelope"] = both.clone();
    assert!(refusal(&both.to_string()).contains("two meanings"));
}

#[test]
fn a_field_that_is_not_kept_is_read_as_strictly_as_one_that_is() {
    let with = |extra: &str| small().to_json().replacen('{', &format!("{{{extra},"), 1);
    let envelopes = |extra| Document::parse(with(extra).as_bytes()).unwrap().envelopes;
    assert_eq!(envelopes(r#""a":[{"b":1},{"b":{"b":2}}]"#), Ok(vec![small()]));
    for repeated in [r#""b":1,"b":1"#, r#""a":[[{"b":1,"\u0062":2}]]"#] {
        assert_eq!(envelopes(repeated), Err("the JSON key `b` is repeated".into()));
    }
    let deep = format!(r#""a":{}{}"#, "[".repeat(32), "]".repeat(32));
    for malformed in [r#""a":[1,]"#, r#""a":"\ud800""#, r#""a":1e999"#, &deep] {
        assert!(refusal(&with(malformed)).contains("not valid JSON"), "{malformed}");
    }
}

#[test]
fn each_limit_is_named_when_it_is_passed() {
    assert!(Document::parse(small().to_json().repeat(MAX_ENVELOPES).as_bytes()).is_ok());
    assert!(
        refusal(&small().to_json().repeat(MAX_ENVELOPES + 1)).contains("limit of 64 envelopes")
    );
    assert!(refusal(&" ".repeat(MAX_FILE_BYTES as usize + 1)).contains("limit of 16 MiB"));
    assert!(refusal(&"[".repeat(100_000)).contains("deeper than the limit of 32"));
    let signatures = vec![json!({"sig": ""}); MAX_SIGNATURES + 1];
    let crowded = json!({"payloadType": "", "payload": "", "signatures": signatures});
    assert!(refusal(&crowded.to_string()).contains("limit of 16 signatures"));
}

#[test]
fn a_figure_that_json_cannot_hold_does_not_lose_the_run() {
    let mut run = passing();
    run.proofs[0].figures.push(Figure {
        label: "rate".into(),
        observed: f64::NAN,
        limit: 1.0,
        unit: Unit::Cpus,
    });
    assert_eq!(*attestation(run).statement().run(), passing());
}
