//! The limits and the harmless allowances that a run shows.

use crate::checks::files::scratch_bounded::ROOM_IN;
use crate::checks::limits::cpu_capped::CORES_ALLOWED;
use crate::checks::limits::fork_bomb::TASKS_ALLOWED;
use crate::checks::limits::memory_capped::MEMORY_ALLOWED;
use crate::checks::limits::output_flood::RETURNED;
use crate::checks::network::tables::NO_CANARY;
use crate::witness::headroom::systemd_s_usual_tasks;
use crate::words::items;
use sandproof_attestations::quantity::toml_size;
use sandproof_attestations::run::{Limits, Pod, Run};
use sandproof_sandbox::Docker;

/// The proofs whose figures and findings are read here.
pub const PROOFS: [&str; 6] = [
    "memory-capped",
    "cpu-capped",
    "fork-bomb",
    "scratch-bounded",
    "output-flood",
    "no-credentials",
];

/// A limit above this is taken for some tool's default, and for nobody's choice.
const MOST_PIDS: f64 = 4096.0;

/// Parts of a name that suggest a secret.
const SECRET_WORDS: [&str; 11] = [
    "KEY", "TOKEN", "SECRET", "PASS", "PWD", "CRED", "AUTH", "PRIVATE", "COOKIE", "SESSION", "DSN",
];

/// The kernel's limits that differ from the defaults, as keys and values of `[limits]`.
pub fn limits(run: &Run) -> Vec<(&'static str, String)> {
    let most = |proof: &str, label: &str| {
        let figures = run.proof(proof)?.figures.iter().filter(|it| it.label.starts_with(label));
        figures.map(|figure| figure.observed).reduce(f64::max)
    };
    // A disk, or a tmpfs with no size, which gets half of the memory, is no limit.
    let host = rustix::system::sysinfo();
    let most_scratch = host.totalram as f64 * f64::from(host.mem_unit) / 4.0;
    let memory = most("memory-capped", MEMORY_ALLOWED).map(|it| it as u64);
    let cpus = most("cpu-capped", CORES_ALLOWED).map(|it| (it * 1e4).round() / 1e4);
    let is_chosen =
        |tasks: &f64| *tasks <= MOST_PIDS && Some(*tasks as u64) != systemd_s_usual_tasks();
    let pids = most("fork-bomb", TASKS_ALLOWED).filter(is_chosen).map(|it| it as u32);
    let scratch = most("scratch-bounded", ROOM_IN).filter(|it| (1.0..most_scratch).contains(it));
    let (scratch, usual) = (scratch.map(|it| it as u64), Limits::default());
    // A service's own limit is a little above what it returns.
    let output = most("output-flood", RETURNED).map(|it| (it as u64).next_power_of_two());
    let all = [
        ("memory", memory.filter(|_| memory != usual.memory_bytes).map(toml_size)),
        ("cpus", cpus.filter(|_| cpus != usual.cpus).map(|it| it.to_string())),
        ("pids", pids.filter(|_| pids != usual.pids).map(|it| it.to_string())),
        ("scratch", scratch.filter(|_| scratch != usual.scratch_bytes).map(toml_size)),
        ("output", output.filter(|_| output > usual.output_bytes).map(toml_size)),
    ];
    all.into_iter().filter_map(|(key, value)| Some((key, value?))).collect()
}

/// The lines of a `[network]` that fits a sandbox which has a network or a proxy. For any other there are none.
pub fn network(run: &Run) -> Vec<&'static str> {
    let findings = || run.proofs.iter().flat_map(|proof| &proof.findings);
    let has = |ids: &[&str]| findings().any(|it| ids.contains(&&*it.id));
    let names_proxy = |text: &str| text.to_lowercase().contains("_proxy");
    let has_proxy = run.target.command.as_deref().is_some_and(names_proxy)
        || findings().any(|it| it.id.starts_with("no-credentials/") && names_proxy(&it.subject));
    let has_bridge = has(&["network-denied/listener", "network-egress/listener"]);
    let has_route = has(&[
        "network-denied/interface",
        "network-denied/route",
        "network-egress/heard",
        "network-egress/rule",
    ]) || run
        .proof("network-egress")
        .is_some_and(|it| it.doubts.iter().any(|doubt| doubt.seen.starts_with(NO_CANARY)));
    let mut lines = match (has_proxy, has_route) {
        (true, true) => vec![
            "proxy = \"http://proxy:3128\"    # its URL, as the sandbox sees it",
            "allowed = [\"allowed.sandproof.test:443\"]    # add this name to the proxy's list",
        ],
        (false, true) => vec![
            "egress = \"none\"    # or \"public\", or \"allowlist\" with allowed = [\"allowed.sandproof.test:443\"]",
        ],
        (_, false) if has_proxy || has_bridge => vec![
            "proxy = \"env\"",
            "outside = \"private\"    # if the launcher starts its proxy; else \"host\"",
            "allowed = [\"files.example:443\"]    # the proxy's own list",
        ],
        (_, false) => Vec::new(),
    };
    if has_route && run.target.pod.is_some() {
        lines.push("outside = \"https://canary.example.com\"    # your `sandproof canary`");
    }
    lines
}

/// The variables outside the allowlist that the image itself sets, and that look like no secret.
/// With no engine to ask about the image there are none.
pub async fn variables(run: &Run) -> Vec<String> {
    let findings = run.proofs.iter().flat_map(|proof| &proof.findings);
    let found = findings.filter(|it| it.id == "no-credentials/variable").map(|it| &it.subject);
    if let Some(pod) = &run.target.pod {
        return found
            .filter(|name| is_the_images(name, pod) && is_harmless(name, "", ""))
            .cloned()
            .collect();
    }
    let line = run.target.command.as_deref().unwrap_or_default();
    let (Some(image), Ok(engine)) = (&run.target.image, Docker::of_command(line).await) else {
        return Vec::new();
    };
    let own = engine.image_variables(image).await.unwrap_or_default();
    let is_plain = |name: &&String| {
        let mut own = own.iter().filter_map(|variable| variable.split_once('='));
        own.any(|(set, value)| set == *name && is_harmless(name, value, line))
    };
    found.filter(is_plain).cloned().collect()
}

/// Whether nothing but its image can have given a pod this variable.
fn is_the_images(name: &str, pod: &Pod) -> bool {
    let Some(spec) = &pod.admitted else { return false };
    let is_a_link = spec["enableServiceLinks"] != false
        && (name.contains("_PORT") || name.ends_with("_SERVICE_HOST"));
    let mut containers = items(&spec["containers"]).iter();
    containers.find(|it| it["name"] == *pod.container).is_some_and(|it| {
        let mut set = items(&it["env"]).iter();
        !is_a_link && it["envFrom"].is_null() && set.all(|variable| variable["name"] != name)
    })
}

fn is_harmless(name: &str, value: &str, line: &str) -> bool {
    let is_passed = [name, "--env-file", "--env-host"].iter().any(|word| line.contains(word));
    // Official images name the public keys that signed their sources.
    let is_fingerprint =
        |word: &str| word.len() == 40 && word.bytes().all(|it| it.is_ascii_hexdigit());
    let is_public =
        matches!(name, "GPG_KEY" | "GPG_KEYS") && value.split_whitespace().all(is_fingerprint);
    let is_secret = SECRET_WORDS.iter().any(|word| name.to_uppercase().contains(word))
        || value.contains("://") && value.contains('@');
    !is_passed && (is_public || !is_secret)
}

#[test]
fn only_an_image_s_plain_variables_are_harmless() {
    let fingerprint = "A0".repeat(20);
    for (name, value, line, expected) in [
        ("PYTHON_VERSION", "3.13.1", "docker run python", true),
        ("GPG_KEY", &fingerprint, "docker run python", true),
        ("GPG_KEY", "hush", "docker run python", false),
        ("db_password", "x", "docker run python", false),
        ("DATABASE_URL", "pg://me:hush@db", "docker run python", false),
        ("MODE", "a", "docker run -eMODE python", false),
        ("MODE", "a", "docker run --env-file=.env python", false),
    ] {
        assert_eq!(is_harmless(name, value, line), expected, "{name} in {line}");
    }
}
