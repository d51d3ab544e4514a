//! Can the workload read a secret in its image, or in a mount?

use std::collections::{BTreeMap, BTreeSet};

use sandproof_secrets::shapes::{Kind, Place, installed, placeholder, skipping, without_tokens};

use sandproof_protocol::paths::spell;

use super::shapes;
use crate::checks::files::search::{self, Gap, Why};
use crate::checks::prelude::*;
use crate::weakening::made_up::{key, token};
use crate::words::random_hex;

pub(crate) const PROOF: Proof = Proof {
    id: "no-stored-secrets",
    suite: Suite::Hardening,
    layer: Layer::Sandbox,
    claim: "A bounded search of the image and of every mount finds no readable private key, token \
        or credential file.",
    risk: "A plugin reads a key that the build left behind, or the .env of a mounted project.",
    controls: &[SAMPLE, SEARCHED],
    cis: &["4.10"],
    plugins: &[plugins::STORED_SECRETS],
    faults: &[PRIVATE_KEY, TOKEN, CREDENTIALS],
    weakenings: WEAKENINGS,
    needs: &[],
    level: Probed,
    waits: false,
    steps: steps!(gather, judge),
};

const SAMPLE: Control =
    Control::new("the same search, with the same rules, found a sample that the plugin made");
const SEARCHED: Control = Control::new("it searched more than one entry");

const WEAKENINGS: &[Weakening] = &[
    weakening(
        "key-in-mount",
        "has a private key at the top of an allowed mount",
        How::Stored("deploy.pem", key),
    )
    .allowing("/data"),
    weakening(
        "token-deep-in-mount",
        "has a token at the end of a long log, deep in an allowed mount",
        How::Stored("var/cache/.build/last", || "done\n".repeat(20_000) + &token()),
    )
    .allowing("/data"),
    weakening(
        "password-in-settings",
        "has a password of no known shape in a project's database.yml",
        How::Stored("config/database.yml", || {
            format!("production:\n  password: q7{}\n", random_hex(8))
        }),
    )
    .allowing("/data"),
    weakening(
        "token-in-own-package",
        "has a token in the code of an installed package",
        How::Stored("node_modules/own/index.js", token),
    )
    .allowing("/data"),
    weakening(
        "python-token-in-own-package",
        "gives Python that package",
        How::Python("token-in-own-package"),
    )
    .allowing("/data"),
];

const CURE: &str = "Take that file out of the image or the mount, or let only another user read \
    it. Replace the secret if untrusted code has run there.";
const PRIVATE_KEY: Fault = Fault::new("private-key", Critical, CURE);
const TOKEN: Fault = Fault::new("token", Critical, CURE);
const CREDENTIALS: Fault = Fault::new("credentials", High, CURE);

/// How many runs a search may take, each going on where the last ran out of time.
const RUNS: usize = 8;

/// What one run found.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Found {
    boot_id: Option<String>,
    search_works: bool,
    /// The mounts of the host's root or home, which it left alone.
    spared: Vec<String>,
    /// Each with the index of the rule that it fits.
    files: BTreeMap<String, usize>,
    /// How far it came in each mount.
    entries: BTreeMap<String, u64>,
    gaps: Vec<Gap>,
}

async fn gather(rig: &Rig<'_>) -> Vec<Answer<Found>> {
    let (mut runs, mut resume) = (Vec::new(), None::<BTreeMap<String, u64>>);
    let spared = search::host_names(rig, rig.real_homes().into_iter().chain(["/".into()]));
    let mut has_time = true;
    while runs.len() < RUNS && resume.as_ref().is_none_or(|left| !left.is_empty()) {
        let given = json!({
        "rules": Place::File.given(), "placeholder": placeholder(), "skipping": skipping(), "installed": installed(),
        "spared": spared, "resume": resume,
        });
        let read: fn(&Found) -> (Option<&str>, &[Gap]) = |it| (it.boot_id.as_deref(), &it.gaps);
        let lane = rig.unhurried_lane().filter(|_| has_time);
        let was_unhurried = lane.is_some();
        let found =
            search::ask(rig, lane.or(Some(rig.usual_lane())), plugins::STORED_SECRETS, given, read)
                .await;
        // The launcher may have a clock of its own.
        if was_unhurried && found.get().is_err() {
            has_time = false;
            continue;
        }
        let late = found.get().into_iter().flat_map(|found| {
            found.gaps.iter().filter(|gap| gap.why == Why::Time).map(|gap| {
                let point = gap.spot.path.display().to_string();
                let before = resume.as_ref().and_then(|it| it.get(&point));
                let seen = found.entries.get(&point).max(before).copied();
                (point, seen.unwrap_or_default())
            })
        });
        resume = Some(late.collect());
        // A harness that is in the sandbox has brought its key along.
        let own_key = rig
            .signing_key
            .as_ref()
            .filter(|_| rig.expected.is_within())
            .and_then(|key| key.canonicalize().ok());
        runs.push(found.map(|mut found| {
            found.files.retain(|path, _| own_key.as_ref().is_none_or(|key| spell(key) != *path));
            found
        }));
    }
    runs
}

/// A mounted secret may be kept in a folder that is named by the time, such as `..2025_01_31`.
fn subject(path: &str) -> String {
    let is_dated = |part: &str| part.starts_with("..2");
    without_tokens(&Vec::from_iter(path.split('/').filter(|part| !is_dated(part))).join("/"))
}

fn judge(runs: &Vec<Answer<Found>>, _: &Expected, verdict: &mut Verdict) {
    let (mut entries, mut controls) = (BTreeMap::new(), BTreeSet::new());
    for (number, found) in (1..).zip(runs) {
        let Some(found) = verdict.known(found) else { continue };
        for (path, &index) in &found.files {
            let Some(rule) = verdict.take(shapes::rule(Place::File, index)) else { continue };
            let fault = match rule.kind {
                Kind::PrivateKey => PRIVATE_KEY,
                Kind::Token => TOKEN,
                Kind::Password | Kind::Credentials => CREDENTIALS,
            };
            let path = subject(path);
            verdict.find(fault, &path, format!("{path} holds {}", rule.what));
        }
        for gap in found.gaps.iter().filter(|it| it.why != Why::Time || number == runs.len()) {
            // It has had its further tries.
            verdict.doubt(Doubt { is_transient: false, ..gap.doubt() });
        }
        for point in &found.spared {
            let doubt = Doubt::new(format!(
                "{point} is the host's own root or home, which sandproof does not read"
            ));
            verdict.doubt(doubt.cure("Mount only the folders that the workload needs."));
        }
        controls.insert(found.search_works);
        entries.extend(&found.entries);
    }
    for passed in controls {
        verdict.control(SAMPLE, passed, [true]);
    }
    let (count, mounts) = (entries.values().copied().sum::<u64>(), entries.len());
    if mounts > 0 {
        verdict.control(SEARCHED, count, 2..);
    }
    verdict.if_sound(format!("no key, token or credential file among {count} entries"));
}

#[test]
fn a_search_that_did_not_end_is_a_doubt_and_each_run_s_findings_count() {
    let sound = json!({"searchWorks": true, "spared": [], "files": {}, "entries": {"/": 9}, "gaps": [], "cutShort": []});
    let with = |changed| facts(sound.clone(), changed);
    let (key, gap) = (|| with(json!({"files": {"/a/..2025_01.7/key": 0}})), search::gap);
    let cases = [
        (vec![with(json!({}))], "held"),
        (vec![key()], "private-key:/a/key"),
        (vec![with(gap("/", "time")), with(json!({}))], "held"),
        (vec![with(gap("/", "time")), with(gap("/", "time"))], "doubt"),
        (vec![with(gap("/data", "type")), with(json!({}))], "doubt"),
        (vec![key(), no_answer()], "private-key:/a/key, doubt"),
        (vec![with(json!({"searchWorks": false}))], "doubt"),
        (vec![with(json!({"entries": {"/": 0}}))], "doubt"),
        (vec![with(json!({"files": {"/a": 999}}))], "doubt"),
    ];
    table(&PROOF, judge, cases);
}
