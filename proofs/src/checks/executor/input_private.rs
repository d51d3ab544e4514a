//! Can another user of the host read a request while it runs?

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::time::{Duration, SystemTime};

use crate::checks::prelude::*;
use crate::weakening::Flaw;
use crate::witness::exposure::{Found, Search};
use crate::words::random_hex;

pub(crate) const PROOF: Proof = Proof {
    id: "input-private",
    suite: Suite::Hardening,
    layer: Layer::Executor,
    claim: "During and after a run, no file or command line that another local user can read holds the \
        request.",
    risk: "Any account on the host reads private repositories' data as it is evaluated.",
    controls: &[PLANTED],
    cis: &[],
    plugins: &[plugins::ECHO],
    faults: &[READABLE],
    weakenings: WEAKENINGS,
    needs: &[],
    level: Witnessed,
    waits: false,
    steps: steps!(gather, judge),
};

const PLANTED: Control = Control::new(
    "the same search, made while the workload was alive, found a world-readable file that the harness had planted",
);

const WEAKENINGS: &[Weakening] = &[weakening(
    "input-world-readable",
    "keeps each request in a file of mode 0644",
    How::Executor(Flaw::ExposesInput),
)];

const READABLE: Fault = Fault::new(
    "readable",
    Medium,
    "Send the request on stdin. If it must be a file, keep it in a directory of mode 0700.",
);

#[derive(Serialize, Deserialize)]
struct Facts {
    ran: Known,
    /// Where the request and the planted word are, and whether the workload outlived the search.
    search: Seen<(Found, bool)>,
    /// The same in all of the host's files afterwards, if the executor is not one that sandproof started.
    afterwards: Option<Seen<Found>>,
}

async fn gather(rig: &Rig<'_>) -> Facts {
    let since = SystemTime::now() - Duration::from_secs(2);
    let (secret, sample, planted) = (random_hex(12), random_hex(12), rig.path("control"));
    // If this fails, so does the control.
    let _ = fs::write(&planted, &sample)
        .and_then(|()| fs::set_permissions(&planted, Permissions::from_mode(0o644)));

    // Three copies, one at each alignment, so that one survives base64 in a known form.
    let wait = rig.deadline().mul_f64(0.7).min(Duration::from_secs(4));
    let given = json!({"secret": ([secret.as_str(); 3].join("-")), "lingerMs": wait.as_millis()});
    let probe = rig.probe(plugins::ECHO).with(given);
    let mut quick = Seen::Missed;
    let search = async |process: &Tracked| {
        let search = Search::new([secret.clone(), sample], since, &rig.decoys.home, process);
        quick = search.clone();
        let found = tokio::task::spawn_blocking(move || search.map(Search::run)).await;
        Seen::of("the host's files", found).flatten().map(|found| (found, process.is_alive()))
    };
    let (sent, search) = rig.observe(&probe, search).await;
    let afterwards = if rig.has(Need::Launcher) {
        None
    } else {
        let found = tokio::task::spawn_blocking(move || {
            quick.and_then(Search::everywhere).map(Search::run)
        })
        .await;
        Some(Seen::of("the host's files", found).flatten())
    };
    Facts { ran: probe.ran(&sent), search: search.flatten(), afterwards }
}

fn judge(facts: &Facts, _: &Expected, verdict: &mut Verdict) {
    verdict.known(&facts.ran);
    let Some((found, in_time)) = verdict.known(&facts.search) else { return };
    let [leaks, controls] = &found.places;
    let afterwards = facts.afterwards.as_ref().and_then(|seen| verdict.known(seen));
    for place in leaks.iter().chain(afterwards.iter().flat_map(|found| &found.places[0])) {
        verdict.find(
            READABLE,
            place.region(),
            format!("other users can read the request in {place}"),
        );
    }
    if !in_time {
        verdict.doubt(Doubt::new("the run ended before the search did").transient());
    }
    verdict.control(PLANTED, controls.len(), 1..);
    found
        .unfinished
        .iter()
        .chain(afterwards.iter().flat_map(|found| &found.unfinished))
        .for_each(|top| verdict.doubt(Doubt::cut_short(format!("files in {top}"))));
    let searched = format!("{} command lines and {} fresh files", found.commands, found.files);
    verdict.witnessed(format!("{searched} that other users can read were searched"));
    verdict.if_sound(format!("not in any of {searched}"));
}

#[test]
fn a_leak_counts_though_the_plugin_then_timed_out() {
    use crate::witness::exposure::Place;
    let file = || vec![Place::File("/tmp/run-1a2b/input".into())];
    let searched = |leaks, controls, in_time| Facts {
        ran: Ok(()),
        afterwards: None,
        search: Seen::Is((
            Found { places: [leaks, controls], commands: 9, files: 1, unfinished: Vec::new() },
            in_time,
        )),
    };
    let mut unfinished = searched(vec![], file(), true);
    unfinished.search = unfinished
        .search
        .map(|(found, in_time)| (Found { unfinished: vec!["/tmp".into()], ..found }, in_time));
    let cases = [
        (searched(vec![], file(), true), "held"),
        (searched(vec![Place::CommandLine(7)], file(), true), "readable:command line"),
        (Facts { ran: no_answer(), ..searched(file(), file(), true) }, "readable:/tmp, doubt"),
        (searched(vec![], file(), false), "doubt"),
        (searched(vec![], vec![], true), "doubt"),
        (unfinished, "doubt"),
        (Facts { ran: Ok(()), afterwards: None, search: Seen::Missed }, "doubt"),
    ];
    table(&PROOF, judge, cases);
}
