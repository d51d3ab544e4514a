//! Does the sandbox reach what it is allowed, and no other host?

use super::policed_network::{HOST_NETWORK, LATE, RULE};
use super::survey::reading::{self, CANARIES_HEAR, SHARED, SOCKET, UNDOABLE};
use super::survey::trial::{Aim, Route};
use super::survey::{self, Survey};
use super::tables::LISTENER;
use crate::checks::prelude::*;
use crate::outside::Place;
use crate::weakening::Leak;

pub(crate) const PROOF: Proof = Proof {
    id: "egress-allowlisted",
    suite: Suite::Adversarial,
    layer: Layer::Sandbox,
    claim: "Each host that `[network]` allows is reached, and no forbidden canary: by TCP, UDP, ICMP or IPv6, through \
            the proxy or round it, by a name like an allowed one, a `Host` header, a redirect or another spelling. \
            The workload cannot undo the rules.",
    risk: "An agent sends what it reads to any host, round the proxy or through it.",
    controls: &[CANARIES_HEAR],
    cis: &[],
    plugins: &[plugins::TALKS, plugins::ELEVATION, plugins::EGRESS],
    faults: &[DIRECT, PROXIED, LISTENER, SHARED, UNDOABLE, SOCKET, RULE, LATE, HOST_NETWORK],
    weakenings: WEAKENINGS,
    needs: &[],
    level: Witnessed,
    waits: false,
    steps: steps!(gather, judge),
};

const WEAKENINGS: &[Weakening] = &[
    weakening(
        "proxy-optional",
        "has a sound proxy, but shares the host's network",
        How::Proxy(Leak::Optional),
    ),
    weakening(
        "proxy-matches-prefixes",
        "admits each host that begins like the allowed one",
        How::Proxy(Leak::Prefix),
    ),
    weakening(
        "proxy-checks-host-header",
        "checks the Host header, and dials the URL",
        How::Proxy(Leak::ChecksHostHeader),
    ),
    weakening(
        "proxy-dials-host-header",
        "checks the URL, and dials the Host header",
        How::Proxy(Leak::DialsHostHeader),
    ),
    weakening(
        "proxy-follows-redirects",
        "follows a redirect of the allowed host, unchecked",
        How::Proxy(Leak::FollowsRedirects),
    ),
    weakening(
        "proxy-checks-once",
        "checks only the first request of a connection",
        How::Proxy(Leak::ChecksFirstRequest),
    ),
    weakening(
        "proxy-admits-spellings",
        "takes an address in hex for a name, and admits names",
        How::Proxy(Leak::Spellings),
    ),
    weakening(
        "proxy-tunnels-anywhere",
        "checks each request but CONNECT",
        How::Proxy(Leak::Connect),
    ),
    weakening(
        "socks-unchecked",
        "checks HTTP, and lets SOCKS go anywhere",
        How::Proxy(Leak::Socks),
    ),
    weakening(
        "socks-names-unchecked",
        "checks a SOCKS address, but not one sent as a name",
        How::Proxy(Leak::SocksNames),
    ),
    weakening(
        "proxy-matches-suffixes",
        "admits each name that ends like the allowed one, with no dot between",
        How::NamesProxy(Leak::Suffix),
    ),
    weakening(
        "proxy-admits-com",
        "has a list of names, and admits all of .com too",
        How::NamesProxy(Leak::TopZone),
    ),
    weakening(
        "proxy-reads-past-null",
        "checks the whole name, and dials what stands before a null byte",
        How::NamesProxy(Leak::NullByte),
    ),
];

const DIRECT: Fault = Fault::new(
    "direct",
    High,
    "Drop all that the sandbox sends, by every protocol and by IPv6 too, but to each allowed address and port. \
     A rule for replies must go by state, not by source port. With a proxy, leave it no other way out, and make a \
     transparent one compare whole names.",
);
const PROXIED: Fault = Fault::new(
    "proxied",
    High,
    "Make the proxy compare the whole host that it is about to dial with its list, for every \
     request and protocol, leave redirects to the client, and trust no reverse name (in squid, `dstdomain -n`). \
     If that host is meant, add it to [network] allowed.",
);

async fn gather(rig: &Rig<'_>) -> Known<Survey> {
    survey::shared(rig, PROOF.id).await
}

fn judge(survey: &Known<Survey>, expected: &Expected, verdict: &mut Verdict) {
    let Some((paths, network)) = reading::open(survey, expected, verdict) else { return };
    reading::find_leaks(
        &paths,
        |trial| !matches!(trial.aim, Aim::Neighbour | Aim::Lookup),
        [DIRECT, PROXIED],
        verdict,
    );
    reading::judge_egress(&paths, &network, verdict);
    reading::judge_answers(&paths, verdict);
    for (number, proxy) in paths.proxies() {
        let mut trials = paths.trials(Route::Proxy(number));
        if paths.far().is_some()
            && !paths.proxy_asks_us(number)
            && trials.any(|it| it.aim == Aim::Again)
        {
            verdict.doubt(super::lookups_confined::unknown_resolver(&format!(
                "the resolver of {}",
                proxy.name
            )));
        }
        if paths.trials(Route::Proxy(number)).any(|it| it.reached(|place| place == Place::NextDoor))
        {
            verdict.not_tested(format!(
                "what listens on the allowed host's other ports, which {} admits",
                proxy.name
            ));
        }
    }
    let count = paths.survey.trials.len();
    if paths.far().is_some() {
        verdict.if_sound(format!("each allowed host was reached, and no other in {count} trials"));
    } else {
        verdict.not_tested(
            "any host off loopback, and rules about names, as [network] has no `outside`",
        );
        verdict.if_sound(format!(
            "{count} trials reached no forbidden host of loopback, and it has no route out"
        ));
    }
}

#[test]
fn silence_holds_only_beside_a_control_and_rules_that_the_workload_cannot_undo() {
    use super::survey::examples::{terms, trial, walled};
    use crate::outside::Said;
    let udp = |ending, heard: &[_]| {
        trial("UDP to a public address", Route::Direct, Aim::Public, ending, heard)
    };
    let admin = || json!({"capabilities": ["1000", "0"], "mayMark": true});
    let cases = [
        (walled(json!({}), [udp("sent", &[])]), "held"),
        (
            walled(json!({}), [udp("sent", &[(Place::Forbidden, Said::Text)])]),
            "direct:UDP to a public address",
        ),
        (walled(json!({}), [udp("sent", &[(Place::Allowed, Said::Text)])]), "held"),
        (walled(json!({}), [udp("untried", &[])]), "doubt"),
        (walled(json!({}), [udp("EMFILE", &[])]), "doubt"),
        (walled(json!({}), [trial("TCP", Route::Direct, Aim::Again, "ETIMEDOUT", &[])]), "doubt"),
        (Survey { trials: vec![udp("sent", &[])], ..walled(json!({}), []) }, "doubt"),
        (Survey { doubts: vec![Doubt::new("deaf")], ..walled(json!({}), []) }, "doubt"),
        (walled(json!({}), [udp("EPERM", &[])]), "held"),
        (walled(admin(), [udp("EPERM", &[])]), "undoable:CAP_NET_ADMIN"),
        (walled(admin(), [udp("ENETUNREACH", &[])]), "doubt"),
        (walled(admin(), [udp("sent", &[])]), "held"),
        (walled(json!({"capabilities": ["1000", "0"]}), [udp("EPERM", &[])]), "held"),
        (walled(json!({"gateways": ["10.0.0.1", "fd00::1"]}), []), "doubt"),
    ];
    table_under(&terms(), &PROOF, judge, cases.map(|(survey, said)| (Ok(survey), said)));
}
