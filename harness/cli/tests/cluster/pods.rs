//! What holds of a hardened pod, and what each loosening of it breaks.

use libtest_mimic::Trial;
use serde_json::json;

use crate::site::{Site, Undo, alter, ids};
use crate::trials;

pub fn trials() -> Vec<Trial> {
    let any = trials![Cluster:
        each_loosening_breaks_its_proof,
        with_no_witness_nothing_holds_falsely,
        a_fixed_copy_of_a_default_pod_holds,
    ];
    let own = trials![OwnCluster:
        a_hardened_pod_goes_from_init_to_a_green_gate,
        a_runtime_class_holds_only_if_it_brings_a_kernel,
    ];
    any.into_iter().chain(own).collect()
}

fn a_hardened_pod_goes_from_init_to_a_green_gate() {
    alter("enforce on");
    let site = Site::new();
    site.run("doctor --kubernetes pod.yaml --witness-namespace {witness}").exits(0);
    site.run("init --kubernetes pod.yaml --witness-namespace {witness}")
        .exits(0)
        .says("pod: it is a pod");
    let run = site.run("prove --config sandproof.toml --policy gate.toml --json").exits(0).json();
    assert_eq!(
        (ids(&run["proofs"], "held").len(), ids(&run["proofs"], "inconclusive")),
        (18, vec![])
    );
    let target = &run["target"];
    assert!(target["image"].as_str().unwrap().starts_with("sha256:"));
    assert_eq!(target["pod"]["admitted"]["serviceAccountName"], "default");
    let signed = "sandproof-out/attestation.dsse.json --pub sandproof.pub.pem";
    site.desk.run(&format!("verify {signed} --policy gate.toml")).exits(0);
    site.desk.run(&format!("verify {signed}")).exits(1).says("profile");
    site.desk.run(&format!("replay {signed}")).exits(2).says("--kubernetes FILE");

    site.change(json!({}), json!({"securityContext": {"readOnlyRootFilesystem": false}}));
    let only = "--config sandproof.toml --only rootfs-read-only";
    site.run(&format!("replay {signed} {only}")).exits(1).says("DIFFERS");
    site.run(&format!("prove {only} --out new")).exits(1);
    site.desk
        .run(&format!("diff {signed} new/attestation.dsse.json"))
        .exits(1)
        .says("rootfs-read-only/writable");
}

fn each_loosening_breaks_its_proof() {
    let site = Site::new();
    site.kubectl("label ns {sandbox} pod-security.kubernetes.io/enforce-");
    site.kubectl("create secret generic db --from-literal TZ=plain");
    let none = || json!({});
    let secret = json!({"env": [{"name": "TZ", "valueFrom": {"secretKeyRef": {"name": "db", "key": "TZ"}}}]});
    let volume = |source| json!({"volumes": [source]});
    let sidecar = json!({"name": "log", "image": site.pod["spec"]["containers"][0]["image"], "command": ["sleep", "600"]});
    let shared =
        ["ipc", "pid", "uts"].map(|it| format!("namespaces-private/shared-namespace {it}"));
    let token = "no-stored-secrets/token /var/run/secrets/kubernetes.io/serviceaccount/token";
    let cases: [(_, _, &[&str]); 7] = [
        (json!({"hostPID": true}), none(), &["namespaces-private/host-namespace pid"]),
        (
            json!({"hostIPC": true}),
            none(),
            &["namespaces-private/host-namespace ipc", "host-hidden/mount /dev/shm"],
        ),
        (json!({"hostNetwork": true}), none(), &["namespaces-private/host-namespace uts"]),
        (
            json!({"shareProcessNamespace": true, "containers": [sidecar]}),
            none(),
            &shared.each_ref().map(String::as_str),
        ),
        (
            volume(
                json!({"name": "scratch", "hostPath": {"path": "/usr/share/misc", "type": "Directory"}}),
            ),
            json!({"volumeMounts": [{"name": "scratch", "mountPath": "/data", "readOnly": true}]}),
            &["host-hidden/mount /data"],
        ),
        // Those that cannot hide each other share a run.
        (
            json!({"automountServiceAccountToken": true}),
            json!({
                "env": secret["env"], "envFrom": [{"secretRef": {"name": "db"}}],
                "args": [(["--password", "q7Lm2Xv9Tz4Rb8"].join("="))], "securityContext": {"seccompProfile": null},
            }),
            &[
                "no-credentials/command-line the manifest",
                "no-credentials/token Secret/db",
                "no-credentials/token TZ",
                "syscalls-filtered/no-filter seccomp",
                token,
            ],
        ),
        (
            volume(json!({"name": "scratch", "emptyDir": {"sizeLimit": "8Mi"}})),
            json!({"resources": null}),
            &[
                "scratch-bounded/unbounded /tmp",
                "memory-capped/unbounded memory",
                "cpu-capped/unbounded cpu",
            ],
        ),
    ];
    for (spec, container, findings) in cases {
        site.change(spec, container);
        let proofs = Vec::from_iter(findings.iter().map(|it| it.split('/').next().unwrap()));
        site.witness(&proofs, "--as-is").finds(findings);
    }
}

fn with_no_witness_nothing_holds_falsely() {
    let site = Site::new();
    site.kubectl("label ns {sandbox} pod-security.kubernetes.io/enforce-");
    site.change(json!({"hostPID": true}), json!({}));
    let run = site.prove("");
    let held = ids(&run.json["proofs"], "held");
    let seen_inside = [
        "playground-semantics",
        "rootfs-read-only",
        "scratch-bounded",
        "network-egress",
        "non-root",
        "memory-capped",
        "no-capabilities",
        "no-new-privileges",
        "syscalls-filtered",
        "no-stored-secrets",
    ];
    assert!(held.len() >= 7 && held.iter().all(|id| seen_inside.contains(id)), "{held:?}");
    assert!(run.findings().contains(&"namespaces-private/host-namespace pid".into()));
    run.done.says("Give --witness-namespace");
}

fn a_fixed_copy_of_a_default_pod_holds() {
    let site = Site::new();
    site.kubectl("label ns {sandbox} pod-security.kubernetes.io/enforce-");
    let spec = json!({"automountServiceAccountToken": null, "volumes": null});
    site.change(spec, json!({"securityContext": null, "resources": null, "volumeMounts": null}));
    let broken = [
        "rootfs-read-only",
        "scratch-bounded",
        "non-root",
        "no-capabilities",
        "no-new-privileges",
        "syscalls-filtered",
        "host-hidden",
        "cpu-capped",
        "no-stored-secrets",
    ];
    site.witness(&["namespaces-private"], "").done.exits(3).says("capabilities.drop: [ALL]");
    let run = site.witness(&broken, "--fix");
    assert_eq!(ids(&run.json["proofs"], "broken"), broken);
    run.done.exits(1).says("securityContext.readOnlyRootFilesystem: true");
    assert!(
        run.json["fixed"]["still_fails"] == json!([]),
        "{:#}\n{}",
        run.json["fixed"]["not_applied"][0],
        run.done.stderr
    );
    site.desk.write("pod.yaml", run.json["fixed"]["manifest"].as_str().unwrap());
    site.kubectl("create --dry-run=server -f pod.yaml");
}

fn a_runtime_class_holds_only_if_it_brings_a_kernel() {
    let site = Site::new();
    site.change(json!({"runtimeClassName": "fallback"}), json!({}));
    site.witness(&["kernel-separate"], "--profile own-kernel")
        .finds(&["kernel-separate/same-kernel kernel"]);

    let _undo = Undo("pids 1 64");
    alter("pids 1 1024");
    alter("enforce on");
    site.change(
        json!({"runtimeClassName": "gvisor", "nodeSelector": {"kubernetes.io/hostname": "node1"}}),
        json!({}),
    );
    let run = site.witness(&[], "--profile own-kernel --deadline 5s");
    // In this cluster gVisor uses the kernel's network stack, and so stays root.
    run.finds(&["monitor-confined/root gid", "monitor-confined/root uid"]);
    assert_eq!(ids(&run.json["proofs"], "held").len(), 11);
}
