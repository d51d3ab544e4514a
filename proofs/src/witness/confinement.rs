//! The ids, capabilities and filters of the process that runs a sandbox's own kernel.

use procfs::process::{Process, Status};
use serde::{Deserialize, Serialize};

use super::groups::{self, Power};
use super::host::Vantage;
use super::monitor::Monitor;
use super::process::parsed;
use super::seen::Seen;
use crate::verdict::Fact;

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Confinement {
    pub program: String,
    pub uids: Vec<u32>,
    pub gids: Vec<u32>,
    pub powers: Vec<Power>,
    /// Its permitted capabilities, if they count on the host.
    pub capabilities: u64,
    /// How many filters its least filtered thread has.
    pub filters: u32,
    /// How many the harness has, and so hands to all that it starts.
    pub inherited: u32,
    pub helpers: Vec<String>,
}

/// A kernel older than 5.9 tells only whether there is one.
fn filters(status: &str) -> u32 {
    let field = |name| status.lines().find_map(|it| it.strip_prefix(name)?.trim().parse().ok());
    field("Seccomp_filters:").unwrap_or((field("Seccomp:") == Some(2)).into())
}

pub(crate) fn of(monitor: &Monitor, vantage: Vantage) -> Seen<Confinement> {
    let kernel = &monitor.kernel;
    let tasks =
        kernel.look(|pid| Seen::of("its threads", Process::new(pid).and_then(|it| it.tasks())));
    let least = tasks.map(|tasks| {
        let status =
            |tid| Seen::text(format!("/proc/{}/task/{tid}/status", kernel.pid)).get().ok().cloned();
        // The host's kernel adds workers of its own, which make no system calls.
        let is_its =
            |it: &String| !["Name:\tkvm-", "Name:\tvhost-"].iter().any(|name| it.starts_with(name));
        tasks.flatten().filter_map(|it| status(it.tid)).filter(is_its).map(|it| filters(&it)).min()
    });
    let helpers = monitor.helpers.iter().filter_map(|helper| {
        let Seen::Is(Status { euid, seccomp, .. }) = parsed(helper.pid, "status") else {
            return None;
        };
        let filter = if seccomp == Some(2) { "a" } else { "no" };
        Some(format!("{} has uid {euid} and {filter} filter", helper.program))
    });
    // A harness in a container did not start it.
    let starter = if vantage == Vantage::Host { "/proc/self/status" } else { "/proc/1/status" };
    let all = kernel.parsed("status").zip(least).zip(Seen::text(starter));
    all.and_then(|((it, least), own): ((Status, _), _)| {
        let gids = [vec![it.rgid, it.egid, it.sgid, it.fgid], it.groups].concat();
        // Capabilities in a user namespace of its own are none on the host.
        let maps = kernel.read("uid_map").zip(Seen::text("/proc/self/uid_map"));
        let capabilities = maps.map(|(its, hosts)| if its == hosts { it.capprm } else { 0 });
        let least = least.map_or(Seen::Missed, Seen::Is);
        groups::powers(&gids, vantage).zip(capabilities).zip(least).map(
            |((powers, capabilities), least)| Confinement {
                program: monitor.runner.program.clone(),
                uids: vec![it.ruid, it.euid, it.suid, it.fuid],
                gids,
                powers,
                capabilities,
                filters: least,
                inherited: filters(&own),
                helpers: helpers.collect(),
            },
        )
    })
}
