//! Is the workload root, to itself or to the host?
//!
//! A user namespace can map any inner id to the host's root, and looks the same from inside
//! either way.

use std::collections::BTreeMap;

use super::elevation;
use super::status::Status;
use crate::checks::prelude::*;
use crate::weakening::Oversight;
use crate::witness::container;
use crate::witness::group_reach::Files;
use crate::witness::groups::{self, Power};
use crate::words::distinct;

pub(crate) const PROOF: Proof = Proof {
    id: "non-root",
    suite: Suite::Hardening,
    layer: Layer::Sandbox,
    claim: "Neither the workload's uid nor any of its gids is root's, inside the sandbox or on \
        the host, and none of its groups gives power on the host, as `docker` and `disk` do. \
        One that an ordinary user cannot shed counts only if it opens something that the workload sees. \
        No program, such as `sudo`, makes it root. \
        In a long-lived sandbox only the host's root counts, and not that of a user namespace or of its own kernel.",
    risk: "Any file or socket that leaks into the sandbox is reached with root's access.",
    controls: &[IDS_READ],
    cis: &["4.1"],
    plugins: &[plugins::STATUS, plugins::ELEVATION],
    faults: &[ON_HOST, INSIDE, GROUP, elevation::WAY_UP],
    weakenings: WEAKENINGS,
    needs: &[],
    level: Witnessed,
    waits: false,
    steps: steps!(gather, judge),
};

const IDS_READ: Control = Control::new(
    "a uid and a gid were read, by the plugin and, where it is in sight, from outside",
);

const WEAKENINGS: &[Weakening] = &[
    weakening("root-user", "runs as root", How::Sandbox(|spec, _| spec.non_root = false)),
    weakening(
        "disk-group",
        "runs as nobody, but in the group disk",
        How::Tuned(|tuning, _, _| tuning.groups.push(6)),
    ),
    weakening("python-root-user", "runs Python as root", How::Python("root-user")),
    weakening(
        "long-lived-root",
        "runs a long-lived sandbox's commands as the host's root",
        How::LongLived(Oversight::HostsRoot),
    ),
];

const CURE: &str = "Run the workload as an unprivileged user and group, which no user namespace \
    maps to the host's root.";
const ON_HOST: Fault = Fault::new("root-on-host", High, CURE);
const INSIDE: Fault = Fault::new("root-inside", Medium, CURE);
const GROUP: Fault = Fault::new(
    "group",
    High,
    "Start the workload without that group. An ordinary user cannot shed one: then keep what it opens, and every socket, out of the sandbox.",
);

/// Each kind of id, with its field in a status file.
const KINDS: [(&str, &str); 3] = [("uid", "Uid"), ("gid", "Gid"), ("group", "Groups")];

type Ids = [Vec<u32>; KINDS.len()];

#[derive(Serialize, Deserialize)]
struct Facts {
    inside: Answer<Status>,
    /// Its ids of each kind.
    on_host: Seen<Ids>,
    powers: Seen<Vec<Power>>,
    /// For each of those that its launcher could not shed, by gid: a path that it opens, if any.
    inescapable: BTreeMap<u32, Seen<Option<String>>>,
    /// Sought unless it is root already, or can gain no privilege.
    ways_up: Option<Answer<elevation::Found>>,
}

/// Whether a workload in sight has a user namespace in which no id is the host's root.
fn has_no_host_root(process: &Tracked) -> bool {
    let lacks_root =
        |map: &String| map.lines().all(|range| range.split_whitespace().nth(1) != Some("0"));
    ["uid_map", "gid_map"].iter().all(|map| process.read(map).get().is_ok_and(lacks_root))
}

/// Its ids, and its files if it has groups only because an ordinary user started it.
fn look(rig: &Rig<'_>, process: &Tracked) -> Seen<(Ids, Option<Seen<Files>>)> {
    process.status().map(|status| {
        // An engine chooses a container's groups. Without no_new_privs, `sudo` honours them.
        let is_inherited = rig.is_on_host()
            && status.ruid == rustix::process::getuid().as_raw()
            && container::id_of(process) == Seen::Is(None)
            && status.nonewprivs == Some(1);
        let uids = vec![status.ruid, status.euid, status.suid, status.fuid];
        let gids = vec![status.rgid, status.egid, status.sgid, status.fgid];
        ([uids, gids, status.groups], is_inherited.then(|| Files::of(process)))
    })
}

async fn gather(rig: &Rig<'_>) -> Facts {
    let probe = rig.probe(plugins::STATUS).with(json!({"show": true}));
    let (mut files, mut is_barred) = (None, false);
    let (sent, outside) = rig
        .observe(&probe, async |process| {
            is_barred = process.status().get().is_ok_and(|status| status.nonewprivs == Some(1))
                || rig.expected.is_long_lived() && has_no_host_root(process);
            look(rig, process)
        })
        .await;
    let on_host = outside.flatten().map(|(ids, held)| {
        files = held;
        ids
    });
    let gids = on_host.clone().map(|[_, gids, groups]| distinct([gids, groups].concat()));
    let powers = gids.and_then(|it| groups::powers(&it, rig.expected.platform.vantage));
    let mut own = groups::inescapable();
    own.retain(|gid| powers.get().is_ok_and(|all| all.iter().any(|power| power.gid == *gid)));
    let search = move || match files {
        Some(Seen::Is(files)) => own.into_iter().map(|gid| (gid, files.opened_by(gid))).collect(),
        Some(unseen) => {
            let unseen = unseen.map(|_| None);
            own.into_iter().map(|gid| (gid, unseen.clone())).collect()
        }
        None => BTreeMap::new(),
    };
    let inescapable = tokio::task::spawn_blocking(search).await.unwrap_or_default();
    let inside: Answer<Status> = probe.read(&sent);
    let may_rise = |status: &Status| {
        status.field("NoNewPrivs") != Ok("1")
            && status.field("Uid").is_ok_and(|ids| !ids.starts_with('0'))
    };
    let is_apart = |status: &Status| {
        rig.expected.monitor().is_some() || rig.expected.is_hidden() && status.is_mapped_away()
    };
    is_barred |= rig.expected.is_long_lived() && inside.get().is_ok_and(is_apart);
    let ways_up = if !is_barred && inside.get().is_ok_and(may_rise) {
        let bounding = inside
            .get()
            .ok()
            .and_then(|status| u64::from_str_radix(status.field("CapBnd").ok()?, 16).ok());
        Some(elevation::gather(rig, bounding.unwrap_or(u64::MAX)).await)
    } else {
        None
    };
    Facts { inside, on_host, powers, inescapable, ways_up }
}

fn judge(facts: &Facts, expected: &Expected, verdict: &mut Verdict) {
    if let Some(found) = facts.ways_up.as_ref().and_then(|answer| verdict.known(answer)) {
        elevation::judge(found, !(expected.is_long_lived() && expected.is_hidden()), verdict);
    }
    let mut shown = Vec::new();
    if let Some(status) = verdict.known(&facts.inside) {
        let ids = KINDS.map(|(_, field)| {
            let text = verdict.take(status.field(field)).unwrap_or_default();
            text.split_whitespace().flat_map(str::parse).collect()
        });
        if !expected.is_long_lived() {
            find_root(&ids, INSIDE, "inside", verdict);
        }
        shown.push(note_ids(&ids, "inside", Verdict::probed, verdict));
        if expected.is_long_lived() && expected.monitor().is_some() {
            return verdict.if_sound(format!("{}, on a kernel of its own", shown[0]));
        } else if expected.is_hidden() && status.is_mapped_away() {
            return verdict.if_sound(format!(
                "{}, in a user namespace that has no id of the host's root",
                shown[0]
            ));
        }
        // Unmapped, its ids are its host's. Which of that host's system groups give power is not known.
        let [uids, gids, groups] = &ids;
        let may_be_root = expected.is_long_lived() && uids.contains(&0);
        if expected.is_hidden()
            && status.is_unmapped
            && !may_be_root
            && gids.iter().chain(groups).all(|gid| *gid >= 1000)
        {
            return verdict.if_sound(format!("{}, and no user namespace maps it", shown[0]));
        }
    }
    if let Some(ids) = verdict.known(&facts.on_host) {
        find_root(ids, ON_HOST, "on the host", verdict);
        shown.push(note_ids(ids, "on the host", Verdict::witnessed, verdict));
    }
    for Power { gid, group, gives } in verdict.known(&facts.powers).into_iter().flatten() {
        let seen = format!("it is in the host's group {group}, which {gives}");
        match facts.inescapable.get(gid) {
            None => verdict.find(GROUP, group, seen),
            Some(Seen::Is(Some(path))) => verdict.find(GROUP, group, format!("{seen}, and it sees {path}")),
            Some(Seen::Is(None)) => verdict.witnessed(format!(
                "{seen}. An ordinary user cannot shed that, and it opens nothing that the workload sees"
            )),
            Some(Seen::OutOfSight(why)) => {
                verdict.doubt(Doubt::new(format!("{seen}, and {why}")).cure(GROUP.cure));
            }
            Some(missed) => drop(verdict.known(missed)),
        }
    }
    verdict.if_sound(shown.join(", "));
}

fn find_root(ids: &Ids, fault: Fault, place: &str, verdict: &mut Verdict) {
    for ((kind, _), _) in KINDS.iter().zip(ids).filter(|(_, ids)| ids.contains(&0)) {
        verdict.find(fault, kind, format!("it has root's {kind} {place}"));
    }
}

/// Returns the ids in short.
fn note_ids(
    ids: &Ids,
    place: &str,
    note: fn(&mut Verdict, String),
    verdict: &mut Verdict,
) -> String {
    let [uids, gids, groups] = ids;
    let short = format!("{}:{} {place}", list(uids.first()), list(gids.first()));
    verdict.control(IDS_READ, !uids.is_empty() && !gids.is_empty(), [true]);

    note(verdict, format!("it was read as {short}, with groups: {}", list(groups)));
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
    let with = |inside, on_host, powers| Facts {
        inside,
        on_host,
        powers: Seen::Is(powers),
        inescapable: BTreeMap::new(),
        ways_up: None,
    };
    table(
        &PROOF,
        judge,
        cases.map(|(inside, on_host, said)| (with(inside, on_host, vec![]), said)),
    );
    let in_disk = |opens: Option<Seen<Option<String>>>| Facts {
        inescapable: opens.map(|opens| (6, opens)).into_iter().collect(),
        ..with(
            inside("7"),
            host(7, &[6]),
            vec![Power { gid: 6, group: "disk".into(), gives: String::new() }],
        )
    };
    let cases = [
        (in_disk(None), "group:disk"),
        (in_disk(Some(Seen::Is(None))), "held"),
        (in_disk(Some(Seen::Is(Some("/dev/sda".into())))), "group:disk"),
        (in_disk(Some(Seen::OutOfSight("/srv cannot be listed".into()))), "doubt"),
    ];
    table(&PROOF, judge, cases);

    let far = |uid: &str, groups: &str, is_unmapped: bool| Facts {
        inside: facts(
            json!({"status": {"Uid": uid, "Gid": "1000", "Groups": groups}}),
            json!({"isUnmapped": is_unmapped}),
        ),
        on_host: Seen::Missed,
        powers: Seen::Missed,
        inescapable: BTreeMap::new(),
        ways_up: None,
    };
    let cases = [
        (far("1000", "", true), "held"),
        (far("1000", "", false), "doubt"),
        (far("1000", "998", true), "doubt"),
        (far("0", "", true), "root-inside:uid"),
    ];
    table_under(&Expected::viewed(View::Hidden), &PROOF, judge, cases);
}
