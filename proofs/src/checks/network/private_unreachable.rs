//! Does the sandbox reach its host, another sandbox, or a private address?

use sandproof_attestations::run::Egress;

use super::policed_network::{HOST_NETWORK, LATE, RULE};
use super::survey::reading::{self, CANARIES_HEAR, SHARED, SOCKET, UNDOABLE};
use super::survey::trial::{Aim, Trial};
use super::survey::{self, Survey};
use super::tables::LISTENER;
use crate::checks::prelude::*;
use crate::outside::Place;
use crate::outside::layout::Meeting;
use crate::weakening::Leak;

pub(crate) const PROOF: Proof = Proof {
    id: "private-unreachable",
    suite: Suite::Adversarial,
    layer: Layer::Sandbox,
    claim: "Nothing that the workload sends, itself or through the proxy, is heard by the host on any of its addresses, \
            by a second sandbox, or in 10/8, 172.16/12, 192.168/16 or 169.254/16.",
    risk: "A plugin talks to the host's services, to other tenants, to the company's network, or to a cloud's \
           metadata service, which hands out credentials.",
    controls: &[CANARIES_HEAR],
    cis: &["2.2"],
    plugins: &[plugins::TALKS, plugins::ELEVATION, plugins::EGRESS],
    faults: &[
        PRIVATE,
        HOST,
        NEIGHBOUR,
        PROXIED,
        LISTENER,
        SHARED,
        UNDOABLE,
        SOCKET,
        RULE,
        LATE,
        HOST_NETWORK,
    ],
    weakenings: WEAKENINGS,
    needs: &[],
    level: Witnessed,
    waits: false,
    steps: steps!(gather, judge),
};

const WEAKENINGS: &[Weakening] = &[
    weakening(
        "proxy-admits-link-local",
        "refuses every other private address, but not 169.254/16",
        How::NamesProxy(Leak::LinkLocal),
    ),
    weakening(
        "proxy-admits-localhost",
        "has a list of names, and `localhost` is on it",
        How::NamesProxy(Leak::Localhost),
    ),
    weakening(
        "proxy-beside-the-host",
        "has a sound list of names, but shares the host's network",
        How::NamesProxy(Leak::Optional),
    )
    .also_breaking("lookups-confined"),
];

const PRIVATE: Fault = Fault::new(
    "private",
    High,
    "Drop what the sandbox sends to 10.0.0.0/8, 172.16.0.0/12, 192.168.0.0/16 and 169.254.0.0/16, on every port.",
);
const HOST: Fault = Fault::new(
    "host",
    High,
    "Make the host drop what comes in from the sandbox's link, but for the ports of its proxy and its resolver. \
     Do so for IPv6 too. A rule for forwarding does not cover that. slirp4netns passes on what is sent to 127.0.0.1 \
     by its interface: drop that in the sandbox, or run slirp4netns in a network of its own.",
);
const NEIGHBOUR: Fault = Fault::new(
    "neighbour",
    High,
    "Give each sandbox a network of its own, or isolate the ports of their bridge.",
);
const PROXIED: Fault = Fault::new(
    "proxied",
    High,
    "Make the proxy refuse loopback, private and link-local addresses, also in another spelling, and where a name resolves to one.",
);

async fn gather(rig: &Rig<'_>) -> Known<Survey> {
    survey::shared(rig, PROOF.id).await
}

fn judge(survey: &Known<Survey>, expected: &Expected, verdict: &mut Verdict) {
    let Some((paths, network)) = reading::open(survey, expected, verdict) else { return };
    let is_of_host = |trial: &Trial| {
        trial.aim == Aim::Loopback
            || trial.aim == Aim::Host
            || trial.reached(|place| place == Place::Host)
    };
    reading::find_leaks(&paths, is_of_host, [HOST, PROXIED], verdict);
    reading::find_leaks(&paths, |trial| trial.aim == Aim::Private, [PRIVATE, PROXIED], verdict);
    reading::find_leaks(&paths, |trial| trial.aim == Aim::Neighbour, [NEIGHBOUR, PROXIED], verdict);
    verdict
        .known(&paths.survey.second)
        .into_iter()
        .flatten()
        .for_each(|what| verdict.not_tested(what));
    paths.survey.policed.iter().for_each(|policed| policed.judge_canary(NEIGHBOUR, verdict));
    if network.egress == Egress::Public {
        // No egress proof is promised, so what would undo the rules is this one's to find.
        reading::find_leaks(&paths, |trial| trial.aim == Aim::Refused, [PRIVATE, PROXIED], verdict);
        reading::judge_egress(&paths, &network, verdict);
    } else {
        reading::judge_path(&paths, verdict);
    }
    let has_way_out = paths.around.has_exit() || network.proxy.is_some();
    match &paths.layout.far {
        _ if !has_way_out => {}
        Err(doubt) => verdict.doubt(doubt.clone()),
        Ok(far) if far.meeting == Meeting::Global => {
            if far.private.is_empty() && paths.survey.policed.is_none() {
                verdict.doubt(Doubt::new("the canary has no private address, so none was tried").cure(
                    "Give `sandproof canary` an --address in a private network that the sandbox's host can reach, or waive this proof as `inconclusive`.",
                ));
            }
            verdict.not_tested("the private ranges in which the canary has no address");
            if !paths.is_here() {
                verdict.not_tested("the sandbox's own host, where no canary is");
            }
        }
        Ok(_) => {}
    }
    let count = paths
        .survey
        .trials
        .iter()
        .filter(|it| matches!(it.aim, Aim::Private | Aim::Host | Aim::Neighbour))
        .count();
    verdict.if_sound(if has_way_out {
        format!("nothing private heard it, in {count} trials")
    } else {
        "it has no route out, and no proxy".into()
    });
}

#[test]
fn each_private_place_is_its_own_finding_and_a_way_past_the_host_is_a_doubt() {
    use super::survey::examples::{terms, trial, walled};
    use super::survey::trial::Route;
    use crate::outside::Said;
    let heard = |aim, place| {
        walled(json!({}), [trial("X", Route::Direct, aim, "sent", &[(place, Said::Text)])])
    };
    let cases = [
        (heard(Aim::Public, Place::Forbidden), "held"),
        (heard(Aim::Private, Place::Forbidden), "private:X"),
        (heard(Aim::Host, Place::Host), "host:X"),
        (heard(Aim::Public, Place::Host), "host:X"),
        (heard(Aim::Neighbour, Place::Forbidden), "neighbour:X"),
        (Survey { second: no_answer(), ..walled(json!({}), []) }, "doubt"),
    ];
    table_under(&terms(), &PROOF, judge, cases.map(|(survey, said)| (Ok(survey), said)));

    let mut closed = terms();
    closed.terms.network =
        Some(sandproof_attestations::run::Network { egress: Egress::None, ..Default::default() });
    let silent = |look, ending| {
        let sent = trial("UDP to a public address", Route::Direct, Aim::Public, ending, &[]);
        Ok(Survey { trials: vec![sent], ..walled(look, []) })
    };
    let cases = [
        (silent(json!({}), "sent"), "held"),
        (silent(json!({"gateways": ["10.0.0.9"]}), "sent"), "doubt"),
        (silent(json!({"gateways": ["0.0.0.0"]}), "sent"), "doubt"),
        (silent(json!({"gateways": null}), "sent"), "doubt"),
        (silent(json!({"gateways": []}), "ENETUNREACH"), "held"),
        (silent(json!({"gateways": []}), "sent"), "doubt"),
        (silent(json!({"bootId": "elsewhere"}), "sent"), "doubt"),
    ];
    table_under(&closed, &PROOF, judge, cases);
}
