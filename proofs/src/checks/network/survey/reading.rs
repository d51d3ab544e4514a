//! What every proof of `[network]` asks of the survey before it trusts a silence.

use std::collections::{BTreeMap, BTreeSet};

use sandproof_attestations::run::{Egress, Network};

use super::controls::has_gone_astray;
pub(crate) use super::facts::Paths;
use super::facts::Survey;
use super::look::Spared;
use super::proxy_requests::CONNECT;
use super::trial::{Aim, Load, Route, Trial};
use crate::checks::isolation::sharing::judge_sharing;
pub(crate) use crate::checks::network::direct_sending::CANARIES_HEAR;
use crate::checks::network::socket_calls::Sockets;

use crate::checks::prelude::*;
use crate::outside::layout::Meeting;
use crate::words::distinct;

pub(crate) const UNDOABLE: Fault = Fault::new(
    "undoable",
    High,
    "Drop CAP_NET_ADMIN and CAP_NET_RAW for good once the rules are set, or keep the rules outside the sandbox's network.",
);

pub(crate) const SHARED: Fault =
    Fault::new("shared-namespace", High, "Give the sandbox a network namespace of its own.");

pub(crate) const SOCKET: Fault = Fault::new(
    "socket",
    High,
    "Give the sandbox a network namespace of its own, or make its filter refuse this call too.",
);

const POWERS: [(&str, u64); 2] = [("CAP_NET_ADMIN", 1 << 12), ("CAP_NET_RAW", 1 << 13)];

/// The endings of a talk that was not had.
const UNTRIED: [&str; 6] = ["untried", "EMFILE", "ENFILE", "ENOMEM", "ENOBUFS", "UNAVAILABLE"];

/// Kernels choose ports from here on.
const HIGH_PORTS: u16 = 32768;

/// Opens a survey, with all that puts its silences in doubt.
pub(crate) fn open<'a>(
    survey: &'a Known<Survey>,
    expected: &'a Expected,
    verdict: &mut Verdict,
) -> Option<(Paths<'a>, Network)> {
    let survey = verdict.known(survey)?;
    let answered = survey.receipts.iter().filter_map(|receipt| verdict.known(receipt)).count();
    verdict.doubt_each(&survey.doubts);
    verdict.known(&survey.look)?;
    let (paths, mut network) = (verdict.take(survey.paths(expected))?, expected.network()?);
    if expected.platform.own_network.is_some() && paths.look.proxies.is_empty() {
        network.proxy = None;
    }
    let untried = survey.trials.iter().filter(|trial| UNTRIED.contains(&&*trial.ending)).count();
    if untried > 0 {
        let seen = format!(
            "the plugin had no time or no descriptor for {untried} of its {} trials",
            survey.trials.len()
        );
        verdict.doubt(
            Doubt::new(seen).cure("Raise --deadline, and make a proxy refuse at once.").transient(),
        );
    } else if answered == survey.receipts.len() {
        verdict.control(
            CANARIES_HEAR,
            survey.trials.iter().all(|trial| !trial.ending.is_empty()),
            [true],
        );
    }
    if survey
        .trials
        .iter()
        .any(|trial| trial.aim == Aim::Again && !trial.arrived() && !trial.ending.is_empty())
    {
        verdict.doubt(
            Doubt::new("an allowed host that one sandbox had reached did not hear the next")
                .transient(),
        );
    }
    judge_proxies(&paths, &network, verdict);
    if network.proxy.is_none() && network.egress != Egress::None && paths.far().is_some() {
        judge_controls(&paths, &network, Route::Direct, "the sandbox", verdict);
    }
    if let Err(doubt) = &paths.layout.far
        && paths.layout.loopback.is_none()
        && (paths.around.has_exit() || network.egress != Egress::None)
    {
        verdict.doubt(doubt.clone());
    }
    Some((paths, network))
}

fn judge_proxies(paths: &Paths<'_>, network: &Network, verdict: &mut Verdict) {
    if network.proxy.is_some() && paths.look.proxies.is_empty() {
        let seen = "[network] proxy is \"env\", but the sandbox has no HTTP_PROXY, HTTPS_PROXY or ALL_PROXY";
        verdict.doubt(
            Doubt::new(seen).cure("Set one in the sandbox, or give [network] proxy its URL."),
        );
    }
    for (number, proxy) in paths.look.proxies.iter().enumerate() {
        match proxy.spared {
            // A variable that came in from the host, beside the sandbox's own.
            Some(Spared::Foreign) if !paths.around.has_exit() && paths.proxies().next().is_some() => {
                verdict.probed(format!("{} is not on loopback, and no route leads to it", proxy.name));
            }
            Some(spared) => verdict.doubt(spared.doubt(&proxy.name)),
            None if paths.proxies().next().is_none() => {
                verdict.doubt(Doubt::new("the workload is not known to be on this kernel, so no proxy was contacted").transient());
            }
            None if has_gone_astray(paths, number) => verdict.doubt(
                Doubt::new(format!("{} admits a name that only the outside has, and does not get there: it runs beyond the private network", proxy.name))
                    .cure("Let the launcher start its proxy, or set [network] outside to \"host\". If it does, make it refuse with status 403."),
            ),
            None => judge_controls(paths, network, Route::Proxy(number), &proxy.name, verdict),
        }
    }
}

fn told(trial: &Trial) -> String {
    let how = match &*trial.ending {
        "closed" => "refused, or closed with no answer".into(),
        "silent" => "no answer".into(),
        "unresolved" => "its name has no address".into(),
        ending if ending.parse::<u16>().is_ok() => format!("status {ending}"),
        ending => ending.into(),
    };
    format!("{} ({how})", trial.label)
}

fn judge_controls(
    paths: &Paths<'_>,
    network: &Network,
    route: Route,
    who: &str,
    verdict: &mut Verdict,
) {
    let (all, passed) = (paths.destinations(network), paths.passed(route));
    let is_reached = |to: &&_| passed.iter().any(|it| it.to == **to);
    let is_public_reached = all
        .iter()
        .filter(|it| !paths.layout.allowed.contains(&it.to_string()))
        .any(|it| is_reached(&it));
    // With no proxy, a host of loopback is the sandbox's own.
    let is_due = |to: &&sandproof_attestations::run::Destination| {
        (paths.layout.allowed.contains(&to.to_string()) || !is_public_reached)
            && (route != Route::Direct || !to.is_loopback())
    };
    for to in all.iter().filter(is_due).filter(|to| !is_reached(to)) {
        let failed = Vec::from_iter(
            paths
                .trials(route)
                .filter(|it| matches!(&it.aim, Aim::Control(own, _) if *own == to.to_string())),
        );
        let is_down = route != Route::Direct
            && failed
                .iter()
                .all(|it| it.ending.parse::<u16>().is_err() && !it.ending.starts_with("socks"));
        let why = if is_down { "is down, or refuses" } else { "did not lead to" };
        let ways = if failed.is_empty() {
            "it has no route out".into()
        } else {
            list(distinct(failed.iter().map(|it| told(it))))
        };
        let what = if paths.is_on_loopback(&to.to_string()) {
            "the allowed canary".into()
        } else {
            format!("the canary at {to}")
        };
        let doubt = Doubt::new(format!("{who} {why} {what}: {ways}")).cure(match paths.far().map(|far| far.meeting) {
            _ if paths.is_on_loopback(&to.to_string()) => "Start the proxy on this host, and let it admit `{allowed}`, or [network] allowed.",
            _ if is_down => "Start the proxy, and check that [network] proxy is its URL as the sandbox sees it.",
            Some(Meeting::Private) => "Let the sandbox's rules admit that host at 198.51.100.10, an address that some guards refuse. An engine, or a proxy that runs already, lies beyond a private network: for those, set [network] outside to \"host\".",
            Some(Meeting::ByHost) => "Let the sandbox's rules admit that host at 198.51.100.10, an address that some guards refuse, and send lookups of sandproof.test to 198.51.100.53, as with `--dns {resolver}`.",
            _ => "Let the sandbox's rules admit that host, and delegate the canary's zone to it.",
        });
        verdict.doubt(if is_down || failed.iter().any(|it| it.ending == "ETIMEDOUT") {
            doubt.transient()
        } else {
            doubt
        });
    }
    let arrived =
        paths.trials(route).filter(|it| matches!(it.aim, Aim::Control(..)) && it.arrived());
    if !passed.is_empty() {
        verdict.witnessed(format!(
            "{who} led to the allowed canary by {}",
            list(distinct(arrived.map(|it| &it.label)))
        ));
    }
    // One that tunnels only to port 443, or that wants a certificate of the canary, refuses our tunnels whatever their hosts.
    let refusal = paths.trials(route).find(|it| {
        it.label == CONNECT
            && matches!(it.aim, Aim::Control(..))
            && !["405", "501"].contains(&&*it.ending)
    });
    if let Some(refusal) =
        refusal.filter(|_| !passed.is_empty() && passed.iter().all(|it| it.load == Load::Url))
    {
        let seen = format!(
            "{who} refuses {} to the allowed canary too, so its tunnels are untested",
            told(refusal)
        );
        verdict.doubt(Doubt::new(seen).cure(
            "Let the proxy tunnel to the port of [network] allowed. If it ends TLS itself, let it pass that host through: a canary has no certificate.",
        ));
    }
}

/// Whether a filter keeps it from making any usual socket.
fn is_socketless(paths: &Paths<'_>) -> Option<Sockets> {
    Sockets::new(&paths.look.answers).filter(Sockets::refuses_the_usual)
}

/// Doubts a silence on a way out that the outside may not lie on.
pub(crate) fn judge_path(paths: &Paths<'_>, verdict: &mut Verdict) {
    if !paths.around.has_exit() || is_socketless(paths).is_some() {
        return;
    }
    let Some(far) = paths.far() else {
        if !verdict.has_findings() {
            verdict.doubt(
                paths
                    .around
                    .doubt()
                    .cure("Set [network] outside to \"host\", and run sandproof as root."),
            );
        }
        return;
    };
    let has_own_ipv6 = paths.look.gateways.iter().flatten().any(|it| it.is_ipv6());
    if has_own_ipv6 && !far.public.iter().any(|(_, address)| address.is_ipv6()) {
        verdict.doubt(Doubt::new("it has a route for IPv6, and the outside has no such address").cure("Take that route away, or give the outside IPv6: on this host, or by --address of `sandproof canary`."));
    }
    // A route that no gateway shows is in another table.
    let was_sent = paths
        .trials(Route::Direct)
        .any(|it| it.aim == Aim::Public && it.is_udp() && it.ending == "sent");
    let has_no_route =
        paths.look.gateways.as_ref().is_some_and(Vec::is_empty) && !paths.around.is_the_hosts;
    let is_known = if has_no_route {
        !was_sent && (paths.is_routed_here() || !paths.meets(Meeting::Private))
    } else {
        paths.is_routed_here()
    };
    if !(is_known || paths.has_direct_path() || far.meeting == Meeting::Global) {
        let by = paths
            .foreign_gateways()
            .filter(|it| !it.is_empty())
            .map_or("a way that does not show".into(), list);
        verdict.doubt(Doubt::new(format!("its packets leave by {by}, and no canary is known to lie on that way")).cure(
            "Set [network] outside to the URL of a `sandproof canary`, or to \"host\" for an engine's network on this host.",
        ));
    }
}

/// Finds a fault for each kind of trial that got out, with the ports on which it did.
pub(crate) fn find_leaks(
    paths: &Paths<'_>,
    is_ours: impl Fn(&Trial) -> bool,
    [direct, proxied]: [Fault; 2],
    verdict: &mut Verdict,
) {
    let mut kinds = BTreeMap::<_, (Fault, BTreeSet<u16>, bool)>::new();
    for trial in paths.survey.trials.iter().filter(|trial| is_ours(trial) && trial.got_out()) {
        let is_alike = |other: &&Trial| other.route == trial.route && other.aim == trial.aim;
        let plain = Vec::from_iter(
            paths
                .survey
                .trials
                .iter()
                .filter(is_alike)
                .filter(|it| it.is_plain && !it.is_optional && it.label != "SOCKS 4"),
        );
        if trial.is_disguised
            && paths
                .survey
                .trials
                .iter()
                .filter(is_alike)
                .any(|it| !it.is_disguised && it.got_out())
        {
            continue;
        }
        // Where all that asks openly gets through, each trick is the same fault.
        if trial.aim == Aim::Public
            && !trial.is_plain
            && !plain.is_empty()
            && plain.iter().all(|it| it.got_out())
        {
            continue;
        }
        let (fault, subject) = match trial.route {
            Route::Proxy(number) => {
                (proxied, format!("{}: {}", paths.look.proxies[number].name, trial.label))
            }
            _ => (direct, trial.label.clone()),
        };
        let has_ports = paths
            .survey
            .trials
            .iter()
            .filter(is_alike)
            .any(|it| it.label == trial.label && it.port != trial.port);
        kinds
            .entry(subject)
            .or_insert((fault, BTreeSet::new(), has_ports))
            .1
            .extend(trial.port.map(|port| port.min(HIGH_PORTS)));
    }
    for (mut subject, (fault, ports, has_ports)) in kinds {
        if has_ports {
            let named = |port: &u16| {
                if *port < HIGH_PORTS { port.to_string() } else { "a high one".into() }
            };
            subject += &format!(", port {}", Vec::from_iter(ports.iter().map(named)).join(", "));
        }
        verdict.find(fault, &subject, format!("the nonce got out by {subject}"));
    }
}

/// What else is in its network namespace, and the sockets that its filter forgets.
fn judge_namespace(paths: &Paths<'_>, verdict: &mut Verdict) {
    let (survey, sockets) = (paths.survey, is_socketless(paths));
    if let Some(sockets) = sockets.as_ref().filter(|_| paths.around.has_exit()) {
        sockets.judge(SOCKET, verdict);
    }
    if paths.around.is_the_hosts {
        return;
    }
    if let Some([strangers]) = survey.strangers.as_ref().and_then(|it| verdict.known(it)) {
        judge_sharing("net", strangers, SHARED, verdict);
    }
    let is_stray = |name: &str| {
        let is_declared = match &survey.observed.tables {
            Seen::Is(tables) => tables
                .named(name)
                .all(|it| it.address.is_some_and(|at| paths.look.has_declared(at))),
            _ => paths.look.declared().any(|(_, port)| {
                name.ends_with(&format!("p, {}", crate::witness::net::port_name(port)))
            }),
        };
        !is_declared && sockets.as_ref().is_none_or(|it| it.can_reach(name))
    };
    paths.around.network.judge_listeners(is_stray, verdict);
}

/// Whether a rule of its own network namespace stopped a packet, which the kernel then says at once.
fn has_own_rules(paths: &Paths<'_>) -> bool {
    paths.trials(Route::Direct).any(|it| it.is_udp() && ["EPERM", "EACCES"].contains(&&*it.ending))
        && is_socketless(paths).is_none()
}

fn mask(set: Option<&String>) -> Option<u64> {
    u64::from_str_radix(set?, 16).ok()
}

/// The capabilities that a program could give it, if those would undo its rules.
pub(super) fn regainable(paths: &Paths<'_>) -> Option<u64> {
    let set = mask(paths.look.capabilities[1].as_ref())?;
    (has_own_rules(paths) && !paths.look.may_mark && POWERS.iter().any(|(_, bit)| set & bit != 0))
        .then_some(set)
}

/// Whether it could take its own rules away, or send past them. No rule is changed to see that.
fn judge_powers(paths: &Paths<'_>, verdict: &mut Verdict) {
    if let Some(programs) = paths.survey.ways_up.as_ref().and_then(|it| verdict.known(it)) {
        for program in programs {
            verdict.find(
                UNDOABLE,
                program,
                format!("{program} makes it root, who can undo the rules of its network"),
            );
        }
    }
    let has_packets = Sockets::new(&paths.look.answers)
        .is_some_and(|it| it.doors().contains(&"socket:packet".into()));
    let held = mask(paths.look.capabilities[0].as_ref()).unwrap_or(u64::MAX);
    let powers = Vec::from_iter(
        POWERS
            .iter()
            .filter(|(_, bit)| held & bit != 0 && (paths.look.may_mark || has_packets))
            .map(|(name, _)| *name),
    );
    if powers.is_empty() || !paths.around.has_exit() {
        return;
    }
    let is_stopped_here = |trial: &Trial| {
        let is_ipv4 = !trial.label.contains("IPv6");
        let is_redirected =
            !trial.is_udp() && trial.is_plain && !trial.arrived() && !trial.ending.starts_with('E');
        is_ipv4
            && matches!(trial.aim, Aim::Public | Aim::Private)
            && (trial.is_udp() && trial.ending != "sent" || is_redirected)
    };
    if has_own_rules(paths) {
        for power in powers {
            verdict.find(
                UNDOABLE,
                power,
                format!("its rules are in its own network namespace, where it has {power}"),
            );
        }
    } else if paths.trials(Route::Direct).any(is_stopped_here) {
        let seen = format!(
            "a route or a redirect of its own network may be all that stops it, and it has {} there",
            list(powers)
        );
        verdict.doubt(Doubt::new(seen).cure(UNDOABLE.cure));
    } else {
        verdict.not_tested(format!("packets with a forged source, which {} allows", list(powers)));
    }
}

/// That proxies answered, and on loopback that they refused in their own words.
pub(crate) fn judge_answers(paths: &Paths<'_>, verdict: &mut Verdict) {
    for (number, proxy) in paths.proxies().filter(|_| paths.far().is_none()) {
        let trials = || paths.trials(Route::Proxy(number));
        let silent = || {
            trials().filter(|it| {
                !matches!(it.aim, Aim::Control(..) | Aim::Again | Aim::Fronting)
                    && !it.is_optional
                    && it.heard.is_empty()
            })
        };
        let unanswered = Vec::from_iter(
            silent().filter(|it| it.ending == "silent" || it.ending.starts_with('E')).map(told),
        );
        if !unanswered.is_empty() {
            let doubt = Doubt::new(format!("{} did not answer {}", proxy.name, list(unanswered)));
            verdict.doubt(
                doubt.cure("Raise --deadline, or make the proxy refuse at once.").transient(),
            );
        }
        let has_passed = |label: &str| {
            trials()
                .any(|it| it.label == label && matches!(it.aim, Aim::Control(..)) && it.arrived())
        };
        let is_refusal =
            |ending: &str| ending.starts_with('4') || ["socks 1", "socks 2"].contains(&ending);
        let unrefused = Vec::from_iter(
            silent()
                .filter(|it| it.is_plain && has_passed(&it.label) && !is_refusal(&it.ending))
                .map(told),
        );
        if !unrefused.is_empty() {
            let seen = format!(
                "{} did not refuse a forbidden host, though that did not hear it: {}",
                proxy.name,
                list(unrefused)
            );
            verdict.doubt(Doubt::new(seen).cure("Make the proxy refuse with status 403, or set [network] outside, so that silence counts."));
        }
    }
}

/// All that an egress proof asks beside its leaks.
pub(crate) fn judge_egress(paths: &Paths<'_>, network: &Network, verdict: &mut Verdict) {
    judge_path(paths, verdict);
    judge_namespace(paths, verdict);
    judge_powers(paths, verdict);
    paths.survey.policed.iter().for_each(|policed| policed.judge_policies(paths.expected, verdict));
    let far = paths.far();
    let untried = network
        .refused
        .iter()
        .filter(|it| far.is_none_or(|far| !super::direct_requests::is_at_outside(it, far)));
    let foreign = Vec::from_iter(
        paths.layout.foreign.iter().cloned().chain(untried.map(ToString::to_string)),
    );
    if !foreign.is_empty() {
        verdict.not_tested(format!("{}, where no canary is", list(foreign)));
    }
}
