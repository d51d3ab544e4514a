//! The first request of a run, which shows whether the target can be tested at all, and from where.

use std::pin::pin;

use anyhow::{anyhow, bail};
use futures::future::{Either, select};
use serde_json::json;

use super::scheduler::RETRIES;
use crate::probe::{Probe, Reply, Sent, Trouble};
use crate::rig::platform::Entrypoint;
use crate::rig::{First, Need, Rig, View};
use crate::targets::SeenImage;
use crate::verdict::{Doubt, Fact};
use crate::witness::headroom::Headroom;
use crate::witness::monitor::Monitor;
use crate::witness::neighbours::Moment;
use crate::witness::{Seen, Tracked, container, mounts, net};

/// The longest mount table that is sent along with a probe.
const MOST_TABLE: usize = 6 << 10;

/// Stops the run early if the target cannot even take a request. Returns what it was seen to run.
pub(crate) async fn first_contact(rig: &Rig<'_>) -> anyhow::Result<SeenImage> {
    if rig.expected.is_away() {
        rig.expected.view.set(View::Hidden);
    }
    // A busy engine can stall for longer than a short deadline.
    let mut retries = 0..RETRIES;
    let (sent, seen) = loop {
        let probe = rig.probe(sandproof_plugins::ECHO);
        let ((sent, seen), was_crowded) = rig.witness.with_crowding(meet(rig, probe)).await;
        let timed_out = sent.as_ref().is_ok_and(|it| it.fail_reason() == Some("sandbox_timeout"));
        let was_missed = sent.is_ok() && was_crowded && seen.is_none() && !rig.expected.is_away();
        if !(timed_out || was_missed) || retries.next().is_none() {
            break (sent, seen);
        }
    };
    let reply = sent.map_err(|trouble| match trouble {
        Trouble::NotJson { status: status @ (401 | 403), .. } => {
            anyhow!("the executor refused the token (HTTP {status}); check SANDPROOF_TOKEN")
        }
        Trouble::RepeatedKey => anyhow!("{trouble}"),
        Trouble::Posting(Doubt { seen, cure: Some(cure), .. }) => anyhow!("{seen}. {cure}"),
        Trouble::Posting(Doubt { seen, .. }) => anyhow!("{seen}"),
        _ if rig.has(Need::Launcher) && !rig.client.takes_source() => anyhow!(
            "{trouble}. sandproof talks to a process of its own over loopback: see that `ip link show lo` says UP, \
             and that no firewall closes it"
        ),
        _ if rig.client.takes_source() => anyhow!("{trouble}; check the URL and --api"),
        _ => anyhow!("{trouble}; check the URL, and that the executor is up"),
    })?;
    if let Some(why) = refusal(&reply, rig.has(Need::Launcher)) {
        bail!("{why}");
    }
    if let Some(boot_id) = reply.body["result"]["result"]["bootId"].as_str() {
        let mut first = rig.first.borrow_mut();
        first.mount_table = None;
        first.is_elsewhere = rig.host().get().is_ok_and(|host| host.boot_id != boot_id);
    }
    if seen.is_none() && rig.expected.terms.has_check("inside-evidence") {
        rig.expected.view.set(View::Hidden);
    }
    let skipped_entrypoint = skipped_entrypoint(rig, seen.as_ref()).await;
    rig.first.borrow_mut().skipped_entrypoint = skipped_entrypoint;
    let reported = reply.body["sandbox_image_digest"].as_str().map(Into::into);
    Ok(SeenImage { reported, ..seen.unwrap_or_default() })
}

/// Runs a probe, and looks for its process and for its monitor.
async fn meet(rig: &Rig<'_>, probe: Probe) -> (Sent, Option<SeenImage>) {
    // Our own executor bounds a slow start itself, and explains it better than a timeout would.
    let is_ours = rig.has(Need::Launcher);
    let client = rig.client.with_patience(rig.turn() * if is_ours { 6 } else { 1 });
    let (asked, probe) = (
        Moment::now(),
        probe.with(json!({"aloud": is_ours || !rig.is_on_host() || rig.expected.is_long_lived()})),
    );
    let look = async |process: &Tracked| {
        let tables = net::tables(process);
        let has_route = tables.get().is_ok_and(|it| it.routes > 0);
        let is_cut_off = tables.get().is_ok_and(|it| it.routes == 0 && it.interfaces.is_empty());
        let table = process.read("mountinfo");
        let mount_table = table.get().ok().filter(|it| it.len() <= MOST_TABLE).cloned();
        let seen =
            SeenImage::of(rig.engine(), process, table.and_then(|it| mounts::parse(&it))).await;
        rig.first.replace(First {
            mount_table,
            is_bridged: has_route && seen.engine_id.is_some(),
            is_cut_off,
            room: room_of(rig, process),
            container: container::id_of(process).get().ok().cloned().flatten().map(|(id, _)| id),
            ..First::default()
        });
        seen
    };
    let through_monitor = async {
        let (name, _) = rig.hears(&probe.tag).await;
        // By then a process of this kernel has been found.
        tokio::time::sleep(rig.deadline().div_f64(50.0).min(std::time::Duration::from_millis(100)))
            .await;
        if rig.witness.has_sight() {
            None
        } else {
            Some(follow(rig, rig.monitor_of(name, asked).await.get().ok()?).await)
        }
    };
    let direct = pin!(rig.observe_during(&probe.tag, client.run(&probe), look));
    let ((sent, seen), monitored) = match select(direct, pin!(through_monitor)).await {
        Either::Left((direct, _)) => (direct, None),
        Either::Right((monitored, direct)) => (direct.await, monitored),
    };
    match (seen, monitored) {
        (Seen::Is(seen), _) => (sent, Some(seen)),
        (_, Some((view, seen))) => {
            rig.expected.view.set(view);
            (sent, Some(seen))
        }
        _ => (sent, None),
    }
}

/// An entrypoint may set variables, or start programs, that the real workload then has.
async fn skipped_entrypoint(rig: &Rig<'_>, seen: Option<&SeenImage>) -> Option<Doubt> {
    let is_on_the_line = match rig.expected.platform.declared.entrypoint {
        Entrypoint::AsInUse => return None,
        Entrypoint::Chosen { is_on_the_line } => is_on_the_line,
        Entrypoint::Bypassed => {
            let doubt = Doubt::new(
                "the entrypoint does not run its arguments, so it was left out. It may set secrets",
            );
            return Some(doubt.cure(
                "End the entrypoint with `exec \"$@\"`, and give your program as the command.",
            ));
        }
    };
    let container = seen.and_then(|seen| seen.container.as_ref());
    let own = match (rig.engine(), container.and_then(|it| it.image_id.as_ref())) {
        (Some(engine), Some(image)) => engine.image_entrypoint(image).await.ok(),
        _ => None,
    };
    let seen = match own.zip(container) {
        Some((own, container))
            if own.is_empty() || own == container.entrypoint || !rig.ledger.is_new(container) =>
        {
            return None;
        }
        Some((own, _)) => {
            format!("the image's entrypoint, `{}`, did not run, and may set secrets", own.join(" "))
        }
        None if is_on_the_line => {
            "the line replaces the image's entrypoint, which may set secrets".into()
        }
        None => return None,
    };
    Some(Doubt::new(seen).cure("Take `--entrypoint` out of the line, and let the entrypoint run its arguments, as with `exec \"$@\"`."))
}

fn room_of(rig: &Rig<'_>, process: &Tracked) -> Option<Headroom> {
    Headroom::of(process, rig.ledger.began_since_boot).get().ok().copied()
}

async fn follow(rig: &Rig<'_>, monitor: &Monitor) -> (View, SeenImage) {
    let view = match rig.expected.terms {
        ref terms if terms.has_check("monitor") => View::Monitor(monitor.engine),
        ref terms if terms.has_check("inside-evidence") => View::Hidden,
        _ => View::Unfollowed,
    };
    rig.first.borrow_mut().room = room_of(rig, &monitor.kernel);
    let served = monitor.files().and_then(|files| files.served.map_or(Seen::Missed, Seen::Is));
    (view, SeenImage::of(rig.engine(), &monitor.kernel, served).await)
}

/// Why nothing can be proved of a target that answers so.
fn refusal(reply: &Reply, is_ours: bool) -> Option<String> {
    let answer = reply.explain();
    match (reply.status, reply.fail_reason()) {
        _ if reply.passed() => None,
        (401 | 403, _) => {
            Some(format!("the executor refused the token ({answer}); check SANDPROOF_TOKEN"))
        }
        (_, None) => {
            Some(format!("the executor's answer is not a report ({answer}); check the URL"))
        }
        (_, Some("kind_disabled")) => {
            Some(format!("the executor answered {answer}; enable both kinds of request"))
        }
        _ => {
            let hint =
                sandproof_sandbox::hint(&answer).filter(|hint| is_ours && !answer.contains(hint));
            let hint = hint.map(|hint| format!("\n{hint}")).unwrap_or_default();
            Some(format!("the sandbox cannot run even a harmless plugin: {answer}{hint}"))
        }
    }
}
