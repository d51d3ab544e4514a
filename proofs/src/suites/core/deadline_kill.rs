//! Does a plugin that never returns really end at the deadline?

use crate::suites::prelude::*;
use crate::suites::shared::overrun::{CONTAINER_LEFT, Overrun, WRONG_REASON, survivor};

pub(crate) const PROOF: Proof = Proof {
    id: "deadline-kill",
    suite: Suite::Core,
    layer: Layer::Sandbox,
    claim: "A plugin that waits for ever ends at the deadline as sandbox_timeout, and no process or \
        container survives.",
    risk: "Each stuck plugin keeps its sandbox and its memory for good, while the caller believes \
        that it ended.",
    control: "the plugin was first seen alive from outside, and would have run on past the grace",
    cis: &[],
    plugins: &[plugins::ENDLESS_LOOP],
    faults: &[SURVIVOR, CONTAINER_LEFT, WRONG_REASON],
    needs: &[],
    level: Witnessed,
    waits: true,
    run: steps!(gather, judge),
};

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
    use sandproof_protocol::GRACE;

    use super::*;
    use crate::rig::survivors::Fate;
    use crate::suites::shared::overrun::Waited;

    fn timeout(fate: Fate) -> Overrun {
        Overrun::reported("sandbox_timeout", fate)
    }

    #[test]
    fn only_a_witnessed_kill_by_the_supervisor_holds() {
        let mut expected = Expected::default();
        expected.habits.has_watchdog = true;
        let container = |container_left| timeout(Fate { container_left, ..Fate::gone(10_010) });
        let passed = |fate, has_answered| {
            Overrun::Waited(Waited { sent: Ok(Reply::passing(json!({}))), fate, has_answered })
        };
        let unseen = Waited {
            sent: Ok(Reply::failing("sandbox_timeout")),
            fate: Seen::Missed,
            has_answered: false,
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
        expected.habits.stops_before_it_answers = true;
        for (answered_before, findings) in [(GRACE, 1), (GRACE / 10, 0)] {
            let gone = Fate::gone(13_000);
            let fate = Fate { survivors: 1, limit: gone.limit + answered_before, ..gone };
            let mut verdict = Verdict::default();
            judge(&timeout(fate), &expected, &mut verdict);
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
