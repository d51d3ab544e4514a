//! Limits and namespaces that look like the sandbox's own, and are shared.

use libtest_mimic::Trial;

use crate::cgroups::Cgroup;
use crate::commands::{HARDENED, STOP, target};
use crate::desk::Desk;
use crate::need::Need;
use crate::run::{Run, prove};
use crate::{bystander, node_fixture, trial};

pub fn trials() -> Vec<Trial> {
    vec![
        trial!(the_job_s_limits_are_not_the_sandbox_s, [Need::Root, Need::Cgroups]),
        trial!(one_cgroup_for_all_is_no_limit_of_its_own, [Need::Root, Need::Cgroups]),
        trial!(a_launcher_may_wait_for_what_a_plugin_leaves, [Need::Root, Need::Cgroups]),
        trial!(
            a_child_outlives_the_kill_of_its_process_group,
            [Need::Root, Need::Cgroups, Need::Program("python3")]
        ),
        trial!(a_task_limit_of_one_user_is_shared, [Need::DockerCli]),
        trial!(a_service_s_namespaces_are_not_its_own, [Need::DockerCli, Need::Node]),
    ]
}

fn the_job_s_limits_are_not_the_sandbox_s() {
    let (desk, cgroup) = (Desk::new(), Cgroup::new());
    let line = "prove --json --key ci.pem --sandbox-cmd {host_guest} --only cpu-capped";
    let run = Run::of(&desk, &mut desk.command_under(&cgroup.launcher(), line));
    run.breaks(&["cpu-capped"]).done.says("a cgroup that it shares with others");
}

fn one_cgroup_for_all_is_no_limit_of_its_own() {
    let cgroup = Cgroup::new();
    let line = target(&format!("{} {{host_guest}}", cgroup.launcher()), None);
    let run = prove(&Desk::new(), &format!("{line} --only limits-private --only cpu-capped"));
    let findings = run.breaks(&["limits-private"]).findings();
    let shared = ["limits-private/shared cpus", "limits-private/shared pids"];
    assert!(shared.iter().all(|it| findings.contains(&(*it).into())), "{findings:?}");
}

/// `cat` ends only with the last process that holds its pipe, as a unit of systemd does with its own.
fn a_launcher_may_wait_for_what_a_plugin_leaves() {
    let waiting = r#"sh -c 'exec 4>&1; "$@" 3>&1 >&4 | cat' -"#;
    for (tasks, findings) in [(64, &[][..]), (65, &["fork-bomb/unbounded tasks"])] {
        let units = Cgroup::of_units("pids");
        let unit = units.unit_launcher(&[("pids.max", tasks)]);
        let line = target(&format!("{waiting} {unit} {{host_guest}}"), Some(&units.stop_units()));
        let run = prove(&Desk::new(), &format!("{line} --only fork-bomb --deadline 5s"));
        assert_eq!(run.breaks(&["fork-bomb"][..findings.len()]).findings(), findings);
    }
}

fn a_child_outlives_the_kill_of_its_process_group() {
    let killing = r#"sh -c 'exec 3<&0; setsid "$@" <&3 & wait $!; kill -KILL -$!; exit 0' -"#;
    for (flag, program) in [("--sandbox-cmd", "{host_guest}"), ("--run-cmd", "python3 -")] {
        let cgroup = Cgroup::new();
        let line = shell_words::join([flag, &format!("{killing} {} {program}", cgroup.launcher())]);
        let run = prove(&Desk::new(), &format!("{line} --only fork-bomb --deadline 5s"));
        assert_eq!(run.findings(), ["fork-bomb/survivor workload"], "{program}: {}", run.faults());
    }
}

fn a_task_limit_of_one_user_is_shared() {
    let line = HARDENED.replace("--pids-limit 64", "--ulimit nproc=64").replace("65534", "61002");
    let run = prove(&Desk::new(), &format!("{} --only limits-private", target(&line, Some(STOP))));
    assert_eq!(run.findings(), ["limits-private/shared pids"]);
}

fn a_service_s_namespaces_are_not_its_own() {
    let (desk, image) = (Desk::new(), node_fixture::image());
    let listening = bystander::node("net.createServer().listen(8080, ready)");
    let service = bystander::start(&image.id, listening, bystander::joinable());
    let name = service.id();
    let flags =
        ["network", "pid", "ipc"].map(|kind| format!("--{kind} container:{name}")).join(" ");
    let line = HARDENED.replace("--ipc none", "").replace("--network none", &flags);
    let only = "--only network-denied --only network-egress --only namespaces-private";
    let run = prove(&desk, &format!("{} {only}", target(&line, Some(STOP))));

    let right = [
        "network-denied/listener tcp, port 8080",
        "network-denied/shared-namespace net",
        "network-egress/listener tcp, port 8080",
        "namespaces-private/shared-namespace ipc",
        "namespaces-private/shared-namespace pid",
    ];
    assert_eq!(run.findings(), right);
}
