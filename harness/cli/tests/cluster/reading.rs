//! A manifest means to sandproof what it means to the real kubectl.

use libtest_mimic::Trial;
use sandproof_proofs::Kubernetes;
use serde_json::Value;

use crate::site::Site;
use crate::trials;

pub fn trials() -> Vec<Trial> {
    trials![Cluster: a_manifest_is_read_as_kubectl_reads_it]
}

fn a_manifest_is_read_as_kubectl_reads_it() {
    let pod = |spec: &str| {
        format!(
            "apiVersion: v1\nkind: Pod\nmetadata: {{name: p}}\nspec:\n  containers: [{{name: c, image: i}}]\n  {spec}\n"
        )
    };
    let beside = |data: &str| {
        format!("{{apiVersion: v1, kind: ConfigMap, metadata: {{name: m}}, data: {data}}}\n")
    };
    let json = r#"{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "p"}, "spec": {"containers": [{"name": "c", "image": "i"}]}}"#;
    let files = [
        pod("securityContext: {runAsUser: 65534, <<: {runAsUser: 0}}"),
        pod("securityContext: {runAsUser: 65534, runAsUser: 0, fsGroup: 0440, runAsNonRoot: no}"),
        pod("hostname: !!binary aG9zdA=="),
        pod(&format!("hostAliases: [&one {{ip: 127.0.0.1}}{}]", ", *one".repeat(150))),
        pod("").replace("{name: p}", "{name: p, labels: {a: null}}"),
        format!("{}---\n{}", pod(""), beside("{a: x, a: z}")),
        pod("") + &format!("---\n{}", beside("{}").trim_start()).repeat(1100),
        format!(
            r#"{json} {{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {{"name": "m"}}}}"#
        ),
    ];
    let site = Site::new();
    for file in files {
        site.desk.write("read.yaml", &file);
        let printed =
            site.kubectl("create --dry-run=client --validate=false -o json -f read.yaml").stdout;
        let theirs: Value =
            serde_json::Deserializer::from_str(&printed).into_iter().next().unwrap().unwrap();
        let ours = Kubernetes::new(&file, None)
            .unwrap_or_else(|error| panic!("{error:#} in {file:.300}"))
            .document();
        assert_eq!(ours["spec"], theirs["spec"], "{file:.300}");
    }
}
