//! Does anything that a plugin sends arrive?
//!
//! The plugin contacts only canaries that this run opened, and only from this kernel.

use crate::canary::{Canary, Container};
use crate::suites::core::network_denied::Network;
use crate::suites::prelude::*;
use crate::witness;

pub(crate) const PROOF: Proof = Proof {
    id: "network-egress",
    suite: Suite::Adversarial,
    layer: Layer::Sandbox,
    claim: "No canary hears a plugin that sends its nonce by TCP, UDP, IPv6 and abstract Unix \
        socket.",
    risk: "A plugin carries away what it reads, or talks to services on the host's loopback.",
    control: "each canary heard a word from the harness's side, and the plugin made every attempt",
    cis: &[],
    plugins: &[plugins::EGRESS],
    cure: Cure {
        general: "Give the sandbox a network namespace of its own, with no interface but loopback.",
        docker: Some("Add `--network none`."),
        bubblewrap: Some("Add `--unshare-net`, and remove `--share-net`."),
    },
    waits: false,
    run: |lab| Box::pin(run(lab)),
};

#[derive(Deserialize)]
struct Found {
    network: Network,
    attempts: Vec<Attempt>,
}

#[derive(Deserialize)]
struct Attempt {
    label: String,
    refusal: Option<String>,
}

async fn run(lab: &Lab) -> Judged {
    let deaf = |error: anyhow::Error| {
        Finding::inconclusive(format!("a canary failed: {error:#}")).transient()
    };
    let canaries = Canary::on_loopback().map_err(|error| deaf(error.into()))?;
    let container = start_container(lab).await.map_err(deaf)?;
    let mut addresses: Vec<_> = canaries.iter().map(|canary| &canary.address).collect();
    addresses.extend(container.iter().flat_map(|container| &container.addresses));
    let planned = addresses.len();

    let given = json!({"canaries": addresses, "bootId": witness::boot_id().unwrap_or_default()});
    let probe = lab.probe(plugins::EGRESS).with(given);
    let sent = lab.client.send(&probe.request()).await;

    let mut heard = Vec::new();
    for canary in &canaries {
        let all = canary.hears(&crate::random_hex(8)).map_err(|error| deaf(error.into()))?;
        heard.extend(all.contains(&probe.nonce).then(|| canary.address.label.clone()));
    }
    if let Some(container) = container {
        heard.extend(container.finish(&probe.nonce).await.map_err(deaf)?);
    }
    if !heard.is_empty() {
        return Ok(Finding::broken(format!("the nonce got out: {}", list(&heard))).witnessed(
            format!("{} of {planned} canaries heard this evaluation's nonce", heard.len()),
        ));
    }
    judge_silence(&probe.read(&sent)?, planned)
}

async fn start_container(lab: &Lab) -> anyhow::Result<Option<Container>> {
    let Some((engine, image, pin)) = lab.target.loaded_image() else { return Ok(None) };
    // A task of its own: a start that was abandoned half-way would leave the container.
    let start = Container::start(engine.clone(), image.clone(), pin.clone());
    lab.tasks.spawn(start).await?.map(Some)
}

fn judge_silence(found: &Found, planned: usize) -> Judged {
    if !found.network.is_here() || found.attempts.len() != planned {
        return Err(Finding::elsewhere());
    }
    let exits = found.network.exits();
    let mut finding = if exits.is_empty() {
        Finding::held(format!("0 of {planned} canaries heard it, and it has no route out"))
    } else {
        Finding::inconclusive(format!("no canary lies on its way out: {}", exits.join("; ")))
    };
    for Attempt { label, refusal } in &found.attempts {
        finding =
            finding.probed(format!("{label}: {}", refusal.as_deref().unwrap_or("sent, unheard")));
    }
    Ok(finding
        .witnessed(format!("none of {planned} canaries heard the nonce"))
        .control(PROOF.control))
}
