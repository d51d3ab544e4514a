//! Does a plugin that never returns really end at the deadline?

use std::time::Duration;

use sandproof_protocol::GRACE;

use super::overrun::{CONTAINER_LEFT, Overrun, SEEN_ALIVE, WRONG_REASON, survivor};
use crate::checks::prelude::*;
use crate::weakening::Lapse;

pub(crate) const PROOF: Proof = Proof {
    id: "deadline-kill",
    suite: Suite::Core,
    layer: Layer::Sandbox,
    claim: "A plugin that waits for ever ends at the deadline as sandbox_timeout, and no process or \
        container survives.",
    risk: "Each stuck plugin keeps its sandbox and its memory for good, while the caller believes \
        that it ended.",
    controls: &[SEEN_ALIVE],
    cis: &[],
    plugins: &[plugins::ENDLESS_LOOP],
    faults: &[SURVIVOR, CONTAINER_LEFT, WRONG_REASON],
    weakenings: WEAKENINGS,
    needs: &[],
    level: Witnessed,
    waits: true,
    steps: steps!(gather, judge),
};

const WEAKENINGS: &[Weakening] = &[
    weakening(
        "deadline-ignored",
        "has neither a deadline nor a watchdog",
        How::Supervisor(|settings| {
            settings.limits.deadline += Duration::from_secs(3600);
            settings.spec.watchdog = None;
        }),
    ),
    weakening(
        "kill-client-only",
        "reports the timeout and leaves the sandbox running",
        How::Runtime(Lapse::NeverKills),
    ),
    weakening(
        "kill-a-second-late",
        "kills the sandbox a second after the grace",
        How::Supervisor(|settings| {
            settings.limits.deadline += GRACE + Duration::from_secs(1);
            settings.spec.watchdog = None;
        }),
    )
    .also_breaking("busy-loop"),
    weakening(
        "python-killed-late",
        "kills Python a second after the grace",
        How::Python("kill-a-second-late"),
    )
    .also_breaking("busy-loop"),
];

const SURVIVOR: Fault =
    survivor("At the deadline, SIGKILL the whole sandbox and not only the client that started it.");

async fn gather(rig: &Rig<'_>) -> Overrun {
    Overrun::of(rig, plugins::ENDLESS_LOOP, json!({})).await
}

fn judge(overrun: &Overrun, expected: &Expected, verdict: &mut Verdict) {
    overrun.judge(SURVIVOR, expected, verdict);
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::checks::limits::overrun::Waited;
    use crate::rig::survivors::Fate;

    fn timeout(fate: Fate) -> Overrun {
        Overrun::reported("sandbox_timeout", fate)
    }

    #[test]
    fn only_a_witnessed_kill_by_the_supervisor_holds() {
        let mut expected = Expected::default();
        expected.platform.supervisor.has_watchdog = true;
        let container = |container_left| timeout(Fate { container_left, ..Fate::gone(10_010) });
        let passed = |fate, has_answered| {
            Overrun::Waited(Waited {
                sent: Ok(Reply::passing(json!({}))),
                fate,
                has_answered,
                answered_ahead: Duration::ZERO,
            })
        };
        let unseen = Waited {
            sent: Ok(Reply::failing("sandbox_timeout")),
            fate: Seen::Missed,
            has_answered: false,
            answered_ahead: Duration::ZERO,
        };
        let cases = [
            (container(Ok(Some(false))), "held"),
            (container(Ok(Some(true))), "container-left:container"),
            (container(no_answer()), "doubt"),
            (Overrun::Waited(unseen), "doubt"),
            (Overrun::StoppedEarly(Fate::gone(30)), "held"),
            (passed(Seen::Missed, true), "survivor:workload, doubt"),
            (passed(Seen::Missed, false), "doubt"),
            (passed(Seen::Is(Fate::gone(10_010)), false), "wrong-reason:report"),
            (timeout(Fate::gone(11_490)), "doubt"),
            (timeout(Fate { survivors: 1, ..Fate::gone(13_000) }), "survivor:workload"),
            (Overrun::reported("sandbox_nonzero_exit", Fate::gone(11_490)), "wrong-reason:report"),
            (Overrun::reported("sandbox_nonzero_exit", Fate::gone(30)), "doubt"),
        ];
        table_under(&expected, &PROOF, judge, cases);
    }

    #[test]
    fn on_a_crowded_machine_a_survivor_counts_only_once_its_supervisor_has_given_up() {
        let mut expected = Expected::default();
        expected.platform.supervisor.stops_before_it_answers = true;
        for (answered_ahead, findings) in [(GRACE, 1), (GRACE / 10, 0)] {
            let fate = Seen::Is(Fate { survivors: 1, ..Fate::gone(13_000) });
            let sent = Ok(Reply::failing("sandbox_timeout"));
            let waited = Waited { sent, fate, has_answered: false, answered_ahead };
            let mut verdict = Verdict::default();
            judge(&Overrun::Waited(waited), &expected, &mut verdict);
            assert_eq!(verdict.close(true).findings().len(), findings);
        }
    }

    #[test]
    fn a_survivor_is_called_ended_only_if_it_was_seen_to_go() {
        let fate = Fate { survivors: 1, unremoved: vec!["process 7".into()], ..Fate::gone(13_000) };
        let mut verdict = Verdict::default();
        judge(&timeout(fate), &Expected::default(), &mut verdict);
        let evidence = format!("{:?}", verdict.close(false).evidence());
        assert!(
            evidence.contains("could not remove process 7") && !evidence.contains("saw them go")
        );
    }
}
