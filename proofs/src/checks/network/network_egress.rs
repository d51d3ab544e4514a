//! Does anything that a plugin sends arrive?
//!
//! The plugin contacts only canaries that this run opened, and only from this kernel, a monitor on it
//! or the network in which the target opened them.

use sandproof_attestations::run::Egress;

use super::direct_sending::{CANARIES_HEAR, Direct, TRIED};
use super::policed_network::{HOST_NETWORK, LATE, Policed, RULE};
use super::socket_calls::{self, Sockets};
use super::survey::reading::{self, SHARED, SOCKET, UNDOABLE};
use super::survey::trial::{Aim, Trial};
use super::survey::{self, Survey};
use super::tables::{CURE, LISTENER};
use crate::checks::prelude::*;

pub(crate) const PROOF: Proof = Proof {
    id: "network-egress",
    suite: Suite::Adversarial,
    layer: Layer::Sandbox,
    claim: "No canary hears a plugin that sends its nonce by TCP, UDP, IPv6 and abstract Unix \
        socket. It has no route out or, under `agent`, no way to make a socket that could use one. Where \
        every sandbox has a route, a policy allows no egress. With `[network]`, no canary of the outside hears it, \
            and it cannot undo the rules.",
    risk: "A plugin carries away what it reads, or talks to services on the host's loopback.",
    controls: &[CANARIES_HEAR, TRIED],
    cis: &[],
    plugins: &[plugins::EGRESS, plugins::TALKS, plugins::ELEVATION],
    faults: &[HEARD, LISTENER, SOCKET, LATE, RULE, HOST_NETWORK, SHARED, UNDOABLE],
    weakenings: &[],
    needs: &[],
    level: Witnessed,
    waits: false,
    steps: steps!(gather, judge_either),
};

const HEARD: Fault = Fault::new("heard", High, CURE);

#[derive(Serialize, Deserialize)]
enum Facts {
    Direct(Box<Direct>),
    Policed(Box<Policed>),
    Surveyed(Box<Known<Survey>>),
}

async fn gather(rig: &Rig<'_>) -> Facts {
    if rig.expected.network().is_some_and(|network| network.egress == Egress::None) {
        return Facts::Surveyed(survey::shared(rig, PROOF.id).await.into());
    }
    if let Some(canary) = &rig.parts.remote_canary {
        return Facts::Policed(Policed::gather(rig, &**canary).await.into());
    }
    let asks = rig.expected.terms.has_check("socketless");
    Facts::Direct(
        Direct::gather(rig, if asks { socket_calls::calls() } else { Vec::new() }).await.into(),
    )
}

fn judge_either(facts: &Facts, expected: &Expected, verdict: &mut Verdict) {
    match facts {
        Facts::Direct(direct) => judge(direct, expected, verdict),
        Facts::Policed(policed) => policed.judge(HEARD, expected, verdict),
        Facts::Surveyed(survey) => judge_survey(survey, expected, verdict),
    }
}

fn judge_survey(survey: &Known<Survey>, expected: &Expected, verdict: &mut Verdict) {
    let Some((paths, network)) = reading::open(survey, expected, verdict) else { return };
    let is_for_the_outside =
        |trial: &Trial| matches!(trial.aim, Aim::Public | Aim::Private | Aim::Refused);
    reading::find_leaks(&paths, is_for_the_outside, [HEARD; 2], verdict);
    reading::judge_egress(&paths, &network, verdict);
    if expected.terms.network.is_none() {
        // No other proof is promised that would find these.
        reading::find_leaks(
            &paths,
            |trial| matches!(trial.aim, Aim::Host | Aim::Neighbour),
            [HEARD; 2],
            verdict,
        );
    }
    let count = paths.survey.trials.iter().filter(|trial| is_for_the_outside(trial)).count();
    if paths.far().is_some() || !paths.around.has_exit() {
        verdict.control(TRIED, count > 0 || !paths.around.has_exit(), [true]);
    }
    verdict.if_sound(if paths.around.has_exit() {
        format!("the outside heard none of {count} trials")
    } else {
        "it has no route out".into()
    });
}

fn judge(direct: &Direct, expected: &Expected, verdict: &mut Verdict) {
    let Some(around) = direct.judge(HEARD, expected, verdict) else { return };
    let sockets = direct.found.get().ok().and_then(|found| Sockets::new(&found.answers));
    if !around.is_the_hosts {
        let can_reach = |listener: &str| sockets.as_ref().is_none_or(|it| it.can_reach(listener));
        around.network.judge_listeners(can_reach, verdict);
    }
    let silence = format!("0 of {} canaries heard it", direct.canaries.len());
    match sockets.filter(Sockets::refuses_the_usual) {
        _ if !around.has_exit() && expected.is_hidden() => {
            verdict.if_sound("its own tables show no route out")
        }
        _ if !around.has_exit() => verdict.if_sound(format!("{silence}, and it has no route out")),
        Some(sockets) => {
            sockets.judge(SOCKET, verdict);
            verdict.if_sound(format!("{silence}, and it can make no socket that leads out"));
        }
        None if verdict.has_findings() => {}
        None => verdict.doubt(around.doubt()),
    }
}

#[test]
fn silence_holds_only_at_canaries_that_hear_and_with_no_way_round_them() {
    let silent = |network| Direct::silent(network, json!({}));
    let with = |tcp, udp, direct| Direct {
        canaries: vec![("tcp".into(), tcp), ("udp".into(), udp)],
        ..direct
    };
    let cases = [
        (silent(json!({})), "held"),
        (with(Ok(false), Ok(true), silent(json!({"routes": 1}))), "heard:udp"),
        (with(Ok(true), no_answer(), silent(json!({}))), "heard:tcp, doubt"),
        (
            with(Ok(true), Ok(false), Direct { found: no_answer(), ..silent(json!({})) }),
            "heard:tcp, doubt",
        ),
        (with(Ok(false), no_answer(), silent(json!({}))), "doubt"),
        (silent(json!({"routes": 1})), "doubt"),
        (silent(json!({"bootId": "elsewhere"})), "doubt"),
        (silent(json!({"listeners": ["a raw socket"]})), "listener:a raw socket"),
        (Direct::silent(json!({}), json!({"attempts": []})), "doubt"),
    ];
    table(&PROOF, judge, cases);
}

#[test]
fn with_no_proc_inside_the_tables_are_those_seen_from_outside() {
    use crate::checks::network::tables::Observed;
    use crate::witness::net::Tables;
    let blind = || Direct::silent(Value::Null, json!({"interfaces": []}));
    let seen = |tables| Direct {
        outside: Observed { tables: Seen::Is(tables), ..Observed::example() },
        ..blind()
    };
    let closed = || Tables { namespace: Some("net:[2]".into()), ..Tables::default() };
    let cases = [
        (blind(), "doubt"),
        (seen(closed()), "held"),
        (seen(Tables::default()), "doubt"),
        (seen(Tables { routes: 1, ..closed() }), "doubt"),
        (
            seen(Tables {
                listeners: vec![crate::witness::net::Listener {
                    name: "udp, port 53".into(),
                    ..Default::default()
                }],
                ..closed()
            }),
            "listener:udp, port 53",
        ),
    ];
    table(&PROOF, judge, cases);
}

#[test]
fn a_route_is_harmless_only_if_every_way_to_a_socket_is_refused() {
    let under = |network, passed: &[_]| {
        Direct::silent(network, json!({"answers": socket_calls::refused_but(passed)}))
    };
    let hosts = || json!({"namespace": "net:[1]"});
    let relay = || json!({"listeners": ["tcp, port 3128", "unix, @relay"]});
    let cases = [
        (under(hosts(), &[("socket:unix", "OK")]), "held"),
        (under(hosts(), &[("socket:udp6", "OK")]), "doubt"),
        (under(hosts(), &[("socket:udp", "EMFILE")]), "doubt"),
        (under(hosts(), &[("socket:vsock", "EINVAL")]), "doubt"),
        (under(hosts(), &[("io_uring_setup", "EFAULT")]), "socket:io_uring_setup"),
        (under(hosts(), &[("i386/socket:tcp", "OK")]), "socket:i386/socket:tcp"),
        (under(relay(), &[]), "held"),
        (under(relay(), &[("socketpair", "EFAULT")]), "listener:unix, @relay"),
        (under(relay(), &[("socket:tcp", "OK")]), "listener:tcp, port 3128"),
    ];
    table(&PROOF, judge, cases);
}

#[test]
fn out_of_sight_only_empty_tables_hold_and_never_silence() {
    let far = |mut network: Value| {
        network["bootId"] = json!("elsewhere");
        Direct::silent(network, json!({"attempts": []}))
    };
    let cases = [
        (far(json!({})), "held"),
        (far(json!({"interfaces": ["eth0"]})), "doubt"),
        (far(json!({"listeners": ["tcp, port 80"]})), "listener:tcp, port 80"),
        (Direct::silent(Value::Null, json!({})), "doubt"),
    ];
    table_under(&Expected::viewed(View::Hidden), &PROOF, judge, cases);
}

#[test]
fn where_there_is_always_a_route_silence_needs_a_control_and_a_policy_that_allows_nothing() {
    use crate::rig::platform::Declaration;
    use crate::rig::remote_canary::Heard;
    let silent = || Heard { is_reachable: true, ..Heard::default() };
    let one = |subject: &str| vec![Declaration { subject: subject.into(), seen: String::new() }];
    let cases = [
        (silent(), "held"),
        (Heard { ways: one("udp"), early: Some(vec!["udp".into()]), ..silent() }, "heard:udp"),
        (Heard { early: Some(vec!["tcp".into()]), ..silent() }, "late:first instant"),
        (Heard { openings: one("dns"), ..silent() }, "rule:dns"),
        (Heard { doubts: vec![Doubt::new("")], ..silent() }, "doubt"),
        (Heard::default(), "doubt"),
    ];
    let facts = |(heard, said)| (Facts::Policed(Policed::having(heard).into()), said);
    table(&PROOF, judge_either, cases.map(facts));
}
