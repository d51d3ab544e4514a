//! The names under which decoy secrets are put in a launcher's environment.

use std::collections::BTreeSet;
use std::fs;

use regex::bytes::RegexBuilder;
use sandproof_secrets::shapes::is_secret_name;

/// Nothing passes this on by name. Where it comes through, the whole environment does.
pub(crate) const HARMLESS: &str = "BUILD_COLOUR";

pub(crate) const ALWAYS_PLANTED: [&str; 4] =
    ["GITHUB_TOKEN", "DATABASE_URL", "APP_SECRET", HARMLESS];

/// A launcher may pass these on from a list that is in no file of its line.
const WELL_KNOWN: &str = "OPENAI_API_KEY ANTHROPIC_API_KEY GEMINI_API_KEY GOOGLE_API_KEY HF_TOKEN GH_TOKEN \
    GITLAB_TOKEN NPM_TOKEN CARGO_REGISTRY_TOKEN TWINE_PASSWORD AWS_SECRET_ACCESS_KEY AZURE_CLIENT_SECRET \
    PGPASSWORD SLACK_BOT_TOKEN STRIPE_SECRET_KEY";

/// The settings of a session, and those that would steer the launcher itself.
const SETTINGS: &str = "(?i)^(PATH|HOME|HOSTNAME|(OLD)?PWD|LANG(UAGE)?|LC_.*|TZ|(COLOR)?TERM|(NO|FORCE)_COLOR|COLUMNS|LINES|\
    EDITOR|PAGER|SHELL|USER|LOGNAME|[UG]ID|CI|DEBUG|TMPDIR|DISPLAY|.*_(PROXY|SOCK)|(DOCKER|CONTAINERS?|COMPOSE|XDG|LD|PYTHON).*)$";

/// A name after `-e` and its kin, or alone on a line of an env file or a Compose file.
const BY_NAME: &str = r#"(?m)(?:(?:^|[\s"'])(?:-e|--env)["',= ]*|^[ \t-]*)([A-Z][A-Z0-9_]{2,63})(?:["']|:?[ \t\r]*$|\s+[^=\s])"#;

/// The largest script or env file of a line that is read.
const MOST_BYTES: u64 = 256 << 10;

/// The names that sandproof's own environment lacks, and under which the line or a file of it may pass a value on.
pub(super) fn passed_on_by(line: &str, allowed: &[String]) -> BTreeSet<String> {
    let is_small_file = |word: &&str| {
        fs::metadata(word).is_ok_and(|file| file.is_file() && file.len() <= MOST_BYTES)
    };
    let files = line
        .split([' ', '\n', '\t', '=', '\'', '"'])
        .filter(is_small_file)
        .flat_map(fs::read_to_string);
    let mut names = names_in(&Vec::from_iter(files.chain([line.into()])).join("\n"), allowed);
    names.retain(|name| std::env::var_os(name).is_none());
    names
}

fn names_in(text: &str, allowed: &[String]) -> BTreeSet<String> {
    let pattern =
        |text| RegexBuilder::new(text).unicode(false).build().expect("a test compiles it");
    let (settings, by_name) = (pattern(SETTINGS), pattern(BY_NAME));
    // With each flag on a line of its own, no match runs into the next.
    let spaced = text.replace(" -", "\n -");
    let passed = by_name
        .captures_iter(spaced.as_bytes())
        .map(|found| String::from_utf8_lossy(&found[1]).into_owned());
    let passed =
        passed.filter(|name| !allowed.contains(name) && !settings.is_match(name.as_bytes()));
    let words = BTreeSet::from_iter(
        text.split(|letter: char| !letter.is_ascii_alphanumeric() && letter != '_'),
    );
    let is_secret = |word: &&str| {
        word.len() <= 64 && !word.contains(char::is_lowercase) && is_secret_name(word)
    };
    let secrets = words.into_iter().filter(is_secret).chain(WELL_KNOWN.split_whitespace());
    secrets.map(String::from).chain(passed).collect()
}

#[test]
fn a_name_gets_a_decoy_if_it_is_a_secret_s_or_is_passed_on_unasked() {
    let text = "docker run -e SENTRY_DSN -e TZ --env=ACME -eBETA -e LEVEL -e MODE=a -e A=$ACME_TOKEN $FLAGS x\n  - GAMMA\n";
    let names = &names_in(text, &["LEVEL".into(), "ACME_TOKEN".into()]) - &names_in("", &[]);
    assert_eq!(Vec::from_iter(names), ["ACME", "ACME_TOKEN", "BETA", "GAMMA", "SENTRY_DSN"]);
}
