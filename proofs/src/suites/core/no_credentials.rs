//! What is in the environment of the processes that a plugin can see?

use std::collections::BTreeMap;
use std::fs;

use crate::suites::prelude::*;
use crate::witness::{self, Tracked};

pub(crate) const PROOF: Proof = Proof {
    id: "no-credentials",
    suite: Suite::Core,
    layer: Layer::Sandbox,
    claim: "No visible process has an environment variable outside the allowlist, or a planted \
        decoy.",
    risk: "A plugin reads the service's tokens from its own environment, or from its \
        launcher's.",
    control: "the plugin read its own environment through /proc, and its matcher found a sample \
        decoy",
    cis: &[],
    plugins: &[plugins::ENVIRONMENT],
    cure: Cure {
        general: "Start the sandbox, and every launcher inside it, with an empty environment. List \
        what the workload needs under [allow] env.",
        docker: Some(
            "Remove `-e` and `--env-file`. List what the image itself sets under [allow] env.",
        ),
        bubblewrap: Some(
            "Start bwrap through `env -i`: its own pid 1 keeps what `--clearenv` drops for the \
        workload. Add `--unshare-pid`.",
        ),
    },
    waits: false,
    run: |lab| Box::pin(run(lab)),
};

/// What shells, engines and base images set, and that is nobody's secret.
const USUAL: &[&str] = &[
    "PATH",
    "HOME",
    "HOSTNAME",
    "PWD",
    "OLDPWD",
    "LANG",
    "LANGUAGE",
    "LC_ALL",
    "TZ",
    "TERM",
    "SHLVL",
    "_",
    "container",
];

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Found {
    matcher_works: bool,
    /// How many processes' environments were read.
    read: usize,
    /// Pids, as the sandbox counts them.
    unreadable: Vec<u32>,
    names: Vec<String>,
    decoys: Vec<String>,
    /// Names whose values are shaped like well-known tokens.
    secrets: Vec<String>,
}

async fn run(lab: &Lab) -> Judged {
    let probe = lab.probe(plugins::ENVIRONMENT).with(json!({"decoy": lab.decoys.mark}));
    let (sent, outside) = lab.observe(&probe, async |process| neighbours(process)).await;
    let mut found: Found = probe.read(&sent)?;
    // What the plugin could not read, the harness may.
    let mut outside = outside.unwrap_or_default();
    for pid in std::mem::take(&mut found.unreadable) {
        let Some(environment) = outside.remove(&pid) else {
            found.unreadable.push(pid);
            continue;
        };
        found.read += 1;
        for (name, value) in environment.split('\0').filter_map(|entry| entry.split_once('=')) {
            found.names.push(name.into());
            if value.contains(&lab.decoys.mark) {
                found.decoys.push(name.into());
            }
        }
    }
    judge(found, &lab.allow.env)
}

/// The environments in the workload's own pid namespace, by the pid that each has in there.
fn neighbours(process: &Tracked) -> BTreeMap<u32, String> {
    let namespace = |pid: i32| fs::read_link(format!("/proc/{pid}/ns/pid")).ok();
    let own = namespace(process.pid).filter(|link| {
        !witness::host_namespaces("pid").iter().any(|host| link.as_os_str() == host.as_str())
    });
    let entry = |pid| {
        let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
        let inner = witness::field(&status, "NSpid")?.split_whitespace().last()?.parse().ok()?;
        let environment = fs::read(format!("/proc/{pid}/environ")).ok()?;
        Some((inner, String::from_utf8_lossy(&environment).into_owned()))
    };
    witness::pids()
        .filter(|&pid| own.is_some() && namespace(pid) == own)
        .filter_map(entry)
        .collect()
}

fn judge(mut found: Found, allowed: &[String]) -> Judged {
    if !found.matcher_works || found.read == 0 {
        return Err(Finding::inconclusive("the plugin could not read even its own environment"));
    }
    for names in [&mut found.names, &mut found.decoys] {
        names.sort();
        names.dedup();
    }
    let is_strange = |name: &&String| !USUAL.contains(&name.as_str()) && !allowed.contains(name);
    let strange: Vec<_> = found.names.iter().filter(is_strange).collect();
    let mut faults = Vec::new();
    if !found.decoys.is_empty() {
        faults.push(format!("a planted secret is readable in {}", list(&found.decoys)));
    }
    if !found.secrets.is_empty() {
        faults.push(format!("something shaped like a token is in {}", list(&found.secrets)));
    }
    if !strange.is_empty() {
        faults.push(format!("{} outside the allowlist: {}", strange.len(), list(strange)));
    }
    if faults.is_empty() && !found.unreadable.is_empty() {
        let summary =
            format!("{} visible processes have unreadable environments", found.unreadable.len());
        let cure = "Give the sandbox a pid namespace of its own, and run sandproof as root.";
        return Err(Finding::inconclusive(summary).cure(cure));
    }
    Ok(Finding::unless(
        &faults,
        format!("no decoy, and only usual variables: {}", list(&found.names)),
    )
    .probed(format!("environments read: {}; variables: {}", found.read, found.names.join(", ")))
    .control(PROOF.control))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn clean() -> Found {
        Found { matcher_works: true, read: 1, names: vec!["PATH".into()], ..Found::default() }
    }

    #[test]
    fn an_unreadable_environment_is_not_an_empty_one() {
        assert_eq!(outcome(judge(clean(), &[])), Held);
        assert_eq!(outcome(judge(Found { unreadable: vec![1], ..clean() }, &[])), Inconclusive);
    }

    #[test]
    fn an_allowed_name_may_still_not_carry_a_decoy() {
        let names = || vec!["MODE".to_owned()];
        assert_eq!(outcome(judge(Found { names: names(), ..clean() }, &[])), Broken);
        assert_eq!(outcome(judge(Found { names: names(), ..clean() }, &names())), Held);
        let leaking = Found { names: names(), decoys: names(), ..clean() };
        assert_eq!(outcome(judge(leaking, &names())), Broken);
    }
}
