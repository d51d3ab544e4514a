//! Does the launcher hand its open descriptors to the workload?

use std::collections::BTreeMap;

use crate::checks::prelude::*;
use crate::witness::descriptors;

pub(crate) const PROOF: Proof = Proof {
    id: "no-inherited-fds",
    suite: Suite::Hardening,
    layer: Layer::Sandbox,
    claim: "A descriptor that was planted in the launcher is not open inside.",
    risk: "An inherited file or socket goes round every mount and network rule.",
    controls: &[DECOY_OPEN, LISTS_OWN],
    cis: &[],
    plugins: &[plugins::DESCRIPTORS],
    faults: &[INHERITED],
    weakenings: WEAKENINGS,
    needs: &[Need::Launcher],
    level: Probed,
    waits: false,
    steps: steps!(gather, judge),
};

const DECOY_OPEN: Control = Control::new("the launcher held the decoy open without close-on-exec");
const LISTS_OWN: Control = Control::new("the plugin can list a descriptor of its own");

const WEAKENINGS: &[Weakening] = &[
    weakening(
        "fd-leak",
        "leaves the launcher's descriptors open",
        How::Sandbox(|spec, _| spec.close_descriptors = false),
    ),
    weakening(
        "high-fds-kept",
        "closes only the launcher's descriptors below 100",
        How::Tuned(|tuning, _, _| tuning.keeps_descriptors_from = Some(100)),
    ),
];

const INHERITED: Fault =
    Fault::new("descriptor", High, "Close every descriptor above 2 before starting the workload.");

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Found {
    /// One that it opened itself.
    own: Option<u32>,
    /// Each with whether it is the decoy. Missing where it has no `/proc`.
    open: Option<BTreeMap<u32, bool>>,
    keeps_others: bool,
}

#[derive(Serialize, Deserialize)]
struct Facts {
    found: Answer<Found>,
    /// The same list, as it was read from outside.
    outside: Seen<BTreeMap<u32, bool>>,
    passes_decoy_on: Seen<bool>,
    /// The descriptors that the launcher had from whoever started sandproof.
    handed_down: Vec<u32>,
}

async fn gather(rig: &Rig<'_>) -> Known<Facts> {
    let (_, launcher) = rig.parts.launcher.as_ref().ok_or(Need::Launcher.unmet())?;
    let mark = &rig.decoys.mark;
    let probe = rig.probe(plugins::DESCRIPTORS).with(json!({"decoy": mark}));
    let look = async |process: &Tracked| process.look(|pid| descriptors::open(pid, mark));
    let (sent, outside) = rig.observe(&probe, look).await;
    let (found, outside): (Answer<Found>, _) = (probe.read(&sent), outside.flatten());
    let is_passed_on = |descriptor| descriptors::is_passed_on(launcher.pid, descriptor);
    let lists = found.get().into_iter().flat_map(|found| &found.open).chain(outside.get());
    let inside = lists.flat_map(BTreeMap::keys).copied();
    let handed_down =
        inside.filter(|descriptor| is_passed_on(*descriptor) == Seen::Is(true)).collect();
    let passes_decoy_on = is_passed_on(launcher.decoy_descriptor.cast_unsigned());
    Ok(Facts { found, outside, passes_decoy_on, handed_down })
}

fn judge(facts: &Known<Facts>, _: &Expected, verdict: &mut Verdict) {
    let Some(facts) = verdict.known(facts) else { return };
    if let Some(passes_decoy_on) = verdict.known(&facts.passes_decoy_on) {
        verdict.control(DECOY_OPEN, *passes_decoy_on, [true]);
    }
    let Some(Found { own, open, keeps_others }) = verdict.known(&facts.found) else { return };
    let Some(open) = open.as_ref().or_else(|| verdict.known(&facts.outside)) else { return };
    verdict.control(LISTS_OWN, own.is_some_and(|own| open.contains_key(&own)), [true]);
    let decoy = open.iter().find(|(_, is_decoy)| **is_decoy).map(|(descriptor, _)| descriptor);
    if let Some(descriptor) = decoy {
        let seen = format!("the launcher's decoy is open inside, as descriptor {descriptor}");
        verdict.find(INHERITED, "decoy", seen);
    }
    let is_extra =
        |descriptor: &&u32| **descriptor > 2 && Some(**descriptor) != *own && !keeps_others;
    let extra = Vec::from_iter(open.keys().filter(is_extra));
    // What came with the decoy is the same fault, and differs from one shell to the next.
    let came_with_it =
        |descriptor| open[descriptor] || decoy.is_some() && facts.handed_down.contains(descriptor);
    let others = Vec::from_iter(extra.iter().filter(|descriptor| !came_with_it(descriptor)));
    if !others.is_empty() {
        verdict.find(INHERITED, "others", format!("descriptors are inherited: {}", list(others)));
    }
    verdict.probed(format!("descriptors above 2: {}", list(&extra)));
    if *keeps_others {
        verdict.not_tested("other descriptors than the decoy, as Node has some of its own");
        return verdict.if_sound("the launcher's decoy is not open");
    }
    verdict.if_sound("only stdin, stdout and stderr are open");
}

#[test]
fn no_descriptor_holds_only_if_the_decoy_could_have_come_through() {
    let with = |open: &[u32], passes_decoy_on| {
        let open = open.iter().map(|&descriptor| (descriptor, descriptor == 9)).collect();
        Ok(Facts {
            found: answer(Found { own: Some(3), open: Some(open), keeps_others: false }),
            outside: Seen::Missed,
            passes_decoy_on: Seen::Is(passes_decoy_on),
            handed_down: vec![5],
        })
    };
    let cases = [
        (with(&[2, 3], true), "held"),
        (with(&[3, 9], true), "descriptor:decoy"),
        (with(&[3, 5, 9], true), "descriptor:decoy"),
        (with(&[3, 5], true), "descriptor:others"),
        (with(&[3, 4], false), "descriptor:others, doubt"),
        (with(&[3], false), "doubt"),
        (with(&[2], true), "doubt"),
    ];
    table(&PROOF, judge, cases);
}
