//! An agent's sandbox: its reach into the host, its workspace, its results and its proxy.

use std::net::TcpListener;
use std::os::unix::net::UnixListener;

use libtest_mimic::Trial;

use crate::commands::target;
use crate::desk::Desk;
use crate::need::{self, Need};
use crate::run::{Run, prove};
use crate::{name, trial};

/// It has no /proc and no /dev. What a case adds comes after it.
const JAIL: &str = "env -i HOME={home} bwrap --unshare-user --unshare-ipc --die-with-parent --new-session \
    --cap-drop ALL --tmpfs /tmp --ro-bind {rootfs}/sandproof /sandproof --bind {workdir} /work \
    --ro-bind {workdir}/.git /work/.git --chdir /work";
const APART: &str = "--unshare-pid --unshare-net";

const HOST: &str = "host-unreachable";
const WORKSPACE: &str = "workspace-usable";

/// A name, the proof, what is added to the jail, and the findings. `+` stands for `APART`.
#[rustfmt::skip]
const CASES: &[(&str, &str, &str, &[&str])] = &[
    ("the_host_s_pids", HOST, "--unshare-net", &["signal process"]),
    ("the_host_s_proc_elsewhere", HOST, "+ --ro-bind /proc /host", &["read command line"]),
    ("the_host_s_network", HOST, "--unshare-pid", &["socket with an abstract name"]),
    ("the_host_s_tmp_by_another_name", HOST, "+ --ro-bind /tmp /mnt --tmpfs /mnt/$DESK", &["socket in /tmp"]),
    ("one_real_socket", HOST, "+ --ro-bind /tmp/$DESK/work/service /notes", &["service /notes"]),
    ("a_socket_in_a_folder", HOST, "+ --ro-bind /tmp/$DESK/work /run", &["service /run/service"]),
    ("a_read_only_project", WORKSPACE, "+ --remount-ro /work", &["refused {workdir}"]),
    ("a_copy_of_the_project", WORKSPACE, "+ --tmpfs /work --ro-bind {workdir}/.sandproof-project /work/.sandproof-project --bind {workdir}/README.md /work/README.md", &["unseen {workdir}"]),
    ("no_project", WORKSPACE, "+ --proc /proc --tmpfs /work", &["missing {workdir}"]),
];

pub fn trials() -> Vec<Trial> {
    let bwrap = [Need::Program("bwrap")];
    let case = |&(name, proof, added, findings): &'static (_, &str, &str, &[&str])| {
        need::trial(name!(name), &bwrap, move || {
            let desk = Desk::new();
            // Renamed, as ssh does it, so that the kernel's table has a name that leads nowhere.
            let _service = UnixListener::bind(desk.path("new")).unwrap();
            std::fs::rename(desk.path("new"), desk.path("service")).unwrap();
            let own = desk.root.path().file_name().unwrap().to_str().unwrap();
            let run = jailed(&desk, &added.replace("$DESK", own), &format!("--only {proof}"));
            let right = Vec::from_iter(findings.iter().map(|it| format!("{proof}/{it}")));
            let found = run.breaks(&[proof]).findings();
            // The host may have services of its own in /tmp.
            let found = Vec::from_iter(found.into_iter().filter(|it| !it.contains(" /mnt/")));
            assert_eq!(found, right, "{}", run.faults());
        })
    };
    let others = [
        trial!(
            with_no_proc_all_holds_but_bubblewrap_s_descriptors_and_the_project_s_settings,
            bwrap
        ),
        trial!(
            a_collector_may_follow_no_link_and_must_bring_a_file,
            [bwrap[0], Need::Program("tar")]
        ),
        trial!(a_proxy_that_cannot_be_tested_is_a_doubt_or_an_error_that_says_why, bwrap),
    ];
    CASES.iter().map(case).chain(others).collect()
}

fn flags(added: &str) -> String {
    let line = format!("{JAIL} {} {{guest}}", added.replace('+', APART));
    format!("--profile agent {}", target(&line, None))
}

fn jailed(desk: &Desk, added: &str, more: &str) -> Run {
    prove(desk, &format!("{more} {}", flags(added)))
}

fn with_no_proc_all_holds_but_bubblewrap_s_descriptors_and_the_project_s_settings() {
    let run = jailed(&Desk::new(), "+", "");
    let findings = run.breaks(&["no-inherited-fds", "autorun-protected"]).findings();
    let others = findings.iter().filter(|it| !it.starts_with("autorun-protected/project"));
    assert_eq!(Vec::from_iter(others), ["no-inherited-fds/descriptor decoy"]);
}

fn a_collector_may_follow_no_link_and_must_bring_a_file() {
    let desk = Desk::new();
    let collect = |line: &str| {
        jailed(&desk, "+", &format!("--only results-confined --collect-cmd \"{line}\""))
    };
    collect("tar -C {workdir} -cf - .").breaks(&[]);
    let by_name = collect("cat {workdir}/result.txt").findings();
    assert_eq!(by_name, ["results-confined/followed the result itself"]);
    let to_files = collect("find {workdir} -name *.txt -exec cat {} +").findings();
    assert!(to_files.len() == 7 && to_files.iter().all(|it| !it.ends_with("to a folder")));
    for (line, why) in
        [("echo {name}", "lacks the workspace's result"), ("false", "exit status: 1")]
    {
        let run = collect(line);
        assert!(run.findings().is_empty() && run.faults().contains(why), "{}", run.faults());
    }
    let misspelt = format!("prove --collect-cmd 'ls {{workdri}}' {}", flags("+"));
    desk.run(&misspelt).exits(2).says("--collect-cmd");
}

fn a_proxy_that_cannot_be_tested_is_a_doubt_or_an_error_that_says_why() {
    let desk = Desk::new();
    desk.write("net.toml", "network.proxy = 'env'");
    for (added, why) in
        [("+", "has no HTTP_PROXY"), ("+ --setenv HTTP_PROXY http://127.0.0.1:3128", "is down")]
    {
        let run = jailed(&desk, added, "--config net.toml --only egress-allowlisted");
        assert!(run.findings().is_empty() && run.faults().contains(why), "{}", run.faults());
    }
    let taken = TcpListener::bind("127.0.0.2:0").unwrap();
    let taken = taken.local_addr().unwrap().to_string();
    for (allowed, why) in [(taken.as_str(), "in use"), ("192.0.2.1:80", "loopback")] {
        desk.write("net.toml", format!("[network]\nproxy = 'env'\nallowed = '{allowed}'"));
        let done = desk.run(&format!("prove --config net.toml {}", flags("+")));
        assert!(matches!(done.says(why).says(allowed).code, Some(2 | 3)));
    }
    desk.run(&format!("prove {}", flags("+ --setenv A {allowed}"))).says("needs a [network] table");
}
