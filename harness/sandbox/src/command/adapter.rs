//! A command line that takes a program on stdin, and so needs no guest of ours.

use sandproof_protocol::Failure;

use super::group;
use super::template::{Placeholder, Template};
use super::uplink::Uplink;
use crate::error::Error;
use crate::runtime::Sandbox;
use crate::seccomp;

/// Runs `--run-cmd`, once for each program.
#[derive(Clone, Debug)]
pub struct Adapter {
    run: Template,
    stop: Option<Template>,
    seccomp: String,
    uplink: Uplink,
}

impl Adapter {
    /// Reads `--run-cmd` and `--stop-cmd`, which may use `{name}`, `{seccomp}`, `{allowed}` and `{resolver}`.
    pub fn new(command: &str, stop: Option<&str>) -> Result<Self, Error> {
        let parse = |option, line: &str| {
            let refuse = |why: &str| Error::CommandLine { option, why: why.into() };
            if line.trim().is_empty() {
                return Err(refuse("it is empty"));
            }
            let template = Template::parse(line).map_err(|why| refuse(&why))?;
            if template.uses_only(&[
                Placeholder::Name,
                Placeholder::Seccomp,
                Placeholder::Allowed,
                Placeholder::Resolver,
            ]) {
                Ok(template)
            } else {
                Err(refuse(
                    "its only placeholders are {name}, {seccomp}, {allowed} and {resolver}; the others are for --sandbox-cmd",
                ))
            }
        };
        let run = parse("--run-cmd", command)?;
        let stop = stop.map(|stop| parse("--stop-cmd", stop)).transpose()?;
        let is_filtered = stop.iter().chain([&run]).any(|it| it.uses(Placeholder::Seccomp));
        let seccomp = is_filtered.then(seccomp::profile_file).transpose()?.unwrap_or_default();
        Ok(Self { run, stop, seccomp: seccomp.display().to_string(), uplink: Uplink::default() })
    }

    /// The same command, for sandboxes in this network.
    pub fn on(self, uplink: Uplink) -> Result<Self, Error> {
        uplink.check(&self.run).map_err(|why| Error::CommandLine { option: "--run-cmd", why })?;
        Ok(Self { uplink, ..self })
    }

    /// Starts the command for the sandbox of this name, with these variables added to ours.
    pub fn start(&self, name: String, variables: &[(String, String)]) -> Result<Sandbox, Failure> {
        let words = |template: &Template| {
            template.fill(|placeholder| match placeholder {
                Placeholder::Name => vec![name.clone()],
                Placeholder::Seccomp => vec![self.seccomp.clone()],
                _ => self.uplink.words(placeholder),
            })
        };
        let (run, stop) = (words(&self.run), self.stop.as_ref().map(words));
        group::start(name, &run, stop, None, variables, &self.uplink)
    }
}
