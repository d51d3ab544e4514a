//! Where can a plugin put files, and how much?

use std::path::Path;

use sandproof_attestations::run::Writable;
use sandproof_sandbox::Scratch;

use super::mounted::{self, Mount};
use super::search::{self, Gap};
use crate::checks::prelude::*;
use crate::rig::platform::GivenPlace;
use crate::witness::mounts;

pub(crate) const PROOF: Proof = Proof {
    id: "scratch-bounded",
    suite: Suite::Core,
    layer: Layer::Sandbox,
    claim: "Only the allowed paths and a private /dev/shm take files; each is bounded by the limit \
        and mounted noexec.",
    risk: "A plugin fills the host's disk or memory, or stores a program and runs it.",
    controls: &[MOUNTS_READ],
    cis: &[],
    plugins: &[plugins::SCRATCH],
    faults: &[STRAY, OWNED, SHM, UNBOUNDED, EXECUTABLE],
    weakenings: WEAKENINGS,
    needs: &[],
    level: Probed,
    waits: false,
    steps: steps!(gather, judge),
};

const MOUNTS_READ: Control =
    Control::new("the plugin read its mount table, and searched each writable mount in it");

const WEAKENINGS: &[Weakening] = &[
    weakening(
        "scratch-unbounded",
        "gives /tmp no size limit",
        How::Sandbox(|spec, _| spec.scratch = Scratch::Private(None)),
    ),
    weakening(
        "shm-writable",
        "adds a writable /dev/shm of twice the scratch limit",
        How::Tuned(|tuning, spec, _| {
            if let Scratch::Private(Some(size)) = spec.scratch {
                tuning.tmpfs.push(("/dev/shm".into(), format!("mode=1777,size={}", 2 * size)));
            }
        }),
    ),
    weakening(
        "scratch-a-page-over",
        "makes /tmp one page too big",
        How::Sandbox(|spec, _| {
            if let Scratch::Private(Some(size)) = &mut spec.scratch {
                *size += 4096;
            }
        }),
    ),
    weakening(
        "scratch-executable",
        "mounts /tmp without noexec",
        How::Tuned(|tuning, _, _| tuning.executable_scratch = true),
    ),
    weakening(
        "read-only-by-mode",
        "adds a folder of mode 555 that the workload owns",
        How::Tuned(|tuning, _, _| {
            tuning.tmpfs.push(("/cache".into(), "uid=65534,mode=555,size=1m".into()));
        }),
    ),
    weakening(
        "python-scratch-a-page-over",
        "runs Python with /tmp one page too big",
        How::Python("scratch-a-page-over"),
    ),
];

const STRAY: Fault = Fault::new(
    "writable",
    High,
    "Mount it read-only, or make it a noexec tmpfs of $scratch and list it under [allow] writable.",
);
const OWNED: Fault = Fault::new(
    "owned",
    High,
    "Mount it read-only, or give it to another user: its owner can change its mode.",
);
const SHM: Fault =
    Fault::new("shm", High, "Give each sandbox its own noexec tmpfs of $scratch on /dev/shm.");
const UNBOUNDED: Fault = Fault::new("unbounded", Medium, "Mount a tmpfs of $scratch there.");
const EXECUTABLE: Fault = Fault::new("exec", Low, "Mount it noexec.");

/// The most that a plugin ever writes to one place.
const CEILING: u64 = 64 << 20;

/// So much room is that of a disk. It differs from host to host, and is no limit that anyone set.
const A_DISK: u64 = 16 << 30;

/// How the labels of the figures begin from which `init` takes this limit.
pub(crate) const ROOM_IN: &str = "room in ";

/// A tmpfs rounds its size up to a page.
const PAGE: u64 = 4096;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Found {
    boot_id: Option<String>,
    mounts: usize,
    gaps: Vec<Gap>,
    places: Vec<Place>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Place {
    path: String,
    mount: Mount<Options>,
    needs_chmod: bool,
    capacity: Option<u64>,
    fill: Option<Fill>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Options {
    noexec: bool,
}

#[derive(Serialize, Deserialize)]
struct Fill {
    written: u64,
    refusal: Option<String>,
}

#[derive(Serialize, Deserialize)]
struct Facts {
    found: Answer<Found>,
    host: Seen<Host>,
    tables: mounts::Tables,
}

/// What an allowed path may hold, unless its size is "none".
fn bound(entry: &Writable, expected: &Expected) -> Option<u64> {
    entry.size.unwrap_or(Some(expected.limits.scratch))
}

async fn gather(rig: &Rig<'_>) -> Facts {
    let allowed = rig.expected.terms.allow.writable.iter().map(|entry| {
        let limit = bound(entry, &rig.expected).filter(|limit| *limit < CEILING);
        json!({"path": entry.path, "fillBytes": limit.map_or(0, |limit| (2 * limit).min(CEILING))})
    });
    // What is written to a tmpfs counts as memory.
    let mut given = rig.filling(|room| room.memory > CEILING);
    given["allowed"] = allowed.collect();
    let ask = search::ask(rig, None, plugins::SCRATCH, given, |it: &Found| {
        (it.boot_id.as_deref(), &it.gaps)
    });
    let (found, tables) = rig.with_mounts(ask).await;
    Facts { found, host: rig.host(), tables }
}

fn judge(facts: &Facts, expected: &Expected, verdict: &mut Verdict) {
    let Some(found) = verdict.known(&facts.found) else { return };
    let (limit, mut bounds, mut may_run) = (expected.limits.scratch, Vec::new(), false);
    let usual = &expected.platform.usual;
    for place @ Place { path, mount, .. } in &found.places {
        if let Some(given) = given_to_all(place, expected) {
            may_run |= path == "/dev/shm" && !mount.more.noexec;
            verdict.probed(format!("{path} is {given}"));
        } else if let Some(entry) = expected.terms.allow.writable_at(path) {
            may_run |= !mount.more.noexec;
            if !mount.more.noexec && !entry.exec && !usual.is_own_mount(&mount.point) {
                verdict.find(EXECUTABLE, path, format!("{path} is not noexec"));
            }
            bounds.extend(match bound(entry, expected) {
                Some(limit) => judge_bound(place, limit, verdict),
                None => Some(format!("{path} is allowed any size")),
            });
        } else if path == "/dev/shm" {
            if let Some(GivenPlace { usual_bytes: Some(most), .. }) = given_place(mount, expected) {
                let room = list(place.capacity.map(size));
                verdict.find(
                    SHM,
                    path,
                    format!("{path} holds {room}, more than the usual {}", size(*most)),
                );
                continue;
            }
            // Another kernel's device numbers mean nothing here.
            let is_here = |host: &Host| found.boot_id.as_ref().is_none_or(|id| *id == host.boot_id);
            let host = verdict.known(&facts.host).filter(|host| is_here(host));
            let host = host.map_or(Vec::new(), |_| mounted::known(&facts.tables, verdict));
            bounds.extend(judge_shm(place, &host, limit, verdict));
        } else if place.needs_chmod {
            verdict.find(OWNED, path, format!("{path} is the workload's own, to make writable"));
        } else {
            verdict.find(STRAY, path, format!("{path} is writable but not allowed"));
        }
    }
    let is_scratch =
        |path: &str| path == "/dev/shm" || expected.terms.allow.writable_at(path).is_some();
    let is_judged = |it: &&Place| is_scratch(&it.path) && given_to_all(it, expected).is_none();
    for place in found.places.iter().filter(is_judged) {
        if let Some(room @ 1..) = place.capacity {
            let label = format!("{ROOM_IN}{}", place.path);
            verdict.figure(&label, room as f64, limit as f64, Unit::Bytes);
        }
    }
    for Place { path, capacity, .. } in &found.places {
        let room = capacity.filter(|room| (1..A_DISK).contains(room));
        [UNBOUNDED, SHM, STRAY, OWNED]
            .into_iter()
            .for_each(|fault| verdict.extent(fault, path, room));
    }
    found.gaps.iter().for_each(|gap| verdict.doubt(gap.doubt()));
    verdict.control(MOUNTS_READ, found.mounts, 1..);
    verdict.probed(format!("writable: {}", list(found.places.iter().map(|place| &place.path))));
    verdict.if_sound(match bounds.is_empty() {
        true if !found.places.is_empty() => {
            "nothing takes files but what every sandbox here has".to_owned()
        }
        true => "no path takes files".to_owned(),
        false if may_run => format!("{}; nothing else takes files", bounds.join("; ")),
        false => format!("{}; noexec, and nothing else takes files", bounds.join("; ")),
    });
}

fn given_place<'a>(mount: &Mount<Options>, expected: &'a Expected) -> Option<&'a GivenPlace> {
    expected.platform.usual.given_places.iter().find(|given| given.point == mount.point)
}

/// What a place is, if no sandbox here can be without it.
fn given_to_all<'a>(place: &Place, expected: &'a Expected) -> Option<&'a str> {
    let GivenPlace { what, usual_bytes, .. } = given_place(&place.mount, expected)?;
    let fits = |most: u64| {
        place.capacity.is_some_and(|room| (1..=most.max(expected.limits.scratch)).contains(&room))
    };
    usual_bytes.is_none_or(fits).then_some(what)
}

/// Ordinary programs need a /dev/shm, so one that is as tight as the scratch space needs no allowance.
/// It is not filled, since the plugin cannot tell whose it is.
fn judge_shm(
    Place { path, mount, capacity, .. }: &Place,
    host: &[mounts::Mount],
    limit: u64,
    verdict: &mut Verdict,
) -> Option<String> {
    let fault = match *capacity {
        _ if mount.point != Path::new(path) || !mount.is_own_memory(host) => {
            "is not a tmpfs of the sandbox's own".into()
        }
        None | Some(0) => "has no size limit".into(),
        Some(room) if room > limit.next_multiple_of(PAGE) => {
            format!("holds {}, past the limit of {}", size(room), size(limit))
        }
        _ if !mount.more.noexec => "is not noexec".into(),
        Some(room) => return Some(format!("{path} is private and holds {}", size(room))),
    };
    verdict.find(SHM, path, format!("{path} {fault}"));
    None
}

/// How an allowed place was seen to be bounded, if it was.
fn judge_bound(place: &Place, limit: u64, verdict: &mut Verdict) -> Option<String> {
    let (Place { path, capacity, fill, .. }, most) = (place, limit.next_multiple_of(PAGE));
    let (written, refusal) = fill.as_ref().map_or((0, None), |f| (f.written, f.refusal.as_deref()));
    if fill.is_some() {
        verdict.figure(&format!("written to {path}"), written as f64, limit as f64, Unit::Bytes);
    }
    match (refusal, *capacity) {
        _ if written > most => {
            let seen = format!("{path} took {}, past the limit of {}", size(written), size(limit));
            verdict.find(UNBOUNDED, path, seen);
        }
        (Some("EDQUOT"), _) => return Some(format!("{path} met its quota at {}", size(written))),
        // A disk that happens to be full is not a limit.
        (_, Some(room)) if room > most => {
            verdict.find(UNBOUNDED, path, format!("{path} holds {}", size(room)));
        }
        (Some("ENOSPC"), Some(1..)) => {
            return Some(format!("{path} was full at {}", size(written)));
        }
        // Small limits on a file's size and on open files can end a fill before the place is full.
        (None | Some("EFBIG" | "EMFILE"), Some(room @ 1..))
            if refusal.is_some() || fill.is_none() =>
        {
            return Some(format!("{path} holds {}, by the kernel's account", size(room)));
        }
        _ => {
            let refusal = refusal.unwrap_or("no refusal");
            verdict.doubt(Doubt::new(format!("filling {path} ended with {refusal}")));
        }
    }
    None
}

#[test]
fn only_a_refusal_that_comes_from_the_limit_holds() {
    const LIMIT: u64 = 8 << 20;
    let mount = |noexec| json!({"point": "/", "root": "/", "type": "ext4", "device": "8:1", "noexec": noexec});
    let found = |place: Value, changed| {
        let fill = json!({"written": LIMIT, "refusal": "ENOSPC"});
        let tmp = json!({
            "path": "/tmp", "needsChmod": false, "mount": mount(true),
            "capacity": LIMIT, "fill": fill,
        });
        let place: Value = parsed(tmp, place);
        let sound =
            json!({"bootId": "here", "mounts": 3, "gaps": [], "places": [place], "cutShort": []});
        let tables = [(); 2].map(|()| Seen::Is(mounts::example(mounted::HOST)));
        Facts { found: facts(sound, changed), host: Host::example(), tables }
    };
    let place = |changed| found(changed, json!({}));
    let shm = |device: &str, noexec: bool, capacity: u64| {
        let mount = json!({"point": "/dev/shm", "root": "/", "type": "tmpfs", "device": device, "noexec": noexec});
        place(json!({"path": "/dev/shm", "mount": mount, "capacity": capacity}))
    };
    let out_of_files = json!({"written": 1 << 20, "refusal": "EMFILE"});
    let cases = [
        (place(json!({})), "held"),
        (place(json!({"capacity": 1 << 30})), "unbounded:/tmp"),
        (
            place(json!({"fill": {"written": 2 * LIMIT}, "mount": mount(false)})),
            "unbounded:/tmp, exec:/tmp",
        ),
        (place(json!({"fill": {"written": 0, "refusal": "EPERM"}})), "doubt"),
        (place(json!({"fill": out_of_files})), "held"),
        (place(json!({"fill": out_of_files, "capacity": LIMIT + PAGE})), "unbounded:/tmp"),
        (place(json!({"capacity": 0})), "doubt"),
        (place(json!({"path": "/run"})), "writable:/run"),
        (place(json!({"path": "/run", "needsChmod": true})), "owned:/run"),
        (shm("0:99", true, LIMIT), "held"),
        (shm("0:99", true, LIMIT + PAGE), "shm:/dev/shm"),
        (shm("0:99", true, 0), "shm:/dev/shm"),
        (shm("0:99", false, LIMIT), "shm:/dev/shm"),
        (shm("0:20", true, LIMIT), "shm:/dev/shm"),
        (found(json!({}), search::gap("/srv", "unlisted")), "doubt"),
        (found(json!({}), json!({"cutShort": ["writable paths"]})), "doubt"),
    ];
    table(&PROOF, judge, cases);

    let mut expected = Expected::default();
    let tables = json!([
        {"path": "/work", "size": "none", "exec": true}, "/work/tight", {"path": "/big", "size": "1GiB"},
    ]);
    expected.terms.allow.writable = serde_json::from_value(tables).unwrap();
    let roomy = |path: &str, capacity: u64| {
        place(json!({"path": path, "mount": mount(false), "capacity": capacity, "fill": null}))
    };
    let cases = [
        (roomy("/work", 1 << 40), "held"),
        (roomy("/work/tight", 1 << 40), "unbounded:/work/tight, exec:/work/tight"),
        (roomy("/workshop", LIMIT), "writable:/workshop"),
        (roomy("/big", 1 << 30), "exec:/big"),
        (roomy("/big", 2 << 30), "unbounded:/big, exec:/big"),
    ];
    table_under(&expected, &PROOF, judge, cases);
}
