//! What `prove` does round a run: the key, the commit and the six files.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use sandproof_attestations::sha256;
use serde_json::Value;

use crate::desk::{Desk, Done};

/// One benign proof, with no sandbox, so that it runs quickly on any host.
const PROVE: &str = "prove --sandbox-cmd {host_guest} --only playground-semantics";
const ENVELOPE: &str = "sandproof-out/attestation.dsse.json";

impl Desk {
    fn prove(&self, flags: &str) -> Done {
        self.run(&format!("{PROVE} {flags}"))
    }

    fn git(&self, line: &str) -> String {
        let line = format!("-c user.name=test -c user.email=test@example.invalid {line}");
        Done::of(&mut self.program("git", &line)).exits(0).stdout.trim().into()
    }

    /// A desk whose files are all committed.
    fn repository() -> Self {
        let desk = Self::new();
        desk.write("src/main.js", "tracked");
        desk.write(".gitattributes", "*.js filter=evil");
        for line in ["init -q", "add -A", "commit -qm first"] {
            desk.git(line);
        }
        desk
    }

    /// Proves into `out`, and tells whether the attested commit is marked dirty.
    fn is_attested_dirty(&self, out: &str) -> bool {
        self.prove(&format!("--key ci.pem --out {out}")).exits(0);
        let report =
            self.run(&format!("report {out}/attestation.dsse.json --pub ci.pub.pem --json")).json();
        let commit = report["subjects"].as_array().unwrap().last().unwrap();
        assert_eq!(commit["digest"]["gitCommit"], self.git("rev-parse HEAD"));
        commit["annotations"]["dirty"] == Value::Bool(true)
    }
}

#[test]
fn each_published_report_can_be_rendered_again_byte_for_byte() {
    let desk = Desk::new();
    desk.prove("--key ci.pem --subject ci.pub.pem")
        .exits(0)
        .says(&format!("sandproof verify {ENVELOPE} --pub ci.pub.pem"));
    assert_eq!(fs::read_dir(desk.path("sandproof-out")).unwrap().count(), 6);
    for (format, file) in [
        ("html", "report.html"),
        ("markdown", "summary.md"),
        ("junit", "junit.xml"),
        ("sarif", "results.sarif"),
    ] {
        let again = desk.run(&format!(
            "report sandproof-out/attestation.sigstore.json --pub ci.pub.pem --format {format}"
        ));
        assert_eq!(again.exits(0).stdout, desk.read(&format!("sandproof-out/{file}")));
    }
    assert!(desk.read("sandproof-out/summary.md").contains("Named, not tested"));
}

#[test]
fn the_key_comes_from_the_flag_then_the_variable_then_a_local_key_made_once() {
    let desk = Desk::new();
    desk.run("keygen other").exits(0);
    let signed_by = |key: &str| _ = desk.run(&format!("report {ENVELOPE} --pub {key}")).exits(0);
    let with_variable = |flags| {
        Done::of(
            desk.command(&format!("{PROVE} {flags}"))
                .env("SANDPROOF_SIGNING_KEY", desk.read("other.pem")),
        )
    };
    with_variable("--key ci.pem").exits(0);
    signed_by("ci.pub.pem");
    with_variable("").exits(0);
    signed_by("other.pub.pem");

    let local = "../home/.config/sandproof/local";
    desk.prove("").exits(0).says("made a local signing key");
    let first = desk.read(&format!("{local}.pem"));
    assert!(!desk.prove("").exits(0).stderr.contains("made a local"));
    assert_eq!(desk.read(&format!("{local}.pem")), first);
    signed_by(&format!("{local}.pub.pem"));
}

#[test]
fn a_bad_key_policy_subject_or_folder_stops_the_run_and_spares_the_last_one() {
    let desk = Desk::new();
    desk.write(ENVELOPE, "earlier");
    desk.write("gate.toml", "require = ['fork-bom']");
    Done::of(desk.command(PROVE).env("SANDPROOF_SIGNING_KEY", "")).exits(2).says("set but empty");
    desk.prove("--key ci.pub.pem").exits(2).says("it is a public key");
    desk.prove("--policy gate.toml").exits(2).says("did you mean `fork-bomb`?");
    desk.prove("--subject gone.tar").exits(2).says("gone.tar");
    desk.prove("--out ci.pem/out").exits(2).says("choose another folder");
    assert_eq!(desk.earlier_attestation(), "earlier");
}

#[test]
fn a_policy_gates_a_run_with_no_secret_and_no_home_folder() {
    let desk = Desk::new();
    desk.write("gate.toml", "threshold = 2");
    let done = Done::of(
        desk.command(&format!("{PROVE} --policy gate.toml")).env("HOME", desk.path("ci.pem")),
    );
    assert!(!done.exits(1).says("fork-bomb was skipped").stdout.contains("threshold"));
}

#[test]
fn output_does_not_make_a_tree_dirty_and_does_not_hide_a_change() {
    let desk = Desk::repository();
    desk.write("out/run.log", "beside the output");
    assert!(!desk.is_attested_dirty("out"));
    fs::remove_file(desk.path("out/run.log")).unwrap();
    assert!(!desk.is_attested_dirty("second-shard"));

    desk.write("src/report.html", "only its name is ours");
    assert!(desk.is_attested_dirty("out"));
    fs::remove_file(desk.path("src/report.html")).unwrap();

    desk.write("src/new.js", "untracked");
    for out in ["out", "src", "."] {
        assert!(desk.is_attested_dirty(out), "{out}");
    }
}

#[test]
fn a_change_that_git_was_told_to_overlook_is_still_dirty() {
    let desk = Desk::repository();
    desk.write("src/main.js", "changed");
    assert!(desk.is_attested_dirty("out"));
    desk.git("update-index --assume-unchanged src/main.js");
    assert!(desk.is_attested_dirty("out"));
}

#[test]
fn a_change_inside_a_submodule_is_dirty() {
    let desk = Desk::repository();
    desk.write("inner/file", "tracked");
    for line in [
        "-C inner init -q",
        "-C inner add -A",
        "-C inner commit -qm first",
        "add -A",
        "commit -qm second",
    ] {
        desk.git(line);
    }
    assert!(!desk.is_attested_dirty("out"));
    desk.write("inner/file", "changed");
    assert!(desk.is_attested_dirty("out"));
}

#[test]
fn a_repositorys_config_runs_no_command() {
    for setting in ["core.fsmonitor", "filter.evil.clean", "filter.evil.process"] {
        let desk = Desk::repository();
        desk.git(&format!("config {setting} 'touch ../ran; false'"));
        // The same size, so that git has to read the file to compare it.
        desk.write("src/main.js", "changed");
        assert!(desk.is_attested_dirty("out"));
        assert!(!desk.path("../ran").exists(), "{setting}");

        desk.program("git", "status").output().unwrap();
        assert!(desk.path("../ran").exists(), "plain git does not run {setting} either");
    }
}

#[test]
fn git_is_given_no_secret() {
    let desk = Desk::repository();
    desk.write("../bin/git", "#!/bin/sh\nexport -p >> ../seen\nexit 1\n");
    fs::set_permissions(desk.path("../bin/git"), fs::Permissions::from_mode(0o755)).unwrap();
    let mut prove = desk.command(PROVE);
    prove
        .env("PATH", desk.path("../bin"))
        .env("SANDPROOF_SIGNING_KEY", desk.read("ci.pem"))
        .env("SANDPROOF_TOKEN", "token");
    Done::of(&mut prove).exits(0).says("no commit is attested");
    let seen = desk.read("../seen");
    assert!(seen.contains("HOME") && !seen.contains("SANDPROOF"), "{seen}");
}

#[test]
fn a_checkout_that_git_distrusts_says_so() {
    let desk = Desk::repository();
    let path = std::env::var("PATH").unwrap();
    let git = format!("#!/bin/sh\nPATH='{path}' GIT_TEST_ASSUME_DIFFERENT_OWNER=1 exec git \"$@\"");
    desk.write("../bin/git", git);
    fs::set_permissions(desk.path("../bin/git"), fs::Permissions::from_mode(0o755)).unwrap();
    Done::of(desk.command(PROVE).env("PATH", desk.path("../bin")))
        .exits(0)
        .says("git distrusts the checkout")
        .says("--add safe.directory");
}

#[test]
fn a_large_file_is_clean_when_it_is_what_its_lfs_pointer_names() {
    let desk = Desk::repository();
    let pointer =
        format!("version https://git-lfs.github.com/spec/v1\noid {}\nsize 7\n", sha256(b"weights"));
    desk.write("../pointer", pointer);
    desk.write(".gitattributes", "*.bin filter=lfs");
    desk.git("config filter.lfs.clean 'touch ../ran; cat ../pointer'");
    let files = ["a model.bin", "src/b\n.bin"];
    files.iter().for_each(|file| desk.write(file, "weights"));
    desk.git("add -A");
    desk.git("commit -qm second");
    fs::remove_file(desk.path("../ran")).unwrap();

    // Written again, so that git has to read them.
    files.iter().for_each(|file| desk.write(file, "weights"));
    assert!(!desk.is_attested_dirty("out"));
    desk.write(files[1], "altered");
    assert!(desk.is_attested_dirty("out"));
    desk.write(files[1], "weights");
    fs::set_permissions(desk.path(files[1]), fs::Permissions::from_mode(0o755)).unwrap();
    assert!(desk.is_attested_dirty("out"));
    assert!(!desk.path("../ran").exists());
}

#[test]
fn a_second_run_is_refused_the_folder_of_one_that_is_under_way() {
    let desk = Desk::new();
    // The first run's own sandbox command starts the second, so the two surely overlap.
    let second = format!("'{}' {PROVE} --key ci.pem", env!("CARGO_BIN_EXE_sandproof"));
    let work = desk.path("");
    let script = format!("cd {work:?}; {second} </dev/null >second 2>&1; echo exit $? >>second");
    desk.write("first.sh", format!("{script}; exec \"$@\""));
    let first = format!("--sandbox-cmd 'sh {} {{host_guest}}'", desk.path("first.sh").display());
    desk.run(&format!("prove {first} --only playground-semantics --jobs 1 --key ci.pem")).exits(0);
    let second = desk.read("second");
    assert!(second.contains("another run is using it") && second.contains("exit 2"), "{second}");
    assert!(desk.read("sandproof-out/summary.md").contains("first.sh"));
    desk.prove("--key ci.pem").exits(0);
}

#[test]
fn a_link_that_came_with_the_checkout_does_not_lead_the_output_outside() {
    let desk = Desk::new();
    desk.write("../outside/report.html", "precious");
    symlink("../outside", desk.path("sandproof-out")).unwrap();
    desk.prove("").exits(2).says("symbolic link");
    fs::remove_file(desk.path("sandproof-out")).unwrap();
    fs::create_dir(desk.path("sandproof-out")).unwrap();
    symlink("../../outside/report.html", desk.path("sandproof-out/report.html")).unwrap();
    desk.prove("").exits(0);
    assert_eq!(desk.read("../outside/report.html"), "precious");

    symlink("../outside", desk.path("chosen")).unwrap();
    desk.prove("--out chosen").exits(2).says("did not write its report.html");
    fs::remove_file(desk.path("../outside/report.html")).unwrap();
    desk.prove("--out chosen").exits(0);
}

#[test]
fn sarif_results_point_at_a_file_that_the_repository_has() {
    let desk = Desk::repository();
    desk.write("gate.toml", "");
    desk.write("my box.toml", "");
    desk.write(".github/workflows/ci.yml", "");
    let location = |flags: &str| {
        let line = format!(
            "prove --sandbox-cmd {{host_guest}} --only no-credentials --key ci.pem {flags}"
        );
        let workflow = "owner/name/.github/workflows/ci.yml@refs/heads/main";
        Done::of(desk.command(&line).env("GITHUB_WORKFLOW_REF", workflow)).exits(1);
        let log: Value = serde_json::from_str(&desk.read("sandproof-out/results.sarif")).unwrap();
        log["runs"][0]["results"][0]["locations"][0]["physicalLocation"]["artifactLocation"]["uri"]
            .clone()
    };
    assert_eq!(location("--policy gate.toml"), ".gitattributes", "only tracked files count");
    desk.git("add gate.toml 'my box.toml' .github");
    assert_eq!(location(""), ".github/workflows/ci.yml");
    assert_eq!(location("--policy gate.toml"), "gate.toml");
    assert_eq!(location("--policy gate.toml --config 'my box.toml'"), "my%20box.toml");
}

#[test]
fn each_printed_verify_command_carries_the_policy() {
    let desk = Desk::new();
    desk.write("my gate.toml", "");
    let flag = "--policy 'my gate.toml'";
    desk.prove(&format!("--key ci.pem {flag}")).says(&format!("--pub ci.pub.pem {flag}"));
    assert!(desk.read("sandproof-out/summary.md").contains(flag));
    assert!(desk.read("sandproof-out/report.html").contains(&flag.replace('\'', "&#39;")));
    desk.run(&format!("report {ENVELOPE} --pub ci.pub.pem {flag}")).exits(0).says(flag);
}
