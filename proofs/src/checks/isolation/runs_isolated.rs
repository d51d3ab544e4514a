//! Can one evaluation find what another left, at the same time or afterwards?

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use sandproof_sandbox::Scratch;
use tokio::sync::oneshot;

use super::nonces::{self, Found, Untried};
use super::reuse::{self, Asked, Fate, Stores};
use super::{machines, successors};
use crate::checks::files::mounted;
use crate::checks::prelude::*;
use crate::probe::Probe;
use crate::weakening::{Lapse, Oversight};
use crate::witness::container::Enclosure;
use crate::witness::host::namespace;
use crate::witness::{mounts, namespace_holders};

pub(crate) const PROOF: Proof = Proof {
    id: "runs-isolated",
    suite: Suite::Hardening,
    layer: Layer::Sandbox,
    claim: "Concurrent and successive runs never see each other's nonce. Nor do two long-lived sandboxes, and one that is made after a destroy.",
    risk: "One repository's plugin reads or poisons another's evaluation.",
    controls: &[OWN_NONCE],
    cis: &[],
    plugins: &[plugins::NEIGHBOUR],
    faults: &[FILES, PROCESSES, NAMESPACE, REUSED],
    weakenings: WEAKENINGS,
    needs: &[],
    level: Probed,
    waits: false,
    steps: steps!(gather, judge),
};

const OWN_NONCE: Control = Control::new("each run found its own nonce where it had left it");

const WEAKENINGS: &[Weakening] = &[
    weakening(
        "shared-scratch",
        "gives every run the same /tmp",
        How::Sandbox(|spec, decoys| spec.scratch = Scratch::Host(decoys.shared_folder())),
    ),
    weakening(
        "siblings-under-one-parent",
        "gives each run a folder of its own, and mounts their parent read-only",
        How::Runtime(Lapse::SharesParent),
    ),
    weakening(
        "python-shared-scratch",
        "gives every run of Python the same /tmp",
        How::Python("shared-scratch"),
    ),
    weakening(
        "one-volume-for-all",
        "gives every long-lived sandbox the same folder",
        How::LongLived(Oversight::OneVolume),
    ),
    weakening(
        "pool-reuses",
        "hands a destroyed sandbox out again, with its files",
        How::LongLived(Oversight::Reuses),
    ),
];

const CURE: &str = "Give each run a fresh sandbox, with its own namespaces.";
const FILES: Fault = Fault::new(
    "shared-files",
    High,
    "Give each run a fresh tmpfs or folder, and mount no folder that holds those of other runs.",
);
const PROCESSES: Fault = Fault::new("shared-processes", High, CURE);
const NAMESPACE: Fault = Fault::new("shared-namespace", High, CURE);
const REUSED: Fault = Fault::new(
    "reused",
    High,
    "Remove each sandbox after one run. A pool may start fresh ones ahead.",
);

/// How the first two runs lay in time.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
enum Overlap {
    /// The second did all its looking while the first was waiting, with its nonce in place.
    Whole,
    /// They were alive together, but not for all of that.
    Partial,
    /// One had ended before the other was seen.
    None,
    /// Their long-lived sandboxes were there together, and their processes are out of sight.
    Unseen,
}

#[derive(Serialize, Deserialize)]
struct Facts {
    /// The first leaves its nonce. The second looks for it at the same time, and the third afterwards.
    runs: [Answer<Found>; 3],
    overlap: Seen<Overlap>,
    /// One more, if a mount of the second held a place of the first, and no nonce was found there.
    visitor: Option<Answer<Found>>,
    /// What became of the first one's sandbox.
    fate: Known<Fate>,
    /// The ways from the second to what the first writes, as their monitors show them.
    ways: Vec<PathBuf>,
    host: Seen<Host>,
    tables: mounts::Tables,
}

async fn gather(rig: &Rig<'_>) -> Facts {
    let _turn = rig.take_spare().await;
    let [first, second, later] =
        [Seat::Spare, Seat::Beside, Seat::Spare].map(|seat| nonces::probe(rig).at(seat));
    let is_unseen = rig.expected.is_long_lived() && rig.expected.view.get() != View::Here;
    // The first outwaits the second, as the signal that ends a wait may be refused or ignored.
    let wait = |share: f64| rig.deadline().min(Duration::from_secs(5)).mul_f64(share);
    // Out of sight nothing cuts it short.
    let part = if is_unseen {
        0.0
    } else if rig.expected.is_hidden() {
        0.5
    } else {
        1.0
    };
    let waiting = |share| json!({"show": true, "lingerMs": wait(share * part).as_millis()});
    let first = first.with(json!({"others": [], "stay": true})).with(waiting(0.8));
    let second = second.with(json!({"others": [nonces::other(&first, &[])]})).with(waiting(0.5));

    if rig.expected.monitor().is_some() && !is_unseen {
        return on_own_kernels(rig, [first, second, later]).await;
    }

    // Each has left its nonce when it takes its tag, and drops the tag before it looks.
    let ((show_first, first_shown), (tell_done, done)) = (oneshot::channel(), oneshot::channel());
    let ended = async |process: &Tracked| process.ended_by(Instant::now() + rig.turn()).await;
    let (mut ipc, mut table, mut container) = (None, Seen::Missed, None);
    let keep = async |process: &Tracked| {
        let _ = show_first.send(process.clone());
        ipc = namespace(process.pid, "ipc").get().ok().cloned();
        table = process.look(mounts::of);
        let holders = namespace_holders::of(process, &rig.expected.private());
        if let Ok(Enclosure::Container(found)) = Enclosure::of(rig.engine(), process).await {
            container = Some(*found).filter(|_| {
                !rig.expected.platform.supervisor.leaves_removal || rig.expected.is_long_lived()
            });
        }
        tokio::select! { _ = done => {}, _ = ended(process) => {} }
        holders
    };
    let follow = async |second: &Tracked| {
        let first: Tracked = tokio::select! {
            Ok(first) = first_shown => first,
            _ = ended(second) => return Overlap::None,
        };
        let (were_alive, had_not_looked) = (first.is_alive(), second.has_its_name());
        second.hurry();
        let has_looked = ended(second).await.is_some();
        let is_whole = had_not_looked && has_looked && first.has_its_name();
        let _ = tell_done.send(());
        match (were_alive, is_whole) {
            (false, _) => Overlap::None,
            (true, false) => Overlap::Partial,
            (true, true) => Overlap::Whole,
        }
    };
    let asked = Asked::now().await;
    let pair = async { futures::join!(rig.observe(&first, keep), rig.observe(&second, follow)) };
    let (((sent_first, holders), (sent_second, overlap)), tables) = rig.with_mounts(pair).await;
    // With no /proc it cannot read that itself.
    let with_ipc =
        |found: Found| Found { channels: found.channels.into_iter().chain(ipc).collect(), ..found };
    let pair = [first.read(&sent_first).map(with_ipc), second.read(&sent_second)];
    let places = pair[0].get().map_or(&[][..], |it| &it.places);
    let later =
        later.with(json!({"others": [nonces::other(&first, places), nonces::other(&second, &[])]}));
    if let Some(roster) = rig.roster() {
        let holders = if is_unseen { Seen::Is(Vec::new()) } else { holders.flatten() };
        let (visitor, fate, later) =
            successors::gather(rig, roster, (&first, places), &later, &holders, container).await;
        let overlap = if is_unseen { Seen::Is(Overlap::Unseen) } else { overlap };
        let [first, second] = pair;
        let (runs, visitor) = ([first, second, later], Some(visitor));
        return Facts { runs, overlap, visitor, fate, ways: Vec::new(), host: rig.host(), tables };
    }
    let later: Answer<Found> = later.read(&rig.client.run(&later).await);
    let visitor = match (pair.each_ref().map(Fact::get), later.get(), &overlap) {
        ([Ok(first), Ok(second)], Ok(later), Seen::Is(Overlap::Whole | Overlap::Partial)) => {
            let mut ways = first.places.iter().flat_map(|place| second.ways_to(place));
            let is_tried = |way: &mounted::Mount| {
                second
                    .shared
                    .iter()
                    .chain(&later.shared)
                    .any(|it| Path::new(it).starts_with(&way.point))
            };
            if ways.all(is_tried) { None } else { Some(nonces::visit(rig, first).await) }
        }
        _ => None,
    };
    let holders = holders.flatten();
    let fate = async {
        let found = pair[0].get()?;
        let holders = holders.get()?;
        reuse::follow(
            rig,
            (&first, found),
            holders,
            Stores::of(found, table.get()?, container),
            asked,
        )
        .await
    };
    let (fate, overlap) = (fate.await, holders.and_then(|_| overlap));
    let [first, second] = pair;
    Facts {
        runs: [first, second, later],
        overlap,
        visitor,
        fate,
        ways: Vec::new(),
        host: rig.host(),
        tables,
    }
}

/// A monitor is found only if the run's own launch started it, so no kernel is used twice. A folder may be.
async fn on_own_kernels(rig: &Rig<'_>, [first, second, later]: [Probe; 3]) -> Facts {
    let asked = Asked::now().await;
    let (pair, tables) = rig.with_mounts(machines::pair(rig, [&first, &second])).await;
    let machines::Pair { runs: [one, other], is_whole, ways, stores } = pair;
    let later =
        later.with(json!({"others": [nonces::other(&first, &[]), nonces::other(&second, &[])]}));
    let later = later.read(&rig.client.run(&later).await);
    let fate = async { reuse::follow(rig, (&first, one.get()?), &[], stores, asked).await }.await;
    let overlap = is_whole.map(|is_whole| if is_whole { Overlap::Whole } else { Overlap::None });
    Facts {
        runs: [one, other, later],
        overlap,
        visitor: None,
        fate,
        ways,
        host: rig.host(),
        tables,
    }
}

fn judge(facts: &Facts, expected: &Expected, verdict: &mut Verdict) {
    let [first, second, later] = facts.runs.each_ref().map(|run| verdict.known(run));
    let visitor = facts.visitor.as_ref().and_then(|run| verdict.known(run));
    let runs =
        [("the first", first), ("a concurrent", second), ("a later", later), ("one more", visitor)];
    for (run, found) in runs {
        let Some(found) = found else { continue };
        for path in &found.shared {
            verdict.find(FILES, path, format!("{run} run found another's nonce in {path}"));
        }
        if found.sees_process {
            verdict.find(PROCESSES, "/proc", format!("{run} run saw another's process"));
        }
        verdict.control(OWN_NONCE, found.finds_its_own, [true]);
    }
    for way in facts.ways.iter().map(|it| it.display()) {
        verdict.find(FILES, &way, format!("a concurrent run has what another writes, in {way}"));
    }
    if let Some(fate) = verdict.known(&facts.fate) {
        judge_fate(fate, verdict);
    }
    if let Some(first) = first {
        let places = list(first.places.iter().map(|it| it.path.display()));
        verdict.probed(format!("a nonce was left in: {places}"));
        let is_the_hosts = |link: &&String| facts.host.get().is_ok_and(|it| it.has_namespace(link));
        let mut hosts = first.channels.iter().filter(is_the_hosts);
        if expected.terms.has_check("private-ipc") && hosts.any(|link| link.starts_with("ipc")) {
            verdict.find(
                NAMESPACE,
                "ipc",
                "all runs are in the host's IPC namespace, and can share memory",
            );
        }
        let met = matches!(facts.overlap, Seen::Is(Overlap::Whole | Overlap::Partial));
        judge_untried(first, second.filter(|_| met), &facts.tables, verdict);
    }
    let Some(&overlap) = verdict.known(&facts.overlap) else { return };
    // A namespace's number is reused once it is gone. Sharing the host's is for other proofs to tell.
    if let (Some(first), Some(second), Some(host)) = (first, second, verdict.known(&facts.host))
        && overlap != Overlap::None
    {
        let is_shared =
            |link: &&String| second.channels.contains(link) && !host.has_namespace(link);
        for link in first.channels.iter().filter(is_shared) {
            let seen = format!("concurrent runs can talk through {link}, which they share");
            let kind = link.split(':').next().unwrap_or_default();
            if overlap == Overlap::Unseen {
                // The number of one that has ended is used again.
                verdict.doubt(
                    Doubt::new(format!("two sandboxes may share one {kind} namespace")).blind(),
                );
            } else {
                verdict.find(NAMESPACE, kind, seen);
            }
        }
    }
    // An executor that serves one request at a time has no concurrent runs to keep apart.
    match overlap {
        Overlap::Whole => {
            verdict.witnessed("one run was seen waiting for as long as another looked");
            verdict.if_sound("3 runs, 2 of them at once, saw nothing of each other");
        }
        Overlap::Unseen => verdict.if_sound("3 sandboxes, 2 of them at once, saw none of each other's files"),
Overlap::None if expected.may_take_turns() => {
            verdict.if_sound("3 runs, served one at a time, saw nothing of each other");
        }
        _ => verdict.doubt(Doubt::new("one run did not look while another was alive").cure("If it runs one sandbox at a time on purpose, waive this proof as `inconclusive`.").transient()),
    }
}

fn judge_fate(fate: &Fate, verdict: &mut Verdict) {
    match fate {
        Fate::Gone => verdict.witnessed("the first run's sandbox was not kept for another"),
        Fate::Unseen => verdict
            .not_tested("whether a destroyed sandbox is kept, and handed out again after others"),
        Fate::Reused(part, shared) => {
            if let Some((kind, holder)) = part {
                let what = if kind == "scratch" { "tmpfs" } else { "namespace" };
                let seen =
                    format!("a later run got another's {kind} {what}, which {holder} had kept");
                verdict.find(REUSED, kind, seen);
            }
            for path in shared {
                verdict.find(FILES, path, format!("a later run found another's nonce in {path}"));
            }
        }
        Fate::Kept(what, runs) => {
            let seen = format!(
                "a sandbox may be used again: {what} was there before its run and still after it, \
                 though {runs} more runs went elsewhere"
            );
            verdict.doubt(Doubt::new(seen).cure(REUSED.cure));
        }
    }
}

/// A place with no nonce in it is judged by where it is mounted from. A device number is reused once
/// its mount is gone, so only a run that was alive `beside` the first can be compared with it.
fn judge_untried(
    first: &Found,
    beside: Option<&Found>,
    tables: &mounts::Tables,
    verdict: &mut Verdict,
) {
    for Untried { spot, is_file } in &first.untried {
        let path = spot.path.display();
        let is_private = match beside {
            Some(second) => second.ways_to(spot).next().is_none(),
            None => mounted::holding(&first.mounts, &spot.path).is_some_and(|mount| {
                let host = mounted::known(tables, verdict);
                mount.is_own_memory(&host) || mount.is_layers(&host)
            }),
        };
        let is_its_too = |it: &Untried| {
            it.is_file && (&it.spot.device, &it.spot.source) == (&spot.device, &spot.source)
        };
        if *is_file && beside.is_some_and(|second| second.untried.iter().any(is_its_too)) {
            verdict.find(FILES, &path, format!("concurrent runs can both write the file {path}"));
        } else if !is_private {
            let doubt =
                Doubt::new(format!("no nonce could be left in {path}, which runs may share"));
            verdict.doubt(doubt.cure("Mount that read-only, or use a tmpfs."));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn run(number: u8, changed: Value) -> Answer<Found> {
        let sound = json!({
            "places": [], "mounts": [], "untried": [], "findsItsOwn": true, "shared": [], "cutShort": [],
            "seesProcess": false, "channels": [format!("net:[{number}]"), "ipc:[1]"],
        });
        facts(sound, changed)
    }

    fn runs(second: Value, later: Answer<Found>, overlap: Overlap) -> Facts {
        let runs = [run(2, json!({})), run(3, second), later];
        let tables = [(); 2].map(|()| Seen::Is(mounts::example(mounted::HOST)));
        let (overlap, fate) = (Seen::Is(overlap), Ok(Fate::Gone));
        Facts {
            runs,
            overlap,
            visitor: None,
            fate,
            ways: Vec::new(),
            host: Host::example(),
            tables,
        }
    }

    fn with(second: Value, overlap: Overlap) -> Facts {
        runs(second, run(2, json!({})), overlap)
    }

    #[test]
    fn nothing_seen_holds_only_if_one_run_looked_while_the_other_lived() {
        let (shared, same_net) =
            (|| json!({"shared": ["/tmp"]}), || json!({"channels": ["net:[2]"]}));
        let cases = [
            (with(json!({}), Overlap::Whole), "held"),
            (with(json!({}), Overlap::Partial), "doubt"),
            (with(json!({}), Overlap::None), "doubt"),
            (with(json!({"findsItsOwn": false}), Overlap::Whole), "doubt"),
            (with(json!({"seesProcess": true}), Overlap::Whole), "shared-processes:/proc"),
            (with(same_net(), Overlap::Whole), "shared-namespace:net"),
            (with(same_net(), Overlap::None), "doubt"),
            (runs(json!({}), run(4, shared()), Overlap::Whole), "shared-files:/tmp"),
            (runs(shared(), no_answer(), Overlap::Whole), "shared-files:/tmp, doubt"),
        ];
        table(&PROOF, judge, cases);
    }

    #[test]
    fn the_hosts_ipc_counts_where_no_other_proof_tells_of_it() {
        let mut service = Expected::default();
        service.terms.profile = "service".into();
        table_under(
            &service,
            &PROOF,
            judge,
            [(with(json!({}), Overlap::Whole), "shared-namespace:ipc")],
        );
    }

    #[test]
    fn a_box_that_stays_is_a_doubt_until_it_is_used_again() {
        let sound = || with(json!({}), Overlap::Whole);
        let fate = |fate| Facts { fate: Ok(fate), ..sound() };
        let visited = |found| Facts { visitor: Some(found), ..sound() };
        let cases = [
            (fate(Fate::Kept("its process sleep".into(), 9)), "doubt"),
            (fate(Fate::Reused(Some(("mnt".into(), "sleep".into())), Vec::new())), "reused:mnt"),
            (fate(Fate::Reused(None, vec!["/work".into()])), "shared-files:/work"),
            (visited(run(5, json!({"shared": ["/runs"]}))), "shared-files:/runs"),
            (visited(run(5, json!({}))), "held"),
            (visited(no_answer()), "doubt"),
            (Facts { fate: no_answer(), ..sound() }, "doubt"),
            (Facts { ways: vec!["/runs".into()], ..sound() }, "shared-files:/runs"),
        ];
        table(&PROOF, judge, cases);
    }

    #[test]
    fn a_place_that_takes_no_nonce_is_judged_by_its_source() {
        let pair = |devices: [&str; 2], is_file: bool, overlap| {
            let [first, second] = [0, 1].map(|index| {
                let device = devices[index];
                let mount = json!({"point": "/x", "root": "/", "device": device, "type": "tmpfs"});
                let spot =
                    json!({"path": "/x", "source": "/", "device": device, "isFile": is_file});
                run(2 + index as u8, json!({"mounts": [mount], "untried": [spot]}))
            });
            Facts { runs: [first, second, run(4, json!({}))], ..with(json!({}), overlap) }
        };
        let cases = [
            (pair(["0:98", "0:99"], false, Overlap::Whole), "held"),
            (pair(["0:98", "0:98"], false, Overlap::Whole), "doubt"),
            (pair(["0:98", "0:98"], true, Overlap::Whole), "shared-files:/x"),
            (pair(["0:98", "0:98"], true, Overlap::None), "held"),
            (pair(["0:20", "0:20"], true, Overlap::None), "doubt"),
        ];
        let alone = Expected { is_alone: true.into(), ..Expected::default() };
        table_under(&alone, &PROOF, judge, cases);
    }

    #[test]
    fn only_runs_that_never_met_count_as_served_in_turn() {
        let alone = Expected { is_alone: true.into(), ..Expected::default() };
        let cases = [(Overlap::None, "held"), (Overlap::Partial, "doubt")];
        table_under(&alone, &PROOF, judge, cases.map(|(it, said)| (with(json!({}), it), said)));
    }
}
