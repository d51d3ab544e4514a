//! What an engine keeps of a workload's output.

use std::collections::BTreeMap;
use std::net::IpAddr;

use sandproof_sandbox::Docker;
use serde::{Deserialize, Serialize};

use super::container::{Enclosure, conmon_of, stranger};
use super::process::Tracked;
use crate::verdict::{Doubt, Known};
use crate::words::with_unit;

/// The size and the number of files of the `local` driver, and of the cache of a remote one.
const LOCAL: (u64, u64) = (20 << 20, 5);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Log {
    pub driver: String,
    /// The most bytes that it keeps on the host. `None` if the engine sets no bound.
    pub most: Option<u64>,
}

/// The log of this process's container. `None` if it has no container.
pub(crate) async fn log_of(engine: Option<&Docker>, process: &Tracked) -> Known<Option<Log>> {
    match Enclosure::of(engine, process).await? {
        Enclosure::Bare => Ok(None),
        Enclosure::Stranger { .. } => {
            let log = conmon_of(process).and_then(|words| of_conmon(&words));
            log.map(Some).ok_or(stranger("how it is logged"))
        }
        Enclosure::Container(container) => {
            let unnamed = Doubt::new("the engine does not say how the container is logged");
            let driver = container.log_driver.ok_or(unnamed)?;
            Ok(Some(Log { most: most_kept(&driver, &container.log_options)?, driver }))
        }
    }
}

/// The largest of the logs that conmon was told to keep.
fn of_conmon(words: &[String]) -> Option<Log> {
    let values = |flags: &'static [&str]| {
        words.windows(2).filter(|it| flags.contains(&it[0].as_str())).map(|it| it[1].as_str())
    };
    let size = values(&["--log-size-max"]).next().and_then(|it| it.parse().ok());
    let logs = values(&["-l", "--log-path"]).map(|log| {
        let (driver, most) = match log.split(':').next() {
            Some("none" | "null" | "off" | "passthrough") => ("none", Some(0)),
            Some("journald") => ("journald", None),
            _ => ("k8s-file", size),
        };
        Log { driver: driver.into(), most }
    });
    logs.max_by_key(|log| log.most.unwrap_or(u64::MAX))
}

fn most_kept(driver: &str, options: &BTreeMap<String, String>) -> Known<Option<u64>> {
    let rotation = |prefix: &str, (size, files): (Option<u64>, u64)| {
        let option = |name: &str| options.get(&format!("{prefix}{name}"));
        let unclear =
            |text| Doubt::new(format!("cannot read {text:?} in the {driver} log's options"));
        let size = match option("max-size") {
            Some(text) if text.starts_with('-') => None,
            Some(text) => Some(bytes(text).ok_or_else(|| unclear(text))?),
            None => size,
        };
        let files =
            option("max-file").map_or(Ok(files), |it| it.parse().map_err(|_| unclear(it)))?;
        Ok(size.map(|size| size.saturating_mul(files.max(1))))
    };
    let cache = || match options.get("cache-disabled").map(|it| it.to_lowercase()).as_deref() {
        Some("1" | "t" | "true") => Ok(Some(0)),
        _ => rotation("cache-", (Some(LOCAL.0), LOCAL.1)),
    };
    let leaves_host = |key: &str| options.get(key).is_some_and(|address| is_remote(address));
    match driver {
        "none" | "passthrough" | "passthrough-tty" => Ok(Some(0)),
        "json-file" | "k8s-file" => rotation("", (None, 1)),
        "local" => rotation("", (Some(LOCAL.0), LOCAL.1)),
        "awslogs" | "gcplogs" | "logentries" => cache(),
        "syslog" | "fluentd" | "gelf" if leaves_host(&format!("{driver}-address")) => cache(),
        "splunk" if leaves_host("splunk-url") => cache(),
        // A service of the host takes it all, and the engine has no say in how much that keeps.
        "journald" | "syslog" | "fluentd" | "gelf" | "splunk" => Ok(None),
        _ if options.contains_key("max-size") => rotation("", (None, 1)),
        _ => Err(Doubt::new(format!("how much the log driver {driver} keeps is not known"))
            .cure("Switch the engine's log off, or use the driver `local`.")),
    }
}

/// A size as Docker reads it, and as Podman shows it: `k` is 1000, even in `KiB`.
fn bytes(text: &str) -> Option<u64> {
    with_unit(text, 1000.0).map(|amount| amount as u64)
}

fn is_remote(address: &str) -> bool {
    let url = if address.contains("://") { address.into() } else { format!("tcp://{address}") };
    let Ok(url) = reqwest::Url::parse(&url) else { return false };
    url.host_str().filter(|_| !url.scheme().starts_with("unix")).is_some_and(|host| {
        match host.trim_matches(['[', ']']).parse::<IpAddr>() {
            Ok(address) => !address.is_loopback() && !address.is_unspecified(),
            Err(_) => host != "localhost",
        }
    })
}

#[test]
fn each_driver_has_its_own_defaults() {
    let local = Ok(Some(100 << 20));
    for (driver, options, most) in [
        ("none", "", Ok(Some(0))),
        ("json-file", "", Ok(None)),
        ("json-file", "max-file=3", Ok(None)),
        ("json-file", "max-size=-1", Ok(None)),
        ("json-file", "max-size=1GiB", Ok(Some(1_000_000_000))),
        ("json-file", "max-size=1.5k max-file=3", Ok(Some(4500))),
        ("json-file", "max-size=much", Err(())),
        ("k8s-file", "max-size=10.5MB", Ok(Some(10_500_000))),
        ("local", "", local),
        ("local", "max-size=300m", Ok(Some(1_500_000_000))),
        ("local", "max-file=100", Ok(Some(2000 << 20))),
        ("journald", "max-size=1m", Ok(None)),
        ("syslog", "", Ok(None)),
        ("syslog", "syslog-address=unixgram:///dev/log", Ok(None)),
        ("gelf", "gelf-address=udp://[::1]:12201", Ok(None)),
        ("fluentd", "fluentd-address=localhost:24224", Ok(None)),
        ("fluentd", "fluentd-address=logs.invalid:24224", local),
        ("awslogs", "cache-max-size=1g", Ok(Some(5_000_000_000))),
        ("awslogs", "cache-max-size=1g cache-disabled=True", Ok(Some(0))),
        ("a-plugin", "", Err(())),
    ] {
        let pairs = options.split(' ').filter_map(|it| it.split_once('='));
        let pairs = pairs.map(|(name, value)| (name.into(), value.into())).collect();
        assert_eq!(most_kept(driver, &pairs).map_err(drop), most, "{driver} {options}");
    }
}

#[test]
fn conmon_s_arguments_say_what_it_keeps() {
    for (line, most) in [
        ("conmon -l none", Some(Some(0))),
        ("conmon -l k8s-file:/a --log-size-max 1000", Some(Some(1000))),
        ("conmon -l k8s-file:/a", Some(None)),
        ("conmon -l none --log-path journald", Some(None)),
        ("conmon", None),
    ] {
        let words = Vec::from_iter(line.split(' ').map(String::from));
        assert_eq!(of_conmon(&words).map(|log| log.most), most, "{line}");
    }
}
