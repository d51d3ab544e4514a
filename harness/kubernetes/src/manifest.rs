//! The user's file: the one pod that it describes, and the documents beside that.

use anyhow::{Context, bail, ensure};
use sandproof_secrets::{learn_document, mask_json};
use serde_json::{Value, json};

use crate::json::{Labels, has_all, items, labels, list, name, named, text, volume_kind};
use crate::sandbox_template::SandboxTemplate;
use crate::yaml;
use sandproof_protocol::pod::FOLDER;

/// Where each kind of document keeps its pod: a Pod, a CronJob, a workload, agent-sandbox's
/// Sandbox and SandboxTemplate, and a PodTemplate.
const TEMPLATES: [&str; 5] =
    ["", "/spec/jobTemplate/spec/template", "/spec/template", "/spec/podTemplate", "/template"];

/// Kinds of volume that hold no data of another pod's, or that the proofs themselves report.
const FLEETING: [&str; 9] = [
    "emptyDir",
    "configMap",
    "secret",
    "projected",
    "downwardAPI",
    "image",
    "gitRepo",
    "csi",
    "hostPath",
];

/// A pod of which a copy could do harm.
#[derive(Debug, thiserror::Error)]
#[error("a copy of this pod may not be harmless: {0}. If it is, say so with --as-is")]
pub struct Unsafe(String);

/// A file with one pod in it.
#[derive(Clone, Debug, PartialEq)]
pub struct Manifest {
    /// The document that holds the pod, and where.
    pub(crate) document: Value,
    pub(crate) pointer: &'static str,
    /// The container under test.
    pub container: String,
    others: Vec<Value>,
}

/// Whether it can be the name of a namespace or a container.
pub fn is_name(text: &str) -> bool {
    let is_plain = |it: u8| it.is_ascii_lowercase() || it.is_ascii_digit() || it == b'-';
    (1..64).contains(&text.len()) && text.bytes().all(is_plain) && text.trim_matches('-') == text
}

fn template_in(document: &Value) -> Option<&'static str> {
    TEMPLATES.into_iter().find(|at| {
        document.pointer(at).is_some_and(|it| !items(&it["spec"]["containers"]).is_empty())
    })
}

fn title(document: &Value) -> String {
    let name = Some(name(document)).filter(|it| !it.is_empty());
    format!(
        "{}/{}",
        text(&document["kind"]),
        name.unwrap_or(text(&document["metadata"]["generateName"]))
    )
}

impl Manifest {
    /// Reads YAML or JSON. `container` also chooses among several documents that have a pod.
    pub fn parse(file: &str, container: Option<&str>) -> anyhow::Result<Self> {
        let documents = yaml::documents(file)?;
        documents.iter().for_each(learn_document);
        let unlisted = |it: Value| {
            if text(&it["kind"]).ends_with("List") {
                items(&it["items"]).to_vec()
            } else {
                vec![it]
            }
        };
        let (mut pods, others): (Vec<_>, _) =
            documents.into_iter().flat_map(unlisted).partition(|it| template_in(it).is_some());
        ensure!(!pods.is_empty(), "it holds no Pod, and nothing with a pod template");
        let containers = |it: &Value| {
            let pod = it.pointer(template_in(it).unwrap_or_default()).unwrap_or(&Value::Null);
            Vec::from_iter(
                items(&pod["spec"]["containers"]).iter().map(|it| text(&it["name"]).to_owned()),
            )
        };
        let describe = |it: &Value| format!("{} ({})", title(it), containers(it).join(", "));
        let all = Vec::from_iter(pods.iter().map(describe)).join(", ");
        pods.retain(|it| container.is_none_or(|name| containers(it).iter().any(|it| it == name)));
        let document = match pods.len() {
            0 => bail!("it has no container {:?}, only {all}", container.unwrap_or_default()),
            1 => pods.remove(0),
            _ => bail!(
                "it describes more than one pod: {all}. Keep one, or choose by its container with --container"
            ),
        };
        let pointer = template_in(&document).unwrap_or_default();
        let mut manifest =
            Self { container: containers(&document).remove(0), document, pointer, others };
        let usual =
            manifest.metadata()["annotations"]["kubectl.kubernetes.io/default-container"].as_str();
        if let Some(chosen) = container.or(usual) {
            manifest.container = chosen.into();
        }
        manifest.check().with_context(|| manifest.source())?;
        Ok(manifest)
    }

    fn check(&self) -> anyhow::Result<()> {
        let container = named(&self.spec()["containers"], &self.container);
        ensure!(
            is_name(&self.container) && container.is_object(),
            "its container has no proper name"
        );
        ensure!(
            !text(&container["image"]).is_empty(),
            "the container {} has no image",
            self.container
        );
        for (key, value) in self.metadata()["labels"].as_object().into_iter().flatten() {
            ensure!(
                value.is_string() || value.is_null(),
                "the label {key:?} is not text; put its value in quotes"
            );
        }
        let is_ours = |it: &Value| std::path::Path::new(text(&it["mountPath"])).starts_with(FOLDER);
        ensure!(
            !items(&container["volumeMounts"]).iter().any(is_ours),
            "it mounts a volume at /sandproof, where the guest has to go"
        );
        Ok(())
    }

    /// The kind and the name of its document.
    pub fn source(&self) -> String {
        title(&self.document)
    }

    /// The namespace that the file names.
    pub fn namespace(&self) -> Option<&str> {
        self.document["metadata"]["namespace"].as_str().filter(|it| !it.is_empty())
    }

    fn pod(&self) -> &Value {
        self.document.pointer(self.pointer).unwrap_or(&Value::Null)
    }

    pub(crate) fn metadata(&self) -> &Value {
        &self.pod()["metadata"]
    }

    /// The pod's labels, with any that a template's controller adds for its NetworkPolicy.
    pub fn labels(&self) -> Labels {
        let added = SandboxTemplate::of(&self.document).map(|template| template.label());
        labels(&self.metadata()["labels"]).into_iter().chain(added).collect()
    }

    /// The spec, and what else of the document decides how the pod is confined.
    pub fn identity(&self) -> Value {
        let mut spec = self.whole_spec();
        if let Some(template) = SandboxTemplate::of(&self.document) {
            spec["networkPolicy"] = template.network();
        }
        spec
    }

    pub(crate) fn spec(&self) -> &Value {
        &self.pod()["spec"]
    }

    fn claims(&self) -> &[Value] {
        items(&self.document["spec"]["volumeClaimTemplates"])
    }

    /// The pod's spec. Each of a StatefulSet's claim templates is a volume that ends with the pod.
    pub(crate) fn whole_spec(&self) -> Value {
        let mut spec = self.spec().clone();
        if SandboxTemplate::of(&self.document).is_some()
            && spec["automountServiceAccountToken"].is_null()
        {
            spec["automountServiceAccountToken"] = false.into();
        }
        for claim in self.claims() {
            let volume = json!({"name": name(claim), "ephemeral": {"volumeClaimTemplate": {"spec": claim["spec"]}}});
            let volumes = list(&mut spec, "volumes");
            volumes.retain(|it| it["name"] != name(claim));
            volumes.push(volume);
        }
        spec
    }

    /// The document with the pod, with its secrets masked.
    pub fn masked(&self) -> Value {
        let mut document = self.document.clone();
        mask_json(&mut document);
        document
    }

    /// The same as YAML.
    pub fn to_yaml(&self) -> String {
        let document = self.masked();
        serde_saphyr::to_string(&document).unwrap_or_else(|_| document.to_string())
    }

    /// Its other documents of this kind, for this namespace.
    pub(crate) fn others<'a>(
        &'a self,
        kind: &'a str,
        namespace: &'a str,
    ) -> impl Iterator<Item = &'a Value> {
        let is_here =
            move |it: &Value| it["metadata"]["namespace"].as_str().is_none_or(|it| it == namespace);
        self.others.iter().filter(move |it| it["kind"] == kind && is_here(it))
    }

    /// Refuses a pod whose copy would run the user's own programs, write their data or take their traffic.
    pub fn check_harmless(&self, services: &[Value]) -> Result<(), Unsafe> {
        let (spec, mut reasons) = (self.whole_spec(), Vec::new());
        for (key, what) in [("containers", "sidecar"), ("initContainers", "init container")] {
            let names = items(&spec[key]).iter().map(|it| text(&it["name"]));
            reasons.extend(
                names
                    .filter(|it| *it != self.container)
                    .map(|it| format!("its {what} {it} would run")),
            );
        }
        let container = named(&spec["containers"], &self.container);
        for mount in
            items(&container["volumeMounts"]).iter().chain(items(&container["volumeDevices"]))
        {
            let volume = named(&spec["volumes"], text(&mount["name"]));
            let kind = volume_kind(volume);
            if kind == "ephemeral" {
                reasons.push(format!("each copy would claim storage for {}", text(&mount["name"])));
            } else if !FLEETING.contains(&kind)
                && mount["readOnly"] != true
                && volume[kind]["readOnly"] != true
            {
                reasons
                    .push(format!("it can write the persistent volume {}", text(&mount["name"])));
            }
        }
        for service in services {
            let (spec, own) = (&service["spec"], self.labels());
            let is_behind =
                !labels(&spec["selector"]).is_empty() && has_all(&own, &spec["selector"]);
            if is_behind && spec["publishNotReadyAddresses"] == true {
                reasons.push(format!(
                    "the Service {} sends traffic to pods that are not ready",
                    name(service)
                ));
            }
        }
        if reasons.is_empty() { Ok(()) } else { Err(Unsafe(reasons.join("; "))) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SPEC: &str = "{containers: [{name: app, image: i}]}";

    fn parse(file: &str) -> anyhow::Result<Manifest> {
        Manifest::parse(&file.replace("SPEC", SPEC), None)
    }

    #[test]
    fn the_pod_is_found_in_each_kind_of_document() {
        for file in [
            "kind: Pod\nspec: SPEC",
            "# chart\n---\n---\nkind: Service\n---\nkind: Deployment\nspec: {template: {spec: SPEC}}\n---\n",
            "kind: CronJob\nspec: {jobTemplate: {spec: {template: {spec: SPEC}}}}",
            "kind: Sandbox\nspec: {podTemplate: {spec: SPEC}}",
            "kind: List\nitems: [{kind: Pod, spec: SPEC}, 3]",
            r#"{"kind": "Pod", "spec": {"containers": [{"name": "app", "image": "i"}]}}"#,
        ] {
            let spec = parse(file).unwrap().whole_spec();
            assert_eq!(spec, json!({"containers": [{"name": "app", "image": "i"}]}), "{file}");
        }
    }

    #[test]
    fn a_template_has_its_controller_s_defaults_and_is_known_by_its_network_too() {
        let with = |more| {
            parse(&format!("kind: SandboxTemplate\nspec: {{podTemplate: {{spec: SPEC}}{more}}}"))
                .unwrap()
        };
        assert_eq!(with("").whole_spec()["automountServiceAccountToken"], false);
        for other in [", networkPolicy: {}", ", networkPolicyManagement: Unmanaged"] {
            assert_ne!(with("").identity(), with(other).identity());
        }
    }

    #[test]
    fn values_are_read_as_kubectl_reads_them() {
        let spec = parse("spec: {hostPID: yes, mode: 0440, containers: [{name: app, image: i}]}");
        let spec = spec.unwrap().whole_spec();
        assert_eq!((&spec["hostPID"], &spec["mode"]), (&json!(true), &json!(288)));
    }

    #[test]
    fn a_file_without_exactly_one_sound_pod_is_refused_with_the_cause() {
        let bomb = "a: &a [x,x,x,x,x,x,x,x,x]\nb: &b [*a,*a,*a,*a,*a,*a,*a,*a,*a]\nc: &c [*b,*b,*b,*b,*b,*b,*b,*b,*b]\n\
            d: &d [*c,*c,*c,*c,*c,*c,*c,*c,*c]\ne: &e [*d,*d,*d,*d,*d,*d,*d,*d,*d]\nf: &f [*e,*e,*e,*e,*e,*e,*e,*e,*e]\n\
            g: [*f,*f,*f,*f,*f,*f,*f,*f,*f]";
        for (file, cause) in [
            ("", "no Pod"),
            ("kind: Service", "no Pod"),
            ("spec: SPEC\n---\nspec: SPEC", "more than one pod"),
            ("spec: {containers: [{name: app}]}", "no image"),
            ("spec: {containers: [7]}", "no proper name"),
            ("metadata: {labels: {a: 1}}\nspec: SPEC", "in quotes"),
            ("a: 12e03456", "put it in quotes"),
            ("password: hunter2\npassword: [", "line 2"),
            (bomb, "line"),
            (&"[".repeat(100_000), "line"),
        ] {
            let error = format!("{:#}", parse(file).unwrap_err());
            assert!(error.contains(cause) && !error.contains("hunter2"), "{error}");
        }
    }

    #[test]
    fn what_a_copy_could_harm_is_named() {
        let service = |ready| json!({"metadata": {"name": "s"}, "spec": {"selector": {"a": "b"}, "publishNotReadyAddresses": ready}});
        let mounting = |volume, more| {
            format!(
                "spec: {{volumes: [{{name: v, {volume}}}], containers: [{{name: app, image: i, volumeMounts: [{{name: v{more}}}]}}]}}"
            )
        };
        for (file, publishes, harm) in [
            ("metadata: {labels: {a: b}}\nspec: SPEC", false, ""),
            ("metadata: {labels: {a: c}}\nspec: SPEC", true, ""),
            ("metadata: {labels: {a: b}}\nspec: SPEC", true, "Service s"),
            ("spec: {containers: [{name: app, image: i}, {name: log}]}", false, "sidecar log"),
            (
                "spec: {containers: [{name: app, image: i}], initContainers: [{name: m}]}",
                false,
                "init container m",
            ),
            (&mounting("persistentVolumeClaim: {}", ""), false, "persistent volume v"),
            (&mounting("nfs: {}", ", readOnly: true"), false, ""),
            (&mounting("emptyDir: {}", ""), false, ""),
            (&mounting("ephemeral: {}", ", readOnly: true"), false, "claim storage for v"),
        ] {
            let found =
                parse(file).unwrap().check_harmless(&[service(publishes)]).err().map(|it| it.0);
            assert!(
                found.as_ref().map_or(harm.is_empty(), |it| !harm.is_empty() && it.contains(harm)),
                "{file}: {found:?}"
            );
        }
    }
}
