//! Policies as people write them, and the mistakes that must not pass in silence.

use std::fs;

use sandproof_attestations::Policy;
use sandproof_attestations::policy::MAX_FILE_BYTES;

use crate::case::parse_policy;
use crate::fixture::key;

pub const FULL: &str = r#"
threshold = 2
max_age = "7d"
targets = ["embedded"]
require = ["auth-required", "custom/no-gpu"]
may_skip = ["cpu-capped"]
require_calibration = true

[[key]]
file = "1.pem"
owner = "release"
not_after = 2027-06-30

[limits]
memory = "1GiB"

[allow]
env = ["PYTHON_VERSION"]

[custom]
"custom/no-gpu" = "sha256:e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"

[[waiver]]
proof = "cpu-capped"
outcome = "broken"
reason = "shared runners"
expires = 2027-03-01
"#;

#[track_caller]
fn refused(from: &str, to: &str, message: &str) {
    assert!(FULL.contains(from));
    let error = parse_policy(&FULL.replacen(from, to, 1)).unwrap_err().to_string();
    assert!(error.contains(message), "{error}");
}

#[test]
fn an_empty_policy_is_the_default_gate() {
    assert_eq!(parse_policy("# nothing\n"), Ok(Policy::default()));
}

#[test]
fn a_misspelt_key_word_or_proof_suggests_the_right_one() {
    refused("threshold", "treshold", "line 2: unknown key `treshold`; did you mean `threshold`?");
    refused("max_age", "max-age", "did you mean `max_age`?");
    refused("[[key]]", "[[keys]]", "did you mean `key`?");
    refused("not_after", "notafter", "did you mean `not_after`?");
    refused("memory", "memroy", "did you mean `memory`?");
    refused("env", "envs", "did you mean `env`?");
    refused("expires", "expiry", "did you mean `expires`?");
    refused("\"broken\"", "\"brokn\"", "did you mean `broken`?");
    refused("embedded", "embeded", "did you mean `embedded`?");
    refused("auth-required", "auth_required", "did you mean `auth-required`?");
    refused("[\"cpu-capped", "[\"cpu-caped", "in `may_skip`; did you mean `cpu-capped`?");
    refused("= \"cpu-capped", "= \"cpu-cap", "in a waiver; did you mean `cpu-capped`?");
}

#[test]
fn a_policy_that_cannot_mean_what_it_says_is_refused() {
    refused("= 2", "= 0", "at least 1");
    refused("\"7d\"", "7", "with a unit");
    refused("[\"embedded\"]", "[]", "`targets` is empty");
    refused("embedded", "sha256:e3b0", "whole digest");
    refused("[\"cpu-capped", "[\"auth-required", "both `require` and `may_skip`");
    refused("custom/no-gpu", "custom/other", "pin it under [custom]");
    refused("sha256:e3", "sha256:", "64 hexadecimal digits");
    refused("[custom]", "[custom]\nmax_age = '1d'", "goes above the first table");
    refused("\"broken\"", "\"held\"", "name the outcome");
    refused("shared runners", " ", "empty `reason`");
    refused("expires = 2027-03-01", "", "missing field `expires`");
    refused("2027-03-01", "\"01/03/2027\"", "is not a date");
    refused("owner = \"release\"", "", "needs an `owner`");
    refused("[limits]", "[[key]]\nfile = './1.pem'\nowner = 'other'\n[limits]", "listed twice");
    refused("env = ", "mounts = ", "absolute paths");
    refused("PYTHON_VERSION", "PYTHON_VERSION=3", "without values");
    refused("1.pem", "gone.pem", "gone.pem: there is no such file");
}

#[test]
fn what_a_web_page_leaves_in_a_line_is_named() {
    refused("= 2", "=\u{a0}2", "no-break space");
    refused("\"7d\"", "“7d”", "curly quotes");
    refused("\nthreshold", "```toml\nthreshold", "Markdown fence");
}

#[test]
fn quoted_dates_and_other_spellings_read_the_same() {
    let respelt = FULL
        .replace("2027-03-01", "\"2027-03-01\"")
        .replace("= 2\n", "= \"2\"\n")
        .replace("1GiB", "1024 MiB")
        .replace("7d", "1week")
        .replace("e3b0c", "E3B0C");
    assert_eq!(parse_policy(&respelt).unwrap(), parse_policy(FULL).unwrap());
}

#[test]
fn keys_are_found_beside_a_policy_that_windows_saved() {
    let folder = tempfile::tempdir().unwrap();
    let text = format!("\u{feff}{}", FULL.replace('\n', "\r\n"));
    let utf16: Vec<_> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    fs::write(folder.path().join("gate.toml"), utf16).unwrap();
    fs::write(folder.path().join("1.pem"), key(1).public().to_pem()).unwrap();
    let policy = Policy::read(&folder.path().join("gate.toml")).unwrap();
    assert_eq!(policy.owner(&key(1).public()), Some("release"));
}

#[test]
fn an_oversized_or_deeply_nested_policy_is_refused() {
    let long = parse_policy(&"#".repeat(MAX_FILE_BYTES as usize + 1)).unwrap_err();
    assert!(long.to_string().contains("larger than the limit"));
    assert!(parse_policy(&format!("require = {}", "[".repeat(100_000))).is_err());
    assert!(parse_policy(&format!("{}a = 1", "a.".repeat(100_000))).is_err());
}
