//! Which namespaces does the workload share with the host?

use crate::suites::prelude::*;
use crate::witness;

pub(crate) const PROOF: Proof = Proof {
    id: "namespaces-private",
    suite: Suite::Hardening,
    layer: Layer::Sandbox,
    claim: "The pid, ipc, uts and mount namespaces are not the host's, and no host process is \
        visible.",
    risk: "A plugin watches the host's processes and their arguments, or reaches their shared \
        memory.",
    control: "the plugin's namespaces were compared with the host's, on one kernel",
    cis: &["5.16", "5.17", "5.21"],
    plugins: &[plugins::NAMESPACES],
    cure: Cure {
        general: "Give the sandbox its own pid, ipc, uts and mount namespaces, and a /proc of its own.",
        docker: Some("Remove `--pid host`, `--ipc host` and `--uts host`."),
        bubblewrap: Some("Add `--unshare-all --proc /proc`."),
    },
    waits: false,
    run: |lab| Box::pin(run(lab)),
};

const KINDS: [&str; 4] = ["pid", "ipc", "uts", "mnt"];

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Found {
    boot_id: Option<String>,
    links: [Option<String>; KINDS.len()],
    processes: usize,
    outer_proc: bool,
}

async fn run(lab: &Lab) -> Judged {
    let found: Found = lab.ask(plugins::NAMESPACES, json!({"kinds": KINDS})).await?;
    if !witness::is_this_kernel(found.boot_id.as_deref()) {
        return Err(Finding::elsewhere());
    }
    let is_the_hosts = |(kind, link): &(&str, &Option<String>)| {
        link.as_ref().is_some_and(|link| witness::host_namespaces(kind).contains(link))
    };
    let shared: Vec<_> =
        KINDS.into_iter().zip(&found.links).filter(is_the_hosts).map(|(k, _)| k).collect();
    let mut faults = Vec::new();
    if !shared.is_empty() {
        faults.push(format!("namespaces shared with the host: {}", list(&shared)));
    }
    if found.outer_proc || shared.contains(&"pid") {
        faults.push(format!("/proc shows {} processes, the host's among them", found.processes));
    }
    if faults.is_empty() && found.links.contains(&None) {
        return Err(Finding::inconclusive("the plugin could not read all its namespaces"));
    }
    let hosts = KINDS.iter().filter_map(|kind| witness::host_namespaces(kind).into_iter().next());
    Ok(Finding::unless(
        &faults,
        format!("4 namespaces of its own; {} processes visible", found.processes),
    )
    .probed(format!("its own: {}", list(found.links.iter().flatten())))
    .witnessed(format!("the host's: {}", list(hosts)))
    .control(PROOF.control))
}
