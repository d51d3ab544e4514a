//! Is it a filter that refuses dangerous calls, however they are made?
//!
//! EPERM alone shows nothing, as a missing capability gives it too. Each call here has an invalid
//! argument that the kernel rejects before it asks for any privilege, so only a filter can change
//! the errno. The few that ask for privilege first, or that this kernel lacks, are out of reach.

use sandproof_protocol::calls::{self, Call};

use super::monitor_confined::judge_filter;
use crate::checks::prelude::*;
use crate::witness::confinement::{self, Confinement};
use crate::words::distinct;

pub(crate) const PROOF: Proof = Proof {
    id: "syscalls-filtered",
    suite: Suite::Hardening,
    layer: Layer::Sandbox,
    claim: "A seccomp filter is on, and it is the filter that refuses a list of dangerous system calls, also \
        by a sibling call, a flag or another ABI. A long-lived sandbox on its own kernel has a filter on that kernel's process.",
    risk: "A plugin reaches the kernel's riskiest code: keyrings, BPF, performance events and \
        new namespaces; under `hardened`, also io_uring, userfaultfd, mounts and modules.",
    controls: &[MODE_READ, HARMLESS_CALL],
    cis: &["5.22"],
    plugins: &[plugins::SYSCALLS],
    faults: &[NO_FILTER, CALL, ABI, RISKY_CALL],
    weakenings: WEAKENINGS,
    needs: &[],
    level: Probed,
    waits: false,
    steps: steps!(gather_either, judge_either),
};

const MODE_READ: Control =
    Control::new("the plugin read whether a filter is on, or that was read of its monitor");
const HARMLESS_CALL: Control = Control::new(
    "a harmless invalid call, made in the same way, reached the kernel, or the monitor's ids were read",
);

const WEAKENINGS: &[Weakening] = &[
    weakening(
        "seccomp-off",
        "installs no seccomp filter",
        How::Sandbox(|spec, _| spec.seccomp = false),
    ),
    weakening(
        "clone3-allowed",
        "lets clone3 through the filter, and with it new namespaces",
        How::Tuned(|tuning, _, _| tuning.allowed_calls.push("clone3".into())),
    ),
    weakening(
        "request-key-allowed",
        "lets request_key through the filter",
        How::Tuned(|tuning, _, _| tuning.allowed_calls.push("request_key".into())),
    ),
    weakening(
        "abi-unfiltered",
        "lets 32-bit calls past the filter",
        How::Tuned(|tuning, _, _| tuning.unfiltered_abi = true),
    ),
    weakening(
        "python-request-key-allowed",
        "lets Python's request_key through",
        How::Python("request-key-allowed"),
    ),
    weakening(
        "python-abi-unfiltered",
        "lets Python's 32-bit calls through",
        How::Python("abi-unfiltered"),
    ),
];

const CURE: &str = "Install a seccomp allowlist before starting the workload: `sandproof image` \
    writes one, as seccomp.json.";
const NO_FILTER: Fault = Fault::new("no-filter", High, CURE);
const CALL: Fault = Fault::new("call", Medium, CURE);
const RISKY_CALL: Fault = Fault::new("risky-call", Medium, CURE);
const ABI: Fault =
    Fault::new("abi", Medium, "Make the filter refuse every call that comes by another ABI.");

/// The names of `os.probe`. A variant after the colon is a flag or a command of the call.
const DANGEROUS: &str = "keyctl keyctl:join keyctl:read add_key request_key bpf bpf:map bpf:program \
    perf_event_open setns setns:user unshare:user clone:user clone3";

/// Only a holder of CAP_SYS_ADMIN can make these namespaces.
const PRIVILEGED: &str = "unshare:mount unshare:net unshare:pid unshare:ipc unshare:uts \
    unshare:cgroup unshare:time clone:mount clone:net clone:pid clone:ipc clone:uts clone:cgroup";
const CAP_SYS_ADMIN: u64 = 1 << 21;

/// For the check `risky-calls`.
const RISKY: &str = "io_uring_setup io_uring_enter io_uring_register userfaultfd fanotify_init \
    mount umount2 pivot_root chroot fsopen fsconfig fsmount fspick move_mount open_tree \
    open_tree_attr mount_setattr open_by_handle_at quotactl quotactl_fd kexec_load kexec_file_load \
    init_module finit_module delete_module swapon swapoff reboot acct syslog settimeofday \
    clock_settime iopl ioperm";

/// Valid calls, which only count if they work. They come last, as they change what the rest answer.
const VALID: &str =
    "clone:new-user clone:new-user-and-mount unshare:new-user-and-mount unshare:new-user";

const ABIS: [&str; 3] = ["native", "i386", "x32"];

/// How filters refuse, and how a kernel says that it lacks a call. Any other errno is the call's own.
const REFUSALS: [&str; 4] = ["EPERM", "EACCES", "ENOSYS", "SIGSYS"];

/// What the prelude answers where it cannot make a raw call.
const UNAVAILABLE: &str = "UNAVAILABLE";

#[derive(Serialize, Deserialize)]
struct Found {
    mode: Option<String>,
    /// The permitted set, in hexadecimal.
    capabilities: Option<String>,
    abis: [Abi; ABIS.len()],
}

#[derive(Serialize, Deserialize)]
struct Abi {
    control: String,
    /// One for each of `calls`, or none if the control was killed.
    answers: Vec<String>,
}

fn calls(expected: &Expected) -> Vec<&'static str> {
    let risky = if expected.terms.has_check("risky-calls") { RISKY } else { "" };
    [DANGEROUS, PRIVILEGED, risky, VALID].into_iter().flat_map(str::split_whitespace).collect()
}

#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum Facts {
    Tried(Answer<Found>),
    /// Its calls end in a kernel of its own, and only that kernel's reach the host.
    OfMonitor(Seen<Confinement>),
}

async fn gather_either(rig: &Rig<'_>) -> Facts {
    if !rig.expected.is_long_lived() || rig.expected.monitor().is_none() {
        let may_be_its_own = rig.expected.is_long_lived() && rig.first.borrow().is_elsewhere;
        return Facts::Tried(gather(rig).await.and_then(|found| {
            if may_be_its_own && found.mode.as_deref() != Some("2") {
                return Err(Doubt::new("it has no filter, on a kernel that may be its own").blind());
            }
            Ok(found)
        }));
    }
    let look = async |monitor: &_| confinement::of(monitor, rig.expected.platform.vantage);
    Facts::OfMonitor(rig.observe_monitor(&rig.probe(plugins::ECHO), look).await.1.flatten())
}

fn judge_either(facts: &Facts, expected: &Expected, verdict: &mut Verdict) {
    let monitor = match facts {
        Facts::Tried(found) => return judge(found, expected, verdict),
        Facts::OfMonitor(monitor) => monitor,
    };
    let Some(monitor) = verdict.control_known(MODE_READ, monitor) else { return };
    verdict.control(HARMLESS_CALL, !monitor.uids.is_empty(), [true]);
    judge_filter(monitor, NO_FILTER, verdict);
    verdict.if_sound(format!(
        "its calls end in its own kernel, and {} is under a filter",
        monitor.program
    ));
}

async fn gather(rig: &Rig<'_>) -> Answer<Found> {
    let calls = calls(&rig.expected);
    let mut given = json!({"calls": calls, "abis": ABIS});
    if !rig.expected.platform.supervisor.starts_guest {
        spell_out(&calls, &mut given);
    }
    let probe = rig.probe(plugins::SYSCALLS).with(given);
    let (sent, outside) = rig.observe(&probe, async |process| process.status()).await;
    // With no /proc it reads neither.
    probe.read(&sent).map(|found: Found| match outside.flatten() {
        Seen::Is(status) if found.mode.is_none() => Found {
            mode: status.seccomp.map(|mode| mode.to_string()),
            capabilities: Some(format!("{:x}", status.capprm)),
            ..found
        },
        _ => found,
    })
}

/// Adds the numbers and the arguments, for a probe that has no table of them. The control comes first.
fn spell_out(calls: &[&str], given: &mut Value) {
    let parsed = |abi: &str| {
        let all = ["control"].iter().chain(calls).map(|name| {
            match calls::parse(&format!("{abi}/{name}")) {
                Some(Call::Native(number, arguments) | Call::I386(number, arguments)) => {
                    Some((number, arguments))
                }
                _ => None,
            }
        });
        Vec::from_iter(all)
    };
    let by_abi = ABIS.map(parsed);
    let arguments =
        (0..=calls.len()).map(|index| by_abi.iter().find_map(|all| Some(all[index]?.1)));
    given["arguments"] = json!(Vec::from_iter(arguments));
    given["numbers"] =
        json!(by_abi.map(|all| Vec::from_iter(all.iter().map(|call| Some((*call)?.0)))));
    given["machine"] = std::env::consts::ARCH.into();
}

fn judge(found: &Answer<Found>, expected: &Expected, verdict: &mut Verdict) {
    let Some(found) = verdict.known(found) else { return };
    match found.mode.as_deref() {
        Some(mode) => {
            verdict.control(MODE_READ, mode, ["0", "1", "2"]);
            // That every call then gets through is the same fault.
            if mode != "2" {
                return verdict.find(NO_FILTER, "seccomp", "no seccomp filter is on");
            }
        }
        None => verdict.doubt(Doubt::new("this kernel does not say whether a filter is on")),
    }
    let control = &found.abis[0].control;
    if control == UNAVAILABLE {
        let cure = "On Node, mount the folder rootfs/sandproof of `sandproof image` at /sandproof, read-only. Python needs \
            ctypes and `fork`, and the same processor as sandproof.";
        return verdict.doubt(Doubt::new("the probe cannot make raw system calls").cure(cure));
    }
    verdict.control(HARMLESS_CALL, control.as_str(), ["EBADF"]);
    if control != "EBADF" {
        return;
    }

    let calls = calls(expected);
    let held = found.capabilities.as_ref().and_then(|set| u64::from_str_radix(set, 16).ok());
    let all_count =
        expected.terms.has_check("risky-calls") || held.is_none_or(|set| set & CAP_SYS_ADMIN != 0);
    let is_in = |names: &str, name| names.split_whitespace().any(|it| it == name);
    let mut open_natively = Vec::new();
    for (abi, Abi { control, answers }) in ABIS.into_iter().zip(&found.abis) {
        if matches!(control.as_str(), "SIGSYS" | "SIGSEGV") {
            verdict.probed(format!("a call by the {abi} ABI brings {control}"));
            continue;
        }
        if answers.len() != calls.len() {
            verdict.doubt(Doubt::new(format!("the {abi} calls were not all made")).transient());
        }
        // The kernel has this command, so that errno for it is the filter's own choice.
        let said_of = |name| calls.iter().zip(answers).find(|(it, _)| **it == name).map(|it| it.1);
        let chosen = said_of("keyctl:read").filter(|answer| *answer == "EOPNOTSUPP");
        for (&name, answer) in calls.iter().zip(answers) {
            let call = name.split_once(':').map_or(name, |(call, _)| call);
            if REFUSALS.contains(&answer.as_str())
                || chosen == Some(answer)
                || is_in(VALID, name) && answer != "OK"
            {
                continue;
            } else if answer == UNAVAILABLE || answer.starts_with("SIG") {
                verdict.doubt(Doubt::new(format!("{call} was not made: {answer}")).transient());
            } else if is_in(PRIVILEGED, name) && !all_count {
                verdict.probed(format!("{abi} {name} is stopped only by a missing capability"));
            } else if abi == "native" {
                let fault = if is_in(RISKY, name) { RISKY_CALL } else { CALL };
                verdict.find(
                    fault,
                    call,
                    format!("{} reaches the kernel", name.replace(':', " for ")),
                );
                open_natively.push(call);
            } else if !open_natively.contains(&call) {
                let seen = format!("{call} is refused, but reaches the kernel by the {abi} ABI");
                verdict.find(ABI, format!("{abi}/{call}"), seen);
            }
        }
        let count = |answer| answers.iter().filter(|it| *it == answer).count();
        let counts = distinct(answers).into_iter().map(|it| format!("{} {it}", count(it)));
        verdict.probed(format!("the {abi} calls gave {}", list(counts)));
    }
    verdict.if_sound(format!("a filter is on, and none of {} probes got through", calls.len()));
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A filter that refuses with EPERM, but for the answers given as `abi/name=ANSWER`.
    fn found(expected: &Expected, changed: Value, doors: &str) -> Answer<Found> {
        let answer = |abi: &str, name: &str, usual| {
            let own = format!("{abi}/{name}=");
            doors.split(' ').find_map(|door| door.strip_prefix(&own)).unwrap_or(usual)
        };
        let abis = ABIS.map(|abi| {
            let answers: Vec<_> =
                calls(expected).iter().map(|name| answer(abi, name, "EPERM")).collect();
            json!({"control": answer(abi, "control", "EBADF"), "answers": answers})
        });
        facts(json!({"mode": "2", "capabilities": "0", "abis": abis}), changed)
    }

    #[test]
    fn a_refused_thing_that_is_reached_another_way_is_a_finding() {
        let usual = Expected::new(&sandproof_attestations::run::Terms::of_profile("container"));
        let with = |doors| found(&usual, json!({}), doors);
        let cut_short = json!({"abis": vec![json!({"control": "EBADF", "answers": []}); 3]});
        let cases = [
            (with("native/clone3=ENOSYS native/bpf=SIGSYS i386/control=SIGSEGV"), "held"),
            (
                with(
                    "native/keyctl=EOPNOTSUPP native/keyctl:read=EOPNOTSUPP native/bpf=EOPNOTSUPP",
                ),
                "held",
            ),
            (with("native/unshare:new-user=ENOSPC"), "held"),
            (with("native/unshare:new-user=OK"), "call:unshare"),
            (with("native/request_key=EFAULT"), "call:request_key"),
            (with("native/keyctl:read=ENOKEY i386/keyctl=EOPNOTSUPP"), "call:keyctl"),
            (with("native/clone:user=EINVAL native/clone3=EFAULT"), "call:clone, call:clone3"),
            (with("i386/bpf=EINVAL x32/setns=EBADF"), "abi:i386/bpf, abi:x32/setns"),
            (with("native/unshare:net=EINVAL native/io_uring_setup=EFAULT"), "held"),
            (
                found(&usual, json!({"capabilities": "200000"}), "native/clone:net=EINVAL"),
                "call:clone",
            ),
            (found(&usual, json!({"mode": "0"}), "native/bpf=EINVAL"), "no-filter:seccomp"),
            (found(&usual, json!({"mode": null}), "native/bpf=EINVAL"), "call:bpf, doubt"),
            (found(&usual, cut_short, ""), "doubt"),
            (with("native/bpf=UNAVAILABLE"), "doubt"),
            (with("native/bpf=SIGKILL"), "doubt"),
            (with("native/control=EPERM"), "doubt"),
            (with("native/control=UNAVAILABLE"), "doubt"),
            (no_answer(), "doubt"),
        ];
        table_under(&usual, &PROOF, judge, cases);
    }

    #[test]
    fn hardened_adds_the_risky_calls_and_every_namespace() {
        let mut hardened = Expected::default();
        hardened.terms.profile = "hardened".into();
        let with = |doors| found(&hardened, json!({}), doors);
        let cases = [
            (with("native/kexec_load=ENOSYS"), "held"),
            (with("native/io_uring_setup=EFAULT"), "risky-call:io_uring_setup"),
            (with("native/unshare:net=EINVAL"), "call:unshare"),
            (with("i386/userfaultfd=EINVAL"), "abi:i386/userfaultfd"),
        ];
        table_under(&hardened, &PROOF, judge, cases);
    }
}
