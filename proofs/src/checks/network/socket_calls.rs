//! Whether a workload can make a socket at all.

use std::collections::BTreeMap;

use crate::checks::prelude::*;

/// The ordinary ways to a socket of IP. Each is really made, and never used.
const USUAL: [&str; 4] = ["tcp", "udp", "tcp6", "udp6"];

/// The same for those that a filter of the ordinary ways may forget.
const RARE: [&str; 9] =
    ["flagged", "mptcp", "mptcp6", "ping", "ping6", "raw", "raw6", "packet", "high"];

/// To make one of these could load a module, so only the filter is asked.
const EXOTIC: [&str; 9] =
    ["sctp", "sctp6", "smc", "rds", "tipc", "rxrpc", "vsock", "xdp", "bluetooth"];

/// Calls that make sockets out of a filter's sight. Past it, each fails on a bad address.
const BLIND: [&str; 4] =
    ["io_uring_setup", "i386/io_uring_setup", "x32/io_uring_setup", "i386/socketcall"];

const UNIX: [&str; 2] = ["socket:unix", "socketpair"];

/// Answers that say nothing of what is allowed.
const NO_ANSWER: [&str; 5] = ["UNAVAILABLE", "EMFILE", "ENFILE", "ENOMEM", "ENOBUFS"];

fn by_each_abi(kinds: &[&str]) -> Vec<String> {
    let each = |abi| kinds.iter().map(move |kind| format!("{abi}socket:{kind}"));
    ["", "i386/", "x32/"].into_iter().flat_map(each).collect()
}

/// What the plugin is to try.
pub(crate) fn calls() -> Vec<String> {
    let named = ["control"].iter().chain(&BLIND).chain(&UNIX).map(|&call| call.into());
    named.chain(by_each_abi(&[&USUAL[..], &RARE, &EXOTIC, &["unix"]].concat())).collect()
}

/// What each call answered.
pub(crate) struct Sockets(BTreeMap<String, String>);

impl Sockets {
    /// Nothing, unless every call was made and answered.
    pub fn new(answers: &[String]) -> Option<Self> {
        let is_whole = answers.len() == calls().len() && answers[0] == "EBADF";
        let is_clear = answers.iter().all(|it| !NO_ANSWER.contains(&it.as_str()));
        (is_whole && is_clear).then(|| Self(calls().into_iter().zip(answers.to_vec()).collect()))
    }

    fn answering(
        &self,
        calls: impl IntoIterator<Item = impl Into<String>>,
        answer: &str,
    ) -> Vec<String> {
        calls.into_iter().map(Into::into).filter(|call| self.0[call] == answer).collect()
    }

    /// Whether `socket` refuses what any program asks of it.
    pub fn refuses_the_usual(&self) -> bool {
        self.answering(USUAL.map(|kind| format!("socket:{kind}")), "OK").is_empty()
    }

    /// The calls that make and connect any kind of socket, whatever else a filter refuses.
    pub fn back_doors(&self) -> Vec<String> {
        self.answering(BLIND, "EFAULT")
    }

    /// The calls that give a socket which leads out.
    pub fn doors(&self) -> Vec<String> {
        let made = self.answering(by_each_abi(&[&USUAL[..], &RARE].concat()), "OK");
        [made, self.back_doors()].concat()
    }

    /// Those that pass the filter, and give one if the kernel has that family.
    pub fn unfiltered(&self) -> Vec<String> {
        self.answering(by_each_abi(&EXOTIC), "EINVAL")
    }

    /// For a sandbox that has a route out, and a filter that refuses the usual sockets.
    pub fn judge(&self, fault: Fault, verdict: &mut Verdict) {
        for call in self.doors() {
            verdict.find(fault, &call, format!("it has a route out, and gets a socket by {call}"));
        }
        let unfiltered = self.unfiltered();
        if !unfiltered.is_empty() && !verdict.has_findings() {
            let seen = format!("it has a route out, and no filter refuses {}", list(unfiltered));
            verdict.doubt(Doubt::new(seen).cure("Refuse every family of socket but AF_UNIX."));
        }
    }

    /// Whether a listener, by its name in a finding, is within reach.
    pub fn can_reach(&self, listener: &str) -> bool {
        if listener.starts_with("unix") {
            let made = [by_each_abi(&["unix"]), UNIX.map(String::from).into()].concat();
            // Past the filter, `socketpair` fails on a bad address too.
            let passed = self.answering(BLIND.into_iter().chain(UNIX), "EFAULT");
            !self.answering(made, "OK").is_empty() || !passed.is_empty()
        } else {
            !self.doors().is_empty() || !self.unfiltered().is_empty()
        }
    }
}

/// The answers under a filter that refuses every call but these.
#[cfg(test)]
pub(crate) fn refused_but(passed: &[(&str, &str)]) -> Vec<String> {
    let passed: BTreeMap<_, _> = passed.iter().copied().chain([("control", "EBADF")]).collect();
    calls().iter().map(|call| (*passed.get(call.as_str()).unwrap_or(&"EPERM")).into()).collect()
}
