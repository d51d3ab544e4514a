//! Live tests of `sandproof serve`, and of the binary under load, kills and faults.
//!
//! The soak and fault tests take seconds. `SANDPROOF_SOAK=full` runs them at full size.

mod client;
mod crowds;
#[path = "../desk/mod.rs"]
mod desk;
mod faults;
mod http;
mod inheritance;
mod kills;
mod lifecycle;
#[path = "../need/mod.rs"]
mod need;
mod plain_user;
mod pressure;
#[path = "../runtimes/proxy.rs"]
mod proxy;
mod reports;
mod requests;
mod service;
mod soak;
mod traces;

use libtest_mimic::Arguments;

use need::Need;
use service::Runtime;

/// A trial named after its function, which takes the given argument.
macro_rules! trial {
    ($prefix:expr, $needs:expr, $module:ident::$test:ident $(, $argument:expr)?) => {
        need::trial(format!("{}::{}", $prefix, stringify!($test)), &$needs, move || {
            $module::$test($($argument)?)
        })
    };
}

/// Whether the soak and fault tests run at full size.
fn is_full_size() -> bool {
    std::env::var_os("SANDPROOF_SOAK").is_some_and(|size| size == "full")
}

fn main() {
    let (root, cgroups, engine) = (Need::Root, Need::Cgroups, Need::Engine);
    let mounts = Need::Program("nsenter");
    let mut trials = vec![
        trial!("plain_user", [root], plain_user::doctor_names_the_missing_limits_and_their_cure),
        trial!("plain_user", [root], plain_user::prove_names_them_too_and_does_not_pass),
        trial!("plain_user", [root], plain_user::serve_refuses_to_start),
        trial!("soak::docker", [engine], faults::a_dropped_engine_fails_typed_until_it_is_back),
        trial!("soak::docker", [engine], faults::a_stalled_engine_fails_typed_until_it_is_back),
        trial!("soak::docker", [engine], faults::prove_does_not_pass_when_the_engine_drops),
    ];
    let (on, limited) = (Runtime::Embedded, [cgroups, Need::Program("prlimit")]);
    trials.extend([
        trial!("pressure", [cgroups], pressure::a_small_request_gets_no_huge_report, on),
        trial!("pressure", [cgroups], pressure::eval_does_not_indent_a_deep_report, on),
        trial!("pressure", [cgroups], pressure::a_body_costs_little_more_than_its_text, on),
        trial!("pressure", [cgroups], pressure::unread_replies_shut_out_large_ones_only, on),
        trial!("pressure", limited, pressure::only_stalled_connections_give_way, on),
        trial!("pressure", [cgroups], pressure::headers_are_taken_up_to_the_limit, on),
        trial!("signals", [], inheritance::ctrl_c_ends_the_early_checks),
        trial!("signals", [cgroups], inheritance::sighup_does_not_end_prove_under_nohup, on),
        trial!("signals", [cgroups], inheritance::sighup_ends_serve_unless_it_runs_under_nohup, on),
    ]);
    for (on, need) in [(Runtime::Embedded, cgroups), (Runtime::Docker, engine)] {
        let (soak, disk) = (format!("soak::{on}"), [need, root, mounts]);
        trials.extend([
            trial!(on, [need], http::each_refusal_has_its_status_and_name, on),
            trial!(on, [need], http::a_body_is_taken_up_to_the_limit_and_no_further, on),
            trial!(on, [need], http::without_a_token_nothing_is_served, on),
            trial!(on, [need], http::each_kind_is_off_until_it_is_enabled, on),
            trial!(on, [need], http::logs_are_json_and_hold_no_token_or_request, on),
            trial!(on, [need], reports::a_pass_says_what_ran_and_under_which_limits, on),
            trial!(on, [need], reports::each_misdeed_has_its_own_reason, on),
            trial!(on, [need], reports::eight_floods_of_64_mib_are_not_kept, on),
            trial!(on, [need], reports::a_wrong_pin_is_refused_at_the_start, on),
            trial!(on, [need], reports::a_wrong_pin_has_its_own_reason_in_the_library, on),
            trial!(on, [need], reports::a_given_image_is_checked_before_each_request, on),
            trial!(on, [need], lifecycle::a_pooled_sandbox_serves_once_and_is_replaced, on),
            trial!(on, [need], lifecycle::a_pooled_sandbox_that_died_is_passed_over, on),
            trial!(on, [need], lifecycle::idle_sandboxes_die_with_the_executor, on),
            trial!(on, [need], lifecycle::a_full_queue_is_overloaded_until_clients_leave, on),
            trial!(on, [need], lifecycle::sigterm_lets_requests_finish_and_leaves_nothing, on),
            trial!(on, [need], lifecycle::sigterm_answers_a_queue_too_long_to_finish, on),
            trial!(on, [need], inheritance::ignored_or_blocked_signals_harm_nothing, on),
            trial!(soak, [need], soak::every_answer_is_its_own_and_nothing_grows, on),
            trial!(soak, [need], kills::killing_serve_leaves_nothing, on),
            trial!(soak, [need], kills::killing_prove_leaves_nothing_and_no_half_file, on),
            trial!(soak, disk, faults::serve_answers_while_its_log_and_cache_are_full, on),
            trial!(soak, disk, faults::prove_on_a_full_disk_fails_and_keeps_the_last_run, on),
        ]);
    }
    libtest_mimic::run(&Arguments::from_args(), trials).exit();
}
