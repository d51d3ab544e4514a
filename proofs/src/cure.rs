//! How to mend a broken proof, in the terms of the tool in use.

use std::path::Path;

use sandproof_protocol::Limits;

/// The program that builds a user's sandbox.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tool {
    /// Docker, or a command line that takes its flags.
    Docker,
    /// bubblewrap.
    Bubblewrap,
    /// Anything else.
    Unknown,
}

impl Tool {
    /// The first known program in a command line, which may sit behind `sudo` or the like.
    pub fn of(command: &str) -> Self {
        let program = |word| match Path::new(word).file_name()?.to_str()? {
            "docker" | "podman" | "nerdctl" => Some(Self::Docker),
            "bwrap" => Some(Self::Bubblewrap),
            _ => None,
        };
        command.split_whitespace().find_map(program).unwrap_or(Self::Unknown)
    }
}

/// Advice in which `$memory`, `$scratch`, `$pids` and `$cpus` stand for the limits.
pub(crate) struct Cure {
    pub general: &'static str,
    pub docker: Option<&'static str>,
    pub bubblewrap: Option<&'static str>,
}

impl Cure {
    /// A cure that lies in the executor's code, whatever starts its sandboxes.
    pub const fn general(general: &'static str) -> Self {
        Self { general, docker: None, bubblewrap: None }
    }

    pub fn text(&self, tool: Tool, limits: &Limits) -> String {
        let text = match (tool, self.docker, self.bubblewrap) {
            (Tool::Docker, Some(text), _) | (Tool::Bubblewrap, _, Some(text)) => text.to_owned(),
            (_, Some(docker), _) => format!("{} With Docker: {docker}", self.general),
            _ => self.general.to_owned(),
        };
        text.replace("$memory", &flag_size(limits.memory))
            .replace("$scratch_bytes", &limits.scratch.to_string())
            .replace("$scratch", &flag_size(limits.scratch))
            .replace("$pids", &limits.pids.to_string())
            .replace("$cpus", &limits.cpus.to_string())
            .replace("$percent", &(limits.cpus * 100.0).round().to_string())
    }
}

/// A size as Docker, mount and systemd all read it.
fn flag_size(bytes: u64) -> String {
    let exact =
        [(30, 'G'), (20, 'M'), (10, 'K')].into_iter().find(|(n, _)| bytes.trailing_zeros() >= *n);
    exact.map_or(bytes.to_string(), |(shift, unit)| format!("{}{unit}", bytes >> shift))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_tool_is_found_behind_a_launcher() {
        assert_eq!(Tool::of("sudo /usr/bin/podman run -i {image}"), Tool::Docker);
        assert_eq!(Tool::of("systemd-run --scope bwrap --unshare-all"), Tool::Bubblewrap);
        assert_eq!(Tool::of("{host_guest}"), Tool::Unknown);
    }

    #[test]
    fn flags_carry_the_configured_limits() {
        let cure =
            Cure { general: "Cap it.", docker: Some("`-m $memory $scratch`"), bubblewrap: None };
        let limits = Limits { memory: 1 << 30, scratch: 1000, ..Limits::default() };
        assert_eq!(cure.text(Tool::Docker, &limits), "`-m 1G 1000`");
        assert_eq!(cure.text(Tool::Bubblewrap, &limits), "Cap it. With Docker: `-m 1G 1000`");
    }
}
