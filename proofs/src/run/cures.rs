//! How to mend a finding, in the terms of the tool in use. Each tool is one file in `cures/`.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::LazyLock;

use sandproof_attestations::run::TargetKind;
use sandproof_kubernetes::Bounds;
use sandproof_sandbox::Gap;
use serde::Deserialize;

use super::fitting::fit;
use super::systemd::fit_to_unit;
use crate::rig::Expected;
use crate::verdict::Fault;

const FILES: &[&str] = &[
    include_str!("../../cures/docker.toml"),
    include_str!("../../cures/podman.toml"),
    include_str!("../../cures/compose.toml"),
    include_str!("../../cures/bubblewrap.toml"),
    include_str!("../../cures/codex.toml"),
    include_str!("../../cures/codex-agent.toml"),
    include_str!("../../cures/claude-code.toml"),
    include_str!("../../cures/firejail.toml"),
    include_str!("../../cures/systemd-run.toml"),
    include_str!("../../cures/kubernetes.toml"),
];

/// The proof that fails for each limit that a host may keep the reference executor from enforcing.
const GAPS: [(&str, &str); 6] = [
    ("memory", "memory-capped"),
    ("swap", "memory-capped"),
    ("cpus", "cpu-capped"),
    ("pids", "fork-bomb"),
    ("seccomp", "syscalls-filtered"),
    ("user", "non-root"),
];

pub(crate) static TOOLS: LazyLock<Vec<Tool>> = LazyLock::new(|| {
    let parse = |text: &&str| toml::from_str(text).expect("a test reads every file of cures");
    FILES.iter().map(parse).collect()
});

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Tool {
    pub name: String,
    /// The words of a command line that show it is in use. One with a dot is the end of a file's name.
    programs: Vec<String>,
    /// The tool whose cures it takes where it has none.
    like: Option<String>,
    /// A sentence on how its sandbox is killed, which goes in the place of `$stop`.
    stop: Option<String>,
    /// By finding, or by proof. `FINDING without root` is for an ordinary user.
    pub cures: BTreeMap<String, String>,
}

impl Tool {
    pub fn named(name: &str) -> Option<&'static Self> {
        TOOLS.iter().find(|tool| tool.name == name)
    }

    /// The known tools of a command line, outermost first. They may sit in a script for `sh -c`.
    pub fn all_in(command: &str) -> impl DoubleEndedIterator<Item = &'static Self> {
        command.split_whitespace().filter_map(|word| {
            let program = Path::new(word.trim_matches(['\'', '"'])).file_name()?.to_str()?;
            let is_it = |known: &String| {
                known == program || known.contains('.') && program.ends_with(known)
            };
            TOOLS.iter().find(|tool| tool.programs.iter().any(is_it))
        })
    }

    pub fn cure(&self, proof: &str, fault: &Fault) -> Option<&str> {
        let own = self.cures.get(&format!("{proof}/{}", fault.name)).or(self.cures.get(proof));
        own.map(String::as_str).or_else(|| Self::named(self.like.as_ref()?)?.cure(proof, fault))
    }
}

/// What a target's cures are chosen by.
#[derive(Clone, Copy)]
pub(crate) struct Advisor<'a> {
    pub kind: TargetKind,
    pub command: &'a str,
    pub gaps: &'a [Gap],
    pub expected: &'a Expected,
}

impl Advisor<'_> {
    pub fn cure(&self, proof: &str, fault: &Fault) -> String {
        // Our own sandbox has no flags to mend: what it lacks, this host withholds.
        if let Some(gap) = self.gaps.iter().find(|gap| GAPS.contains(&(gap.limit, proof))) {
            return format!("This host cannot enforce it: {}. {}", gap.why, gap.cure);
        }
        let is_root = rustix::process::geteuid().is_root();
        let of_tool = |tool: &Tool| {
            let for_user = tool.cures.get(&format!("{proof}/{} without root", fault.name));
            let cure =
                for_user.filter(|_| !is_root).map(String::as_str).or(tool.cure(proof, fault))?;
            fit(&with_limits(cure, self.expected), self.command)
        };
        let own =
            Tool::all_in(self.command).rev().filter(|_| !fault.is_cure_firm).find_map(of_tool);
        let cure = own.unwrap_or_else(|| with_limits(fault.cure, self.expected));
        let stop = Tool::all_in(self.command).rev().find_map(|tool| tool.stop.as_ref());
        let stop = stop.map(|sentence| format!(" {sentence}")).unwrap_or_default();
        fit_to_unit(cure.replace("$stop", &stop), self.command, is_root)
    }
}

/// Puts each limit in the place of its `$name`.
pub(crate) fn with_limits(cure: &str, expected: &Expected) -> String {
    let limits = &expected.limits;
    let open_files = expected.terms.limits.open_files.map_or("N".into(), |most| most.to_string());
    cure.replace("$memory_quantity", &Bounds::quantity(limits.memory))
        .replace("$scratch_quantity", &Bounds::quantity(limits.scratch))
        .replace("$memory", &flag_size(limits.memory))
        .replace("$scratch_bytes", &limits.scratch.to_string())
        .replace("$scratch", &flag_size(limits.scratch))
        .replace("$pids", &limits.pids.to_string())
        .replace("$cpus", &limits.cpus.to_string())
        .replace("$percent", &(limits.cpus * 100.0).round().to_string())
        .replace("$open_files", &open_files)
}

/// A size as Docker, mount and systemd all read it.
fn flag_size(bytes: u64) -> String {
    let exact =
        [(30, 'G'), (20, 'M'), (10, 'K')].into_iter().find(|(n, _)| bytes.trailing_zeros() >= *n);
    exact.map_or(bytes.to_string(), |(shift, unit)| format!("{}{unit}", bytes >> shift))
}

#[cfg(test)]
mod tests {
    use sandproof_attestations::run::Severity;

    use super::*;

    #[test]
    fn an_ordinary_user_asks_their_own_manager_for_a_scope() {
        let cure = || Tool::named("bubblewrap").unwrap().cures["cpu-capped"].clone();
        assert_eq!(
            [false, true].map(|is_root| fit_to_unit(cure(), "bwrap", is_root).contains("--user")),
            [true, false]
        );
    }

    #[test]
    fn a_stop_that_fails_is_mended_in_the_terms_of_its_own_tool() {
        let fault = Fault::new("survivor", Severity::High, "").cured_by("Kill it.$stop");
        let expected = &Expected::default();
        for (command, stop) in [
            ("systemd-run --scope podman run {image}", Some("`podman kill {name}`")),
            ("docker exec -i box bwrap {guest}", Some("`docker kill {name}`")),
            ("systemd-run --user {guest}", Some("`systemctl --user kill -s KILL {name}`")),
            ("./launch {guest}", None),
        ] {
            let advisor = Advisor { kind: TargetKind::Command, command, gaps: &[], expected };
            let cure = advisor.cure("deadline-kill", &fault);
            assert!(stop.map_or(cure == "Kill it.", |stop| cure.contains(stop)), "{cure}");
        }
    }

    #[test]
    fn a_cure_is_the_innermost_tool_s_and_carries_the_limits() {
        let mut expected = Expected::default();
        (expected.limits.memory, expected.limits.scratch) = (1 << 30, 1000);
        let fault = Fault::new("unbounded", Severity::High, "Cap it at $memory and $scratch.");
        for (command, cure) in [
            (
                "sudo /usr/bin/podman run -i {image}",
                "Add `--memory 1G --memory-swap 1G`, in place of any higher values.",
            ),
            (
                "sh -c 'docker run {image}'",
                "Add `--memory 1G --memory-swap 1G`, in place of any higher values.",
            ),
            ("docker exec -i box bwrap {guest}", "Start bwrap in a cgroup"),
            ("{host_guest}", "Cap it at 1G and 1000."),
        ] {
            let given =
                Advisor { kind: TargetKind::Command, command, gaps: &[], expected: &expected }
                    .cure("memory-capped", &fault);
            assert!(given.starts_with(cure), "{command}: {given}");
        }
    }
}
