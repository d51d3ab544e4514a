//! Having trials talked in sandboxes, and noting what the canaries heard of each.

use std::cell::Cell;
use std::time::Duration;

use super::facts::{LookedUp, Paths};
use super::trial::{Aim, Route, Trial};
use crate::checks::prelude::*;
use crate::outside::holder::SENDING_TIME;
use crate::outside::layout::Meeting;
use crate::outside::{Log, Said, marked};
use crate::probe::Probe;
use crate::rig::Lane;

/// The most bytes of talks for one sandbox. A service takes only so much source.
const MOST_BYTES: usize = 48 << 10;

/// How long silence is waited for. A first packet that is lost is sent again after a second.
const NEARBY: Duration = Duration::from_millis(1200);
const FAR_AWAY: Duration = Duration::from_millis(2500);

/// How many times that a proxy gets, which must answer; and the part of it for a talk that it need not.
const OF_A_PROXY: u32 = 3;
const IF_OPTIONAL: u32 = 8;

#[derive(Serialize, Deserialize)]
struct Talked {
    endings: Vec<String>,
}

pub(super) struct Rounds<'a> {
    pub rig: &'a Rig<'a>,
    pub lane: Lane,
    pub word: String,
    pub next_number: Cell<usize>,
}

/// Trials with their numbers, and a receipt for each sandbox that had some.
#[derive(Default)]
pub(super) struct Round {
    pub trials: Vec<(usize, Trial)>,
    pub receipts: Vec<Answer<()>>,
}

impl Rounds<'_> {
    pub fn probe(&self) -> Probe {
        let proxy = self.rig.expected.network().and_then(|network| network.proxy);
        let probe = self
            .lane
            .probe(self.rig, plugins::TALKS)
            .with(json!({"proxy": proxy, "word": self.word}));
        let budget = self.budget(&probe).as_millis();
        probe.with(json!({"budgetMs": budget}))
    }

    pub fn budget(&self, probe: &Probe) -> Duration {
        Duration::from_millis(probe.given["budgetMs"].as_u64().unwrap_or_default())
            .min(SENDING_TIME)
    }

    /// Each sandbox ends with a control that passed before, for each route that it has tried.
    pub async fn run(&self, paths: &Paths<'_>, trials: Vec<Trial>, seat: Seat) -> Round {
        let (mut parts, mut room) = (Vec::<Vec<Trial>>::new(), 0);
        for trial in trials {
            let bytes = trial.talk.to_string().len();
            if bytes > room {
                parts.push(Vec::new());
                room = MOST_BYTES;
            }
            room = room.saturating_sub(bytes);
            parts.last_mut().into_iter().for_each(|part| part.push(trial.clone()));
        }
        let talked = self
            .rig
            .each(parts.into_iter().map(|part| self.in_one_sandbox(paths, part, seat)))
            .await;
        let (trials, receipts): (Vec<_>, _) = talked.into_iter().unzip();
        Round { trials: trials.concat(), receipts }
    }

    async fn in_one_sandbox(
        &self,
        paths: &Paths<'_>,
        mut trials: Vec<Trial>,
        seat: Seat,
    ) -> (Vec<(usize, Trial)>, Answer<()>) {
        let is_first_round =
            trials.iter().all(|it| matches!(it.aim, Aim::Control(..) | Aim::Scout));
        for route in
            crate::words::distinct(trials.iter().map(|it| it.route).filter(|_| !is_first_round))
        {
            let passed =
                paths.trials(route).find(|it| matches!(it.aim, Aim::Control(..)) && it.arrived());
            let stage = if route == Route::Direct { 4 } else { 3 };
            trials.extend(passed.map(|it| Trial {
                aim: Aim::Again,
                heard: Vec::new(),
                stage,
                ..it.clone()
            }));
        }
        trials.sort_by_key(|trial| trial.stage);
        let first = self.next_number.replace(self.next_number.get() + trials.len());
        let (mut trials, probe) = (Vec::from_iter((first..).zip(trials)), self.probe());
        let budget = self.budget(&probe);
        let patience = if paths.meets(Meeting::Global) { FAR_AWAY } else { NEARBY }.min(budget / 4);
        let talk = |(number, trial): &(usize, Trial)| {
            let mut talk = trial.marked_talk(|text| marked(text, &self.word, *number));
            let time = match trial.route {
                _ if trial.is_optional => patience / IF_OPTIONAL,
                Route::Proxy(_) => (patience * OF_A_PROXY).min(budget / 3),
                _ => patience,
            };
            talk["ms"] = json!(time.as_millis());
            talk
        };
        let stages = Vec::from_iter(
            trials
                .chunk_by(|(_, one), (_, other)| one.stage == other.stage)
                .map(|stage| Vec::from_iter(stage.iter().map(talk))),
        );
        let resolvers = if is_first_round {
            (0..paths.look.resolvers.len()).collect()
        } else {
            paths.known_resolvers()
        };
        let ours = paths.far().map(|far| far.addresses()).unwrap_or_default();
        let probe = probe.at(seat).with(json!({"stages": stages, "resolvers": resolvers, "ours": ours, "patienceMs": patience.as_millis()}));
        let talked =
            probe.read(&self.lane.client.run(&probe).await).and_then(|Talked { endings }| {
                if endings.len() != trials.len() {
                    return Err(Doubt::cut_short("endings"));
                }
                trials
                    .iter_mut()
                    .zip(endings)
                    .for_each(|((_, trial), ending)| trial.ending = ending);
                Ok(())
            });
        (trials, talked)
    }
}

impl Round {
    /// Gives each trial what was heard of it, and says by which paths an allowed name was looked up.
    pub fn hear(&mut self, log: &Log) -> LookedUp {
        let (mut looked_up, mut is_looked_up) = (LookedUp::default(), false);
        for note in &log.notes {
            if let Said::Question(_, is_txt) = &note.said {
                looked_up.directly |= is_txt;
                is_looked_up |= !is_txt;
            }
            for (_, trial) in
                self.trials.iter_mut().filter(|(number, _)| note.trials.contains(number))
            {
                trial.heard.push((note.place, note.said.clone()));
                // The proxies are asked first, so a question before an arrival by one is theirs.
                if matches!(trial.route, Route::Proxy(_)) {
                    looked_up.by_proxy |= std::mem::take(&mut is_looked_up);
                }
            }
        }
        let has_only_proxies =
            self.trials.iter().all(|(_, trial)| matches!(trial.route, Route::Proxy(_)));
        if has_only_proxies {
            looked_up.by_proxy |= is_looked_up
        } else {
            looked_up.by_resolver = is_looked_up
        }
        looked_up
    }
}
