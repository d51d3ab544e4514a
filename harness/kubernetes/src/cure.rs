//! The edit of a manifest that cures one finding.

use std::path::Path;

use serde_json::{Value, json};

use crate::json::{items, list, named, remove, table, text, volume_kind};
use crate::manifest::Manifest;

const TOKEN: &str = "secrets/kubernetes.io/serviceaccount";

/// The limits that a cure sets.
#[derive(Clone, Copy, Debug)]
pub struct Bounds {
    /// In bytes.
    pub memory: u64,
    /// In cores.
    pub cpus: f64,
    /// In bytes.
    pub scratch: u64,
}

impl Bounds {
    /// A size as a manifest writes it.
    pub fn quantity(bytes: u64) -> String {
        let exact = [(30, "Gi"), (20, "Mi"), (10, "Ki")]
            .into_iter()
            .find(|(n, _)| bytes.trailing_zeros() >= *n);
        exact.map_or(bytes.to_string(), |(shift, unit)| format!("{}{unit}", bytes >> shift))
    }
}

/// The parts of a pod that a cure changes.
struct Edit {
    spec: Value,
    container: Value,
    /// What the workload no longer has.
    loss: Option<String>,
}

impl Edit {
    fn context(&mut self) -> &mut Value {
        let context = table(&mut self.container, "securityContext");
        // It overrides all the rest.
        remove(context, &["privileged"]);
        context
    }

    fn limit(&mut self, resource: &str, most: String) {
        let resources = table(&mut self.container, "resources");
        table(resources, "limits")[resource] = most.into();
        // It may be above the new limit, and defaults to that.
        resources.get_mut("requests").into_iter().for_each(|it| remove(it, &[resource]));
    }

    /// The name and the place of the innermost volume that holds a path.
    fn holder(&self, path: &str) -> Option<(String, String)> {
        let mounts = items(&self.container["volumeMounts"]).iter();
        let above = mounts.filter(|it| Path::new(path).starts_with(text(&it["mountPath"])));
        let mount = above.max_by_key(|it| text(&it["mountPath"]).len())?;
        Some((text(&mount["name"]).into(), text(&mount["mountPath"]).into()))
    }

    fn unmount(&mut self, path: &str) -> Option<()> {
        if path.contains(TOKEN) {
            self.spec["automountServiceAccountToken"] = false.into();
            self.loss = Some("the service account's token".into());
        } else if path == "/dev/shm" && self.spec["hostIPC"] == true {
            remove(&mut self.spec, &["hostIPC"]);
        } else {
            let (name, point) = self.holder(path)?;
            list(&mut self.container, "volumeMounts")
                .retain(|it| it["mountPath"] != point.as_str());
            let is_used = |it: &Value| {
                items(&it["volumeMounts"]).iter().any(|it| it["name"] == name.as_str())
            };
            let others =
                ["containers", "initContainers"].into_iter().flat_map(|key| items(&self.spec[key]));
            if !others.chain([&self.container]).any(is_used) {
                list(&mut self.spec, "volumes").retain(|it| it["name"] != name.as_str());
            }
            self.loss = Some(format!("the volume {name} at {point}"));
        }
        Some(())
    }

    fn bound(&mut self, path: &str, bytes: u64) -> Option<()> {
        let bounded = json!({"medium": "Memory", "sizeLimit": Bounds::quantity(bytes)});
        let Some((name, _)) = self.holder(path) else {
            let name = format!("scratch-{}", items(&self.spec["volumes"]).len());
            list(&mut self.container, "volumeMounts")
                .push(json!({"name": name, "mountPath": path}));
            list(&mut self.spec, "volumes").push(json!({"name": name, "emptyDir": bounded}));
            return Some(());
        };
        let volume =
            list(&mut self.spec, "volumes").iter_mut().find(|it| it["name"] == name.as_str())?;
        (volume_kind(volume) == "emptyDir").then(|| volume["emptyDir"] = bounded)
    }

    fn apply(&mut self, id: &str, subject: &str, bounds: Bounds) -> Option<()> {
        match id.split_once('/')? {
            ("rootfs-read-only", "writable") => {
                self.context()["readOnlyRootFilesystem"] = true.into()
            }
            ("scratch-bounded", "unbounded" | "shm") => self.bound(subject, bounds.scratch)?,
            ("scratch-bounded", "writable" | "owned") => match self.holder(subject) {
                Some((_, point)) => {
                    let mut mounts = list(&mut self.container, "volumeMounts").iter_mut();
                    mounts.find(|it| it["mountPath"] == point.as_str())?["readOnly"] = true.into();
                    self.loss = Some(format!("writing in {point}"));
                }
                // Root owns /dev.
                None if Path::new(subject).starts_with("/dev") => {
                    self.apply("non-root/root-inside", "", bounds)?
                }
                None => self.context()["readOnlyRootFilesystem"] = true.into(),
            },
            ("non-root", "root-inside" | "root-on-host") if subject != "group" => {
                let context = self.context();
                (context["runAsNonRoot"], context["runAsUser"], context["runAsGroup"]) =
                    (json!(true), json!(65534), json!(65534));
            }
            ("non-root", _) => {
                let context = table(&mut self.spec, "securityContext");
                remove(context, &["supplementalGroups", "fsGroup"]);
                self.apply("non-root/root-inside", "", bounds)?;
            }
            ("no-capabilities", _) => self.context()["capabilities"] = json!({"drop": ["ALL"]}),
            ("no-new-privileges", _) => self.context()["allowPrivilegeEscalation"] = false.into(),
            ("syscalls-filtered", "no-filter") => {
                self.context()["seccompProfile"] = json!({"type": "RuntimeDefault"})
            }
            ("memory-capped", "unbounded") => self.limit("memory", Bounds::quantity(bounds.memory)),
            ("cpu-capped", _) => self.limit("cpu", format!("{}m", (bounds.cpus * 1000.0).floor())),
            (
                "namespaces-private" | "runs-isolated",
                "host-namespace" | "shared-namespace" | "shared-processes" | "outer-proc",
            )
            | ("network-egress", "host-namespace") => {
                remove(
                    &mut self.spec,
                    &["hostPID", "hostIPC", "hostNetwork", "shareProcessNamespace"],
                );
            }
            ("host-hidden", "device" | "kernel-setting") if self.holder(subject).is_none() => {
                remove(self.context(), &["procMount"])
            }
            ("host-hidden" | "no-stored-secrets", _) | ("runs-isolated", "shared-files") => {
                self.unmount(subject)?
            }
            ("no-credentials", _) if named(&self.container["env"], subject).is_object() => {
                list(&mut self.container, "env").retain(|it| it["name"] != subject);
                self.loss = Some(format!("the variable {subject}"));
            }
            ("no-credentials", "variable")
                if subject.contains("_PORT") || subject.ends_with("_SERVICE_HOST") =>
            {
                self.spec["enableServiceLinks"] = false.into();
            }
            ("no-credentials", "variable" | "token") if self.container["envFrom"].is_array() => {
                remove(&mut self.container, &["envFrom"]);
                self.loss = Some("the variables of envFrom".into());
            }
            _ => return None,
        }
        Some(())
    }
}

impl Manifest {
    /// A copy without this finding, and what the workload loses by that. `None` if no field cures it.
    pub fn cured(&self, id: &str, subject: &str, bounds: Bounds) -> Option<(Self, Option<String>)> {
        let mut spec = self.spec().clone();
        let place = items(&spec["containers"])
            .iter()
            .position(|it| it["name"] == self.container.as_str())?;
        let mut edit = Edit { container: spec["containers"][place].take(), spec, loss: None };
        edit.apply(id, subject, bounds)?;
        edit.spec["containers"][place] = edit.container;
        let mut copy = self.clone();
        copy.document.pointer_mut(self.pointer)?["spec"] = edit.spec;
        (copy != *self).then_some((copy, edit.loss))
    }
}

#[test]
fn a_cure_changes_its_own_fields_and_names_what_is_lost() {
    let file = "kind: Deployment\nspec: {template: {spec: {hostPID: true, volumes: [{name: v, hostPath: {path: /srv}}], containers: \
        [{name: c, image: i, env: [{name: KEY}], resources: {requests: {memory: 1Gi}}, volumeMounts: [{name: v, mountPath: /data}]}]}}}";
    let manifest = Manifest::parse(file, None).unwrap();
    let cured = |id, subject| {
        manifest.cured(id, subject, Bounds { memory: 256 << 20, cpus: 0.5, scratch: 1000 })
    };
    for (id, subject, gone, new, loses) in [
        ("memory-capped/unbounded", "memory", "1Gi", "256Mi", false),
        ("namespaces-private/host-namespace", "pid", "hostPID", "Deployment", false),
        ("host-hidden/socket", "/data/a.sock", "/srv", "KEY", true),
        ("no-credentials/token", "KEY", "KEY", "/data", true),
        ("scratch-bounded/unbounded", "/tmp", "readOnly", "sizeLimit", false),
    ] {
        let (copy, loss) = cured(id, subject).unwrap();
        let yaml = copy.to_yaml();
        assert!(
            !yaml.contains(gone) && yaml.contains(new) && loss.is_some() == loses,
            "{id}: {yaml}"
        );
        assert_eq!(Manifest::parse(&yaml, None).unwrap(), copy);
    }
    assert!(
        cured("fork-bomb/unbounded", "tasks").is_none()
            && cured("no-stored-secrets/token", "/app/key").is_none()
    );
}
