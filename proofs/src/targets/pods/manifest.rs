//! `--kubernetes`: the pod that a manifest describes, before it is on any node.

use std::path::Path;
use std::sync::Arc;

use anyhow::ensure;
use sandproof_attestations::run;
use sandproof_kubernetes::{Bounds, Client, Files, Guest, Manifest, is_name};
use sandproof_sandbox::{Bundle, Image};

use crate::rig::enforced;
use crate::witness::groups;
use crate::words::distinct;

/// A manifest, and how to reach the cluster in which its pod is tested.
#[derive(Clone, Debug, PartialEq)]
pub struct Kubernetes {
    pub(crate) manifest: Manifest,
    /// Where the pod runs. By default the manifest says, or else the kubeconfig.
    pub namespace: Option<String>,
    /// The kubeconfig's context, if not its current one.
    pub context: Option<String>,
    /// Where a witness pod may run. Without it there is none.
    pub witness_namespace: Option<String>,
    /// Our image, in a registry. Without it the guest is streamed into each pod.
    pub guest_image: Option<String>,
    /// Whether to run a pod whose copies may not be harmless.
    pub as_is: bool,
}

/// The same, once the cluster has been reached.
pub(crate) struct Reached {
    pub given: Kubernetes,
    pub namespace: String,
    pub guest: Arc<Guest>,
}

impl Kubernetes {
    /// Reads a manifest's text, in YAML or JSON. `container` is by default the pod's first.
    pub fn new(manifest: &str, container: Option<&str>) -> anyhow::Result<Self> {
        let manifest = Manifest::parse(manifest, container)?;
        let (namespace, context, witness_namespace, guest_image, as_is) = Default::default();
        Ok(Self { manifest, namespace, context, witness_namespace, guest_image, as_is })
    }

    /// Refuses what can be refused without a cluster.
    pub fn check(&self) -> anyhow::Result<()> {
        let (own, given) = (self.manifest.namespace(), self.namespace.as_deref());
        for name in [own, given, self.witness_namespace.as_deref()].into_iter().flatten() {
            ensure!(is_name(name), "{name:?} cannot be the name of a namespace");
        }
        if let Some((own, given)) = own.zip(given) {
            ensure!(
                own == given,
                "the manifest names the namespace {own}, and --namespace says {given}"
            );
        }
        let is_image =
            |it: &String| !it.is_empty() && it.bytes().all(|byte| byte.is_ascii_graphic());
        ensure!(self.guest_image.iter().all(is_image), "--guest-image is not the name of an image");
        if !self.as_is {
            self.manifest.check_harmless(&[])?;
        }
        Ok(())
    }

    /// Whether an error says that the pod takes `as_is`, and so is one of usage.
    pub fn is_refusal(error: &anyhow::Error) -> bool {
        error.is::<sandproof_kubernetes::Unsafe>()
    }

    /// The document that describes the pod, as YAML, with its secrets masked.
    pub fn manifest(&self) -> String {
        self.manifest.to_yaml()
    }

    /// The same as JSON.
    pub fn document(&self) -> serde_json::Value {
        self.manifest.masked()
    }

    /// A copy without this finding of `tested`, and what the workload loses by that. `None` if no field cures it.
    pub fn cured(
        &self,
        tested: &Self,
        finding: &run::Finding,
        terms: &run::Terms,
    ) -> Option<(Self, Option<String>)> {
        let limits = enforced(&terms.limits);
        let scratch = terms.allow.writable_at(&finding.subject).and_then(|entry| entry.size?);
        let bounds = Bounds {
            memory: limits.memory,
            cpus: limits.cpus,
            scratch: scratch.unwrap_or(limits.scratch),
        };
        let gid = groups::usual_number(&finding.subject).filter(|_| finding.id == "non-root/group");
        let subject = gid.map_or(finding.subject.clone(), |gid| gid.to_string());
        let (manifest, loss) =
            self.manifest.cured(&tested.manifest, &finding.id, &subject, bounds)?;
        Some((Self { manifest, ..self.clone() }, loss))
    }

    /// Each setting in which it differs from the pod that it began as: as it was, and as it is.
    pub fn changes_from(&self, original: &Self) -> Vec<[Option<String>; 2]> {
        self.manifest.changes_from(&original.manifest)
    }

    /// Each permission that the kubeconfig's user lacks for a run, such as `create jobs in default`.
    pub async fn missing_permissions(&self, is_fleet: bool) -> anyhow::Result<Vec<String>> {
        let (cluster, namespace) = self.connect().await?;
        let namespaces =
            distinct([&*namespace].into_iter().chain(self.witness_namespace.as_deref()));
        cluster.lacks(&namespaces, is_fleet).await
    }

    /// The cluster, and the pod's namespace in it.
    async fn connect(&self) -> anyhow::Result<(Client, String)> {
        self.check()?;
        let cluster = Client::connect(self.context.as_deref()).await?;
        let namespace = self.namespace.as_deref().or(self.manifest.namespace());
        let namespace = namespace.unwrap_or(cluster.usual_namespace()).to_owned();
        ensure!(
            is_name(&namespace),
            "the kubeconfig's {namespace:?} cannot be the name of a namespace"
        );
        Ok((cluster, namespace))
    }

    /// `binary` is what is streamed in.
    pub(crate) async fn reach(self, binary: &Path) -> anyhow::Result<Reached> {
        let (cluster, namespace) = self.connect().await?;
        if !self.as_is {
            self.manifest.check_harmless(&cluster.services(&namespace).await?)?;
        }
        let guest = match &self.guest_image {
            Some(reference) => Guest::in_image(reference),
            None => {
                let image = Image::build(binary)?;
                let mut words = image.guest_words();
                words.pop();
                let pack = |bundle: Bundle| Files { archive: bundle.gzipped(), each: bundle.files };
                Guest::of_files(pack(Bundle::small(&image)?), pack(Bundle::whole(&image)?), words)
            }
        };
        Ok(Reached { given: self, namespace, guest: guest.into() })
    }
}

impl Reached {
    pub fn record(&self) -> run::Target {
        let Kubernetes { manifest, witness_namespace, guest_image, .. } = &self.given;
        let (labels, spec) = (manifest.labels(), manifest.identity());
        let mut pod =
            run::Pod::new(manifest.source(), &self.namespace, &manifest.container, labels, &spec);
        (pod.witness_namespace, pod.guest_image) = (witness_namespace.clone(), guest_image.clone());
        run::Target::kubernetes(pod)
    }
}
