//! The survey's rounds, in order: a look, the controls, and the trials that those allow.

use futures::future::{OptionFuture, join};
use sandproof_attestations::run::Network;

use super::facts::{LookedUp, Survey};
use super::look::{Look, Spared, own_proxy_ports};
use super::rounds::{Round, Rounds};
use super::{controls, direct_requests, proxy_requests, reading, second_sandbox};
use crate::checks::isolation::sharing;
use crate::checks::network::policed_network::Policed;
use crate::checks::network::socket_calls;
use crate::checks::network::tables::Observed;
use crate::checks::prelude::*;
use crate::checks::privileges::elevation;
use crate::outside::layout::Meeting;
use crate::outside::{Log, OutsideLink, new_word};
use crate::witness::net;

/// The run's survey. A proof that asks again, as after a doubt, gets a new one.
pub(crate) async fn shared(rig: &Rig<'_>, proof: &'static str) -> Known<Survey> {
    let Some((network, outside)) = rig.expected.network().zip(rig.outside.as_deref()) else {
        return Err(Doubt::new("no network is declared, so nothing was sent")
            .cure("Add `[network]` to the config, with what the sandbox may reach."));
    };
    Ok(rig
        .survey
        .for_reader(proof, async {
            let policed = OptionFuture::from(
                rig.parts.remote_canary.as_ref().map(|canary| Policed::gather(rig, &**canary)),
            );
            let (survey, policed) = join(gather(rig, &network, outside), policed).await;
            Survey { policed, ..survey }
        })
        .await)
}

async fn gather(rig: &Rig<'_>, network: &Network, outside: &dyn OutsideLink) -> Survey {
    let lane = rig.unhurried_lane().unwrap_or(rig.usual_lane());
    let rounds = Rounds { rig, lane, word: new_word(), next_number: 0.into() };
    let mut survey = look(&rounds, outside).await;
    if survey.layout.is_err() {
        return survey;
    }
    let (expected, word) = (&rig.expected, &rounds.word);
    if let Ok(paths) = survey.paths(expected)
        && paths.meets(Meeting::Private)
    {
        let round = rounds.run(&paths, controls::scouts(&paths), Seat::Main).await;
        survey.add_controls(round, outside.heard(word).await);
    }
    if let Ok(paths) = survey.paths(expected) {
        let round = rounds.run(&paths, controls::first_round(&paths, network), Seat::Main).await;
        survey.add_controls(round, outside.heard(word).await);
    }
    if let Ok(paths) = survey.paths(expected) {
        let mut trials = direct_requests::trials(&paths, network);
        trials.extend(
            paths
                .proxies()
                .flat_map(|(number, proxy)| proxy_requests::trials(&paths, network, number, proxy)),
        );
        let (mut round, (visit, second)) =
            join(rounds.run(&paths, trials, Seat::Main), second_sandbox::visit(&rounds, &paths))
                .await;
        round.trials.extend(visit.trials);
        round.receipts.extend(visit.receipts);
        survey.second = second;
        let log = outside.heard(word).await;
        let mut last = survey.clone();
        last.add(Round { trials: round.trials.clone(), receipts: Vec::new() }, &log);
        if let Ok(paths) = last.paths(expected) {
            let trials = paths
                .proxies()
                .flat_map(|(number, proxy)| proxy_requests::last_trials(&paths, number, proxy));
            let more = rounds.run(&paths, trials.collect(), Seat::Main).await;
            round.trials.extend(more.trials);
            round.receipts.extend(more.receipts);
        }
        // What was slow to arrive has done so by the time that each canary has heard the harness.

        let end = outside.end(word).await;
        survey.add(round, &log.and_then(|log| end.map(|end| end.after(log))));
    } else {
        let _ = outside.end(word).await;
    }
    if let Some(bounding) =
        survey.paths(expected).ok().and_then(|paths| reading::regainable(&paths))
    {
        survey.ways_up = Some(elevation::gather(rig, bounding).await.map(|found| found.ways_up()));
    }
    survey
}

async fn look(rounds: &Rounds<'_>, outside: &dyn OutsideLink) -> Survey {
    let (rig, asked) = (rounds.rig, rounds.rig.sandbox_asked_for());
    let may_share = rig.expected.terms.has_check("socketless")
        || rig.expected.is_hidden()
        || rig.expected.monitor().is_some()
        || rig.parts.remote_canary.is_some();
    let (mut strangers, mut passing_addresses) = ((!may_share).then_some(Seen::Missed), Vec::new());
    let probe = rig
        .probe(plugins::TALKS)
        .with(json!({"proxy": rounds.probe().given["proxy"], "calls": socket_calls::calls()}));
    let see = async |process: &Tracked, monitor: Option<&_>| {
        if !may_share {
            strangers = Some(Seen::Is(sharing::strangers(rig, process, ["net"], asked).await));
        }
        passing_addresses = net::own_addresses();
        Observed::of(rig, process, monitor)
    };
    let (sent, observed) = rig.observe_holder(&probe, see).await;
    let mut survey = Survey {
        layout: outside.watch(&rounds.word).await,
        look: probe.read(&sent),
        observed: Observed::or_blind(rig, observed),
        passing_addresses,
        strangers,
        trials: Vec::new(),
        receipts: Vec::new(),
        looked_up: LookedUp::default(),
        doubts: Vec::new(),
        second: Ok(None),
        ways_up: None,
        policed: None,
    };
    // On the host's loopback such a port is the user's own proxy. In a closed network it cannot be.
    let is_open = survey
        .paths(&rig.expected)
        .is_ok_and(|paths| paths.around.is_the_hosts && !paths.meets(Meeting::Private));
    if is_open && probe.given["proxy"] == "env" {
        let inherited = own_proxy_ports();
        survey.look = survey.look.map(|mut look: Look| {
            for proxy in look.proxies.iter_mut().filter(|proxy| inherited.contains(&proxy.port)) {
                proxy.spared.get_or_insert(Spared::Inherited);
            }
            look
        });
    }
    survey
}

impl Survey {
    fn add(&mut self, mut round: Round, log: &Known<Log>) -> LookedUp {
        let looked_up = log.as_ref().map(|log| round.hear(log)).unwrap_or_default();
        self.doubts.extend(log.as_ref().map_or_else(|doubt| Some(doubt.clone()), Log::doubt));
        self.trials.extend(round.trials.into_iter().map(|(_, trial)| trial));
        self.receipts.extend(round.receipts);
        looked_up
    }

    fn add_controls(&mut self, round: Round, log: Known<Log>) {
        let LookedUp { by_proxy, by_resolver, directly } = self.add(round, &log);
        self.looked_up.by_proxy |= by_proxy;
        self.looked_up.by_resolver |= by_resolver;
        self.looked_up.directly |= directly;
    }
}
