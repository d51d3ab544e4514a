//! What a mistyped command line prints.

mod desk;

use desk::Desk;

#[test]
fn an_argument_that_is_quoted_back_gives_a_ci_runner_no_command() {
    let desk = Desk::new();
    let text = "'x\n::error::forged\r::warning::forged ##[error]forged \u{1b}[2J'";
    for start in
        ["", "prove", "prove --jobs", "prove --deadline", "serve --enable", "eval", "__guest"]
    {
        let done = desk.run(&format!("{start} {text}"));
        let said = &done.exits(2).stderr;
        assert!(
            !["::error", "::warning", "##[", "\r", "\u{1b}"].iter().any(|it| said.contains(it)),
            "{said}"
        );
    }
}

#[test]
fn help_and_usage_keep_their_lines_and_their_streams() {
    let desk = Desk::new();
    let help = desk.run("--help");
    assert!(help.exits(0).stdout.contains("\nUsage: sandproof <COMMAND>\n"));
    assert_eq!(desk.run("").exits(2).stderr, desk.run("-h").stdout);
    let typo = desk.run("prove --jbos 2");
    assert!(typo.exits(2).stderr.starts_with("error: unexpected argument '--jbos' found\n"));
    typo.says("\nUsage: sandproof prove").says("'--jobs'");
}

#[test]
fn the_rust_names_of_the_manual_work() {
    use sandproof_attestations::envelope::Document;
    use sandproof_attestations::{Attestation, PublicKey, record, run};
    use sandproof_sandbox::{Docker, Embedded, Spec, Tuning};

    let sample = std::path::Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("../../attestations/samples/format-1");
    let envelope =
        Document::read(&sample.join("attestation.dsse.json")).unwrap().envelopes.unwrap().remove(0);
    let key = PublicKey::read(&sample.join("sample.pub.pem")).unwrap();
    let opened = Attestation::open(&envelope, &[key]).unwrap();
    let (whole, same): (&run::Run, &record::Run) =
        (opened.statement().full_run(), opened.statement().run());
    assert_eq!((whole, whole.terms.profile.as_str()), (same, "container"));

    // The tests of the runtimes start sandboxes with these.
    let _: fn(Embedded, Tuning) -> Embedded = Embedded::tuned;
    let _: fn(&Docker, Tuning) -> Docker = Docker::tuned;
    let _ = |spec: Spec| Spec { seccomp: false, ..spec };
}
