//! Every node, behind one gate.

use libtest_mimic::Trial;

use crate::site::{Site, Undo, alter, eventually, guest_image, ids};
use crate::trials;

pub fn trials() -> Vec<Trial> {
    trials![OwnCluster:
        the_nightly_job_proves_each_node_and_the_gate_wants_them_all,
        a_node_with_no_pids_limit_breaks_alone,
        a_node_that_is_down_does_not_stall_the_other,
    ]
}

fn the_nightly_job_proves_each_node_and_the_gate_wants_them_all() {
    alter("enforce on");
    let site = Site::new();
    site.kubectl("create configmap sandproof -n {proving} --from-file pod.yaml");
    site.kubectl("create secret generic sandproof -n {proving} --from-file ci.pem");
    // This cluster has no storage, but its nodes share the machine's files.
    let out = site.desk.path("out");
    std::fs::create_dir(&out).unwrap();
    std::os::unix::fs::chown(&out, Some(65534), None).unwrap();
    let job = site.shipped("cronjob").replace("YOUR_GUEST_IMAGE", guest_image());
    site.apply(&job.replace(
        "persistentVolumeClaim: {claimName: sandproof-out}",
        &format!("hostPath: {{path: {}}}", out.display()),
    ));
    site.kubectl("create job now --from cronjob/sandproof -n {proving}");
    let status = || site.kubectl("get job now -n {proving} -o json").json()["status"].clone();
    eventually("the Job's end", 400, || status()["conditions"].is_array());
    assert_eq!(status()["succeeded"], 1, "{}", site.kubectl("logs job/now -n {proving}").stdout);

    site.desk.write("gate.toml", "profiles = ['pod']\nnodes = 'all'\n[[key]]\nfile = 'ci.pub.pem'");
    site.desk.run("verify out/latest/fleet.intoto.jsonl --policy gate.toml").exits(0);
    site.desk.write(
        "one.jsonl",
        site.desk.read("out/latest/fleet.intoto.jsonl").lines().next().unwrap(),
    );
    site.desk.run("verify one.jsonl --policy gate.toml").exits(1).says("node2");
}

fn a_node_with_no_pids_limit_breaks_alone() {
    let (site, _undo) = (Site::new(), Undo("pids 2 64"));
    alter("pids 2 -1");
    let run = site.witness(&["fork-bomb"], "--nodes all");
    run.finds(&["fork-bomb/unbounded tasks"]).done.says("podPidsLimit");
    let broken = |node: usize| {
        (
            run.json["nodes"][node]["name"].as_str().unwrap(),
            ids(&run.json["nodes"][node]["proofs"], "broken"),
        )
    };
    assert_eq!([broken(0), broken(1)], [("node1", vec![]), ("node2", vec!["fork-bomb"])]);

    alter("pids 2 64");
    let again = "--pub ci.pub.pem --kubernetes pod.yaml --witness-namespace {witness} --nodes all";
    site.run(&format!("replay sandproof-out/fleet.intoto.jsonl {again}"))
        .exits(1)
        .says("(on node2)");
}

fn a_node_that_is_down_does_not_stall_the_other() {
    let (site, _undo) = (Site::new(), Undo("kubelet 2 start"));
    // First before the cluster has noticed, and then after.
    for (change, reason) in [("kubelet 2 kill", "node2"), ("kubelet 2 stop", "not ready")] {
        alter(change);
        let run = site.witness(&["non-root"], "--nodes all");
        let nodes = &run.json["nodes"];
        assert_eq!(
            [ids(&nodes[0]["proofs"], "held"), ids(&nodes[1]["proofs"], "inconclusive")],
            [["non-root"]; 2]
        );
        run.done.exits(3).says("the node was not tested").says(reason);
    }
}
