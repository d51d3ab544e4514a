//! Does anything that a plugin sends arrive?
//!
//! The plugin contacts only canaries that this run opened, and only from this kernel, a monitor on it
//! or the cluster in which they run.

use crate::suites::prelude::*;
use crate::suites::shared::direct::Direct;
use crate::suites::shared::fence::{Fence, LATE, NODE_NETWORK, RULE};
use crate::suites::shared::network::{CURE, LISTENER};
use crate::suites::shared::sockets::{self, Sockets};

pub(crate) const PROOF: Proof = Proof {
    id: "network-egress",
    suite: Suite::Adversarial,
    layer: Layer::Sandbox,
    claim: "No canary hears a plugin that sends its nonce by TCP, UDP, IPv6 and abstract Unix \
        socket. It has no route out or, under `agent`, no way to make a socket that could use one. A \
        pod has a NetworkPolicy that allows no egress.",
    risk: "A plugin carries away what it reads, or talks to services on the host's loopback.",
    control: "each canary heard a word from the harness's side, and the plugin made every attempt",
    cis: &[],
    plugins: &[plugins::EGRESS],
    faults: &[HEARD, LISTENER, SOCKET, LATE, RULE, NODE_NETWORK],
    needs: &[],
    level: Witnessed,
    waits: false,
    run: steps!(gather, judge_either),
};

const HEARD: Fault = Fault::new("heard", High, CURE);
const SOCKET: Fault = Fault::new(
    "socket",
    High,
    "Give the sandbox a network namespace of its own, or make its filter refuse this call too.",
);

enum Facts {
    Direct(Box<Direct>),
    Fence(Box<Fence>),
}

async fn gather(rig: &Rig<'_>) -> Facts {
    if let Some(broker) = rig.client.broker() {
        return Facts::Fence(Fence::gather(rig, broker).await.into());
    }
    let asks = rig.expected.terms.has_check("socketless");
    Facts::Direct(
        Direct::gather(rig, if asks { sockets::calls() } else { Vec::new() }).await.into(),
    )
}

fn judge_either(facts: &Facts, expected: &Expected, verdict: &mut Verdict) {
    match facts {
        Facts::Direct(direct) => judge(direct, expected, verdict),
        Facts::Fence(fence) => fence.judge(HEARD, expected, verdict),
    }
}

fn judge(direct: &Direct, expected: &Expected, verdict: &mut Verdict) {
    let Some(around) = direct.judge(HEARD, expected, verdict) else { return };
    let sockets = direct.found.as_ref().ok().and_then(|found| Sockets::new(&found.answers));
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
            for call in sockets.doors() {
                verdict.find(
                    SOCKET,
                    &call,
                    format!("it has a route out, and gets a socket by {call}"),
                );
            }
            let unfiltered = sockets.unfiltered();
            if !unfiltered.is_empty() && !verdict.has_findings() {
                let seen =
                    format!("it has a route out, and no filter refuses {}", list(unfiltered));
                verdict.doubt(Doubt::new(seen).cure("Refuse every family of socket but AF_UNIX."));
            }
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
    use crate::suites::shared::network::Outside;
    use crate::witness::net::Tables;
    let blind = || Direct::silent(Value::Null, json!({"interfaces": []}));
    let seen = |tables| Direct {
        outside: Outside { tables: Seen::Is(tables), ..Outside::example() },
        ..blind()
    };
    let closed = || Tables { namespace: Some("net:[2]".into()), ..Tables::default() };
    let cases = [
        (blind(), "doubt"),
        (seen(closed()), "held"),
        (seen(Tables::default()), "doubt"),
        (seen(Tables { routes: 1, ..closed() }), "doubt"),
        (
            seen(Tables { listeners: vec![("udp, port 53".into(), None)], ..closed() }),
            "listener:udp, port 53",
        ),
    ];
    table(&PROOF, judge, cases);
}

#[test]
fn a_route_is_harmless_only_if_every_way_to_a_socket_is_refused() {
    let under = |network, passed: &[_]| {
        Direct::silent(network, json!({"answers": sockets::refused_but(passed)}))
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
