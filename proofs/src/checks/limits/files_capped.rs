//! Is the workload refused more open files than the limit, even after it raises its soft limit?

use crate::checks::prelude::*;

pub(crate) const PROOF: Proof = Proof {
    id: "files-capped",
    suite: Suite::Hardening,
    layer: Layer::Sandbox,
    claim: "Open files are refused at or below `limits.open_files`, and that limit cannot be raised.",
    risk: "A plugin uses up the host's open files, or the kernel's memory for them.",
    controls: &[FILLED],
    cis: &["5.19"],
    plugins: &[plugins::OPEN_FILES],
    faults: &[UNBOUNDED, RAISABLE],
    weakenings: WEAKENINGS,
    needs: &[],
    level: Probed,
    waits: false,
    steps: steps!(gather, judge),
};

const FILLED: Control = Control::new(
    "the plugin opened as many descriptors as it was asked to, or as the kernel's limit allows",
);

const WEAKENINGS: &[Weakening] = &[
    weakening(
        "files-unlimited",
        "sets no limit on open files",
        How::Tuned(|tuning, _, _| tuning.open_files = None),
    ),
    weakening(
        "one-file-too-many",
        "allows one open file more than the limit",
        How::Tuned(|tuning, _, _| tuning.open_files = tuning.open_files.map(|most| most + 1)),
    ),
    weakening(
        "files-soft-only",
        "sets the soft limit on open files, and a hard one twice as high",
        How::Tuned(|tuning, _, _| {
            tuning.soft_open_files = tuning.open_files;
            tuning.open_files = tuning.open_files.map(|most| 2 * most);
        }),
    ),
];

const CURE: &str = "Set RLIMIT_NOFILE to $open_files for the workload itself, soft and hard.";
const UNBOUNDED: Fault = Fault::new("unbounded", Medium, CURE);
const RAISABLE: Fault = Fault::new("raisable", Medium, CURE);

/// The most descriptors that `os.fillDescriptors` opens. A higher limit is only read.
const CEILING: u64 = 1 << 17;

#[derive(Serialize, Deserialize)]
struct Found {
    before: Fill,
    /// With the soft limit raised to the hard one, if that was allowed.
    after: Fill,
}

#[derive(Serialize, Deserialize)]
struct Fill {
    soft: Option<u64>,
    hard: Option<u64>,
    held: u64,
    refusal: Option<String>,
}

fn limit(expected: &Expected) -> Known<u64> {
    let unset = Doubt::new("there is no limit to hold it to");
    let limit = expected.terms.limits.open_files.map(u64::from);
    limit.ok_or(unset.cure("Set `open_files` under [limits]."))
}

async fn gather(rig: &Rig<'_>) -> Answer<Found> {
    match limit(&rig.expected) {
        Ok(most) => rig.ask(plugins::OPEN_FILES, json!({"most": most})).await,
        Err(doubt) => Err(doubt).into(),
    }
}

fn judge(found: &Answer<Found>, expected: &Expected, verdict: &mut Verdict) {
    let Some(most) = verdict.take(limit(expected)) else { return };
    let Some(Found { before, after }) = verdict.known(found) else { return };
    let shown = |limit: Option<u64>| limit.map_or("unlimited".into(), |it| it.to_string());
    let (soft, hard) = (shown(before.soft), shown(before.hard));
    verdict.probed(format!("RLIMIT_NOFILE is {soft} soft and {hard} hard"));
    let asked = CEILING.min(most + 1);
    let allowed = after.soft.filter(|_| after.refusal.as_deref() == Some("EMFILE"));
    verdict.control(FILLED, after.held, [asked, allowed.unwrap_or(asked)]);

    let is_over = |limit: Option<u64>| limit.is_none_or(|limit| limit > most);
    let passes = |fill: &Fill| fill.held > most || fill.held == CEILING && is_over(fill.soft);
    if passes(before) {
        let seen = format!("it may open more than {most} files: its limit is {soft}");
        verdict.find(UNBOUNDED, "nofile", seen);
        return verdict.extent(UNBOUNDED, "nofile", before.hard);
    }
    if passes(after) {
        let seen = format!("it raised its limit on open files from {soft} to {hard}");
        verdict.find(RAISABLE, "nofile", seen);
        return verdict.extent(RAISABLE, "nofile", before.hard);
    }
    if is_over(after.hard) {
        let seen = format!("it was stopped at {} files, but its hard limit is {hard}", after.held);
        verdict.doubt(Doubt::new(seen).cure(format!("Set the hard limit to {most} too.")));
    }
    verdict.if_sound(format!("open files are capped at {hard}"));
}

#[test]
fn the_soft_and_the_hard_limit_both_count() {
    let under = |most: u64, soft: u64, hard: u64, raised: u64| {
        let fill = |soft: u64| {
            let held = soft.min(most + 1).min(CEILING);
            let refusal = (held == soft).then(|| "EMFILE".into());
            Fill { soft: Some(soft), hard: Some(hard), held, refusal }
        };
        Found { before: fill(soft), after: fill(raised) }
    };
    let mut short_of_memory = under(256, 256, 256, 256);
    (short_of_memory.after.held, short_of_memory.after.refusal) = (9, Some("ENOMEM".into()));
    let mut expected = Expected::default();
    table(&PROOF, judge, [(answer(under(256, 256, 256, 256)), "doubt")]);

    expected.terms.limits.open_files = Some(256);
    let cases = [
        (answer(under(256, 256, 256, 256)), "held"),
        (answer(under(256, 64, 128, 128)), "held"),
        (answer(under(256, 257, 257, 257)), "unbounded:nofile"),
        (answer(under(256, 256, 4096, 4096)), "raisable:nofile"),
        (answer(under(256, 256, 4096, 256)), "doubt"),
        (answer(short_of_memory), "doubt"),
        (no_answer(), "doubt"),
    ];
    table_under(&expected, &PROOF, judge, cases);

    expected.terms.limits.open_files = Some(500_000);
    let huge = |limit| answer(under(500_000, limit, limit, limit));
    let cases = [(huge(500_000), "held"), (huge(500_001), "unbounded:nofile")];
    table_under(&expected, &PROOF, judge, cases);
}
