//! Live tests of the image and of the embedded, Docker and command runtimes.

mod cache;
mod command;
mod endings;
mod engine;
mod fields;
mod leftovers;
#[path = "../need/mod.rs"]
mod need;
mod pins;
mod proxy;
mod records;
mod rig;
mod roles;
mod tuning;

use libtest_mimic::Arguments;

use need::Need;
use rig::Kind;

/// A trial named after its function, which takes the given arguments.
macro_rules! trial {
    ($prefix:expr, $needs:expr, $module:ident::$test:ident $(, $argument:expr)?) => {
        need::trial(format!("{}::{}", $prefix, stringify!($test)), &$needs, move || {
            rig::block_on($module::$test($($argument)?))
        })
    };
}

fn main() {
    roles::play_if_asked();
    let mut arguments = Arguments::from_args();
    // Leftovers are found by the process that made them, so one test runs in it at a time.
    arguments.test_threads = Some(1);

    let (root, cgroups, engine) = (Need::Root, Need::Cgroups, Need::Engine);
    let mut trials = vec![
        trial!("cache", [], cache::two_builds_give_the_same_bytes),
        trial!("cache", [], cache::a_cache_that_others_could_alter_is_refused),
        trial!("cache", [root], cache::another_users_cache_is_refused),
        trial!("cache", [], cache::an_altered_image_is_repaired),
        trial!("cache", [], cache::old_images_are_pruned_unless_held),
        trial!("cache", [root, cgroups], cache::a_full_disk_is_named_and_leaves_nothing),
        trial!("cache", [], cache::an_export_replaces_only_an_image),
        trial!("cache", [], cache::what_is_no_program_or_no_image_is_refused),
        trial!("cache", [], leftovers::a_workspace_goes_with_its_owner),
        trial!("command", [], command::the_command_gets_our_environment),
        trial!("command", [], command::a_guest_that_does_not_start_gets_stderr_and_a_hint),
        trial!("command", [], command::a_kill_runs_the_stop_command_and_ends_the_group),
        trial!("command", [engine], command::docker_run_works_and_a_missing_flag_is_hinted),
        trial!("embedded", [cgroups], pins::an_altered_rootfs_fails_verification),
        trial!("embedded", [cgroups], pins::an_adopted_image_is_hashed_again_once_it_changes),
        trial!("embedded", [cgroups], leftovers::a_failure_at_each_jail_step_leaves_nothing),
        trial!("embedded", [cgroups], leftovers::a_sandbox_dies_with_its_supervisor),
        trial!(
            "embedded",
            [cgroups],
            leftovers::the_process_that_forks_jailers_is_replaced_and_goes_with_its_runtime
        ),
        trial!("embedded", [cgroups], leftovers::a_killed_jailer_is_a_failure_and_leaves_nothing),
        trial!("embedded", [root, cgroups], fields::a_plain_user_gets_exact_gaps_and_rlimits),
        trial!("docker", [engine], pins::a_moved_tag_fails_verification_but_would_run),
        trial!("docker", [engine], pins::an_image_is_pruned_only_after_its_last_user),
        trial!("docker", [engine], engine::a_refusal_of_each_call_leaves_nothing),
        trial!("docker", [engine], engine::a_stalled_engine_is_a_failure_until_it_recovers),
        trial!("docker", [engine], engine::a_dropped_connection_is_no_exit_and_no_end_of_output),
        trial!(
            "docker",
            [Need::DockerCli, Need::Node, Need::Program("python3")],
            tuning::ordinary_programs_run_under_the_profile
        ),
        trial!("docker", [], engine::a_missing_engine_is_named),
        trial!("docker", [engine], records::a_listener_hears_is_recorded_and_goes),
        trial!(
            "docker",
            [engine],
            records::silence_is_not_absence_and_a_failed_listener_leaves_nothing
        ),
    ];
    for (kind, name, need) in
        [(Kind::Embedded, "embedded", cgroups), (Kind::Docker, "docker", engine)]
    {
        trials.extend([
            trial!(name, [need], pins::only_the_right_pin_verifies, kind),
            trial!(name, [need, root], fields::each_field_removes_its_own_protection_alone, kind),
            trial!(name, [need, root], tuning::each_field_does_what_it_says_and_no_more, kind),
            trial!(name, [need], fields::the_pids_limit_counts_init_and_worker, kind),
            trial!(name, [need], endings::a_chosen_status_is_neither_oom_nor_a_fault, kind),
            trial!(name, [need], endings::an_oom_kill_is_reported, kind),
            trial!(name, [need], endings::sigterm_can_be_ignored_and_sigkill_cannot, kind),
            trial!(name, [need], endings::an_unread_flood_can_be_destroyed, kind),
            trial!(name, [need], endings::children_end_with_the_guest_among_host_pids, kind),
            trial!(name, [need], leftovers::a_sweep_takes_only_what_the_dead_left, kind),
        ]);
    }
    libtest_mimic::run(&arguments, trials).exit();
}
