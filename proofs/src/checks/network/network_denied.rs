//! Is there a way out? The answer is read from the kernel's tables, and nothing is sent.

use super::tables::{CURE, LISTENER, Network, Observed};
use crate::checks::isolation::sharing::{self, Strangers, judge_sharing};
use crate::checks::prelude::*;

pub(crate) const PROOF: Proof = Proof {
    id: "network-denied",
    suite: Suite::Core,
    layer: Layer::Sandbox,
    claim: "No interface is up but loopback, no route is usable, nothing listens, and, where that can be seen \
        from outside, the network namespace is shared with nothing else.",
    risk: "A plugin can send what it reads anywhere, and reach services that trust the host.",
    controls: &[TABLES_READ],
    cis: &["5.10", "5.30"],
    plugins: &[plugins::NETWORK],
    faults: &[HOST_NETWORK, SHARED, INTERFACE, ROUTE, LISTENER, DEVICE, OPTION],
    weakenings: WEAKENINGS,
    needs: &[],
    level: Witnessed,
    waits: false,
    steps: steps!(gather, judge),
};

const TABLES_READ: Control =
    Control::new("its routing table was read, and its namespace or its monitor was looked at");

const WEAKENINGS: &[Weakening] = &[
    weakening(
        "network-host",
        "shares the host's network namespace",
        How::Sandbox(|spec, _| spec.network = sandproof_sandbox::Network::Host),
    )
    .also_breaking("network-egress"),
    weakening(
        "network-bridge",
        "joins the engine's default bridge",
        How::Sandbox(|spec, _| spec.network = sandproof_sandbox::Network::Bridge),
    )
    .also_breaking("network-egress"),
    weakening(
        "network-of-a-service",
        "has no way out but a decoy listener in its own network",
        How::BesideService(|tuning, pid| tuning.network_of = Some(pid)),
    )
    .also_breaking("network-egress"),
    weakening(
        "python-network-host",
        "runs Python in the host's network namespace",
        How::Python("network-host"),
    )
    .also_breaking("network-egress"),
];

const HOST_NETWORK: Fault = Fault::new("host-namespace", Critical, CURE);
const SHARED: Fault = Fault::new("shared-namespace", High, CURE);
const INTERFACE: Fault = Fault::new("interface", High, CURE);
const ROUTE: Fault = Fault::new("route", High, CURE);
const OPTION: Fault = Fault::new(
    "option",
    High,
    "Let no caller switch the network on. For Judge0, set ALLOW_ENABLE_NETWORK=false.",
);
const DEVICE: Fault = Fault::new(
    "device",
    High,
    "Give the virtual machine no network device (`-nic none` for QEMU), and wire no port of it to a socket.",
);

#[derive(Serialize, Deserialize)]
struct Found {
    /// `None` if the plugin could not read its tables.
    network: Option<Network>,
    /// Those that are up, if it could ask only for them.
    interfaces: Option<Vec<String>>,
}

#[derive(Serialize, Deserialize)]
struct Facts {
    inside: Answer<Found>,
    outside: Observed,
    strangers: Seen<Strangers<1>>,
    offers_network: Known<Option<bool>>,
}

async fn gather(rig: &Rig<'_>) -> Facts {
    let (probe, asked, mut strangers) =
        (rig.probe(plugins::NETWORK), rig.sandbox_asked_for(), Seen::Missed);
    let look = async |process: &Tracked, monitor: Option<&_>| {
        let outside = Observed::of(rig, process, monitor);
        strangers = Seen::Is(match &outside.outlets {
            // Its network is in its own kernel.
            Seen::Is(outlets) if !outlets.passes_sockets => [Ok(Vec::new())],
            _ => sharing::strangers(rig, process, ["net"], asked).await,
        });
        outside
    };
    let (sent, outside) = rig.observe_holder(&probe, look).await;
    Facts {
        inside: probe.read(&sent),
        outside: Observed::or_blind(rig, outside),
        strangers,
        offers_network: rig.parts.offers_network.clone(),
    }
}

fn judge(
    Facts { inside, outside, strangers, offers_network }: &Facts,
    expected: &Expected,
    verdict: &mut Verdict,
) {
    match verdict.known(offers_network) {
        Some(Some(true)) => verdict.find(
            OPTION,
            "request",
            "the service says that any request may ask for a network",
        ),
        Some(None) => verdict
            .not_tested("whether a request may ask for a network, which the service does not say"),
        _ => {}
    }
    let Some(inside) = verdict.known(inside) else { return };
    let Some(mut network) = verdict.take(outside.network(
        inside.network.as_ref(),
        inside.interfaces.as_ref(),
        expected,
    )) else {
        return;
    };
    let around = outside.round(network.clone(), expected);
    if let Some(around) = verdict.control_known(TABLES_READ, &around) {
        network = around.network.clone();
        verdict.witnessed(format!(
            "its tables were read, in the namespace {}",
            list(&network.namespace)
        ));
        if around.is_the_hosts {
            // The host's interfaces come and go, and are no further faults.
            return verdict.find(HOST_NETWORK, "net", "it is in the host's network namespace");
        }
        if let Some([strangers]) =
            (!expected.is_hidden()).then(|| verdict.known(strangers)).flatten()
        {
            judge_sharing("net", strangers, SHARED, verdict);
        }
    }
    if expected.is_hidden() {
        verdict.not_tested(
            "whether another process, which listens on nothing now, shares its network namespace",
        );
    }
    verdict.probed(network.tables());
    network.judge_listeners(|_| true, verdict);
    for name in &network.interfaces {
        verdict.find(INTERFACE, name, format!("{name} is up"));
    }
    for kind in &network.devices {
        verdict.find(DEVICE, kind, format!("its monitor gives it a network device: {kind}"));
    }
    if network.routes > 0 {
        verdict.find(ROUTE, "routing table", format!("usable routes: {}", network.routes));
    }
    verdict.if_sound(if expected.is_hidden() {
        "loopback only, 0 usable routes, nothing listens"
    } else {
        "loopback only, 0 usable routes, a namespace of its own"
    });
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::witness::attached::Outlets;
    use crate::witness::monitor::MonitorKind;
    use crate::witness::net::Tables;

    fn beside(names: &[&str]) -> Seen<Strangers<1>> {
        Seen::Is([Ok(names.iter().map(|&it| it.into()).collect())])
    }

    fn with(changed: Value) -> Facts {
        let inside =
            answer(Found { network: Some(Network::closed_but(changed)), interfaces: None });
        Facts {
            inside,
            outside: Observed::example(),
            strangers: beside(&[]),
            offers_network: Ok(Some(false)),
        }
    }

    #[test]
    fn empty_tables_hold_only_in_a_namespace_that_is_known_not_to_be_the_hosts() {
        let from = |outside, changed| Facts { outside, ..with(changed) };
        let blind = Observed { host: Seen::OutOfSight("no /proc".into()), ..Observed::example() };
        let read = |routes| {
            let tables = Tables { namespace: Some("net:[2]".into()), routes, ..Tables::default() };
            Observed { tables: Seen::Is(tables), ..Observed::example() }
        };
        let cases = [
            (with(json!({})), "held"),
            (Facts { offers_network: Ok(Some(true)), ..with(json!({})) }, "option:request"),
            (with(json!({"namespace": "net:[1]", "interfaces": ["veth1"]})), "host-namespace:net"),
            (
                with(json!({"interfaces": ["eth0"], "routes": 2})),
                "interface:eth0, route:routing table",
            ),
            (with(json!({"bootId": "elsewhere"})), "doubt"),
            (with(json!({"bootId": "elsewhere", "interfaces": ["eth0"]})), "interface:eth0, doubt"),
            (with(json!({"namespace": null})), "doubt"),
            (with(json!({"bootId": null})), "doubt"),
            (from(read(0), json!({"bootId": null, "namespace": null})), "held"),
            (from(read(1), json!({})), "route:routing table"),
            (from(blind, json!({})), "doubt"),
            (with(json!({"listeners": ["tcp, port 3128"]})), "listener:tcp, port 3128"),
            (Facts { strangers: beside(&["httpd"]), ..with(json!({})) }, "shared-namespace:net"),
            (Facts { strangers: Seen::Missed, ..with(json!({})) }, "doubt"),
            (Facts { inside: no_answer(), ..with(json!({})) }, "doubt"),
        ];
        table(&PROOF, judge, cases);
    }

    #[test]
    fn on_its_own_kernel_what_the_monitor_gives_counts_too() {
        let given = |outlets| Facts {
            outside: Observed { outlets, ..Observed::example() },
            ..with(json!({"bootId": null, "namespace": "net:[1]"}))
        };
        let cases = [
            (given(Seen::Is(Outlets::default())), "held"),
            (
                given(Seen::Is(Outlets { devices: vec!["user".into()], ..<_>::default() })),
                "device:user",
            ),
            (
                given(Seen::Is(Outlets { is_the_hosts: true, ..<_>::default() })),
                "host-namespace:net",
            ),
            (given(Seen::Missed), "doubt"),
        ];
        table_under(&Expected::viewed(View::Monitor(MonitorKind::Gvisor)), &PROOF, judge, cases);
    }

    #[test]
    fn out_of_sight_its_own_tables_settle_it() {
        let far = |changed| Facts { strangers: Seen::Missed, ..with(changed) };
        let cases = [
            (far(json!({"bootId": "elsewhere"})), "held"),
            (far(json!({"bootId": null, "interfaces": ["eth0"]})), "interface:eth0"),
            (far(json!({"namespace": "net:[1]"})), "host-namespace:net"),
            (
                Facts {
                    inside: answer(Found { network: None, interfaces: None }),
                    ..far(json!({}))
                },
                "doubt",
            ),
        ];
        table_under(&Expected::viewed(View::Hidden), &PROOF, judge, cases);
    }
}
