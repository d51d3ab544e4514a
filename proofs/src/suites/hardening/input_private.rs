//! Can another user of the host read a request while it runs?

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::time::{Duration, SystemTime};

use crate::random_hex;
use crate::suites::prelude::*;
use crate::witness::Tracked;
use crate::witness::exposure::Search;

pub(crate) const PROOF: Proof = Proof {
    id: "input-private",
    suite: Suite::Hardening,
    layer: Layer::Executor,
    claim: "During a run, no file or command line that another local user can read holds the \
        request.",
    risk: "Any account on the host reads private repositories' data as it is evaluated.",
    control: "the same search, made while the workload was alive, found a world-readable file that \
        the harness had planted",
    cis: &[],
    plugins: &[plugins::ECHO],
    cure: Cure::general(
        "Send the request on stdin. If it must be a file, keep it in a directory of mode \
        0700.",
    ),
    waits: false,
    run: |lab| Box::pin(run(lab)),
};

async fn run(lab: &Lab) -> Judged {
    let since = SystemTime::now() - Duration::from_secs(2);
    let (secret, sample) = (random_hex(12), random_hex(12));
    let planted = lab.path("control");
    fs::write(&planted, &sample)
        .and_then(|()| fs::set_permissions(&planted, Permissions::from_mode(0o644)))
        .map_err(|error| {
            Finding::inconclusive(format!("cannot plant the control file: {error}"))
        })?;

    // Three copies, one at each alignment, so that one survives base64 in a known form.
    let wait = lab.limits.deadline.mul_f64(0.7).min(Duration::from_secs(4));
    let given = json!({"secret": ([secret.as_str(); 3].join("-")), "lingerMs": wait.as_millis()});
    let probe = lab.probe(plugins::ECHO).with(given);
    let search = async |process: &Tracked| {
        let search = Search::new([secret.clone(), sample], since, &lab.decoys.home, process);
        let found = tokio::task::spawn_blocking(move || search.run()).await.ok()?;
        Some((found, process.is_alive()))
    };
    let (sent, seen) = lab.observe(&probe, search).await;
    probe.ran(&sent)?;
    let (found, in_time) = seen.flatten().ok_or_else(Finding::unseen)?;
    let [leaks, controls] = &found.places;
    if leaks.is_empty() && !in_time {
        return Err(Finding::inconclusive("the run ended before the search did").transient());
    }
    if leaks.is_empty() && controls.is_empty() {
        return Err(Finding::inconclusive("the search missed the file that was planted for it"));
    }
    let searched = format!("{} command lines and {} fresh files", found.commands, found.files);
    let finding = match leaks.is_empty() {
        true => Finding::held(format!("not in any of {searched}")).control(PROOF.control),
        false => Finding::broken(format!("other users can read the request in {}", list(leaks))),
    };
    Ok(finding.witnessed(format!("{searched} that other users can read were searched")))
}
