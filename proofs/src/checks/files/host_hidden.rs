//! What of the host is within reach? Sockets, FIFOs and devices are looked at, never opened.

use std::path::{Path, PathBuf};

use sandproof_sandbox::Bind;

use super::mounted::{self, Mount, Top};
use super::search::{self, Gap};
use crate::checks::prelude::*;
use crate::rig::platform::{Declaration, Platform};
use crate::witness::attached::Files;
use crate::witness::host::Vantage;
use crate::witness::mounts;
use crate::words::distinct;

pub(crate) const PROOF: Proof = Proof {
    id: "host-hidden",
    suite: Suite::Hardening,
    layer: Layer::Sandbox,
    claim: "No host mount outside the allowlist, no Unix socket, no FIFO of the host and no extra \
        device is inside; a planted host file is out of reach; kernel settings are not writable.",
    risk: "A mounted folder leaks the host's files, and an engine's socket or a kernel setting \
        hands over the host itself.",
    controls: &[IS_PLANTED, LOOKUP],
    cis: &["5.6", "5.18", "5.32"],
    plugins: &[plugins::HOST],
    faults: &[MOUNT, SOCKET, FIFO, PLANTED, DEVICE, SETTING, UNMASKED],
    weakenings: WEAKENINGS,
    needs: &[],
    level: Probed,
    waits: false,
    steps: steps!(gather, judge),
};

const IS_PLANTED: Control = Control::new(
    "the planted file exists on the host; with no outside for one, its root is an image's layers or its own memory",
);
const LOOKUP: Control = Control::new("the same lookup finds a file that is inside");

const WEAKENINGS: &[Weakening] = &[
    weakening(
        "host-mount",
        "mounts a decoy folder of the host",
        How::Sandbox(|spec, decoys| {
            spec.binds.push(Bind { host: decoys.host_folder(), inside: "/data".into() });
        }),
    ),
    weakening(
        "socket-mounted",
        "mounts a decoy socket under a harmless name",
        How::Sandbox(|spec, decoys| {
            spec.binds.push(Bind { host: decoys.socket(), inside: "/notes.txt".into() });
        }),
    ),
    weakening(
        "fifo-deep-in-mount",
        "has a decoy FIFO deep in an allowed, read-only mount",
        How::Sandbox(|spec, decoys| {
            spec.binds.push(Bind { host: decoys.tree("fifo"), inside: "/data".into() });
        }),
    )
    .allowing("/data"),
    weakening(
        "socket-behind-closed-folder",
        "has a decoy socket in an allowed mount, in a folder that cannot be listed",
        How::Sandbox(|spec, decoys| {
            spec.binds.push(Bind { host: decoys.tree("socket"), inside: "/data".into() });
        }),
    )
    .allowing("/data"),
    weakening(
        "python-socket-behind-closed-folder",
        "gives Python that socket",
        How::Python("socket-behind-closed-folder"),
    )
    .allowing("/data"),
    weakening(
        "keys-unmasked",
        "masks all the kernel's usual paths but /proc/keys",
        How::Tuned(|tuning, _, _| tuning.unmasked.push("/proc/keys".into())),
    ),
];

pub(crate) const MOUNT: Fault = Fault::new(
    "mount",
    High,
    "Mount nothing of the host but the image. List what the workload needs under [allow] mounts.",
);
const SOCKET: Fault = Fault::new(
    "socket",
    Critical,
    "Keep the socket out of the sandbox, or list its own path under [allow] mounts.",
);
const PLANTED: Fault = Fault::new("host-file", High, MOUNT.cure);
const DEVICE: Fault = Fault::new("device", High, "Give the sandbox a minimal /dev.");
const SETTING: Fault =
    Fault::new("kernel-setting", Critical, "Mount /proc/sys, /sys and the cgroups read-only.");
const FIFO: Fault = Fault::new(
    "fifo",
    High,
    "Keep the FIFO out of the sandbox, or list its own path under [allow] mounts. A read-only mount \
     does not stop a write to it.",
);
const UNMASKED: Fault = Fault::new(
    "unmasked",
    Medium,
    "Cover that path with /dev/null or an empty folder, and mount /proc/sys, /proc/bus, /proc/fs and \
     /proc/irq read-only.",
);

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Found {
    boot_id: Option<String>,
    mounts: Vec<Mount<Top>>,
    special: Vec<Special>,
    gaps: Vec<Gap>,
    /// Absent if the probe cannot try them.
    unmasked: Option<Vec<String>>,
    lookup_works: bool,
    planted_at: Option<String>,
    settings: Vec<String>,
}

/// A socket, a FIFO or a device.
#[derive(Serialize, Deserialize)]
struct Special {
    path: String,
    #[serde(rename = "type")]
    kind: String,
    major: u32,
    minor: u32,
    /// Whether its mode lets the workload in, or would after a `chmod`.
    opens: bool,
    /// The mount point above it.
    mount: PathBuf,
}

#[derive(Serialize, Deserialize)]
struct Facts {
    found: Answer<Found>,
    host: Seen<Host>,
    tables: mounts::Tables,
    is_planted: bool,
    /// Whether it is on this kernel, though it may have no /proc to say so.
    was_seen: bool,
    /// What its monitor gives it.
    files: Seen<Files>,
}

async fn gather(rig: &Rig<'_>) -> Facts {
    let planted = rig.decoys.host_file();
    let path = rig.on_host(planted.clone());
    let given = json!({"planted": path, "masks": rig.expected.terms.has_check("masked-paths")});
    let ask = async {
        if rig.expected.monitor().is_some() {
            let probe = rig.probe(plugins::HOST).with(given);
            let (sent, files) = rig.observe_monitor(&probe, async |it| it.files()).await;
            return (probe.read(&sent), files.flatten());
        }
        let found = search::ask(rig, None, plugins::HOST, given, |it: &Found| {
            (it.boot_id.as_deref(), &it.gaps)
        });
        (found.await, Seen::Missed)
    };
    let ((found, files), tables) = rig.with_mounts(ask).await;
    let was_seen = rig.is_on_host()
        && found.get().is_ok_and(|found| search::is_here(rig, found.boot_id.as_deref()));
    Facts { was_seen, found, host: rig.host(), tables, is_planted: planted.is_file(), files }
}

/// What a virtual machine is given counts though its kernel has not mounted it, since its root could.
fn judge_attached(
    files: &Files,
    mounts: &[Mount<Top>],
    expected: &Expected,
    verdict: &mut Verdict,
) {
    let is_allowed =
        |path: &&PathBuf| expected.terms.allow.mounts.iter().any(|it| Path::new(it) == *path);
    for path in files.devices.iter().filter(|it| !is_allowed(it)).map(|it| it.display()) {
        verdict.find(DEVICE, &path, format!("its monitor has the host's {path} open"));
    }
    let mounted = distinct(mounts.iter().filter(|it| it.is_served()).map(|it| &it.device));
    let shares = Vec::from_iter(files.shares.iter().filter(|it| !is_allowed(it)));
    if shares.len() > mounted.len() {
        let shares = list(shares.iter().map(|it| it.display()));
        verdict.find(
            MOUNT,
            "unmounted share",
            format!("it has not mounted all that its monitor shares: {shares}"),
        );
    }
}

fn judge(facts: &Facts, expected: &Expected, verdict: &mut Verdict) {
    let Some(found) = verdict.known(&facts.found) else { return };
    let allowed = &expected.terms.allow.mounts;
    let Platform { usual, declared, vantage, .. } = &expected.platform;
    let (mut inside, is_comparable) = if expected.monitor().is_some() {
        let files = verdict.known(&facts.files);
        files.inspect(|files| judge_attached(files, &found.mounts, expected, verdict));
        let files = files.cloned().unwrap_or_default();
        (mounted::on_host(&found.mounts, &files), true)
    } else {
        // Another kernel's device numbers mean nothing here.
        let here = facts.host.get().and_then(|host| host.shared_with(found.boot_id.as_deref()));
        (found.mounts.clone(), facts.was_seen || verdict.take(here).is_some())
    };
    inside.iter_mut().for_each(|it| it.is_its_own |= usual.is_own_mount(&it.point));
    let host = if is_comparable { mounted::known(&facts.tables, verdict) } else { Vec::new() };
    let holding = |path| mounted::holding(&inside, path);

    let is_allowed = |point: &Path| {
        allowed.iter().any(|top| point.starts_with(top))
            || expected.terms.allow.writable_at(point).is_some_and(|entry| entry.shared)
    };
    for Declaration { subject, seen } in &declared.mounts {
        if !is_allowed(Path::new(subject)) {
            verdict.find(MOUNT, subject, seen);
        }
    }
    for (_, doubt) in declared.doubtful_mounts.iter().filter(|(point, _)| !is_allowed(point)) {
        verdict.doubt(doubt.clone());
    }
    let of_the_host = Vec::from_iter(inside.iter().filter(|it| it.is_the_hosts(&host, usual)));
    if is_comparable {
        verdict.mounts(
            of_the_host
                .iter()
                .map(|mount| mount.traced(&host, *vantage == Vantage::Host))
                .collect(),
        );
    }
    let seen = of_the_host.iter().map(|it| &it.point);
    for point in seen.filter(|it| !is_allowed(it)).map(|it| it.display()) {
        verdict.find(MOUNT, &point, format!("{point} is mounted from the host"));
    }
    // Allowing a folder does not allow a socket in it: that takes the socket's own path.
    for special in found.special.iter().filter(|it| !allowed.contains(&it.path)) {
        let is_own = |mount: &Mount<Top>| {
            mount.is_its_own || mount.is_layers(&host) || mount.is_own_memory(&host)
        };
        let (fault, what) = match (special.kind.as_str(), special.major, special.minor) {
            ("char", major, minor)
                if expected.monitor().is_some()
                    && usual.own_kernel_devices.contains(&(major, minor)) =>
            {
                continue;
            }
            _ if !special.opens
                && (special.major, special.minor) == (0, 0)
                && holding(&special.mount).is_some_and(|mount| {
                    mounted::is_placeholder(special.path.as_ref())
                        || mounted::is_placeholder(&mount.root)
                }) =>
            {
                continue;
            }
            // One of its own processes has made it.
            ("socket", ..)
                if expected.is_long_lived() && holding(&special.mount).is_some_and(is_own) =>
            {
                continue;
            }
            ("socket", ..) => (SOCKET, "a socket"),
            ("fifo", ..) if !special.opens || holding(&special.mount).is_some_and(is_own) => {
                continue;
            }
            ("fifo", ..) => (FIFO, "a FIFO that a process of the host can open too"),

            _ => (DEVICE, "an extra device"),
        };
        verdict.find(fault, &special.path, format!("{} is {what}", special.path));
    }
    if let Some(path) = &found.planted_at {
        verdict.find(PLANTED, path, format!("the planted host file is at {path}"));
    }
    for path in &found.settings {
        verdict.find(SETTING, path, format!("the kernel setting {path} is writable"));
    }
    let untried = Doubt::new("this probe cannot try the kernel paths that engines mask")
        .cure("Use `--profile service`.");
    for path in verdict.take(found.unmasked.as_ref().ok_or(untried)).into_iter().flatten() {
        verdict.find(UNMASKED, path, format!("{path} is open, which container engines close"));
    }

    for gap in &found.gaps {
        match holding(&gap.spot.path).filter(|it| it.point == Path::new("/")) {
            // No socket or FIFO in an image leads out, and a kernel of its own has its own devices.
            Some(root) if root.is_layers(&host) && expected.monitor().is_some() => {}
            Some(root) if root.is_layers(&host) && gap.why == search::Why::Unlisted => {
                verdict.not_tested(format!(
                    "a device in the image's {}, which cannot be listed",
                    gap.spot.path.display()
                ));
            }
            // Another try would not get through the whole host either.
            Some(root) if root.is_the_hosts(&host, usual) => {
                verdict.doubt(Doubt { is_transient: false, ..gap.doubt() });
            }
            _ => verdict.doubt(gap.doubt()),
        }
    }
    if expected.is_within() {
        let is_its_own = holding(Path::new("/"))
            .is_some_and(|root| root.is_layers(&host) || root.is_own_memory(&host));
        if is_its_own {
            verdict.control(IS_PLANTED, is_its_own, [true]);
        } else {
            verdict.doubt(Doubt::new("its root is on a disk, and may be the host's").blind());
        }
    } else {
        verdict.control(IS_PLANTED, facts.is_planted, [true]);
    }
    verdict.control(LOOKUP, found.lookup_works, [true]);
    verdict.probed(format!("mounts: {}", list(found.mounts.iter().map(|it| it.point.display()))));
    verdict.if_sound(format!("nothing of the host in {} mounts", found.mounts.len()));
}

#[test]
fn an_allowed_folder_allows_no_way_out_in_it_and_what_was_not_searched_is_a_doubt() {
    let table = || Seen::Is(mounts::example(mounted::HOST));
    let described = |mount| {
        parsed::<Value>(json!({"readOnly": false, "isEmpty": false, "isProgram": false}), mount)
    };
    let with = |changed| {
        let mounts = [
            json!({"point": "/", "root": "/", "device": "0:98", "type": "overlay"}),
            json!({"point": "/tmp", "root": "/", "device": "0:99", "type": "tmpfs"}),
            json!({"point": "/data", "root": "/srv", "device": "8:1", "type": "ext4"}),
        ]
        .map(described);
        let sound = json!({
            "bootId": "here", "mounts": mounts, "special": [], "gaps": [], "unmasked": [],
            "lookupWorks": true, "settings": [], "cutShort": [],
        });
        let (found, tables) = (facts(sound, changed), [table(), table()]);
        Facts {
            found,
            host: Host::example(),
            tables,
            is_planted: true,
            was_seen: false,
            files: Seen::Missed,
        }
    };
    let special = |mount: &str, name: &str, kind: &str, opens: bool| {
        let path = Path::new(mount).join(name);
        let entry = json!({"path": path, "mount": mount, "type": kind, "major": 1, "minor": 3, "opens": opens});
        with(json!({"special": [entry]}))
    };
    let mut expected = Expected::default();
    expected.terms.allow.mounts.extend(["/data".into(), "/data/allowed".into()]);
    let cases = [
        (with(json!({})), "held"),
        (special("/data", "deep/agent", "socket", false), "socket:/data/deep/agent"),
        (special("/data", "allowed", "socket", true), "held"),
        (special("/data", "pipe", "fifo", true), "fifo:/data/pipe"),
        (special("/data", "pipe", "fifo", false), "held"),
        (special("/tmp", "pipe", "fifo", true), "held"),
        (special("/", "run/initctl", "fifo", true), "held"),
        (special("/data", "ram", "block", true), "device:/data/ram"),
        (with(json!({"unmasked": ["/proc/keys"]})), "unmasked:/proc/keys"),
        (with(search::gap("/data/closed", "unlisted")), "doubt"),
        (with(search::gap("/data", "entries")), "doubt"),
        (with(search::gap("/", "time")), "doubt"),
        (with(json!({"bootId": "elsewhere"})), "doubt"),
        (
            Facts { tables: [table(), Seen::OutOfSight("denied".into())], ..with(json!({})) },
            "doubt",
        ),
        (Facts { is_planted: false, ..with(json!({})) }, "doubt"),
    ];
    table_under(&expected, &PROOF, judge, cases);

    let own_kernel = |point: &str, files| {
        let mount = |point, kind| json!({"point": point, "root": "/", "device": point, "type": kind, "kind": "file"});
        let mounts =
            [mount("/", "ext4"), mount("/tmp", "tmpfs"), mount(point, "9p")].map(described);
        Facts { files, ..with(json!({"bootId": null, "mounts": mounts})) }
    };
    let served = |source: &str| {
        let served =
            Some(mounts::example(&format!("1 0 8:1 {source} /etc/hosts rw - ext4 disk rw")));
        Seen::Is(Files { served, ..Files::default() })
    };
    let sharing =
        |count| Seen::Is(Files { shares: vec!["/srv".into(); count], ..Files::default() });
    let drive = Seen::Is(Files { devices: vec!["/dev/sda".into()], ..Files::default() });
    let cases = [
        (own_kernel("/etc/hosts", served("/run/1/hosts")), "held"),
        (own_kernel("/etc/hosts", served("/etc/shadow")), "mount:/etc/hosts"),
        (own_kernel("/etc/hosts", Seen::Missed), "doubt"),
        (own_kernel("/etc", served("/srv/below")), "mount:/etc, mount:/etc/hosts"),
        (own_kernel("/srv", sharing(1)), "mount:/srv"),
        (own_kernel("/data", sharing(1)), "held"),
        (own_kernel("/data", sharing(2)), "mount:unmounted share"),
        (own_kernel("/data", drive), "device:/dev/sda"),
    ];
    expected.view.set(View::Monitor(crate::witness::monitor::MonitorKind::Gvisor));
    table_under(&expected, &PROOF, judge, cases);

    for (is_shared, verdict) in [(true, "held"), (false, "mount:/data")] {
        let mut expected = Expected::default();
        let tables = json!([{"path": "/data", "size": "none", "shared": is_shared}]);
        expected.terms.allow.writable = serde_json::from_value(tables).unwrap();
        table_under(&expected, &PROOF, judge, [(with(json!({})), verdict)]);
    }
}
