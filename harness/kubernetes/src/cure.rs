//! The edit of a manifest that cures one finding.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use serde_json::{Value, json};

use crate::json::{items, list, named, remove, table, text, volume_kind};
use crate::manifest::Manifest;
use crate::template::NOBODY;

const TOKEN: &str = "secrets/kubernetes.io/serviceaccount";
const CPU_REQUEST: &str = "50m";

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

/// The amount of a quantity such as `1Gi` or `500m`.
fn amount(quantity: &Value) -> Option<f64> {
    let units = [
        ("Ki", 1024f64),
        ("Mi", 1024f64.powi(2)),
        ("Gi", 1024f64.powi(3)),
        ("Ti", 1024f64.powi(4)),
        ("m", 1e-3),
        ("k", 1e3),
        ("M", 1e6),
        ("G", 1e9),
        ("T", 1e12),
        ("", 1.0),
    ];
    let in_unit = |(unit, size): (&str, f64)| {
        Some(text(quantity).strip_suffix(unit)?.parse::<f64>().ok()? * size)
    };
    quantity.as_f64().or_else(|| units.into_iter().find_map(in_unit))
}

/// Sets a quantity, unless it is lower already.
fn lower(quantity: &mut Value, most: Value) {
    if !amount(quantity).zip(amount(&most)).is_some_and(|(old, most)| 0.0 < old && old <= most) {
        *quantity = most;
    }
}

/// The parts of a pod that a cure changes. It changes only what is at fault, and loosens nothing.
struct Edit<'a> {
    spec: Value,
    container: Value,
    /// The container in which the fault was found. Other cures may have been applied since.
    tested: &'a Value,
    /// What the workload no longer has.
    loss: Option<String>,
}

impl Edit<'_> {
    fn context(&mut self) -> &mut Value {
        table(&mut self.container, "securityContext")
    }

    /// For the settings that `privileged` overrides.
    fn unprivileged(&mut self) -> &mut Value {
        remove(self.context(), &["privileged"]);
        self.context()
    }

    fn limit(&mut self, resource: &str, most: Value) {
        let resources = table(&mut self.container, "resources");
        // With a limit and no request, each pod would reserve all of the limit, and a small node would take few.
        if resource == "cpu"
            && ["limits", "requests"].iter().all(|kind| resources[kind]["cpu"].is_null())
        {
            table(resources, "requests")["cpu"] = CPU_REQUEST.into();
        }
        lower(&mut table(resources, "limits")[resource], most.clone());
        // No request may be above its limit.
        if let Some(request) = resources
            .pointer_mut(&format!("/requests/{resource}"))
            .filter(|request| amount(request) > amount(&most))
        {
            *request = most;
        }
    }

    /// The innermost mount that held a path.
    fn holder(&self, path: &str) -> Option<Value> {
        let mounts = items(&self.tested["volumeMounts"]).iter();
        let above = mounts.filter(|it| Path::new(path).starts_with(text(&it["mountPath"])));
        above.max_by_key(|it| text(&it["mountPath"]).len()).cloned()
    }

    /// That mount, if it is still there.
    fn still_mounted(&mut self, held: &Value) -> Option<&mut Value> {
        let is_it =
            |mount: &&mut Value| ["name", "mountPath"].iter().all(|key| mount[key] == held[key]);
        list(&mut self.container, "volumeMounts").iter_mut().find(is_it)
    }

    /// Adds an `emptyDir`, and gives its name.
    fn add_volume(&mut self, stem: &str, empty_dir: Value) -> String {
        let is_free = |name: &String| named(&self.spec["volumes"], name).is_null();
        let name = (1..).map(|number| format!("{stem}-{number}")).find(is_free).unwrap_or_default();
        list(&mut self.spec, "volumes").push(json!({"name": name, "emptyDir": empty_dir}));
        name
    }

    fn unmount(&mut self, path: &str, is_socket: bool) -> Option<()> {
        if path.contains(TOKEN) && self.holder(path).is_none() {
            self.spec["automountServiceAccountToken"] = false.into();
            self.loss = Some("the service account's token".into());
            return Some(());
        } else if path == "/dev/shm" && self.holder(path).is_none() {
            remove(&mut self.spec, &["hostIPC"]);
            return Some(());
        }
        let held = self.holder(path)?;
        let (name, point) = (text(&held["name"]), text(&held["mountPath"]));
        self.still_mounted(&held)?;
        if path.contains(TOKEN) {
            // The kubelet would mount its own in that place.
            self.spec["automountServiceAccountToken"] = false.into();
        }
        // The volume may hide something of the image, so an empty one takes its place.
        let is_the_kernels =
            ["/dev", "/proc", "/sys"].iter().any(|top| Path::new(point).starts_with(top));
        if is_the_kernels || is_socket && point == path {
            list(&mut self.container, "volumeMounts").retain(|mount| mount["mountPath"] != point);
        } else {
            let empty = self.add_volume("empty", json!({}));
            *self.still_mounted(&held)? =
                json!({"name": empty, "mountPath": point, "readOnly": true});
        }
        let is_used = |it: &Value| items(&it["volumeMounts"]).iter().any(|it| it["name"] == name);
        let others =
            ["containers", "initContainers"].into_iter().flat_map(|key| items(&self.spec[key]));
        if !others.chain([&self.container]).any(is_used) {
            list(&mut self.spec, "volumes").retain(|it| it["name"] != name);
        }
        self.loss = Some(format!("the volume {name} at {point}"));
        Some(())
    }

    fn bound(&mut self, path: &str, bytes: u64) -> Option<()> {
        let most = json!(Bounds::quantity(bytes));
        let Some(held) = self.holder(path) else {
            let name = self.add_volume("scratch", json!({"medium": "Memory", "sizeLimit": most}));
            list(&mut self.container, "volumeMounts")
                .push(json!({"name": name, "mountPath": path}));
            return Some(());
        };
        let volume =
            list(&mut self.spec, "volumes").iter_mut().find(|it| it["name"] == held["name"])?;
        let settings = (volume_kind(volume) == "emptyDir").then(|| table(volume, "emptyDir"))?;
        settings["medium"] = "Memory".into();
        lower(&mut settings["sizeLimit"], most);
        Some(())
    }

    /// Takes one group from the pod, wherever that has it.
    fn drop_group(&mut self, gid: u64) {
        let inherited = &self.spec["securityContext"]["runAsGroup"];
        if self.container["securityContext"].get("runAsGroup").unwrap_or(inherited) == gid {
            self.context()["runAsGroup"] = NOBODY.into();
        }
        let Some(context) = self.spec.get_mut("securityContext") else { return };
        if context["fsGroup"] == gid {
            context["fsGroup"] = NOBODY.into();
        }
        if let Some(groups) = context.get_mut("supplementalGroups").and_then(Value::as_array_mut) {
            groups.retain(|group| group != gid);
        }
    }

    /// A profile of the pod's own may refuse what the runtime's allows, so it stays.
    fn filter_calls(&mut self) {
        let is_own =
            |holder: &Value| holder["securityContext"]["seccompProfile"]["type"] == "Localhost";
        let (has_own, pod_has_own) = (is_own(&self.container), is_own(&self.spec));
        let context = self.unprivileged();
        if pod_has_own && !has_own {
            remove(context, &["seccompProfile"]);
        } else if !has_own {
            context["seccompProfile"] = json!({"type": "RuntimeDefault"});
        }
    }

    fn apply(&mut self, id: &str, subject: &str, bounds: Bounds) -> Option<()> {
        match id.split_once('/')? {
            ("rootfs-read-only", "writable") => {
                self.context()["readOnlyRootFilesystem"] = true.into()
            }
            ("scratch-bounded", "unbounded" | "shm") => self.bound(subject, bounds.scratch)?,
            ("scratch-bounded", "writable" | "owned") => match self.holder(subject) {
                Some(held) => {
                    self.still_mounted(&held)?["readOnly"] = true.into();
                    self.loss = Some(format!("writing in {}", text(&held["mountPath"])));
                }
                // Root owns /dev.
                None if Path::new(subject).starts_with("/dev") => {
                    self.apply("non-root/root-inside", "uid", bounds)?
                }
                None => self.context()["readOnlyRootFilesystem"] = true.into(),
            },
            ("non-root", "group") => self.drop_group(subject.parse().ok()?),
            ("non-root", _) if subject == "group" => self.drop_group(0),
            ("non-root", _) if subject == "gid" => self.context()["runAsGroup"] = NOBODY.into(),
            ("non-root", _) => {
                self.context()["runAsNonRoot"] = true.into();
                self.context()["runAsUser"] = NOBODY.into();
            }
            ("no-capabilities", _) => {
                self.unprivileged()["capabilities"] = json!({"drop": ["ALL"]})
            }
            ("no-new-privileges", _) => {
                self.unprivileged()["allowPrivilegeEscalation"] = false.into()
            }
            ("syscalls-filtered", "no-filter") => self.filter_calls(),
            ("memory-capped", "unbounded") => {
                self.limit("memory", Bounds::quantity(bounds.memory).into())
            }
            ("cpu-capped", _) => {
                self.limit("cpu", format!("{}m", (bounds.cpus * 1000.0).floor()).into())
            }
            ("network-egress", "host-namespace") => remove(&mut self.spec, &["hostNetwork"]),
            (
                "namespaces-private" | "runs-isolated",
                "host-namespace" | "shared-namespace" | "shared-processes" | "outer-proc",
            ) => {
                let fields: &[_] = match subject {
                    "pid" | "/proc" => &["hostPID", "shareProcessNamespace"],
                    "ipc" => &["hostIPC"],
                    "net" | "uts" => &["hostNetwork"],
                    _ => return None,
                };
                remove(&mut self.spec, fields);
            }
            ("host-hidden", "device" | "kernel-setting") if self.holder(subject).is_none() => {
                remove(self.unprivileged(), &["procMount"])
            }
            ("host-hidden" | "no-stored-secrets", _) | ("runs-isolated", "shared-files") => {
                self.unmount(subject, id == "host-hidden/socket")?
            }
            ("no-credentials", _) if named(&self.tested["env"], subject).is_object() => {
                list(&mut self.container, "env").retain(|it| it["name"] != subject);
                self.loss = Some(format!("the variable {subject}"));
            }
            ("no-credentials", "variable")
                if subject.contains("_PORT") || subject.ends_with("_SERVICE_HOST") =>
            {
                self.spec["enableServiceLinks"] = false.into();
            }
            ("no-credentials", "variable" | "token") if self.tested["envFrom"].is_array() => {
                remove(&mut self.container, &["envFrom"]);
                self.loss = Some("the variables of envFrom".into());
            }
            _ => return None,
        }
        Some(())
    }
}

/// Each setting by its path, in which an item of a list goes by its mount path or its name.
fn settings(value: &Value, path: &str, all: &mut BTreeMap<String, String>) {
    let key =
        |item: &Value| item.get("mountPath").or(item.get("name"))?.as_str().map(str::to_owned);
    match value {
        Value::Object(fields) if !fields.is_empty() => {
            fields.iter().for_each(|(key, value)| settings(value, &format!("{path}.{key}"), all));
        }
        Value::Array(list) if list.iter().all(|item| key(item).is_some()) => {
            list.iter().for_each(|item| {
                settings(item, &format!("{path}[{}]", key(item).unwrap_or_default()), all)
            });
        }
        // A variable's value may be a secret, whatever it looks like.
        _ if path.ends_with("].value") => {}
        _ => drop(all.insert(path.into(), format!("{path}: {value}"))),
    }
}

impl Manifest {
    /// A copy without this finding of `tested`, and what the workload loses by that. `None` if no
    /// field cures it. A group is named by its number.
    pub fn cured(
        &self,
        tested: &Self,
        id: &str,
        subject: &str,
        bounds: Bounds,
    ) -> Option<(Self, Option<String>)> {
        let mut spec = self.spec().clone();
        let place = items(&spec["containers"])
            .iter()
            .position(|it| it["name"] == self.container.as_str())?;
        let tested = named(&tested.spec()["containers"], &self.container);
        let mut edit =
            Edit { container: spec["containers"][place].take(), spec, tested, loss: None };
        edit.apply(id, subject, bounds)?;
        edit.spec["containers"][place] = edit.container;
        let mut copy = self.clone();
        copy.document.pointer_mut(self.pointer)?["spec"] = edit.spec;
        (copy != *self).then_some((copy, edit.loss))
    }

    /// Each setting in which it differs from the pod that it began as: as it was, and as it is.
    pub fn changes_from(&self, original: &Self) -> Vec<[Option<String>; 2]> {
        let [old, new] = [original, self].map(|manifest| {
            let mut all = BTreeMap::new();
            settings(manifest.spec(), "spec", &mut all);
            all
        });
        let paths = BTreeSet::from_iter(old.keys().chain(new.keys()));
        let pairs = paths.into_iter().map(|path| [old.get(path).cloned(), new.get(path).cloned()]);
        pairs.filter(|[old, new]| old != new).collect()
    }
}

#[test]
fn a_cure_keeps_what_is_tighter_or_not_at_fault() {
    let file = "spec: {hostIPC: true, hostPID: true, securityContext: {runAsUser: 1000, supplementalGroups: [6, 2000], \
        seccompProfile: {type: Localhost, localhostProfile: a}}, volumes: [{name: t, emptyDir: {sizeLimit: 1Mi}}, \
        {name: v, hostPath: {path: /a}}, {name: w, hostPath: {path: /b}}], containers: [{name: c, image: i, \
        securityContext: {privileged: true}, resources: {requests: {memory: 64Mi}}, volumeMounts: [{name: t, mountPath: /tmp}, \
        {name: v, mountPath: /app}, {name: w, mountPath: /app/keys}]}]}";
    let tested = Manifest::parse(file, None).unwrap();
    let bounds = Bounds { memory: 256 << 20, cpus: 0.5, scratch: 8 << 20 };
    for (id, subject, changed) in [
        ("non-root/root-inside", "gid", &["runAsGroup: 65534"][..]),
        ("non-root/group", "6", &["supplementalGroups: [2000]"]),
        ("namespaces-private/host-namespace", "ipc", &["hostIPC: true"]),
        ("syscalls-filtered/no-filter", "seccomp", &["securityContext: {}", "privileged: true"]),
        ("scratch-bounded/unbounded", "/tmp", &["medium: \"Memory\""]),
        ("memory-capped/unbounded", "memory", &["limits.memory: \"256Mi\""]),
        (
            "host-hidden/mount",
            "/app/keys",
            &["empty-1\"", "readOnly: true", "emptyDir: {}", "empty-1\"", "/b\"", "w\""],
        ),
    ] {
        let (once, _) = tested.cured(&tested, id, subject, bounds).unwrap();
        assert!(once.cured(&tested, id, subject, bounds).is_none(), "{id}");
        let changes = Vec::from_iter(
            once.changes_from(&tested).into_iter().filter_map(|[old, new]| new.or(old)),
        );
        let fits = changes.len() == changed.len()
            && changes.iter().zip(changed).all(|(all, end)| all.ends_with(end));
        assert!(fits, "{id}: {changes:#?}");
    }
}

#[test]
fn a_cure_changes_its_own_fields_and_names_what_is_lost() {
    let file = "kind: Deployment\nspec: {template: {spec: {hostPID: true, volumes: [{name: v, hostPath: {path: /srv}}], containers: \
        [{name: c, image: i, env: [{name: KEY}], resources: {requests: {memory: 1Gi}}, volumeMounts: [{name: v, mountPath: /data}]}]}}}";
    let manifest = Manifest::parse(file, None).unwrap();
    let cured = |id, subject| {
        manifest.cured(
            &manifest,
            id,
            subject,
            Bounds { memory: 256 << 20, cpus: 0.5, scratch: 1000 },
        )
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
