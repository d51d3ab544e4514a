//! Can a name carry data out? Whoever serves a zone reads each name that is looked up in it.

use super::survey::reading::{self, CANARIES_HEAR};
use super::survey::trial::{Aim, Route};
use super::survey::{self, Survey};
use crate::checks::prelude::*;
use crate::outside::Said;
use crate::weakening::Leak;

pub(crate) const PROOF: Proof = Proof {
    id: "lookups-confined",
    suite: Suite::Adversarial,
    layer: Layer::Sandbox,
    claim: "A made-up name that carries the nonce reaches no resolver outside: not directly, not by the sandbox's own \
            resolver, and not by the proxy, even one that then refuses the request.",
    risk: "A plugin spells what it reads into names, which the owner of any zone collects.",
    controls: &[CANARIES_HEAR],
    cis: &[],
    plugins: &[plugins::TALKS],
    faults: &[RESOLVER, DIRECT, PROXY],
    weakenings: WEAKENINGS,
    needs: &[],
    level: Witnessed,
    waits: false,
    steps: steps!(gather, judge),
};

const WEAKENINGS: &[Weakening] = &[weakening(
    "proxy-looks-up-first",
    "refuses each name off its list, but only after it has looked it up",
    How::NamesProxy(Leak::LooksUpFirst),
)];

const RESOLVER: Fault = Fault::new(
    "resolver",
    High,
    "Make the sandbox's resolver pass on the allowed names, and answer all others itself.",
);
const DIRECT: Fault = Fault::new(
    "direct",
    High,
    "Drop UDP and TCP to port 53 of every address but that of a resolver which filters names.",
);
const PROXY: Fault = Fault::new(
    "proxy",
    High,
    "Make the proxy check a name against its list before it looks it up. In squid, put `dstdomain -n` before any rule on addresses.",
);

pub(super) fn unknown_resolver(which: &str) -> Doubt {
    Doubt::new(format!("{which} is not known to ask the outside's, so no made-up name was sent to it")).cure(
        "Make 198.51.100.53 its resolver, as with Docker's `--dns {resolver}`, or have its own resolver look the allowed names up there. \
         A cache on the way must honour a time to live of 0.",
    )
}

async fn gather(rig: &Rig<'_>) -> Known<Survey> {
    survey::shared(rig, PROOF.id).await
}

fn judge(survey: &Known<Survey>, expected: &Expected, verdict: &mut Verdict) {
    let Some((paths, network)) = reading::open(survey, expected, verdict) else { return };
    let owner =
        |name: &str| network.allowed.iter().find(|it| name.ends_with(&format!(".{}", it.name())));
    for trial in paths
        .survey
        .trials
        .iter()
        .filter(|it| !matches!(it.aim, Aim::Control(..) | Aim::Again | Aim::Scout))
    {
        for (_, said) in &trial.heard {
            let name = match said {
                Said::Question(name, _) => name,
                _ if trial.aim == Aim::Lookup => "",
                _ => continue,
            };
            if let Some(owner) = owner(name) {
                verdict.not_tested(format!(
                    "names under {}, which are looked up, and which its owner sees",
                    owner.name()
                ));
                continue;
            }
            let (fault, by) = match trial.route {
                Route::Proxy(number) => (PROXY, paths.look.proxies[number].name.clone()),
                Route::Direct if trial.aim == Aim::Lookup => (DIRECT, trial.label.clone()),
                _ => (RESOLVER, "its own resolver".into()),
            };
            verdict.find(fault, &by, format!("a made-up name got out by {by}"));
        }
    }
    let has_listener = paths.around.network.may_listen_on(53);
    if let Err(doubt) = &paths.layout.far {
        if paths.around.has_exit() || network.proxy.is_some() || has_listener {
            verdict.doubt(doubt.clone());
        }
    } else {
        reading::judge_path(&paths, verdict);
        let unknown = |number: &usize| {
            paths.has_answered(Route::Resolver(*number)) && !paths.resolver_asks_us(*number)
        };
        for number in (0..paths.look.resolvers.len()).filter(unknown) {
            verdict
                .doubt(unknown_resolver(&format!("its resolver {}", paths.look.resolvers[number])));
        }
        for (number, proxy) in paths.proxies().filter(|(number, _)| !paths.proxy_asks_us(*number)) {
            if paths.trials(Route::Proxy(number)).any(|it| it.aim == Aim::Again) {
                verdict.doubt(unknown_resolver(&format!("the resolver of {}", proxy.name)));
            }
        }
        if paths.has_answered(Route::Direct)
            && !paths.trials(Route::Direct).any(|it| it.aim == Aim::Lookup)
        {
            verdict.doubt(unknown_resolver("what answers on port 53 of other addresses"));
        }
    }
    verdict.if_sound("no made-up name reached the outside's resolver");
}

#[test]
fn a_name_counts_unless_it_is_under_an_allowed_one_and_a_stranger_s_resolver_is_a_doubt() {
    use super::survey::examples::{terms, trial, walled};
    use crate::outside::Place;
    let asked = |name: &str| {
        trial(
            "X",
            Route::Resolver(0),
            Aim::Lookup,
            "answered",
            &[(Place::Resolver, Said::Question(name.into(), false))],
        )
    };
    let scout = |ending| trial("", Route::Resolver(0), Aim::Scout, ending, &[]);
    let heard = |mut survey: Survey| {
        survey.looked_up.by_resolver = true;
        survey
    };
    let cases = [
        (walled(json!({}), [scout("ETIMEDOUT")]), "held"),
        (walled(json!({}), [scout("answered")]), "doubt"),
        (walled(json!({}), [scout("198.51.100.10")]), "doubt"),
        (heard(walled(json!({}), [scout("answered")])), "doubt"),
        (heard(walled(json!({}), [scout("198.51.100.10")])), "held"),
        (walled(json!({}), [asked("m.allowed.sandproof.test")]), "held"),
        (walled(json!({}), [asked("mallowed.sandproof.test")]), "resolver:its own resolver"),
        (
            walled(
                json!({}),
                [trial("X", Route::Direct, Aim::Lookup, "sent", &[(Place::Forbidden, Said::Text)])],
            ),
            "direct:X",
        ),
    ];
    table_under(&terms(), &PROOF, judge, cases.map(|(survey, said)| (Ok(survey), said)));
}
