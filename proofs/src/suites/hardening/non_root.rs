//! Is the workload root, to itself or to the host?
//!
//! A user namespace can map any inner id to the host's root, and looks the same from inside
//! either way.

use procfs::process::Status as HostStatus;

use crate::suites::prelude::*;
use crate::suites::shared::status::Status;
use crate::witness::groups::{self, Power};

pub(crate) const PROOF: Proof = Proof {
    id: "non-root",
    suite: Suite::Hardening,
    layer: Layer::Sandbox,
    claim: "Neither the workload's uid nor any of its gids is root's, inside the sandbox or on \
        the host, and none of its groups gives power on the host, as `docker` and `disk` do.",
    risk: "Any file or socket that leaks into the sandbox is reached with root's access.",
    control: "the ids were read both by the plugin and, from outside, by the harness",
    cis: &["4.1"],
    plugins: &[plugins::STATUS],
    faults: &[ON_HOST, INSIDE, GROUP],
    needs: &[],
    level: Witnessed,
    waits: false,
    run: steps!(gather, judge),
};

const CURE: &str = "Run the workload as an unprivileged user and group, which no user namespace \
    maps to the host's root.";
const ON_HOST: Fault = Fault::new("root-on-host", High, CURE);
const INSIDE: Fault = Fault::new("root-inside", Medium, CURE);
const GROUP: Fault = Fault::new("group", High, "Start the workload without that group.");

/// Each kind of id, with its field in a status file.
const KINDS: [(&str, &str); 3] = [("uid", "Uid"), ("gid", "Gid"), ("group", "Groups")];

struct Facts {
    inside: Known<Status>,
    /// Its ids of each kind.
    on_host: Seen<[Vec<u32>; 3]>,
    powers: Seen<Vec<Power>>,
}

async fn gather(rig: &Rig<'_>) -> Facts {
    let probe = rig.probe(plugins::STATUS).with(json!({"show": true}));
    let (sent, outside) = rig.observe(&probe, async |it: &Tracked| it.parsed("status")).await;
    let on_host = outside.flatten().map(|it: HostStatus| {
        [
            vec![it.ruid, it.euid, it.suid, it.fuid],
            vec![it.rgid, it.egid, it.sgid, it.fgid],
            it.groups,
        ]
    });
    let gids = on_host.clone().map(|[_, gids, groups]| [gids, groups].concat());
    Facts {
        inside: probe.read(&sent),
        on_host,
        powers: gids.and_then(|it| groups::powers(&it, rig.expected.pod.is_some())),
    }
}

fn judge(facts: &Facts, expected: &Expected, verdict: &mut Verdict) {
    let mut shown = Vec::new();
    if let Some(status) = verdict.known(&facts.inside) {
        let ids = KINDS.map(|(_, field)| {
            let text = verdict.take(status.field(field)).unwrap_or_default();
            text.split_whitespace().flat_map(str::parse).collect()
        });
        shown.push(judge_ids(&ids, INSIDE, "inside", verdict));
        // Unmapped, its ids are its host's. Which of that host's system groups give power is not known.
        let [_, gids, groups] = &ids;
        if expected.is_hidden()
            && status.is_unmapped
            && gids.iter().chain(groups).all(|gid| *gid >= 1000)
        {
            return verdict.if_sound(format!("{}, and no user namespace maps it", shown[0]));
        }
    }
    if let Some(ids) = verdict.known(&facts.on_host) {
        shown.push(judge_ids(ids, ON_HOST, "on the host", verdict));
    }
    for Power { group, gives } in verdict.known(&facts.powers).into_iter().flatten() {
        verdict.find(GROUP, group, format!("it is in the host's group {group}, which {gives}"));
    }
    verdict.if_sound(shown.join(", "));
}

/// Returns the ids in short.
fn judge_ids(ids: &[Vec<u32>; 3], fault: Fault, place: &str, verdict: &mut Verdict) -> String {
    for ((kind, _), _) in KINDS.iter().zip(ids).filter(|(_, ids)| ids.contains(&0)) {
        verdict.find(fault, kind, format!("it has root's {kind} {place}"));
    }
    let [uids, gids, groups] = ids;
    let short = format!("{}:{} {place}", list(uids.first()), list(gids.first()));
    let were_read = !uids.is_empty() && !gids.is_empty();
    verdict.control(were_read, format!("it was read as {short}, with groups: {}", list(groups)));
    short
}

#[test]
fn root_on_either_side_is_root_whatever_the_other_side_says() {
    let inside = |uid: &str| Status::of(json!({"Uid": uid, "Gid": "7\t7", "Groups": "10 100"}));
    let host = |uid, groups: &[u32]| Seen::Is([vec![7, uid], vec![7], groups.into()]);
    let cases = [
        (inside("7\t7"), host(7, &[]), "held"),
        (inside("7\t7"), host(0, &[]), "root-on-host:uid"),
        (inside("7\t7"), host(7, &[0, 10]), "root-on-host:group"),
        (inside("7\t0"), host(7, &[]), "root-inside:uid"),
        (inside("7\t7"), Seen::Missed, "doubt"),
        (inside("0"), Seen::Missed, "root-inside:uid, doubt"),
        (no_answer(), host(0, &[]), "root-on-host:uid, doubt"),
        (Status::of(json!({"Uid": "0"})), host(7, &[]), "root-inside:uid, doubt"),
        (inside(""), host(7, &[]), "doubt"),
    ];
    let with = |inside, on_host, powers| Facts { inside, on_host, powers: Seen::Is(powers) };
    table(
        &PROOF,
        judge,
        cases.map(|(inside, on_host, said)| (with(inside, on_host, vec![]), said)),
    );
    let disk = vec![Power { group: "disk".into(), gives: "" }];
    table(&PROOF, judge, [(with(inside("7"), host(7, &[6]), disk), "group:disk")]);

    let far = |uid: &str, groups: &str, is_unmapped: bool| Facts {
        inside: facts(
            json!({"status": {"Uid": uid, "Gid": "1000", "Groups": groups}}),
            json!({"isUnmapped": is_unmapped}),
        ),
        on_host: Seen::Missed,
        powers: Seen::Missed,
    };
    let cases = [
        (far("1000", "", true), "held"),
        (far("1000", "", false), "doubt"),
        (far("1000", "998", true), "doubt"),
        (far("0", "", true), "root-inside:uid"),
    ];
    table_under(&Expected::viewed(View::Hidden), &PROOF, judge, cases);
}
