//! The manual's blocks of shell, and a shell to run them in.

use crate::desk::{Desk, Done};

const PAGES: [&str; 2] = [
    include_str!("../../../../docs/attestation.md"),
    include_str!("../../../../docs/guide-release.md"),
];

/// `prove` gets the quickest target and one proof.
const PRELUDE: &str = r#"sandproof() {
  if [ "$1" = prove ]; then set -- "$@" --sandbox-cmd {host_guest} --only playground-semantics; fi
  "$BINARY" "$@"
}
"#;

/// The block that has these words.
pub fn recipe(words: &str) -> &'static str {
    let blocks = PAGES.iter().flat_map(|page| page.split("```sh\n").skip(1));
    let mut scripts = blocks.filter_map(|block| block.split("```").next());
    scripts.find(|script| script.contains(words)).expect("the manual has that recipe")
}

/// Runs a script to its first failure, with none of the host's settings.
pub fn shell(desk: &Desk, variables: &[(&str, &str)], script: &str) -> Done {
    let mut shell = desk.program("sh", "-ec");
    shell.arg([PRELUDE, script].concat()).env("BINARY", env!("CARGO_BIN_EXE_sandproof"));
    Done::of(shell.envs(variables.iter().copied()))
}
