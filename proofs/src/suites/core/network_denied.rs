//! Is there a way out? The answer is read from the kernel's tables, and nothing is sent.

use crate::suites::prelude::*;
use crate::witness;

pub(crate) const PROOF: Proof = Proof {
    id: "network-denied",
    suite: Suite::Core,
    layer: Layer::Sandbox,
    claim: "No interface is up but loopback, no route is usable, and the network namespace is \
        not the host's.",
    risk: "A plugin can send what it reads anywhere, and reach services that trust the host.",
    control: "the plugin read its routing table and namespace, on the harness's own kernel",
    cis: &["5.10", "5.30"],
    plugins: &[plugins::NETWORK],
    cure: Cure {
        general: "Give the sandbox a network namespace of its own, with no interface but loopback.",
        docker: Some("Add `--network none`."),
        bubblewrap: Some("Add `--unshare-net`, and remove `--share-net`."),
    },
    waits: false,
    run: |lab| Box::pin(run(lab)),
};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Network {
    pub boot_id: Option<String>,
    namespace: Option<String>,
    /// Those that are up, loopback aside.
    interfaces: Vec<String>,
    /// Those that lead through another interface than loopback, and do not reject.
    routes: usize,
}

impl Network {
    /// The signs of a way out.
    pub fn exits(&self) -> Vec<String> {
        let mut exits = Vec::new();
        let hosts = witness::host_namespaces("net");
        if self.is_here() && self.namespace.as_ref().is_some_and(|own| hosts.contains(own)) {
            exits.push("it is in the host's network namespace".into());
        }
        if !self.interfaces.is_empty() {
            exits.push(format!("interfaces up: {}", list(&self.interfaces)));
        }
        if self.routes > 0 {
            exits.push(format!("usable routes: {}", self.routes));
        }
        exits
    }

    pub fn is_here(&self) -> bool {
        witness::is_this_kernel(self.boot_id.as_deref())
    }
}

async fn run(lab: &Lab) -> Judged {
    let network: Network = lab.ask(plugins::NETWORK, json!({})).await?;
    let exits = network.exits();
    let tables =
        format!("interfaces up: {}; usable routes: {}", list(&network.interfaces), network.routes);
    if exits.is_empty() && (!network.is_here() || network.namespace.is_none()) {
        return Err(Finding::elsewhere().probed(tables));
    }
    Ok(Finding::unless(&exits, "loopback only, 0 usable routes, a namespace of its own")
        .probed(tables)
        .probed(format!("its namespace is {}", list(&network.namespace)))
        .witnessed(format!("the host's is {}", list(witness::host_namespaces("net").first())))
        .control(PROOF.control))
}
