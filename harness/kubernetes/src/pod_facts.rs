//! What the kubelet gives a pod, by the spec that the cluster admitted.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::json::{items, named, remove, text, volume_kind};
use crate::manifest::Manifest;

/// What one container has from its pod's spec.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct PodFacts {
    /// Where something is mounted that was made for this pod alone, and holds no Secret.
    pub own_mounts: Vec<PathBuf>,
    /// Where a `hostPath` is mounted.
    pub node_mounts: Vec<PathBuf>,
    /// Where a Secret or a service account's token is mounted.
    pub secret_mounts: Vec<PathBuf>,
    /// Where storage is mounted that was claimed for this pod. It may be new, or any folder of the node.
    pub claimed_mounts: Vec<PathBuf>,
    /// The file in which it may say why it ended.
    pub termination_log: PathBuf,
    /// The variables that are filled from a Secret.
    pub secret_variables: Vec<String>,
    /// The Secrets of which each key becomes a variable.
    pub secrets_as_variables: Vec<String>,
    /// The commands that the real container runs, and a copy does not.
    pub commands: Vec<String>,
    /// The containers that run beside it.
    pub sidecars: Vec<String>,
    /// Whether those share its processes, as they do its network, IPC and host name.
    pub shares_processes: bool,
    /// Whether it is in the node's network.
    pub has_node_network: bool,
}

impl PodFacts {
    /// What CRI-O makes for a container whose image does not know its user.
    pub const USER_FILES: [&str; 2] = ["/etc/passwd", "/etc/group"];

    /// Those of the manifest's container, in this copy. `links` says where a path leads in it.
    pub fn of(manifest: &Manifest, copy: &Value, links: &BTreeMap<PathBuf, PathBuf>) -> Self {
        let (name, spec) = (manifest.container.as_str(), &copy["spec"]);
        let container = named(&spec["containers"], name);
        let mut points = mount_points(container).map(|it| links.get(&it).cloned().unwrap_or(it));
        let log = points.next().unwrap_or_default();
        let mut own_mounts = vec![log.clone(), "/etc/hosts".into()];
        own_mounts.extend((spec["hostIPC"] != true).then(|| "/dev/shm".into()));
        let id = text(&named(&copy["status"]["containerStatuses"], name)["containerID"]);
        if id.starts_with("cri-o://") {
            own_mounts.extend(Self::USER_FILES.map(PathBuf::from));
        }
        let [mut node_mounts, mut secret_mounts, mut claimed_mounts] = [const { Vec::new() }; 3];
        for (mount, point) in items(&container["volumeMounts"]).iter().zip(points) {
            let volume = named(&spec["volumes"], text(&mount["name"]));
            own_mounts.retain(|it| *it != point);
            let is_plain = |it: &Value| {
                ["configMap", "downwardAPI", "clusterTrustBundle"]
                    .iter()
                    .any(|kind| it[kind].is_object())
            };
            match volume_kind(volume) {
                "emptyDir" | "configMap" | "downwardAPI" | "image" => own_mounts.push(point),
                "ephemeral" => {
                    own_mounts.push(point.clone());
                    claimed_mounts.push(point);
                }
                "projected" if items(&volume["projected"]["sources"]).iter().all(is_plain) => {
                    own_mounts.push(point)
                }
                "projected" | "secret" => secret_mounts.push(point),
                "hostPath" => node_mounts.push(point),
                _ => {}
            }
        }
        let names = |it: &Value| text(&it["name"]).to_owned();
        let lasting =
            items(&spec["initContainers"]).iter().filter(|it| it["restartPolicy"] == "Always");
        let beside =
            items(&spec["containers"]).iter().chain(lasting).filter(|it| it["name"] != name);
        let secrets = items(&container["env"])
            .iter()
            .filter(|it| it["valueFrom"]["secretKeyRef"].is_object());
        Self {
            own_mounts,
            node_mounts,
            secret_mounts,
            claimed_mounts,
            termination_log: log,
            secrets_as_variables: items(&container["envFrom"])
                .iter()
                .map(|it| &it["secretRef"])
                .filter(|it| it.is_object())
                .map(names)
                .collect(),
            commands: commands(named(&manifest.spec()["containers"], name)),
            secret_variables: secrets.map(names).collect(),
            sidecars: beside.map(names).collect(),
            shares_processes: spec["shareProcessNamespace"] == true,
            has_node_network: spec["hostNetwork"] == true,
        }
    }
}

/// A container's termination log, and then where each of its volumes goes.
pub(crate) fn mount_points(container: &Value) -> impl Iterator<Item = PathBuf> {
    let log = container["terminationMessagePath"].as_str().unwrap_or("/dev/termination-log");
    let volumes = items(&container["volumeMounts"]).iter().map(|it| text(&it["mountPath"]));
    std::iter::once(log).chain(volumes).map(|it| Path::new("/").join(it))
}

/// Its own command line, and those of its probes and hooks.
fn commands(container: &Value) -> Vec<String> {
    let line = |words: &[Value]| Vec::from_iter(words.iter().map(text)).join(" ");
    let main = [items(&container["command"]), items(&container["args"])].concat();
    let probes = ["livenessProbe", "readinessProbe", "startupProbe"].map(|it| &container[it]);
    let hooks = ["postStart", "preStop"].map(|it| &container["lifecycle"][it]);
    let others = probes.into_iter().chain(hooks).map(|it| line(items(&it["exec"]["command"])));
    others.chain([line(&main)]).filter(|it| !it.is_empty()).collect()
}

/// A spec that can be published: without commands, arguments, probes, hooks and the values of variables.
pub fn without_secrets(spec: &Value) -> Value {
    let mut spec = spec.clone();
    for key in ["containers", "initContainers"] {
        for container in spec.get_mut(key).and_then(Value::as_array_mut).into_iter().flatten() {
            remove(
                container,
                &[
                    "command",
                    "args",
                    "lifecycle",
                    "livenessProbe",
                    "readinessProbe",
                    "startupProbe",
                ],
            );
            let variables = container.get_mut("env").and_then(Value::as_array_mut);
            variables.into_iter().flatten().for_each(|it| remove(it, &["value"]));
        }
    }
    spec
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_what_is_made_for_the_pod_is_its_own() {
        let volumes = [
            ("/tmp", json!({"emptyDir": {}})),
            ("/etc/hosts", json!({"hostPath": {}})),
            ("/key", json!({"secret": {}})),
            (
                "/token",
                json!({"projected": {"sources": [{"configMap": {}}, {"serviceAccountToken": {}}]}}),
            ),
            ("/data", json!({"persistentVolumeClaim": {}})),
            ("/var/run/a", json!({"ephemeral": {}})),
        ];
        let mounts = volumes.each_ref().map(|(at, _)| json!({"name": at, "mountPath": at}));
        let volumes = volumes.map(|(at, mut it)| {
            it["name"] = at.into();
            it
        });
        let spec = json!({"hostIPC": true, "volumes": volumes, "containers": [{"name": "c", "image": "i", "volumeMounts": mounts}]});
        let manifest = Manifest::parse(&json!({"spec": spec}).to_string(), None).unwrap();
        let facts = PodFacts::of(
            &manifest,
            &json!({"spec": spec}),
            &[("/var/run/a".into(), "/run/a".into())].into(),
        );
        assert_eq!(facts.own_mounts, ["/dev/termination-log", "/tmp", "/run/a"].map(PathBuf::from));
        assert_eq!(facts.secret_mounts, ["/key", "/token"].map(PathBuf::from));
        assert_eq!(facts.claimed_mounts, [PathBuf::from("/run/a")]);
        assert_eq!(facts.node_mounts, [PathBuf::from("/etc/hosts")]);
    }

    #[test]
    fn only_cri_o_makes_user_files_and_only_where_the_pod_mounts_none() {
        let container = json!({"name": "c", "image": "i", "volumeMounts": [{"name": "v", "mountPath": "/etc/group"}]});
        let spec = json!({"volumes": [{"name": "v", "hostPath": {}}], "containers": [container]});
        let manifest = Manifest::parse(&json!({"spec": spec}).to_string(), None).unwrap();
        for (id, expected) in [("cri-o://1", [true, false]), ("containerd://1", [false, false])] {
            let copy = json!({"spec": spec, "status": {"containerStatuses": [{"name": "c", "containerID": id}]}});
            let own = PodFacts::of(&manifest, &copy, &BTreeMap::new()).own_mounts;
            assert_eq!(PodFacts::USER_FILES.map(|file| own.contains(&file.into())), expected);
        }
    }

    #[test]
    fn no_value_or_argument_is_published() {
        let container = json!({"args": ["hunter2"], "env": [{"name": "KEY", "value": "hunter2"}]});
        let shown =
            without_secrets(&json!({"containers": [container], "initContainers": [container]}))
                .to_string();
        assert!(shown.contains("KEY") && !shown.contains("hunter2"), "{shown}");
    }
}
