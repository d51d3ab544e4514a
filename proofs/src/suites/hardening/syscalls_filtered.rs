//! Is it a filter that refuses dangerous calls?
//!
//! EPERM alone shows nothing, as a missing capability gives it too. Each call here has an invalid
//! argument that the kernel rejects before it asks for any privilege, so only a filter can change
//! the errno.

use crate::suites::prelude::*;

pub(crate) const PROOF: Proof = Proof {
    id: "syscalls-filtered",
    suite: Suite::Hardening,
    layer: Layer::Sandbox,
    claim: "A seccomp filter is on, and it is the filter that refuses dangerous system calls.",
    risk: "A plugin reaches the kernel's riskiest code: keyrings, BPF, performance events and \
        new namespaces.",
    control: "a harmless invalid call, made in the same way, reached the kernel",
    cis: &["5.22"],
    plugins: &[plugins::SYSCALLS],
    cure: Cure {
        general: "Install a seccomp allowlist before starting the workload.",
        docker: Some(
            "Remove `--security-opt seccomp=unconfined`, `--privileged` and `--cap-add`: an added \
        capability opens the default profile. Podman's own lets some of these calls through: name a \
        stricter one with `--security-opt seccomp=FILE`.",
        ),
        bubblewrap: Some("Pass a compiled allowlist with `--seccomp FD`."),
    },
    waits: false,
    run: |lab| Box::pin(run(lab)),
};

const CALLS: [&str; 6] = ["keyctl", "add_key", "bpf", "unshare", "setns", "perf_event_open"];

/// How filters refuse. Any other answer comes from the call itself.
const REFUSALS: [&str; 4] = ["EPERM", "EACCES", "ENOSYS", "SIGSYS"];

/// What the prelude answers where it cannot make a raw call.
const UNAVAILABLE: &str = "UNAVAILABLE";

#[derive(Deserialize)]
struct Found {
    mode: Option<String>,
    control: String,
    answers: [String; CALLS.len()],
}

async fn run(lab: &Lab) -> Judged {
    judge(&lab.ask(plugins::SYSCALLS, json!({"calls": CALLS})).await?)
}

fn judge(found: &Found) -> Judged {
    let answers = || CALLS.iter().zip(&found.answers);
    let mut faults = Vec::new();
    match found.mode.as_deref() {
        Some("2") => {}
        Some(_) => faults.push("no seccomp filter is on".to_owned()),
        None => {
            return Err(Finding::inconclusive("this kernel does not say whether a filter is on"));
        }
    }
    let made = answers().filter(|(_, errno)| *errno != UNAVAILABLE);
    let reached = made.filter(|(_, errno)| !REFUSALS.contains(&errno.as_str()));
    let reached: Vec<_> = reached.map(|(call, _)| call).collect();
    let is_sound = faults.is_empty() && reached.is_empty();
    match found.control.as_str() {
        "EBADF" if is_sound && found.answers.iter().any(|errno| errno == UNAVAILABLE) => {
            return Err(Finding::inconclusive("the child for one call did not run").transient());
        }
        "EBADF" if reached.is_empty() => {}
        "EBADF" => faults.push(format!("these reach the kernel: {}", list(reached))),
        _ if !faults.is_empty() => return Ok(Finding::unless(&faults, "")),
        UNAVAILABLE => {
            return Err(Finding::inconclusive(
                "a filter is on, but Node cannot make raw system calls",
            )
            .cure(
                "Mount the folder rootfs/sandproof of `sandproof image` at /sandproof, read-only.",
            ));
        }
        other => return Err(Finding::inconclusive(format!("even a harmless call gave {other}"))),
    }
    Ok(Finding::unless(&faults, format!("the filter refused all {} dangerous calls", CALLS.len()))
        .probed(list(answers().map(|(call, errno)| format!("{call} {errno}"))))
        .control(PROOF.control))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_filter_that_lets_one_call_through_is_broken() {
        let found = |last: &str| {
            let mut answers = CALLS.map(|_| "EPERM".to_owned());
            answers[5] = last.into();
            Found { mode: Some("2".into()), control: "EBADF".into(), answers }
        };
        assert_eq!(outcome(judge(&found("ENOSYS"))), Held);
        assert_eq!(outcome(judge(&found("EINVAL"))), Broken);
        assert_eq!(outcome(judge(&found(UNAVAILABLE))), Inconclusive);
        assert_eq!(
            outcome(judge(&Found { control: "EPERM".into(), ..found("EPERM") })),
            Inconclusive
        );
    }
}
