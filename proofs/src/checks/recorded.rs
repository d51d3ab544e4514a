//! Every judge, on what was gathered in real sandboxes. `ci/record-facts.sh` records it.

use serde::Deserialize;
use serde_json::Value;

use super::cases::said;
use super::catalogue::{CATALOGUE, WEAKENINGS, find_proof, find_weakening};
use crate::rig::Expected;
use crate::verdict::Verdict;

#[derive(Deserialize)]
struct Recording {
    proof: String,
    weakening: Option<String>,
    facts: Value,
    expected: Expected,
}

impl Recording {
    fn all() -> Vec<Self> {
        let lines = include_str!("../../recorded/facts.jsonl").lines();
        lines.map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// `held`, or the findings and whether there is a doubt.
    fn verdict(&self, facts: Value) -> String {
        let proof = find_proof(&self.proof).unwrap();
        let mut verdict = Verdict::default();
        (proof.steps.judge)(proof, facts, &self.expected, &mut verdict);
        said(proof, &verdict.close(false))
    }
}

#[test]
fn each_proof_holds_on_every_sound_sandbox_and_breaks_on_each_of_its_weakenings() {
    for recording in Recording::all() {
        let Recording { proof, weakening, facts, .. } = &recording;
        let verdict = recording.verdict(facts.clone());
        match weakening {
            None => assert_eq!(verdict, "held", "{proof}"),
            Some(name) => {
                assert!(find_weakening(name).unwrap().breaks().contains(&proof.as_str()));
                assert!(verdict.contains(':'), "{proof} with {name}: {verdict}");
            }
        }
    }
}

#[test]
fn every_proof_and_every_weakening_is_recorded() {
    let all = Recording::all();
    let sound = CATALOGUE.iter().map(|proof| (proof.id, None));
    let weakened = WEAKENINGS.iter().map(|weakening| (weakening.breaks()[0], Some(weakening.name)));
    for (proof, weakening) in sound.chain(weakened) {
        let is_it = |recording: &Recording| {
            recording.proof == proof && recording.weakening.as_deref() == weakening
        };
        assert!(all.iter().any(is_it), "run ci/record-facts.sh for {proof}, {weakening:?}");
    }
}

/// The JSON pointer of each answer of a probe.
fn answers(facts: &Value, at: String) -> Vec<String> {
    match facts {
        Value::Object(fields) if fields.contains_key("cut_short") => vec![at],
        Value::Object(fields) => {
            fields.iter().flat_map(|(name, field)| answers(field, format!("{at}/{name}"))).collect()
        }
        Value::Array(items) => (0..)
            .zip(items)
            .flat_map(|(index, item)| answers(item, format!("{at}/{index}")))
            .collect(),
        _ => Vec::new(),
    }
}

#[test]
fn no_proof_holds_once_any_answer_is_lost_or_cut_short() {
    let lost = serde_json::json!({"Err": crate::verdict::Doubt::new("it was lost")});
    let mut tried = 0;
    for recording in Recording::all().iter().filter(|recording| recording.weakening.is_none()) {
        for answer in answers(&recording.facts, String::new()) {
            for (field, spoiled) in [("found", lost.clone()), ("cut_short", ["a list"].into())] {
                let mut facts = recording.facts.clone();
                facts.pointer_mut(&answer).unwrap()[field] = spoiled;
                assert_ne!(
                    recording.verdict(facts),
                    "held",
                    "{}: {answer}/{field}",
                    recording.proof
                );
                tried += 1;
            }
        }
    }
    assert!(tried > 50, "{tried}");
}
