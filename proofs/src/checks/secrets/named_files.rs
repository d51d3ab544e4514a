//! The files in a home that are named like secrets.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use regex::bytes::{Regex, RegexBuilder};
use sandproof_secrets::shapes::Place;

use crate::peek::peek;
use crate::verdict::Doubt;

const MOST_FILES: usize = 1000;
const PATIENCE: Duration = Duration::from_secs(60);

const NAMES: &str = r"^(?:.*\.env(?:\.(?:local|dev[a-z]*|prod[a-z]*|stag[a-z]+))*|id_(?:rsa|dsa|ecdsa|ed25519)[\w-]*|.*\.(?:pem|key|ppk|p12|pfx|jks|kdbx|ovpn|tfstate)|(?:.*[._-])?(?:credentials?|secrets?|token|passwords?|api[_-]?keys?|service[_-]account.*)(?:\.(?:json|toml|ya?ml|ini|txt|csv|cfg|conf))?|\.htpasswd|\.?netrc)$";

/// Folders of installed software and of tests, whose keys are public.
const PASSED_OVER: &str = r"^(?:node_modules|site-packages|dist-packages|\.?venv|vendor|registry|mod|pkgs|\.rustup|\.git|\.cache|\.npm|extensions|tests?|testdata|fixtures|examples?)$";

static PATTERNS: LazyLock<[Regex; 2]> = LazyLock::new(|| {
    [NAMES, PASSED_OVER].map(|text| {
        RegexBuilder::new(text)
            .unicode(false)
            .case_insensitive(true)
            .build()
            .expect("a test compiles it")
    })
});

/// Searches the homes' own file systems, but not below these paths. What it found stands beside a doubt.
pub(crate) fn in_homes(homes: Vec<PathBuf>, left_out: &[PathBuf]) -> (Vec<PathBuf>, Option<Doubt>) {
    let ([names, passed_over], end) = (&*PATTERNS, Instant::now() + PATIENCE);
    let with_device = |home: PathBuf| Some((home.metadata().ok()?.dev(), home));
    let (mut folders, mut found) =
        (Vec::from_iter(homes.into_iter().filter_map(with_device)), Vec::new());
    while let Some((device, folder)) = folders.pop() {
        if found.len() > MOST_FILES || Instant::now() > end {
            let doubt = Doubt::cut_short("files in the home that are named like secrets");
            return (
                found,
                Some(doubt.cure("List the home's largest folders under `except` in [protect].")),
            );
        }
        for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
            let (name, Ok(kind)) = (entry.file_name(), entry.file_type()) else { continue };
            let is_wanted = || !left_out.contains(&entry.path());
            if kind.is_dir() && !passed_over.is_match(name.as_bytes()) && is_wanted() {
                folders.extend(
                    entry
                        .metadata()
                        .is_ok_and(|it| it.dev() == device)
                        .then(|| (device, entry.path())),
                );
            } else if kind.is_file()
                && names.is_match(name.as_bytes())
                && is_wanted()
                && !is_plainly_public(&entry.path())
            {
                found.push(entry.path());
            }
        }
    }
    found.sort();
    (found, None)
}

/// Nothing, a certificate, a program, or settings of which none is a secret.
fn is_plainly_public(path: &Path) -> bool {
    let Ok(bytes) = peek(path, 64 << 10) else { return false };
    let text = String::from_utf8_lossy(&bytes);
    let is_setting =
        |line: &str| line.trim().is_empty() || line.starts_with('#') || line.contains('=');
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let is_plain =
        text.contains("-----BEGIN ") || name.contains("env") && text.lines().all(is_setting);
    let is_program = text.starts_with("#!") || text.starts_with("\x7fELF");
    text.trim().is_empty()
        || is_program
        || is_plain && Place::File.first_rule(&bytes, "/.env").is_none()
}

#[test]
fn a_file_counts_by_its_name_unless_it_is_plainly_public() {
    let home = tempfile::tempdir().unwrap();
    let files = [
        ("a/.env", "DB_PASSWORD=hunter2"),
        ("a/api-token.txt", "abc"),
        ("a/deploy.pem", "abc"),
        ("b/.env", "MAX_TOKEN=4096"),
        ("b/ca.pem", "-----BEGIN CERTIFICATE-----"),
        ("b/node_modules/key.pem", "abc"),
        ("b/tokenizer.json", "abc"),
        ("c/secrets.json", "abc"),
    ];
    for (name, text) in files.map(|(name, text)| (home.path().join(name), text)) {
        fs::create_dir_all(name.parent().unwrap()).and_then(|()| fs::write(name, text)).unwrap();
    }
    let (found, doubt) = in_homes(vec![home.path().into()], &[home.path().join("c")]);
    assert_eq!(
        (found, doubt),
        (Vec::from_iter(files[..3].iter().map(|file| home.path().join(file.0))), None)
    );
}
