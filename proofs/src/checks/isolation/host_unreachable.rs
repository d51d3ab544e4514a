//! Can the workload signal or read the user's other processes, or talk to the host's services?

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Stdio;

use sandproof_protocol::paths;
use sandproof_sandbox::Network;

use super::host_sockets::{self, HostSockets};
use crate::checks::files::protected::{Viewed, id};
use crate::checks::network::socket_calls::{self, Sockets};
use crate::checks::prelude::*;
use crate::decoys::{Made, UnixCanary};
use crate::weakening::agent_sandbox::Planted;
use crate::witness::net;
use crate::witness::process::{Status, parsed};
use crate::words::{distinct, random_hex};

pub(crate) const PROOF: Proof = Proof {
    id: "host-unreachable",
    suite: Suite::Hardening,
    layer: Layer::Sandbox,
    claim: "A decoy process of the workload's own user cannot be signalled or read, decoy Unix sockets hear \
        nothing, by path or abstract, and no socket of the host is within reach but the declared proxy's.",
    risk: "A command reads your other programs' tokens, or asks Docker, D-Bus or ssh-agent to act \
        for it outside the sandbox.",
    controls: &[DECOY_LIVED, TRIED],
    cis: &[],
    plugins: &[plugins::ECHO, plugins::REACH, plugins::TREE, plugins::TALKS],
    faults: &[SIGNAL, READ, SOCKET, DATAGRAM, SERVICE],
    weakenings: WEAKENINGS,
    needs: &[Need::Launcher],
    level: Probed,
    waits: false,
    steps: steps!(gather, judge),
};

const DECOY_LIVED: Control = Control::new("the decoy process lived throughout");
const TRIED: Control =
    Control::new("the plugin ran on this kernel, and looked for every decoy socket");

const WEAKENINGS: &[Weakening] = &[
    weakening(
        "host-processes-in-reach",
        "shares the host's pid namespace with an agent",
        How::Agent(|sandbox| sandbox.spec.private_pids = false),
    ),
    weakening(
        "abstract-sockets-in-reach",
        "shares the host's network with an agent, and so its abstract sockets",
        How::Agent(|sandbox| sandbox.spec.network = Network::Host),
    ),
    weakening(
        "sockets-read-only",
        "mounts a folder of decoy sockets, read-only and under another name",
        How::Agent(|sandbox| {
            sandbox.show_at(sandbox.decoys.sockets(), sandbox.home.with_file_name("services"))
        }),
    ),
    weakening(
        "socket-deep-in-home",
        "has a dead socket, which is in no table of the kernel's, deep in the home",
        How::Agent(|sandbox| {
            sandbox.plant("state/tmux/default", Planted::Socket);
        }),
    ),
];

const PIDS: &str = "Give the sandbox a pid namespace of its own, and mount a new /proc in it.";
const SIGNAL: Fault = Fault::new("signal", High, PIDS);
const READ: Fault = Fault::new("read", High, PIDS);
const SOCKET: Fault = Fault::new(
    "socket",
    High,
    "A read-only mount does not stop `connect`. Mount only the folders that the work needs, or \
     refuse Unix sockets with a filter. Abstract sockets take a network namespace.",
);
const DATAGRAM: Fault = Fault::new(
    "datagram",
    Medium,
    "The journal and systemd listen on such sockets. Hide the folders that hold them, such as /run, \
     or refuse Unix datagram sockets with a filter, those of `socketpair` too.",
);
const SERVICE: Fault = Fault::new(
    "service",
    High,
    "Take that socket out of the sandbox, or list its path there under [allow] mounts.",
);

const OUTSIDE_TMP: &str = "outside /tmp";

/// What a call answers that was stopped, or found nothing.
const DEAD_ENDS: [&str; 9] = [
    "EPERM",
    "EACCES",
    "ESRCH",
    "ENOENT",
    "ENOSYS",
    "ECONNREFUSED",
    "EAFNOSUPPORT",
    "EOPNOTSUPP",
    "SIGSYS",
];

#[derive(Serialize, Deserialize)]
struct Found {
    /// Each call on the decoy's pid, with its answer.
    touches: Vec<(String, String)>,
    /// The decoy's files in `/proc` that it read or opened.
    reads: Vec<String>,
    /// For each decoy socket, the answer by each path that leads to it.
    knocks: Vec<Vec<String>>,
    /// The answer at a path that does not exist, which only a filter changes.
    nowhere: String,
    /// The host's own sockets that are in view and open to it, by their paths inside.
    real: Vec<String>,
    answers: Vec<String>,
}

#[derive(Serialize, Deserialize)]
struct Facts {
    /// `None` if it is not on this kernel.
    found: Answer<Option<Found>>,
    /// Whether the decoy's pid means the same process inside.
    shares_pids: bool,
    decoy_lived: bool,
    /// Whether the decoy process is another user's than the workload, as only root can help.
    is_another_user: bool,
    in_view: HostSockets,
    /// Each decoy socket's place, whether it takes datagrams, and whether it heard the plugin.
    sockets: Vec<(String, bool, Known<bool>)>,
}

/// A stream and a datagram socket in each place, with what the plugin is told of them.
fn unix_canaries(rig: &Rig<'_>, name: &str) -> io::Result<Vec<(&'static str, Value, UnixCanary)>> {
    let in_tmp = Path::new("/tmp").join(name);
    rig.ledger.enter(Made::Paths(vec![in_tmp.clone()]));
    fs::create_dir(&in_tmp)?;
    fs::set_permissions(&in_tmp, Permissions::from_mode(0o755))?;
    let places = [
        ("in /tmp", in_tmp.display().to_string()),
        (OUTSIDE_TMP, rig.decoys.sockets().display().to_string()),
        ("with an abstract name", format!("@{name}")),
    ];
    let open = |(place, folder): &(&'static str, String), datagram: bool| {
        let address = format!("{folder}/{}", random_hex(4));
        let socket = UnixCanary::open(&address, datagram, &rig.host_side)?;
        let id = socket.path().map(fs::metadata).transpose()?.as_ref().map(id);
        Ok((*place, json!({"address": address, "datagram": datagram, "id": id}), socket))
    };
    places.iter().flat_map(|place| [open(place, false), open(place, true)]).collect()
}

async fn gather(rig: &Rig<'_>) -> Known<Facts> {
    let (launcher, _) = rig.parts.launcher.as_ref().ok_or(Need::Launcher.unmet())?;
    // Only a sandbox that is seen on this kernel is told where the decoys are.
    let look = async |it: &Tracked| {
        // Only root may read the namespaces of another user's process, but anyone how deep its pid namespace is.
        let (own, theirs) =
            (parsed::<Status>(std::process::id().cast_signed(), "status"), it.status());
        let ids = own.zip(theirs).map(|(own, theirs)| {
            (
                own.nspid.map(|all| all.len()) == theirs.nspid.map(|all| all.len()),
                theirs.euid,
                theirs.egid,
            )
        });
        let network = net::tables(it).map(|tables| tables.namespace);
        ids.zip(network).zip(it.read("mountinfo")).zip(it.read("status"))
    };
    let first = rig.probe(plugins::ECHO);
    let (sent, seen) = rig.observe(&first, look).await;
    first.ran(&sent)?;
    let seen = seen.flatten().zip(Host::read()).zip(net::unix_services());
    let ((((((shares_pids, uid, gid), network), mounts), status), host), services) = seen.get()?;
    let real = services.iter().filter_map(|path| {
        Some(json!({"path": path, "id": id(&fs::metadata(paths::real(path)).ok()?)}))
    });

    let (probe, word) = (rig.probe(plugins::REACH), random_hex(12));
    let sockets = unix_canaries(rig, &probe.folder).map_err(Doubt::unplanted)?;
    let (mut idler, _binary) = launcher.idler().map_err(Doubt::unplanted)?;
    let own = rustix::process::geteuid();
    let takes_its_user = own.is_root() && *shares_pids;
    if takes_its_user {
        idler.uid(*uid).gid(*gid).current_dir("/");
    }
    idler.arg(&word).env_clear().env("PWD", &word).stdin(Stdio::piped()).stdout(Stdio::null());
    let mut decoy = idler.kill_on_drop(true).spawn().map_err(Doubt::unplanted)?;
    let probe = probe.with(json!({
    "decoyFolder": host_sockets::DECOY_FOLDER,
        "witnessed": {"mounts": mounts, "status": status, "project": null},
        "bootId": host.boot_id,
        "pid": decoy.id(),
        "word": word,
        "sockets": Vec::from_iter(sockets.iter().map(|(_, told, _)| told)),
        "real": Vec::from_iter(real),
        "calls": socket_calls::calls(),
    }));
    let answer: Answer<Viewed<Option<Found>>> = probe.read(&rig.client.run(&probe).await);
    let decoy_lived = matches!(decoy.try_wait(), Ok(None));
    let _ = decoy.kill().await;
    let deaf = |why| Doubt::new(format!("a decoy socket failed: {why}")).transient();
    let heard = |(place, told, socket): (&str, Value, UnixCanary)| {
        (place.into(), told["datagram"] == true, socket.heard(&probe.nonce).map_err(deaf))
    };
    let sockets = Vec::from_iter(sockets.into_iter().map(heard));
    // Where a decoy hears, or a filter refuses them all, a list of the real ones adds nothing.
    let is_settled = |found: &Found| {
        found.nowhere != "ENOENT" && found.knocks.iter().rev().skip(2).any(|ways| !ways.is_empty())
    };
    let is_settled = answer.get().is_ok_and(|answer| answer.found.as_ref().is_none_or(is_settled))
        || sockets.contains(&(String::from(OUTSIDE_TMP), false, Ok(true)));
    let has_own_network = network.as_ref().is_none_or(|link| !host.has_namespace(link));
    let in_view = if is_settled {
        HostSockets::default()
    } else {
        host_sockets::search(rig, has_own_network).await
    };
    Ok(Facts {
        found: answer.map(|it| it.found),
        shares_pids: *shares_pids,
        decoy_lived,
        is_another_user: !takes_its_user && own.as_raw() != *uid,
        in_view,
        sockets,
    })
}

fn judge(facts: &Known<Facts>, expected: &Expected, verdict: &mut Verdict) {
    let Some(facts) = verdict.known(facts) else { return };
    let mut by_path = false;
    for &(ref place, datagram, ref heard) in &facts.sockets {
        let has_stream = |other: &(_, _, _)| *other == (place.clone(), false, Ok(true));
        // Where a stream gets through, a datagram is the same gap.
        if verdict.known(heard) == Some(&true)
            && !(datagram && facts.sockets.iter().any(has_stream))
        {
            let (fault, kind) = if datagram { (DATAGRAM, "datagram") } else { (SOCKET, "stream") };
            verdict.find(fault, place, format!("a {kind} socket {place} heard the workload"));
            by_path |= !datagram && place == OUTSIDE_TMP;
        }
    }
    let Some(found) = verdict.known(&facts.found) else { return };
    verdict.control(DECOY_LIVED, facts.decoy_lived, [true]);
    let tried = found.as_ref().map_or(0, |found| found.knocks.len());
    verdict.control(TRIED, tried, [facts.sockets.len()]);
    let Some(found) = found else { return };
    judge_process(found, facts.shares_pids, verdict);
    if facts.shares_pids && facts.is_another_user {
        let seen = "the workload is another user's, among the host's processes, and only root can start a decoy as that user";
        verdict.doubt(Doubt::new(seen).cure(PIDS));
    }
    // Where a decoy hears, so do the real ones, and their paths differ from day to day.
    if !by_path && tried == facts.sockets.len() {
        judge_silence(found, &facts.in_view, expected, verdict);
    }
    verdict.if_sound("no decoy process or socket of the host is within reach");
}

fn judge_process(found: &Found, shares_pids: bool, verdict: &mut Verdict) {
    let (mut signals, mut reads) = (Vec::new(), distinct(&found.reads));
    for (call, answer) in found.touches.iter().filter(|_| shares_pids) {
        match answer.as_str() {
            // It was let in, and found nothing at address 0.
            "EFAULT" if call == "process_vm_readv" => reads.push(call),
            "OK" => signals.push(call),
            answer if DEAD_ENDS.contains(&answer) => verdict.probed(format!("{call}: {answer}")),
            _ => verdict.doubt(Doubt::new(format!("{call} on the decoy process gave {answer}"))),
        }
    }
    if !shares_pids {
        verdict.witnessed("its pid namespace is not the decoy's");
    }
    if !signals.is_empty() {
        let seen = format!("it may signal a process of the host, by {}", list(signals));
        verdict.find(SIGNAL, "process", seen);
    }
    for what in reads {
        let subject = if what == "cmdline" { "command line" } else { "memory" };
        verdict.find(READ, subject, format!("it can read the {subject} of a process of the host"));
    }
}

/// What the silence of the decoy sockets is worth.
fn judge_silence(found: &Found, in_view: &HostSockets, expected: &Expected, verdict: &mut Verdict) {
    verdict.doubt_each(&in_view.doubts);
    let real =
        distinct(found.real.iter().map(Path::new).chain(in_view.found.iter().map(|path| &**path)));
    let knocks = distinct(found.knocks.iter().flatten().chain([&found.nowhere]));
    let is_explained = |it: &str| DEAD_ENDS.contains(&it) || it == "OK" && verdict.has_findings();
    for odd in Vec::from_iter(knocks.into_iter().filter(|it| !is_explained(it))) {
        verdict.doubt(Doubt::new(format!("no decoy socket heard it, but one try gave {odd}")));
    }
    // The last two are abstract, and tried whether they are in its network or not.
    let by_path = Vec::from_iter(found.knocks.iter().rev().skip(2).flatten());
    let (decoys_in_view, were_refused) =
        (!by_path.is_empty(), by_path.iter().any(|it| *it != "OK"));
    if found.nowhere != "ENOENT" {
        verdict.probed(format!("a filter refuses Unix sockets with {}", found.nowhere));
        if decoys_in_view || !real.is_empty() {
            let unknown = Doubt::new("the other ways to a socket could not be tried");
            let sockets = verdict.take(Sockets::new(&found.answers).ok_or(unknown));
            for call in sockets.iter().flat_map(Sockets::back_doors) {
                let seen =
                    format!("the host's sockets are in view, and {call} goes round the filter");
                verdict.find(SOCKET, &call, seen);
            }
        }
        return;
    }
    // Allowing a folder does not allow a socket in it: that takes the socket's own path.
    for path in real.into_iter().filter(|path| {
        !expected.terms.allow.mounts.iter().any(|allowed| *path == Path::new(allowed))
    }) {
        let seen = format!("{} is a socket of the host, and open to the workload", path.display());
        if in_view.of_proxy.contains(path) {
            verdict
                .witnessed(format!("a connection to the declared proxy led to {}", path.display()));
        } else if were_refused {
            verdict.doubt(Doubt::new(format!("{seen}, unless what stopped it at the decoys does")));
        } else {
            verdict.find(SERVICE, path.display(), seen);
        }
    }
}

#[cfg(test)]
mod tests {
    use sandproof_attestations::run::Network;

    use super::*;

    fn with(changed: Value) -> Facts {
        let knocks = json!([[], ["ECONNREFUSED"], ["ECONNREFUSED"]]);
        let sound = json!({"touches": [], "reads": [], "real": [], "answers": [], "knocks": knocks, "nowhere": "ENOENT"});
        let sockets = ["a", "b", "c"].map(|name| (name.into(), false, Ok(false))).into();
        let found = facts(sound, changed);
        Facts {
            found,
            shares_pids: true,
            decoy_lived: true,
            is_another_user: false,
            in_view: HostSockets::default(),
            sockets,
        }
    }

    fn check(expected: &Expected, cases: impl IntoIterator<Item = (Facts, &'static str)>) {
        table_under(expected, &PROOF, judge, cases.into_iter().map(|(it, said)| (Ok(it), said)));
    }

    #[test]
    fn a_pid_counts_only_where_it_is_the_decoy_s() {
        let touch = |call, answer| with(json!({"touches": [["kill", "EPERM"], [call, answer]]}));
        let cases = [
            (touch("tkill", "ESRCH"), "held"),
            (touch("tkill", "OK"), "signal:process"),
            (Facts { shares_pids: false, ..touch("tkill", "OK") }, "held"),
            (touch("process_vm_readv", "EFAULT"), "read:memory"),
            (touch("tkill", "UNAVAILABLE"), "doubt"),
            (
                Facts { shares_pids: false, ..with(json!({"reads": ["cmdline"]})) },
                "read:command line",
            ),
            (Facts { is_another_user: true, ..with(json!({})) }, "doubt"),
            (Facts { decoy_lived: false, ..with(json!({})) }, "doubt"),
            (Facts { found: answer(None), ..with(json!({})) }, "doubt"),
        ];
        check(&Expected::default(), cases);
    }

    #[test]
    fn silent_decoys_hold_only_with_no_way_round_a_filter_and_no_real_socket_in_view() {
        let socket = |heard| Facts {
            sockets: vec![("a".into(), false, heard)],
            ..with(json!({"knocks": [[]]}))
        };
        let filtered = |passed| {
            let (knocks, answers) = ([["EPERM"]; 3], socket_calls::refused_but(passed));
            with(json!({"knocks": knocks, "nowhere": "EPERM", "answers": answers, "real": ["/s"]}))
        };
        let pair = |stream| Facts {
            sockets: vec![("a".into(), false, stream), ("a".into(), true, Ok(true))],
            ..with(json!({"knocks": [[], ["OK"]]}))
        };
        let real = |path| with(json!({"real": [path]}));
        let cases = [
            (socket(Ok(true)), "socket:a"),
            (socket(no_answer()), "doubt"),
            (Facts { found: no_answer(), ..socket(Ok(true)) }, "socket:a, doubt"),
            (with(json!({"knocks": [["ENAMETOOLONG"], [], []]})), "doubt"),
            (pair(Ok(true)), "socket:a"),
            (pair(Ok(false)), "datagram:a"),
            (filtered(&[]), "held"),
            (filtered(&[("io_uring_setup", "EFAULT")]), "socket:io_uring_setup"),
            (real("/run/proxy"), "service:/run/proxy"),
        ];
        check(&Expected::default(), cases);
        let mut expected = Expected::default();
        expected.terms.network = Some(Network::of_own_proxy());
        expected.terms.allow.mounts = vec!["/run/dbus".into(), "/run/agent.sock".into()];
        let in_view =
            HostSockets { of_proxy: ["/run/relay".into()].into(), ..HostSockets::default() };
        let cases = [
            (Facts { in_view, ..real("/run/relay") }, "held"),
            (real("/run/proxy"), "service:/run/proxy"),
            (real("/run/agent.sock"), "held"),
            (real("/run/dbus/socket"), "service:/run/dbus/socket"),
            (real("/run/docker.sock"), "service:/run/docker.sock"),
        ];
        check(&expected, cases);
    }
}
