//! Where Podman differs from Docker behind the same API.

use bollard::errors::Error as ClientError;
use bollard::models::{
    ContainerCreateBody, ContainerInspectResponse, HostConfig, Mount, MountType, ResourcesUlimits,
};
use futures::TryStreamExt;
use rustix::process::{Resource, getrlimit, getuid};
use serde_json::{Value, json};

use super::contexts;
use super::endpoint::{Endpoint, LOCAL_SOCKET, with_paths};
use super::invocation::Invocation;
use crate::error::{At, Error};
use crate::workspace::Workspace;

/// A service lowers its own limit on processes to `pid_max`, which is rarely less than this.
const MOST: u64 = 32_768;

/// The places at which a service may show the containers of a `podman` command, best first.
pub(super) fn endpoints(podman: &Invocation) -> Vec<Endpoint> {
    let connection = podman.flag(&["-c", "--connection"]);
    let url = podman.flag(&["--url", "-H", "--host"]);
    let url = url.or(podman.variable("CONTAINER_HOST").filter(|_| connection.is_none()));
    if let Some(url) = url.filter(|url| !url.starts_with("ssh://")) {
        return vec![Endpoint::new(url, None)];
    }
    // A plain user's containers are not in root's store, which is what the usual socket leads to.
    let is_usual =
        |it: &Endpoint| it.host == LOCAL_SOCKET && podman.variable("DOCKER_HOST").is_none();
    let dockers = contexts::endpoint(&podman.without_flags()).ok();
    let (usual, mut endpoints): (Vec<_>, _) = dockers.into_iter().partition(is_usual);
    if url.or(connection).or(podman.variable("CONTAINER_CONNECTION")).is_none() {
        let run = match podman.variable("XDG_RUNTIME_DIR") {
            _ if podman.is_root => "/run".into(),
            Some(folder) => folder.into(),
            None => format!("/run/user/{}", getuid().as_raw()),
        };
        endpoints.push(Endpoint::new(&format!("unix://{run}/podman/podman.sock"), None));
        endpoints.extend(usual.into_iter().filter(|_| podman.is_root));
    }
    endpoints
}

/// Podman 4 raises these two limits unless they are given, which fails without `CAP_SYS_RESOURCE`.
pub(super) fn keep_ulimits(host: &mut HostConfig) {
    let limits = host.ulimits.get_or_insert_default();
    for (name, resource) in [("nofile", Resource::Nofile), ("nproc", Resource::Nproc)] {
        if !limits.iter().any(|limit| limit.name.as_deref() == Some(name)) {
            let own = Some(getrlimit(resource).maximum.unwrap_or(MOST).min(MOST) as i64);
            limits.push(ResourcesUlimits { name: Some(name.into()), soft: own, hard: own });
        }
    }
}

/// Changes a container's settings so that Podman makes of them what Docker would.
///
/// Returns a folder that must stay until the container is made.
pub(super) fn adapt(body: &mut ContainerCreateBody) -> Result<Option<Workspace>, Error> {
    let host = body.host_config.get_or_insert_default();
    // Under a read-only root, Podman makes these writable and unbounded.
    for path in ["/run", "/var/tmp", "/dev/shm"] {
        host.tmpfs.get_or_insert_default().entry(path.into()).or_insert("ro,size=4k".into());
    }
    // It mounts files of its own making here, unless something else is mounted.
    host.mounts.get_or_insert_default().extend(["/etc/passwd", "/etc/group"].map(|path| Mount {
        typ: Some(MountType::BIND),
        source: Some("/dev/null".into()),
        target: Some(path.into()),
        read_only: Some(true),
        ..<_>::default()
    }));
    keep_ulimits(host);
    // It takes a seccomp profile by its path, where Docker takes the text.
    let mut options = host.security_opt.iter_mut().flatten();
    let Some(option) = options.find(|it| it.starts_with("seccomp={")) else { return Ok(None) };
    let folder = Workspace::create()?;
    let path = folder.path().join("seccomp.json");
    std::fs::write(&path, &option["seccomp=".len()..]).at("write", &path)?;
    *option = format!("seccomp={}", path.display());
    Ok(Some(folder))
}

/// Podman's own record of a container, in Docker's terms.
///
/// Its Docker-like record leaves out the log's size, and has states that the client cannot read.
pub(super) async fn inspect(
    client: &bollard::Docker,
    name: &str,
) -> Result<ContainerInspectResponse, ClientError> {
    // The client has no call for this route, so the one call that returns plain bytes is sent there.
    let path = format!("/v4.0.0/libpod/containers/{name}/json");
    let client = with_paths(client.clone(), move |_| path.clone());
    let bytes = client.export_container(name).map_ok(Vec::from).try_concat().await?;
    Ok(serde_json::from_value(as_dockers(serde_json::from_slice(&bytes)?))?)
}

fn as_dockers(record: Value) -> Value {
    let state = &record["State"];
    let status = match state["Status"].as_str().unwrap_or_default() {
        "configured" | "initialized" => "created",
        "stopped" => "exited",
        "unknown" => "",
        same => same,
    };
    let mut host = record["HostConfig"].as_object().cloned().unwrap_or_default();
    let log = &record["HostConfig"]["LogConfig"];
    let mut options = log["Config"].as_object().cloned().unwrap_or_default();
    // No limit is shown as `0B` or `-1B`.
    let size =
        log["Size"].as_str().filter(|size| !size.is_empty() && !size.starts_with(['0', '-']));
    options.extend(size.map(|size| ("max-size".into(), size.into())));
    host.insert("LogConfig".into(), json!({"Type": log["Type"], "Config": options}));
    // What was dropped is shown as a list of names, and so is what is left.
    if record.get("BoundingCaps").is_some_and(|left| left.is_null() || *left == json!([])) {
        host.insert("CapDrop".into(), json!(["ALL"]));
    }
    json!({
        "Id": record["Id"],
        "Created": record["Created"],
        "Image": record["Image"],
        "State": {
            "Status": status,
            "Running": state["Running"],
            "ExitCode": state["ExitCode"],
            "OOMKilled": state["OOMKilled"],
        },
        "Config": {"User": record["Config"]["User"]},
        "HostConfig": host,
        "NetworkSettings": {"Networks": record["NetworkSettings"]["Networks"]},
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_podman_line_is_looked_for_where_its_own_containers_are() {
        let own = "unix:///run/me/podman/podman.sock";
        for (line, hosts) in [
            ("podman run", &[own][..]),
            ("env DOCKER_HOST=unix:///a podman run", &["unix:///a", own]),
            ("env DOCKER_HOST=unix:///a podman --url unix:///b run", &["unix:///b"]),
            ("env CONTAINER_HOST=unix:///b podman-remote run", &["unix:///b"]),
            ("env DOCKER_HOST=unix:///a podman -c far run", &["unix:///a"]),
            ("podman --connection far run", &[]),
            ("podman --url ssh://far run", &[]),
            ("sudo HOME=/nowhere podman run", &["unix:///run/podman/podman.sock", LOCAL_SOCKET]),
        ] {
            let variables = [("XDG_RUNTIME_DIR", "/run/me"), ("HOME", "/nowhere")];
            let shell = Invocation::with(variables.map(|(a, b)| (a.into(), b.into())).into());
            let found = endpoints(&shell.through(line).unwrap());
            assert_eq!(found.iter().map(|it| &it.host).collect::<Vec<_>>(), hosts, "{line}");
        }
    }
}
