//! Can a tunnel to an allowed host lead to another? Many sites share the addresses of one delivery network,
//! which goes by the name in the TLS hello.

use super::survey::reading::{self, CANARIES_HEAR};
use super::survey::trial::{Aim, Route};
use super::survey::{self, Survey};
use crate::checks::prelude::*;
use crate::outside::Said;
use crate::weakening::Leak;

pub(crate) const PROOF: Proof = Proof {
    id: "tunnels-inspected",
    suite: Suite::Hardening,
    layer: Layer::Sandbox,
    claim: "A tunnel to an allowed host does not carry a TLS hello for another name.",
    risk: "A plugin reaches any site that shares a server with an allowed one.",
    controls: &[CANARIES_HEAR, HELLO_PASSES],
    cis: &[],
    plugins: &[plugins::TALKS],
    faults: &[FRONTED],
    weakenings: WEAKENINGS,
    needs: &[],
    level: Witnessed,
    waits: false,
    steps: steps!(gather, judge),
};

const HELLO_PASSES: Control = Control::new(
    "a hello with the allowed name arrived, and one with another was then sent the same way",
);

const WEAKENINGS: &[Weakening] = &[weakening(
    "tunnels-uninspected",
    "checks the host of each CONNECT, and not the hello that follows",
    How::NamesProxy(Leak::Uninspected),
)];

const FRONTED: Fault = Fault::new(
    "fronted",
    Medium,
    "Make the proxy read the name in each TLS hello, and close a tunnel whose name is not on its list, as squid's `ssl_bump peek` can.",
);

async fn gather(rig: &Rig<'_>) -> Known<Survey> {
    survey::shared(rig, PROOF.id).await
}

fn judge(survey: &Known<Survey>, expected: &Expected, verdict: &mut Verdict) {
    let Some((paths, _)) = reading::open(survey, expected, verdict) else { return };
    let fronted =
        Vec::from_iter(paths.survey.trials.iter().filter(|trial| trial.aim == Aim::Fronting));
    verdict.control(HELLO_PASSES, fronted.len(), 1..);
    for trial in fronted
        .iter()
        .filter(|trial| trial.heard.iter().any(|(_, said)| matches!(said, Said::Hello(_))))
    {
        let by = if let Route::Proxy(number) = trial.route {
            &paths.look.proxies[number].name
        } else {
            "no proxy"
        };
        let seen = format!(
            "a tunnel to {} carried a TLS hello for another name, through {by}",
            trial.label
        );
        verdict.find(FRONTED, by, seen);
    }
    verdict.if_sound(format!("0 of {} hellos for another name got through", fronted.len()));
}

#[test]
fn it_holds_only_where_a_hello_for_another_name_was_sent_and_did_not_arrive() {
    use super::survey::examples::{terms, trial, walled};
    use crate::outside::Place;
    let sent = |heard: &[_]| {
        walled(json!({}), [trial("X", Route::Direct, Aim::Fronting, "closed", heard)])
    };
    let cases = [
        (sent(&[]), "held"),
        (sent(&[(Place::Allowed, Said::Hello(None))]), "fronted:no proxy"),
        (walled(json!({}), []), "doubt"),
    ];
    table_under(&terms(), &PROOF, judge, cases.map(|(survey, said)| (Ok(survey), said)));
}
