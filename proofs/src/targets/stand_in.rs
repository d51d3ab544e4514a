//! The sandboxes on which a weakening is tried in the reference executor's place.

use std::path::Path;

use super::candidate::Candidate;
use super::command::CommandLine;
use super::lines::launchers::find_program;
use super::reference::long_lived::Folders;
use super::reference::python::{PYTHON, Python};
use super::reference::target::Reference;
use crate::weakening::{Oversight, StandIn, Weakening};

/// With any other network, `runsc do` would change the host's firewall.
const SOUND_GVISOR: &str = "--network=none";

/// gVisor with these flags, on the host's files. In our image it would make its mount points.
fn gvisor_line(flags: &str) -> String {
    // Since 2023 its default is directfs, with which its kernel is root's. An older one refuses the flag.
    let listed = std::process::Command::new("runsc").arg("flags").output();
    let has_directfs = listed.is_ok_and(|said| {
        String::from_utf8_lossy(&[said.stdout, said.stderr].concat()).contains("-directfs")
    });
    let sound = if has_directfs { "--directfs=false " } else { "" };
    format!("runsc {sound}{flags} do -quiet {{host_guest}}")
}

impl StandIn {
    /// The sound sandbox and the weakened one, or why this host cannot make them. Python gets the settings of `like`.
    pub(crate) fn open(
        self,
        reference: &Reference,
        like: Option<&'static Weakening>,
    ) -> Result<[Candidate; 2], &'static str> {
        let image = reference.image.clone();
        let flags = match self {
            Self::Gvisor(flags) => flags,
            Self::LongLived(Oversight::HostsRoot) if !rustix::process::geteuid().is_root() => {
                return Err("only root can start a sandbox as the host's root");
            }
            Self::LongLived(oversight) => {
                let runtime = reference
                    .as_embedded()
                    .ok_or("only the embedded runtime has long-lived sandboxes")?;
                let folders = |oversight| {
                    Candidate::of(Folders {
                        runtime: runtime.clone(),
                        image: image.clone(),
                        oversight,
                    })
                };
                return Ok([folders(None), folders(Some(oversight))]);
            }
            Self::Python(_) => {
                let runtime = reference
                    .as_embedded()
                    .ok_or("only the embedded runtime can run the host's Python")?;
                let python = |like| {
                    Candidate::of(Python { runtime: runtime.clone(), image: image.clone(), like })
                };
                let pair = Path::new(PYTHON).exists().then(|| [python(None), python(like)]);
                return pair.ok_or("it needs /usr/bin/python3");
            }
        };
        if !rustix::process::geteuid().is_root() || find_program("runsc").is_none() {
            return Err("it needs root, and gVisor's runsc on PATH");
        }
        let gvisor = |flags| Candidate::of(CommandLine::bare(image.clone(), gvisor_line(flags)));
        Ok([
            gvisor(SOUND_GVISOR),
            flags.map_or_else(|| Candidate::reference(reference.clone()), gvisor),
        ])
    }
}
