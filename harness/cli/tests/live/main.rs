//! The proofs on real sandboxes, through the binary.

mod agents;
mod backend;
mod bad_input;
mod blindness;
mod bystander;
mod candour;
mod cases;
mod catalogue;
mod cgroups;
mod commands;
mod cures;
mod custom;
#[path = "../desk/mod.rs"]
mod desk;
mod dialects;
mod doors;
mod findings;
mod fixes;
mod groups;
mod harm;
mod images;
mod impostors;
mod interruptions;
mod kernels;
mod leaks;
mod long_lived;
mod loosenings;
mod mock_hosts;
mod mounts;
#[path = "../need/mod.rs"]
mod need;

mod node;
mod node_fixture;
mod onboarding;
mod overlooked;
mod primitives;
mod probing;
mod protection;
mod pty;
mod relay;
mod run;
mod secrets;
mod services;
mod sharing;
mod shortcuts;
mod stand_in;
mod typed;

use libtest_mimic::Arguments;
use need::Need;

/// The reference executor's runtimes, and what each needs to enforce every limit.
const RUNTIMES: [(&str, Need); 2] = [("embedded", Need::Cgroups), ("docker", Need::Engine)];

/// A trial named after its function, or after that and the runtime that it is given.
#[macro_export]
macro_rules! trial {
    ($test:ident, $needs:expr) => {
        $crate::need::trial($crate::name!(stringify!($test)), &$needs, $test)
    };
    ($test:ident($runtime:expr), $needs:expr) => {{
        let name = format!("{}::{}", $runtime, stringify!($test));
        $crate::need::trial($crate::name!(name), &$needs, move || $test($runtime))
    }};
}

/// A trial's name, under that of its file.
#[macro_export]
macro_rules! name {
    ($name:expr) => {
        format!("{}::{}", module_path!().trim_start_matches("live::"), $name)
    };
}

fn main() {
    let mut arguments = Arguments::from_args();
    // A test may run several sandboxes side by side, and a crowded machine turns late findings into doubts.
    arguments.test_threads.get_or_insert(2);
    let trials = [
        agents::trials(),
        secrets::trials(),
        bad_input::trials(),
        blindness::trials(),
        findings::trials(),
        images::trials(),
        sharing::trials(),
        shortcuts::trials(),
        cases::trials(),
        catalogue::trials(),
        commands::trials(),
        cures::trials(),
        custom::trials(),
        dialects::trials(),
        doors::trials(),
        kernels::trials(),
        services::trials(),
        impostors::trials(),
        interruptions::trials(),
        long_lived::trials(),
        loosenings::trials(),
        mounts::trials(),
        mock_hosts::trials(),
        node::trials(),
        overlooked::trials(),
        onboarding::trials(),
        primitives::trials(),
        probing::trials(),
        protection::trials(),
        candour::trials(),
        fixes::trials(),
        groups::trials(),
        harm::trials(),
        leaks::trials(),
        typed::trials(),
    ];
    libtest_mimic::run(&arguments, trials.into_iter().flatten().collect()).exit();
}
