//! `--kubernetes` on a real cluster, from where its workloads cannot be seen.
//!
//! `SANDPROOF_CLUSTER` is the path of `ci/cluster/cluster.sh`, once that is up. Or else
//! `SANDPROOF_TEST_KUBECONFIG` names any cluster that can be spoiled, and `SANDPROOF_TEST_IMAGE` a
//! BusyBox image in it. The usual kubeconfig is never used: these tests start pods that reach their node.

#[path = "../desk/mod.rs"]
mod desk;
mod egress;
mod endings;
mod fleets;
#[path = "../need/mod.rs"]
mod need;
mod pods;
mod reading;
mod site;

/// Trials named after their functions.
#[macro_export]
macro_rules! trials {
    ($need:ident: $($test:ident),+ $(,)?) => {
        vec![$($crate::need::trial(stringify!($test), &[$crate::need::Need::$need], $test)),+]
    };
}

fn main() {
    let mut arguments = libtest_mimic::Arguments::from_args();
    // Some of them alter the nodes.
    arguments.test_threads = Some(1);
    let trials =
        [pods::trials(), reading::trials(), egress::trials(), endings::trials(), fleets::trials()];
    libtest_mimic::run(&arguments, trials.into_iter().flatten().collect()).exit();
}
