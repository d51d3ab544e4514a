//! `replay` and the gate, on attestations of real runs.

#[path = "../desk/mod.rs"]
mod desk;
mod gating;
#[path = "../need/mod.rs"]
mod need;
mod replaying;

use libtest_mimic::Arguments;

use desk::{Desk, Done};
use need::Need::{Cgroups, DockerCli};

const ENVELOPE: &str = "sandproof-out/attestation.dsse.json";

/// A target with no sandbox at all, which any host has.
const BARE: &str = "--sandbox-cmd {host_guest}";

macro_rules! trials {
    ($($module:ident::$test:ident needs $needs:expr;)*) => {
        vec![$(need::trial(stringify!($test), &$needs, || $module::$test(&Desk::new()))),*]
    };
}

fn main() {
    let trials = trials! {
        replaying::replay_agrees_on_an_unchanged_host_at_the_recorded_limits needs [Cgroups];
        replaying::replay_names_the_proof_that_a_loosened_sandbox_changed needs [DockerCli];
        replaying::replay_of_a_failed_run_agrees_and_says_that_it_is_no_pass needs [];
        replaying::a_changed_launcher_shows_in_replay_and_diff_and_parts_shards needs [];
        replaying::replay_runs_no_command_from_a_file needs [];
        replaying::replay_calls_no_url_from_a_file needs [];
        replaying::replay_takes_no_path_proxy_or_collector_from_a_file needs [];
        gating::a_found_file_names_no_proxy_or_collector_and_excepts_by_the_flags_profile needs [];
        gating::diff_compares_real_runs_of_two_lines_if_they_are_authentic needs [];
        replaying::replay_runs_no_plugin_from_a_file needs [];
        replaying::replay_runs_nothing_under_a_bad_signature needs [];
        replaying::replay_refuses_what_it_cannot_compare needs [];
        gating::verify_allows_a_real_run_only_unchanged_and_under_its_key needs [Cgroups];
        gating::verify_denies_a_correctly_signed_failing_run needs [];
        gating::real_shards_merge_only_when_whole_and_alike needs [Cgroups];
        gating::prove_exits_with_the_decision_of_its_policy needs [];
        gating::what_a_real_plugin_prints_stays_text needs [];
    };
    libtest_mimic::run(&Arguments::from_args(), trials).exit();
}

impl Desk {
    fn prove(&self, flags: &str) -> Done {
        self.run(&format!("prove --key ci.pem --deadline 2s {flags}"))
    }

    fn replay(&self, flags: &str) -> Done {
        self.run(&format!("replay {ENVELOPE} --pub ci.pub.pem {flags}"))
    }

    fn verify(&self, flags: &str) -> Done {
        self.run(&format!("verify {ENVELOPE} --pub ci.pub.pem {flags}"))
    }

    /// Changes one byte of the signed statement, and leaves the file a well-formed envelope.
    fn tamper(&self) {
        let mut envelope = self.read(ENVELOPE).into_bytes();
        let middle = envelope.len() / 2;
        envelope[middle] = if envelope[middle] == b'A' { b'B' } else { b'A' };
        self.write(ENVELOPE, envelope);
    }

    /// Writes the proof `custom/answer` to `mine/`. It holds if this JavaScript gives 42.
    fn write_custom_proof(&self, answer: &str) {
        let plugin = format!("exports.answer = () => {answer};\nexports.same = (x) => x;\n");
        self.write("mine/answer.js", plugin);
        self.write(
            "mine/answer.toml",
            "id = 'custom/answer'\nclaim = 'It is 42.'\nplugin = 'answer.js'\n\
             expression = 'answer(0)'\nexpect = { result = 42 }\n\
             control = { expression = 'same(1)', expect = { result = 1 } }\n",
        );
    }
}
