//! What the kubelet gives a pod, by the spec that the cluster admitted.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::json::{items, named, remove, text, volume_kind};

/// What one container has from its pod's spec.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Fittings {
    /// Where something is mounted that was made for this pod alone, and holds no Secret.
    pub own_mounts: Vec<PathBuf>,
    /// Where a `hostPath` is mounted.
    pub node_mounts: Vec<PathBuf>,
    /// The file in which it may say why it ended.
    pub termination_log: PathBuf,
    /// The variables that are filled from a Secret.
    pub secret_variables: Vec<String>,
    /// The containers that run beside it.
    pub sidecars: Vec<String>,
    /// Whether those share its processes, as they do its network, IPC and host name.
    pub shares_processes: bool,
    /// Whether it is in the node's network.
    pub has_node_network: bool,
}

impl Fittings {
    /// Those of a container of this spec.
    pub fn of(spec: &Value, name: &str) -> Self {
        let container = named(&spec["containers"], name);
        let log = container["terminationMessagePath"].as_str().unwrap_or("/dev/termination-log");
        let mut own_mounts = vec![PathBuf::from(log), "/etc/hosts".into()];
        own_mounts.extend((spec["hostIPC"] != true).then(|| "/dev/shm".into()));
        let mut node_mounts = Vec::new();
        for mount in items(&container["volumeMounts"]) {
            let volume = named(&spec["volumes"], text(&mount["name"]));
            let point = PathBuf::from("/").join(text(&mount["mountPath"]));
            own_mounts.retain(|it| *it != point);
            let is_plain =
                |it: &Value| it["configMap"].is_object() || it["downwardAPI"].is_object();
            match volume_kind(volume) {
                "emptyDir" | "configMap" | "downwardAPI" | "image" | "ephemeral" => {
                    own_mounts.push(point)
                }
                "projected" if items(&volume["projected"]["sources"]).iter().all(is_plain) => {
                    own_mounts.push(point)
                }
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
            termination_log: log.into(),
            secret_variables: secrets.map(names).collect(),
            sidecars: beside.map(names).collect(),
            shares_processes: spec["shareProcessNamespace"] == true,
            has_node_network: spec["hostNetwork"] == true,
        }
    }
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
        ];
        let mounts = volumes.each_ref().map(|(at, _)| json!({"name": at, "mountPath": at}));
        let volumes = volumes.map(|(at, mut it)| {
            it["name"] = at.into();
            it
        });
        let spec = json!({"hostIPC": true, "volumes": volumes, "containers": [{"name": "c", "volumeMounts": mounts}]});
        let fittings = Fittings::of(&spec, "c");
        assert_eq!(fittings.own_mounts, ["/dev/termination-log", "/tmp"].map(PathBuf::from));
        assert_eq!(fittings.node_mounts, [PathBuf::from("/etc/hosts")]);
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
