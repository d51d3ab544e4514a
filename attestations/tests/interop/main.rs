//! Other people's programs read what we write, and we read what they write.
//!
//! A test is listed as ignored where its program is missing, unless `SANDPROOF_REQUIRE_ALL=1`.
//! The Python packages are in `requirements.txt`, beside this file.

#[path = "../fixture/mod.rs"]
mod fixture;
#[path = "../fixture/fleet.rs"]
mod fleet;
mod readers;
mod signatures;

use std::path::Path;
use std::process::{Command, Output};
use std::{env, fs};

use libtest_mimic::{Arguments, Trial};
use tempfile::TempDir;

enum Need {
    Program(&'static str),
    /// A program that is only ever run with no network.
    Offline(&'static str),
    Python(&'static str),
}

impl Need {
    fn is_met(&self) -> bool {
        let succeeds =
            |command: &mut Command| command.output().is_ok_and(|done| done.status.success());
        match self {
            Self::Program(name) => env::split_paths(&env::var_os("PATH").unwrap_or_default())
                .any(|folder| folder.join(name).is_file()),
            Self::Offline(name) => {
                Self::Program(name).is_met()
                    && succeeds(Command::new("unshare").args(["-rn", "true"]))
            }
            Self::Python(module) => {
                let find = format!("import importlib.util as u; assert u.find_spec('{module}')");
                succeeds(Command::new("python3").args(["-c", &find]))
            }
        }
    }
}

macro_rules! trials {
    ($($module:ident::$test:ident needs $needs:expr;)*) => {
        vec![$(trial(stringify!($test), &$needs, $module::$test)),*]
    };
}

fn trial(name: &str, needs: &[Need], test: fn(&Folder)) -> Trial {
    let required = env::var_os("SANDPROOF_REQUIRE_ALL").is_some_and(|value| value == "1");
    let runner = move || {
        test(&Folder(tempfile::tempdir()?));
        Ok(())
    };
    Trial::test(name, runner).with_ignored_flag(!required && !needs.iter().all(Need::is_met))
}

fn main() {
    use Need::{Offline, Program, Python};
    let trials = trials! {
        signatures::cosign_accepts_our_bundle_and_rejects_a_tampered_one needs [Offline("cosign")];
        signatures::what_cosign_signs_with_its_own_key_opens needs [Offline("cosign")];
        signatures::openssl_accepts_our_signature_and_rejects_a_tampered_payload needs [Program("openssl")];
        signatures::openssl_keys_are_read_or_refused_by_name needs [Program("openssl")];
        signatures::openssh_keys_are_read_or_refused_by_name needs [Program("ssh-keygen")];
        signatures::securesystemslib_accepts_our_envelope_and_rejects_a_tampered_one needs [Python("securesystemslib")];
        signatures::an_envelope_that_securesystemslib_signed_opens needs [Python("securesystemslib")];
        readers::statements_match_the_published_schema needs [Python("jsonschema")];
        readers::junitparser_reads_back_each_outcome needs [Python("junitparser")];
        readers::sarif_tools_reads_back_each_failure needs [Python("sarif")];
        readers::plugin_output_stays_text_in_markdown needs [Python("markdown_it"), Python("linkify_it")];
        readers::the_html_report_works_in_chromium needs [Offline("chromium"), Python("playwright")];
    };
    libtest_mimic::run(&Arguments::from_args(), trials).exit();
}

/// A test's own working directory.
struct Folder(TempDir);

impl Folder {
    fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        fs::write(self.0.path().join(name), bytes).unwrap();
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.0.path().join(name)).unwrap()
    }

    /// Runs a command line, split at spaces. `''` is an empty word, and `NAME.py` a script of ours.
    fn attempt(&self, line: &str) -> Output {
        let scripts = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/interop");
        let mut words = line.split_whitespace().map(|word| match word {
            "''" => "".into(),
            script if script.ends_with(".py") => scripts.join(script),
            word => word.into(),
        });
        let done = Command::new(words.next().unwrap()).args(words).current_dir(&self.0).output();
        done.unwrap_or_else(|error| panic!("cannot run `{line}`: {error}"))
    }

    /// What a command that must succeed printed.
    fn run(&self, line: &str) -> String {
        let done = self.attempt(line);
        assert!(done.status.success(), "`{line}`: {}", String::from_utf8_lossy(&done.stderr));
        String::from_utf8(done.stdout).unwrap()
    }

    /// Runs a command that must fail, and say `why`.
    fn fails(&self, line: &str, why: &str) {
        let done = self.attempt(line);
        let said = String::from_utf8_lossy(&[done.stdout, done.stderr].concat()).into_owned();
        assert!(!done.status.success() && said.contains(why), "`{line}`: {said}");
    }
}
