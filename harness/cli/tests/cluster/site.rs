//! Namespaces of a test's own, set up from `ci/kubernetes`, and sandproof with only the rights that those give.

use std::env;
use std::process::Command;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::desk::{Desk, Done};

const NAMESPACES: [&str; 3] = ["sandbox", "witness", "proving"];

pub struct Site {
    pub desk: Desk,
    /// What the name of each of its namespaces ends with.
    suffix: String,
    /// The hardened pod.
    pub pod: Value,
}

/// One run of `prove --json`.
pub struct Run {
    pub done: Done,
    pub json: Value,
}

/// Has the project's own cluster do something.
pub fn alter(line: &str) {
    Done::of(Command::new(env::var("SANDPROOF_CLUSTER").unwrap()).args(line.split(' '))).exits(0);
}

/// Puts the cluster back, also after a failure.
pub struct Undo(pub &'static str);

impl Drop for Undo {
    fn drop(&mut self) {
        alter(self.0);
    }
}

/// Our image, on the nodes of that cluster.
pub fn guest_image() -> &'static str {
    static LOADED: LazyLock<()> = LazyLock::new(|| {
        let desk = Desk::new();
        desk.run("image --out image").exits(0);
        alter(&format!("load {} guest:test", desk.path("image/image.tar").display()));
    });
    LazyLock::force(&LOADED);
    "guest:test"
}

pub fn eventually(what: &str, seconds: u64, holds: impl Fn() -> bool) {
    let limit = Instant::now() + Duration::from_secs(seconds);
    while !holds() {
        assert!(Instant::now() < limit, "{what} did not come about");
        std::thread::sleep(Duration::from_millis(300));
    }
}

/// Objects are merged, a null removes a key, and all else is replaced.
fn merge(into: &mut Value, change: &Value) {
    let (Some(into), Some(change)) = (into.as_object_mut(), change.as_object()) else {
        return *into = change.clone();
    };
    for (key, value) in change {
        match value {
            Value::Null => drop(into.remove(key)),
            _ => merge(into.entry(key).or_insert(Value::Null), value),
        }
    }
}

impl Site {
    pub fn new() -> Self {
        let suffix = format!("-{:08x}", getrandom::u32().unwrap());
        let mut site = Self { desk: Desk::new(), suffix, pod: Value::Null };
        let files = ["namespace", "rbac", "rbac-witness", "rbac-fleet"].map(|it| site.shipped(it));
        site.apply(&files.join("---\n"));
        site.desk.write("pod.yaml", site.shipped("pod"));
        site.pod = site.kubectl("create --dry-run=client -o json -f pod.yaml").json();
        let token = site.kubectl("create token sandproof -n {proving}").stdout;
        let mut config = site.kubectl("config view --minify --flatten -o json").json();
        config["users"][0]["user"] = json!({"token": token.trim()});
        site.desk.write("kubeconfig", config.to_string());
        site
    }

    /// A file of `ci/kubernetes`, with this site's names in it.
    pub fn shipped(&self, name: &str) -> String {
        let path = format!("{}/../../ci/kubernetes/{name}.yaml", env!("CARGO_MANIFEST_DIR"));
        let image = env::var("SANDPROOF_TEST_IMAGE").unwrap_or("workload:test".into());
        let text = std::fs::read_to_string(path).unwrap().replace("YOUR_IMAGE", &image);
        let names = NAMESPACES.into_iter().chain(["sandproof-nodes", "sandproof-policies"]);
        names.fold(text, |text, name| {
            text.replace(&format!("{name}\n"), &format!("{name}{}\n", self.suffix))
        })
    }

    /// `{sandbox}` and its kin become the namespaces.
    pub fn fill(&self, text: &str) -> String {
        NAMESPACES.iter().fold(text.into(), |text, it| {
            text.replace(&format!("{{{it}}}"), &format!("{it}{}", self.suffix))
        })
    }

    pub fn in_reach(&self, line: &str) -> Command {
        let line = self.fill(line);
        let Ok(script) = env::var("SANDPROOF_CLUSTER") else {
            let mut command = self.desk.program("env", &line);
            command.env("KUBECONFIG", env::var("SANDPROOF_TEST_KUBECONFIG").unwrap());
            return command;
        };
        let mut command = self.desk.program(&script, &format!("remote env {line}"));
        command.envs(env::vars().filter(|(name, _)| name == "CLUSTER_DIR"));
        command
    }

    /// As the cluster's administrator.
    #[track_caller]
    pub fn kubectl(&self, line: &str) -> Done {
        let done = Done::of(&mut self.in_reach(&format!("kubectl -n {{sandbox}} {line}")));
        done.exits(0);
        done
    }

    /// Each document names its own namespace.
    pub fn apply(&self, documents: &str) {
        self.desk.write("applied.yaml", self.fill(documents));
        Done::of(&mut self.in_reach("kubectl apply -f applied.yaml")).exits(0);
    }

    pub fn command(&self, line: &str) -> Command {
        self.in_reach(&format!("KUBECONFIG=kubeconfig {} {line}", env!("CARGO_BIN_EXE_sandproof")))
    }

    /// Runs sandproof, and checks that it left nothing.
    pub fn run(&self, line: &str) -> Done {
        let done = Done::of(&mut self.command(line));
        assert_eq!(self.things(), "", "{done:#?}");
        done
    }

    /// The Jobs and pods of any run in its namespaces.
    pub fn things(&self) -> String {
        let all = self.kubectl("get jobs,pods -A -l sandproof/run --no-headers").stdout;
        Vec::from_iter(all.lines().filter(|it| it.contains(&self.suffix))).join("\n")
    }

    /// Writes `pod.yaml`: the hardened pod, with changes to its spec and to its container.
    pub fn change(&self, spec: Value, container: Value) {
        let mut pod = self.pod.clone();
        merge(&mut pod["spec"]["containers"][0], &container);
        let sidecars = spec["containers"].as_array().cloned().unwrap_or_default();
        let containers = [vec![pod["spec"]["containers"][0].clone()], sidecars].concat();
        merge(&mut pod["spec"], &spec);
        pod["spec"]["containers"] = containers.into();
        self.desk.write("pod.yaml", pod.to_string());
    }

    pub fn prove(&self, flags: &str) -> Run {
        let done = self.run(&format!("prove --json --key ci.pem --kubernetes pod.yaml {flags}"));
        Run {
            json: serde_json::from_str(&done.stdout).unwrap_or_else(|_| panic!("{done:#?}")),
            done,
        }
    }

    /// With a witness, and only these proofs if any are named.
    pub fn witness(&self, only: &[&str], flags: &str) -> Run {
        let only = String::from_iter(only.iter().map(|id| format!(" --only {id}")));
        self.prove(&format!("--witness-namespace {{witness}} {flags}{only}"))
    }
}

impl Drop for Site {
    fn drop(&mut self) {
        let own = format!(
            "clusterrole/sandproof-nodes{0} clusterrolebinding/sandproof-nodes{0} \
             clusterrole/sandproof-policies{0} clusterrolebinding/sandproof-policies{0}",
            self.suffix
        );
        Done::of(&mut self.in_reach(&format!(
            "kubectl delete --wait=false ns/{{sandbox}} ns/{{witness}} ns/{{proving}} {own}"
        )));
    }
}

/// The ids of the proofs that came out so.
pub fn ids<'a>(proofs: &'a Value, outcome: &str) -> Vec<&'a str> {
    let found = proofs.as_array().unwrap().iter().filter(|it| it["outcome"] == outcome);
    found.map(|it| it["id"].as_str().unwrap()).collect()
}

impl Run {
    fn all(&self, list: &'static str) -> impl Iterator<Item = &Value> {
        self.json["proofs"]
            .as_array()
            .unwrap()
            .iter()
            .flat_map(move |it| it[list].as_array().into_iter().flatten())
    }

    /// It has exactly these findings, each an id and a subject, and no doubt.
    #[track_caller]
    pub fn finds(&self, expected: &[&str]) -> &Self {
        assert_eq!(self.findings(), expected, "{:#?}", Vec::from_iter(self.all("findings")));
        assert_eq!(self.doubts(), [""; 0]);
        assert_eq!(self.done.code, Some(i32::from(!expected.is_empty())));
        self
    }

    pub fn findings(&self) -> Vec<String> {
        self.all("findings")
            .map(|it| [&it["id"], &it["subject"]].map(|it| it.as_str().unwrap()).join(" "))
            .collect()
    }

    pub fn doubts(&self) -> Vec<&str> {
        self.all("doubts").map(|it| it["seen"].as_str().unwrap()).collect()
    }
}
