//! Containers of the tests' own, which stand for a user's service or box. Each goes when it is dropped.

use bollard::models::HostConfig;
use testcontainers::core::WaitFor;
use testcontainers::runners::SyncRunner;
use testcontainers::{Container, GenericImage, ImageExt};

pub type Bystander = Container<GenericImage>;

/// What the command must print once it is in place.
const READY: &str = "ready";

/// A Node that runs `script`, in which `ready` is a function, and then waits.
pub fn node(script: &str) -> [String; 3] {
    let script =
        format!("const ready = () => console.log('{READY}'); setTimeout(Date, 3e5); {script}");
    ["/bin/node".into(), "-e".into(), script]
}

/// Starts `command` as nobody, with no network, in the image of this Id, and waits until it is ready.
pub fn start(image: &str, command: [String; 3], settings: HostConfig) -> Bystander {
    let (algorithm, digest) = image.split_once(':').unwrap();
    let settings = HostConfig { network_mode: Some("none".into()), ..settings };
    GenericImage::new(algorithm, digest)
        .with_wait_for(WaitFor::message_on_stdout(READY))
        .with_cmd(command)
        .with_user("65534:65534")
        .with_host_config_modifier(move |config| *config = settings.clone())
        .start()
        .unwrap()
}

/// Settings under which another container can join its IPC namespace.
pub fn joinable() -> HostConfig {
    HostConfig {
        ipc_mode: Some("shareable".into()),
        shm_size: Some(1 << 20),
        ..HostConfig::default()
    }
}

/// Those of a box that is within the default limits, with these mounts.
pub fn limited(binds: Vec<String>) -> HostConfig {
    HostConfig {
        binds: Some(binds),
        memory: Some(256 << 20),
        memory_swap: Some(256 << 20),
        pids_limit: Some(64),
        readonly_rootfs: Some(true),
        ipc_mode: Some("none".into()),
        tmpfs: Some([("/tmp".into(), "size=8m,mode=1777".into())].into()),
        ..HostConfig::default()
    }
}
