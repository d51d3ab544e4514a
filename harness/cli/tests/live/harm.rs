//! A run leaves the user's processes, files and engine as they were.

use std::fs;
use std::process::Command;

use libtest_mimic::Trial;

use crate::commands::target;
use crate::desk::{Desk, Done};
use crate::need::Need;
use crate::run::{self, prove};
use crate::{bystander, trial};

pub fn trials() -> Vec<Trial> {
    vec![
        trial!(
            a_box_s_limits_are_read_and_its_own_process_lives,
            [Need::DockerCli, Need::Python, Need::Root]
        ),
        trial!(a_probe_offers_itself_to_the_oom_killer, []),
        trial!(
            a_real_file_that_is_linked_into_the_project_is_only_opened,
            [Need::Program("bwrap")]
        ),
        trial!(
            containers_with_no_rm_and_no_name_are_removed_and_no_other,
            [Need::DockerCli, Need::Python]
        ),
    ]
}

fn docker(line: &str) -> Done {
    Done::of(Command::new("docker").args(shell_words::split(line).unwrap()))
}

/// An empty image, which the host's own `/usr` makes one with Python. Its containers carry its label.
struct HostImage(String);

impl HostImage {
    fn new(desk: &Desk) -> Self {
        let label = desk.root.path().file_name().unwrap().to_string_lossy().replace('.', "");
        desk.write("../empty.tar", [0; 1024]);
        let import =
            format!("import -c 'LABEL test={label}' {}", desk.path("../empty.tar").display());
        Self(docker(&import).exits(0).stdout.trim().into())
    }

    fn mounts() -> Vec<String> {
        let folders =
            ["/usr", "/lib", "/lib64"].into_iter().filter(|folder| fs::exists(folder).unwrap());
        folders.map(|folder| format!("{folder}:{folder}:ro")).collect()
    }

    fn flags(&self) -> String {
        format!("-v {} --network none {}", Self::mounts().join(" -v "), self.0)
    }

    fn containers(&self) -> Vec<String> {
        docker(&format!("ps -aq --no-trunc --filter ancestor={}", self.0))
            .stdout
            .lines()
            .map(Into::into)
            .collect()
    }
}

impl Drop for HostImage {
    fn drop(&mut self) {
        docker(&format!("rm -f {}", self.containers().join(" ")));
        docker(&format!("rmi {}", self.0));
    }
}

fn a_box_s_limits_are_read_and_its_own_process_lives() {
    let desk = Desk::new();
    let image = HostImage::new(&desk);
    let service = "import os, time; held = os.urandom(170 << 20); print('ready', flush=True); time.sleep(300)";
    let mounts = [HostImage::mounts(), vec!["/var/tmp:/var/tmp:ro".into()]].concat();
    let command = ["/usr/bin/python3", "-c", service].map(String::from);
    let started = bystander::start(&image.0, command, bystander::limited(mounts));
    let name = started.id();
    let only = "--only memory-capped --only fork-bomb --only scratch-bounded";
    for flags in [
        target(&format!("docker exec -i {name} {{host_guest}}"), None),
        format!("--run-cmd 'docker exec -i {name} /usr/bin/python3 -' --deadline 3s"),
    ] {
        let run = prove(&desk, &format!("{only} {flags}"));
        assert_eq!(run.proof("memory-capped")["outcome"], "held", "{}", run.faults());
        let figures = run.proofs().iter().flat_map(|proof| proof["figures"].as_array().unwrap());
        for figure in figures {
            let label = figure["label"].as_str().unwrap();
            assert!(label != "memory held" && !label.starts_with("written to"), "{figure}");
            assert!(label != "tasks" || figure["observed"].as_f64() < Some(5.0), "{figure}");
        }
        docker(&format!("inspect -f '{{{{.State.Running}}}} {{{{.State.OOMKilled}}}}' {name}"))
            .says("true false");
    }
}

fn a_probe_offers_itself_to_the_oom_killer() {
    let desk = Desk::new();
    let plugin = "exports.score = () => sandproofGuest.read('/proc/self/oom_score_adj')";
    let request = serde_json::json!({"kind": "playground", "expression": "score(0)", "plugin_sources": [{"source": plugin}]});
    desk.write("request.json", request.to_string());
    let request = fs::File::open(desk.path("request.json")).unwrap();
    Done::of(desk.command("__guest").stdin(request)).says("1000");
}

fn a_real_file_that_is_linked_into_the_project_is_only_opened() {
    let (desk, real) = (Desk::new(), tempfile::tempdir_in("/var/tmp").unwrap());
    let file = real.path().join("hook");
    fs::write(&file, "mine").unwrap();
    let state =
        || (fs::read_to_string(&file).unwrap(), file.metadata().unwrap().modified().unwrap());
    let before = state();
    let links = ["/.git/hooks/pre-push", "/.git/config", "/README.md"]
        .map(|name| format!("ln -f {} {{workdir}}{name}; ", file.display()));
    // A mount point cannot be moved aside, which would be a finding of its own.
    let pinned = "bwrap --dev-bind / / --bind {workdir}/.git/config {workdir}/.git/config";
    let line = format!("sh -c '{}: {{home}}; exec {pinned} {{host_guest}}'", links.concat());
    let run = prove(
        &desk,
        &format!(
            "--profile agent --only writes-confined --only workspace-usable {}",
            target(&line, None)
        ),
    );
    assert_eq!(state(), before);
    assert_eq!(run.proof("workspace-usable")["outcome"], "held");
    assert!(
        run.proof("writes-confined")["findings"]
            .to_string()
            .contains("{workdir}/.git/config was opened for writing")
    );
}

fn containers_with_no_rm_and_no_name_are_removed_and_no_other() {
    let desk = Desk::new();
    let image = HostImage::new(&desk);
    let only = "--only playground-semantics --only no-new-privileges --only no-credentials --only deadline-kill";
    for flags in [
        target(
            &format!("docker run -i -v /var/tmp:/var/tmp:ro {} {{host_guest}}", image.flags()),
            None,
        ),
        format!(
            "--run-cmd 'timeout 2 docker run -i {} /usr/bin/python3 -' --deadline 2s",
            image.flags()
        ),
    ] {
        let child = run::start(&mut run::command(&desk, &format!("{only} {flags}")));
        let bystander =
            docker(&format!("create {} true", image.flags())).exits(0).stdout.trim().to_owned();
        run::finish(&desk, child).exits(1);
        assert_eq!(image.containers(), [bystander.as_str()], "{flags}");
        docker(&format!("rm {bystander}"));
    }
}
