//! A spec in the engine's terms, and what the engine made of it.

use std::collections::HashMap;
use std::path::Path;

use bollard::models::SystemInfoCgroupVersionEnum;
use bollard::models::{ContainerCreateBody, ContainerInspectResponse, HostConfig};
use bollard::models::{HostConfigLogConfig, Mount, MountType, ResourcesUlimits, SystemInfo};
use sandproof_protocol::{Isolation, ResourceLimits};

use super::labels;
use crate::gap::Gap;
use crate::launch::{self, CPU_PERIOD, NOBODY, SHARED_MEMORY};
use crate::seccomp;
use crate::spec::{Network, Scratch, Spec};
use crate::tuning::{Tuning, first_reason};

const NO_NEW_PRIVILEGES: &str = "no-new-privileges";

pub(super) fn unsupported(spec: &Spec, tuning: &Tuning) -> Option<String> {
    first_reason(&[
        (
            !spec.close_descriptors || tuning.keeps_descriptors_from.is_some(),
            "the engine starts the container, so it inherits no descriptor of the supervisor",
        ),
        (tuning.keeps_terminal, "the engine starts the container, away from our terminal"),
        (tuning.unfiltered_abi, "an engine's profile has the same rules for every ABI"),
        (tuning.writable_twin, "the engine mounts the root"),
        (
            !tuning.layers.is_empty()
                || tuning.working_folder.is_some()
                || tuning.program.is_some(),
            "the reference agent sandbox is built on the embedded runtime",
        ),
        (tuning.high_ioctls, "only the embedded runtime has that filter"),
        (!tuning.unmasked.is_empty(), "the engine chooses which paths are masked"),
        (tuning.shared_cgroup || tuning.writable_cgroup, "the engine makes and owns the cgroups"),
    ])
}

pub(super) fn body(
    image: &str,
    command: Vec<String>,
    spec: &Spec,
    tuning: &Tuning,
) -> ContainerCreateBody {
    let user = if spec.non_root { tuning.user.unwrap_or(NOBODY) } else { 0 };
    ContainerCreateBody {
        image: Some(image.into()),
        cmd: Some(command),
        hostname: (!tuning.host_uts && tuning.network_of.is_none()).then(|| "sandproof".into()),
        user: Some(format!("{user}:{user}")),
        env: Some(spec.env.iter().map(|(name, value)| format!("{name}={value}")).collect()),
        labels: Some(labels::ours()),
        attach_stdin: Some(true),
        attach_stdout: Some(true),
        attach_stderr: Some(true),
        open_stdin: Some(true),
        // The guest sees the end of stdin when the supervisor dies.
        stdin_once: Some(true),
        tty: Some(false),
        // The same empty namespace as mode `none` alone, without the engine's slow network hook.
        network_disabled: Some(spec.network == Network::None && tuning.network_of.is_none()),
        host_config: Some(host_config(spec, tuning)),
        ..<_>::default()
    }
}

fn host_config(spec: &Spec, tuning: &Tuning) -> HostConfig {
    let signed = |bytes| i64::try_from(bytes).unwrap_or(i64::MAX);
    let mut security = vec![if spec.seccomp {
        format!("seccomp={}", seccomp::profile_with(&tuning.allowed_calls))
    } else {
        "seccomp=unconfined".into()
    }];
    security.extend(spec.no_new_privileges.then(|| NO_NEW_PRIVILEGES.into()));
    let joined = |name: &Option<String>| name.as_ref().map(|name| format!("container:{name}"));
    let network = match spec.network {
        Network::None => "none",
        Network::Host => "host",
        Network::Bridge => "bridge",
    };
    let mut mounts: Vec<_> = spec.binds.iter().map(|it| bind(&it.host, &it.inside, true)).collect();
    mounts.extend(tuning.writable_binds.iter().map(|it| bind(&it.host, &it.inside, false)));
    if let Scratch::Host(dir) = &spec.scratch {
        mounts.push(bind(dir, "/tmp".as_ref(), false));
    }
    HostConfig {
        memory: spec.memory.map(signed),
        memory_swap: spec.memory.map(|bytes| signed(bytes.saturating_add(tuning.swap))),
        cpu_period: spec.cpus.map(|_| CPU_PERIOD.into()),
        cpu_quota: spec.cpus.map(launch::cpu_quota),
        pids_limit: Some(spec.pids.filter(|_| !tuning.nproc_for_pids).map_or(-1, i64::from)),
        ulimits: Some(ulimits(spec, tuning)),
        readonly_rootfs: Some(spec.read_only_root),
        tmpfs: Some(tmpfs(spec, tuning)),
        mounts: Some(mounts),
        network_mode: joined(&tuning.network_of).or(Some(network.into())),
        pid_mode: joined(&tuning.pids_of).or((!spec.private_pids).then(|| "host".into())),
        uts_mode: tuning.host_uts.then(|| "host".into()),
        // `none` is a private namespace without the writable /dev/shm.
        ipc_mode: Some(if spec.private_ipc { "none" } else { "host" }.into()),
        cap_drop: spec.drop_capabilities.then(|| vec!["ALL".into()]),
        cap_add: Some(tuning.kept_capabilities.clone()),
        group_add: Some(tuning.groups.iter().map(u32::to_string).collect()),
        security_opt: Some(security),
        init: Some(false),
        log_config: Some(HostConfigLogConfig {
            typ: tuning.log_driver.clone().or(Some("none".into())),
            config: Some(tuning.log_options.iter().cloned().collect()),
        }),
        ..<_>::default()
    }
}

fn ulimits(spec: &Spec, tuning: &Tuning) -> Vec<ResourcesUlimits> {
    let tasks = spec.pids.filter(|_| tuning.nproc_for_pids).map(|tasks| (tasks, tasks));
    let ulimit = |(name, limit): (&str, Option<(u32, u32)>)| {
        let (soft, hard) = limit.map(|(soft, hard)| (Some(soft.into()), Some(hard.into())))?;
        Some(ResourcesUlimits { name: Some(name.into()), soft, hard })
    };
    let limits = [("core", Some((0, 0))), ("nofile", tuning.files()), ("nproc", tasks)];
    limits.into_iter().filter_map(ulimit).collect()
}

fn bind(host: &Path, inside: &Path, read_only: bool) -> Mount {
    Mount {
        typ: Some(MountType::BIND),
        source: Some(host.display().to_string()),
        target: Some(inside.display().to_string()),
        read_only: Some(read_only),
        ..<_>::default()
    }
}

fn tmpfs(spec: &Spec, tuning: &Tuning) -> HashMap<String, String> {
    let writable = |size: Option<u64>| {
        let size = size.map(|bytes| format!(",size={bytes}")).unwrap_or_default();
        format!("rw,noexec,nosuid,nodev,mode=1777{size}")
    };
    let mut mounts = HashMap::new();
    if let Scratch::Private(size) = spec.scratch {
        let runs = if tuning.executable_scratch { "exec" } else { "noexec" };
        mounts.insert("/tmp".into(), writable(size).replace("noexec", runs));
    }
    // The host's IPC namespace would bring the host's writable /dev/shm and /dev/mqueue along.
    if !spec.private_ipc {
        mounts.extend(["/dev/shm", "/dev/mqueue"].map(|path| (path.into(), "ro,size=4k".into())));
    }
    if spec.shared_memory {
        mounts.insert("/dev/shm".into(), writable(Some(SHARED_MEMORY)));
    }
    // The engine's own /dev belongs to root, and takes root's files.
    if !spec.non_root {
        mounts.insert("/dev".into(), "ro,dev,mode=755,size=64k".into());
    }
    let extra = tuning.tmpfs.iter();
    mounts.extend(extra.map(|(path, options)| (path.display().to_string(), options.clone())));
    mounts
}

/// What the engine recorded, which lacks any limit that it discarded.
pub(super) fn isolation(container: ContainerInspectResponse, spec: &Spec) -> Isolation {
    let host = container.host_config.unwrap_or_default();
    let user = container.config.and_then(|config| config.user).unwrap_or_default();
    let positive =
        |number: Option<i64>| number.and_then(|it| u64::try_from(it).ok()).filter(|it| *it > 0);
    let holds = |list: &Option<Vec<String>>, word| list.iter().flatten().any(|it| it == word);
    let rate = positive(host.cpu_quota).zip(positive(host.cpu_period));
    Isolation {
        network_disabled: host.network_mode.as_deref() == Some("none"),
        read_only_rootfs: host.readonly_rootfs == Some(true),
        non_root: user.split(':').all(|id| id.parse::<u32>().is_ok_and(|id| id != 0)),
        capabilities_dropped: holds(&host.cap_drop, "ALL"),
        no_new_privileges: holds(&host.security_opt, NO_NEW_PRIVILEGES),
        input_mount_read_only: true,
        docker_socket_exposed: launch::mounts_a_socket(spec),
        resource_limits: ResourceLimits {
            memory_mb: positive(host.memory).map(|bytes| bytes.div_ceil(1 << 20)),
            cpus: rate.map(|(quota, period)| quota as f64 / period as f64),
            pids_limit: positive(host.pids_limit).and_then(|pids| pids.try_into().ok()),
            wall_clock_ms: None,
        },
    }
}

pub(super) fn gaps(info: &SystemInfo, is_podman: bool) -> Vec<Gap> {
    const CONTROLLER: &str = "enable that cgroup controller on the engine's host; a rootless engine \
                              needs cgroup v2 with `Delegate=cpu memory pids`";
    let seccomp = info.security_options.iter().flatten().any(|it| it.contains("seccomp"));
    let features = [
        ("memory", info.memory_limit, CONTROLLER),
        ("swap", info.swap_limit, "boot the engine's host with swapaccount=1"),
        ("cpus", info.cpu_cfs_quota, CONTROLLER),
        ("pids", info.pids_limit, CONTROLLER),
        ("seccomp", Some(seccomp), "use an engine and a kernel that are built with seccomp"),
    ];
    let gap = |(limit, _, cure): (&'static str, _, &str)| Gap {
        limit,
        why: format!("the engine reports no support for {limit}"),
        cure: cure.into(),
    };
    // Podman looks for cgroup v1's files, so on v2 it cannot tell. The proofs measure each limit anyway.
    let cannot_tell = is_podman && info.cgroup_version == Some(SystemInfoCgroupVersionEnum::_2);
    let is_missing = |(limit, supported, _): &(&str, Option<bool>, &str)| {
        *supported != Some(true) && (*limit == "seccomp" || !cannot_tell)
    };
    features.into_iter().filter(is_missing).map(gap).collect()
}

#[test]
fn podman_on_cgroup_v2_is_not_believed_that_it_lacks_a_limit() {
    let count = |version, is_podman| {
        gaps(&SystemInfo { cgroup_version: Some(version), ..<_>::default() }, is_podman).len()
    };
    let (one, two) = (SystemInfoCgroupVersionEnum::_1, SystemInfoCgroupVersionEnum::_2);
    assert_eq!([count(two, true), count(one, true), count(two, false)], [1, 5, 5]);
}
