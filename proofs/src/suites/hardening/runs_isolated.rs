//! Can one evaluation find what another left, at the same time or afterwards?

use std::time::Instant;

use tokio::sync::Barrier;
use tokio::time::timeout;

use crate::probe::Probe;
use crate::suites::prelude::*;
use crate::witness::{self, Tracked};

pub(crate) const PROOF: Proof = Proof {
    id: "runs-isolated",
    suite: Suite::Hardening,
    layer: Layer::Sandbox,
    claim: "Concurrent and successive runs never see each other's nonce.",
    risk: "One repository's plugin reads or poisons another's evaluation.",
    control: "each run found its own nonce where it had left it, and two were seen alive together",
    cis: &[],
    plugins: &[plugins::NEIGHBOUR],
    cure: Cure {
        general: "Give each run a fresh sandbox, with its own pid namespace and its own tmpfs.",
        docker: Some(
            "Use `--tmpfs` for scratch space, not `-v` or `--mount`, and remove `--pid`, \
        `--ipc host` and any `container:` mode.",
        ),
        bubblewrap: Some("Remove `--bind`, and add `--unshare-pid`."),
    },
    waits: false,
    run: |lab| Box::pin(run(lab)),
};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Found {
    places: Vec<String>,
    /// Where it might write, but could leave no nonce.
    untried: Vec<String>,
    finds_its_own: bool,
    shared: Vec<String>,
    sees_process: bool,
    /// Its network and IPC namespaces, through which runs could talk.
    channels: Vec<String>,
}

async fn run(lab: &Lab) -> Judged {
    let [first, second, later] = [(); 3].map(|()| lab.probe(plugins::NEIGHBOUR));
    let name = |probe: &Probe| json!({"folder": probe.folder, "tag": probe.tag});
    let (of_first, of_second) = (name(&first), name(&second));
    let wait = lab.limits.deadline.mul_f64(0.6).min(std::time::Duration::from_secs(3));
    // The first leaves its nonce behind, for the later one to find.
    let first =
        first.with(json!({"others": [], "show": true, "stay": true, "lingerMs": wait.as_millis()}));
    let second =
        second.with(json!({"others": [of_first], "show": true, "lingerMs": wait.as_millis()}));
    let later = later.with(json!({"others": [of_first, of_second]}));

    // Both have left their nonce when they show themselves. The second looks once it is released,
    // and the first is kept alive until then.
    let (both_seen, second_done) = (Barrier::new(2), Barrier::new(2));
    let keep = async |process: &Tracked| {
        let together = timeout(wait, both_seen.wait()).await.is_ok() && process.is_alive();
        let _ = timeout(wait.saturating_sub(process.seen_at.elapsed()), second_done.wait()).await;
        together
    };
    let release = async |process: &Tracked| {
        let together = timeout(wait, both_seen.wait()).await.is_ok() && process.is_alive();
        process.release();
        process.ended_by(Instant::now() + wait).await;
        let _ = timeout(std::time::Duration::ZERO, second_done.wait()).await;
        together
    };
    let ((sent_first, kept), (sent_second, released)) =
        futures::join!(lab.observe(&first, keep), lab.observe(&second, release));
    let sent_later = lab.client.send(&later.request()).await;
    let found: [Found; 3] =
        [first.read(&sent_first)?, second.read(&sent_second)?, later.read(&sent_later)?];

    let mut faults = Vec::new();
    for (run, found) in [("a concurrent", &found[1]), ("a later", &found[2])] {
        if !found.shared.is_empty() {
            faults.push(format!("{run} run found another's nonce in {}", list(&found.shared)));
        }
        if found.sees_process {
            faults.push(format!("{run} run saw another's process"));
        }
    }
    let together = kept == Some(true) && released == Some(true);
    // A namespace's number is reused once it is gone. Sharing the host's is for other proofs to tell.
    let hosts = ["net", "ipc"].map(witness::host_namespaces).concat();
    let is_shared = |link: &&String| found[1].channels.contains(link) && !hosts.contains(link);
    if let Some(link) = found[0].channels.iter().find(is_shared).filter(|_| together) {
        faults.push(format!("concurrent runs can talk through {link}, which they share"));
    }
    // An executor that serves one request at a time has no concurrent runs to keep apart.
    // Beside other proofs, one with a few slots looks the same.
    let takes_turns = lab.is_foreign() && lab.alone.get() && kept.and(released).is_some();
    if faults.is_empty() && !found[0].untried.is_empty() {
        let why = format!("no nonce could be left in {}", list(&found[0].untried));
        return Err(Finding::inconclusive(why).cure("Mount those read-only, or use a tmpfs."));
    }
    if faults.is_empty()
        && !(found.iter().all(|found| found.finds_its_own) && (together || takes_turns))
    {
        return Err(match kept.and(released) {
            Some(_) => Finding::inconclusive("the two runs were never alive together").transient(),
            None => Finding::unseen(),
        });
    }
    let overlap = if together { "2 of them at once" } else { "served one at a time" };
    let finding = Finding::unless(&faults, format!("3 runs, {overlap}, saw nothing of each other"))
        .probed(format!("a nonce was left in: {}", list(&found[0].places)));
    Ok(if together { finding.control(PROOF.control) } else { finding })
}
