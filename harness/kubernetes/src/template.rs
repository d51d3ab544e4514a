//! The pods that a run asks for, each as a Job: copies of the user's pod, and the helpers beside them.

use std::time::Duration;

use serde_json::{Value, json};

use crate::controllers::JOB_LABELS;
use crate::guest::{Guest, Source};
use crate::json::{list, named, remove, table};
use crate::manifest::Manifest;
use sandproof_protocol::pod::{FOLDER, POD_ARGUMENT, SILENCE};

/// Where a witness pod has the node's cgroups.
const CGROUPS: &str = "/node/cgroup";

/// Where a witness pod may write.
pub const WITNESS_HOME: &str = "/witness";

pub(crate) const RUN_LABEL: &str = "sandproof/run";
const VOLUME: &str = "sandproof-guest";
pub(crate) const NOBODY: u64 = 65534;

/// What bears only on where a pod goes, and would have its copies push out other pods or each other.
const PLACEMENT: [&str; 7] = [
    "priority",
    "priorityClassName",
    "preemptionPolicy",
    "topologySpreadConstraints",
    "schedulingGates",
    "activeDeadlineSeconds",
    "ephemeralContainers",
];

/// What runs the user's own programs, or watches them.
const ACTIVITY: [&str; 9] = [
    "command",
    "args",
    "livenessProbe",
    "readinessProbe",
    "startupProbe",
    "lifecycle",
    "tty",
    "restartPolicy",
    "restartPolicyRules",
];

/// A pod that is yet to be started.
#[derive(Clone, Debug)]
pub struct Template {
    pub(crate) namespace: String,
    pub(crate) container: String,
    /// `workload`, `witness`, `canary` or `control`.
    pub(crate) role: &'static str,
    metadata: Value,
    spec: Value,
    /// What it sends at its first instant: a word, and a canary's addresses.
    knocks: Vec<String>,
    /// Whether it only runs beside the copy that is attested.
    is_further: bool,
}

impl Template {
    /// A harmless copy of the user's pod.
    pub fn copy_of(manifest: &Manifest, namespace: &str) -> Self {
        let (mut spec, theirs) = (manifest.whole_spec(), manifest.metadata());
        let mut metadata =
            json!({"labels": manifest.labels(), "annotations": theirs["annotations"]});
        remove(&mut metadata["labels"], &JOB_LABELS);
        remove(&mut metadata["annotations"], &["kubectl.kubernetes.io/last-applied-configuration"]);
        remove(&mut spec, &PLACEMENT);
        spec.get_mut("affinity").into_iter().for_each(|it| remove(it, &["podAntiAffinity"]));
        for key in ["containers", "initContainers"] {
            let containers = spec.get_mut(key).and_then(Value::as_array_mut);
            containers.into_iter().flatten().for_each(|it| remove(it, &["ports"]));
        }
        // Nothing ever meets it, so no Service sends traffic here.
        list(&mut spec, "readinessGates").push(json!({"conditionType": "sandproof/never"}));
        let (namespace, container) = (namespace.into(), manifest.container.clone());
        Self {
            namespace,
            container,
            role: "workload",
            metadata,
            spec,
            knocks: Vec::new(),
            is_further: false,
        }
    }

    /// The same, on this node if the scheduler lets it go there.
    #[must_use]
    pub fn on(mut self, node: &str) -> Self {
        remove(&mut self.spec, &["nodeName"]);
        let affinity = table(table(&mut self.spec, "affinity"), "nodeAffinity");
        let terms = list(
            table(affinity, "requiredDuringSchedulingIgnoredDuringExecution"),
            "nodeSelectorTerms",
        );
        terms.retain(Value::is_object);
        if terms.is_empty() {
            terms.push(json!({}));
        }
        for term in terms {
            list(term, "matchFields")
                .push(json!({"key": "metadata.name", "operator": "In", "values": [node]}));
        }
        self
    }

    /// A further copy, beside one that has been started on this node. It pulls nothing anew.
    #[must_use]
    pub fn beside(&self, node: &str) -> Self {
        // One that names its node passes no scheduler, and so may be on a node that the scheduler avoids.
        let mut copy =
            if self.spec["nodeName"] == node { self.clone() } else { self.clone().on(node) };
        copy.is_further = true;
        let container = copy.container_mut();
        if container["imagePullPolicy"] != "Never" {
            container["imagePullPolicy"] = "IfNotPresent".into();
        }
        copy
    }

    /// A further copy that asks the scheduler for little CPU, for a node with no room for another. Its
    /// limits stay, and no proof rests on a request. `None` for any other pod.
    pub fn asking_less(&self) -> Option<Self> {
        let mut copy = Self { is_further: false, ..self.clone() };
        table(table(copy.container_mut(), "resources"), "requests")["cpu"] = "50m".into();
        self.is_further.then_some(copy)
    }

    /// The same, which sends a word to these addresses as its first act. It takes an early guest.
    #[must_use]
    pub fn knocking(mut self, word: &str, addresses: &[String]) -> Self {
        self.knocks = [word.to_owned()].into_iter().chain(addresses.iter().cloned()).collect();
        self
    }

    /// A pod of our own on that node, which Pod Security's `restricted` admits.
    #[must_use]
    pub fn helper(&self, role: &'static str, namespace: &str, node: &str, guest: &Guest) -> Self {
        let image = match &guest.source {
            Source::Image(reference) => json!(reference),
            Source::Files { .. } => {
                named(&self.spec["containers"], &self.container)["image"].clone()
            }
        };
        let spec = json!({
            "nodeName": node,
            "tolerations": [{"operator": "Exists"}],
            "automountServiceAccountToken": false,
            "enableServiceLinks": false,
            "imagePullSecrets": self.spec["imagePullSecrets"],
            "securityContext": {
                "runAsNonRoot": true, "runAsUser": NOBODY, "runAsGroup": NOBODY,
                "seccompProfile": {"type": "RuntimeDefault"},
            },
            "containers": [{
                "name": role,
                "image": image,
                "imagePullPolicy": "IfNotPresent",
                "securityContext": {
                    "readOnlyRootFilesystem": true, "allowPrivilegeEscalation": false,
                    "capabilities": {"drop": ["ALL"]},
                },
                "resources": {"requests": {"cpu": "10m", "memory": "32Mi"}, "limits": {"cpu": "1", "memory": "256Mi"}},
            }],
        });
        let metadata = json!({"annotations": {"sidecar.istio.io/inject": "false", "linkerd.io/inject": "disabled"}});
        Self {
            namespace: namespace.into(),
            container: role.into(),
            role,
            metadata,
            spec,
            knocks: Vec::new(),
            is_further: false,
        }
    }

    /// A helper for the cluster that admitted this pod. OpenShift chooses the ids, and refuses any others.
    #[must_use]
    pub fn admissible_beside(mut self, pod: &Value) -> Self {
        if pod["metadata"]["annotations"]["openshift.io/scc"].is_string() {
            remove(&mut self.spec["securityContext"], &["runAsUser", "runAsGroup"]);
        }
        self
    }

    /// A helper that sees the node's processes and cgroups, as the user and group of the workload.
    #[must_use]
    pub fn witnessing(mut self, (user, group): (u32, u32)) -> Self {
        let context = &mut self.spec["securityContext"];
        (context["runAsNonRoot"], context["runAsUser"], context["runAsGroup"]) =
            (json!(user != 0), json!(user), json!(group));
        self.spec["hostPID"] = true.into();
        self.spec["volumes"] = json!([
            {"name": "cgroups", "hostPath": {"path": "/sys/fs/cgroup", "type": "Directory"}},
            {"name": "home", "emptyDir": {}},
        ]);
        let container = self.container_mut();
        container["env"] =
            json!([{"name": "SANDPROOF_CACHE_DIR", "value": format!("{WITNESS_HOME}/cache")}]);
        container["volumeMounts"] = json!([
            {"name": "cgroups", "mountPath": CGROUPS, "readOnly": true, "recursiveReadOnly": "IfPossible"},
            {"name": "home", "mountPath": WITNESS_HOME},
        ]);
        self
    }

    fn container_mut(&mut self) -> &mut Value {
        let found = list(&mut self.spec, "containers")
            .iter_mut()
            .find(|it| it["name"] == self.container.as_str());
        found.expect("a manifest is checked for its container")
    }

    /// The Job that runs it once, and that the cluster removes after `life` at the latest.
    pub(crate) fn job(mut self, name: &str, run: &str, guest: &Guest, life: Duration) -> Value {
        let (role, knocks) = (self.role, std::mem::take(&mut self.knocks));
        let hold = guest.words(&[POD_ARGUMENT, "hold"]);
        let container = self.container_mut();
        remove(container, &ACTIVITY);
        // The container's stdin closes with the harness's connection, and that ends it.
        (container["stdin"], container["stdinOnce"]) = (true.into(), true.into());
        container["terminationMessagePolicy"] = "FallbackToLogsOnError".into();
        container["command"] =
            if guest.is_early() { json!(hold) } else { json!(["sh", "-c", awaiting(&hold)]) };
        if role == "workload" || !guest.is_early() {
            let mount = json!({"name": VOLUME, "mountPath": FOLDER, "readOnly": guest.is_early()});
            list(container, "volumeMounts").push(mount);
            let (context, resources) =
                (container["securityContext"].clone(), container["resources"].clone());
            list(&mut self.spec, "volumes").push(json!({"name": VOLUME, "emptyDir": {}}));
            if let Source::Image(reference) = &guest.source {
                let copier = json!({
                    "name": VOLUME,
                    "image": reference,
                    "imagePullPolicy": "IfNotPresent",
                    "command": guest.words(&[POD_ARGUMENT, "copy", "/to"]),
                    "args": knocks,
                    "volumeMounts": [{"name": VOLUME, "mountPath": "/to"}],
                    "securityContext": context,
                    "resources": resources,
                    "terminationMessagePolicy": "FallbackToLogsOnError",
                });
                list(&mut self.spec, "initContainers").insert(0, copier);
            }
        }
        self.spec["restartPolicy"] = "Never".into();
        // Its object then goes at once, also from a node that is down.
        self.spec["terminationGracePeriodSeconds"] = 0.into();
        let mut labels = json!({});
        for labels in [&mut labels, table(&mut self.metadata, "labels")] {
            (labels[RUN_LABEL], labels["sandproof/role"]) = (run.into(), role.into());
        }
        json!({
            "apiVersion": "batch/v1",
            "kind": "Job",
            "metadata": {"name": name, "labels": labels},
            "spec": {
                "backoffLimit": 0,
                "activeDeadlineSeconds": life.as_secs(),
                "ttlSecondsAfterFinished": 1,
                "template": {"metadata": self.metadata, "spec": self.spec},
            },
        })
    }
}

/// A script that waits for a line from the harness, then for another that says the guest is there, and
/// becomes the holder. It ends by itself if the first does not come. Kubernetes reads `$$` as `$`.
///
/// A shell that has only just forked can lose a signal, so the timer is killed twice.
fn awaiting(hold: &[String]) -> String {
    let (time, hold) = (SILENCE.as_secs(), hold.join(" "));
    format!(
        "trap exit TERM; (trap 'kill $!; exit' TERM; sleep {time} & wait $! && kill $$$$) & \
         read x || exit; kill $!; read x || exit; kill $! 2>&-; wait; exec {hold}"
    )
}

#[test]
fn a_copy_keeps_what_confines_the_pod_and_runs_nothing_of_the_users() {
    let file = "metadata: {labels: {app: a, job-name: old}}\nspec: {runtimeClassName: r, priorityClassName: high, \
        containers: [{name: c, image: i, args: [serve], livenessProbe: {}, lifecycle: {}, ports: [{hostPort: 80}], \
        securityContext: {runAsUser: 7}}], initContainers: [{name: s, ports: [{hostPort: 81}]}], affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: \
        {nodeSelectorTerms: [{matchExpressions: [one]}, {matchExpressions: [two]}]}}}}";
    let template = Template::copy_of(&Manifest::parse(file, None).unwrap(), "n").on("node");
    let job = template.job("j", "run", &Guest::in_image("guest"), Duration::from_secs(9));
    let pod = &job["spec"]["template"];
    assert_eq!(
        pod["metadata"]["labels"],
        json!({"app": "a", RUN_LABEL: "run", "sandproof/role": "workload"})
    );
    for (word, count) in [
        ("serve", 0),
        ("Probe", 0),
        ("lifecycle", 0),
        ("hostPort", 0),
        ("high", 0),
        ("runAsUser", 2),
        ("metadata.name", 2),
        ("runtimeClassName", 1),
        ("readinessGates", 1),
    ] {
        assert_eq!(pod.to_string().matches(word).count(), count, "{word} in {pod}");
    }
}

#[test]
fn on_openshift_a_helper_names_no_user() {
    let manifest = Manifest::parse("spec: {containers: [{name: c, image: i}]}", None).unwrap();
    let helper =
        Template::copy_of(&manifest, "n").helper("canary", "n", "node", &Guest::in_image("guest"));
    let names_user = |annotations| {
        let helper =
            helper.clone().admissible_beside(&json!({"metadata": {"annotations": annotations}}));
        helper.spec.to_string().contains("runAsUser")
    };
    assert!(names_user(json!({})) && !names_user(json!({"openshift.io/scc": "restricted-v2"})));
}
