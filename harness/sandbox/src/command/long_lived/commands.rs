//! `--create-cmd`, `--exec-cmd`, `--put-cmd` and `--destroy-cmd`, read and checked.

use std::time::Duration;

use crate::command::Command;
use crate::command::template::{Placeholder, Template};
use crate::error::Error;

pub(super) const CREATE_WITHIN: Duration = Duration::from_secs(120);

/// What an exec or a put may take, beyond the deadline of any plugin in it.
pub(super) const EXEC_WITHIN: Duration = Duration::from_secs(30);

/// How long `--destroy-cmd` may take.
pub const DESTROY_WITHIN: Duration = Duration::from_secs(60);

const ID: (&str, Placeholder) = ("id", Placeholder::Id);
const NAME: (&str, Placeholder) = ("name", Placeholder::Name);
const SCRIPT: (&str, Placeholder) = ("script", Placeholder::Script);
const FROM: (&str, Placeholder) = ("from", Placeholder::From);
const TO: (&str, Placeholder) = ("to", Placeholder::To);

/// The commands as the user gave them. With no `create`, they are for a sandbox that exists.
#[derive(Clone, Debug, Default)]
pub struct Commands {
    /// Makes a sandbox, and may print its id.
    pub create: Option<String>,
    /// Runs `{script}` in it.
    pub exec: String,
    /// Copies a file into it.
    pub put: Option<String>,
    /// Ends it.
    pub destroy: Option<String>,
}

pub(super) struct Templates {
    pub exec: Template,
    pub put: Option<Template>,
    pub destroy: Option<Template>,
}

impl Commands {
    /// Refuses commands that cannot be read, or that do not fit together.
    pub fn check(&self) -> Result<(), Error> {
        self.templates().map(drop)
    }

    /// The one that tells most about the sandbox.
    pub fn first(&self) -> &str {
        self.create.as_ref().unwrap_or(&self.exec)
    }

    /// All of them, for a search of the variables that they name.
    pub fn joined(&self) -> String {
        let all = self.create.iter().chain([&self.exec]).chain(&self.put).chain(&self.destroy);
        Vec::from_iter(all.map(String::as_str)).join("\n")
    }

    pub(super) fn templates(&self) -> Result<Templates, Error> {
        let refuse = |option, why: &str| Error::CommandLine { option, why: why.into() };
        match (&self.create, &self.destroy) {
            (Some(create), Some(_)) => Command::check("--create-cmd", create)?,
            (Some(_), None) => {
                return Err(refuse(
                    "--create-cmd",
                    "it needs a --destroy-cmd, so that no sandbox is left",
                ));
            }
            (None, Some(_)) => {
                return Err(refuse(
                    "--destroy-cmd",
                    "it needs a --create-cmd: sandproof destroys only what it has made",
                ));
            }
            (None, None) => {}
        }
        let parse = |option, line: &str, needed: &[(&str, Placeholder)]| {
            if line.trim().is_empty() {
                return Err(refuse(option, "it is empty"));
            }
            let template = Template::parse_with(line, &[needed, &[ID, NAME]].concat());
            let template = template.map_err(|why| refuse(option, &why))?;
            if let Some((name, _)) = needed.iter().find(|(_, hole)| !template.uses(*hole)) {
                return Err(refuse(option, &format!("it lacks {{{name}}}")));
            }
            match (template.uses(Placeholder::Id) || template.uses(Placeholder::Name), &self.create)
            {
                (false, Some(_)) => Err(refuse(
                    option,
                    "it lacks {id} or {name}, and a run makes several sandboxes",
                )),
                (true, None) => Err(refuse(
                    option,
                    "{id} and {name} need a --create-cmd; for a sandbox that exists, write its own name",
                )),
                _ => Ok(template),
            }
        };
        Ok(Templates {
            exec: parse("--exec-cmd", &self.exec, &[SCRIPT])?,
            put: self
                .put
                .as_deref()
                .map(|line| parse("--put-cmd", line, &[FROM, TO]))
                .transpose()?,
            destroy: self
                .destroy
                .as_deref()
                .map(|line| parse("--destroy-cmd", line, &[]))
                .transpose()?,
        })
    }
}

#[test]
fn commands_that_do_not_fit_are_refused_by_name() {
    for (create, exec, put, destroy, said) in [
        ("up", "in {id} {script}", "cp {from} {name}:{to}", "down {id}", ""),
        ("", "ssh box {script}", "", "", ""),
        ("up", "in {id} {script}", "", "", "needs a --destroy-cmd"),
        ("", "in box {script}", "", "down box", "needs a --create-cmd"),
        ("up {id}", "in {id} {script}", "", "down {id}", "{id} is not a placeholder"),
        ("up", "in {id}", "", "down {id}", "lacks {script}"),
        ("up", "in box {script}", "", "down {id}", "lacks {id} or {name}"),
        ("up", "in {id} {script}", "cp {from} {id}", "down {id}", "lacks {to}"),
        ("up", "in {id} {script}", "", "down --all", "lacks {id} or {name}"),
        ("", "in {id} {script}", "", "", "write its own name"),
    ] {
        let [create, put, destroy] =
            [create, put, destroy].map(|line| (!line.is_empty()).then(|| line.into()));
        let refusal = Commands { create, exec: exec.into(), put, destroy }.check().err();
        let refusal = refusal.map(|error| error.to_string()).unwrap_or_default();
        assert!(
            refusal.contains(said) && refusal.is_empty() == said.is_empty(),
            "{exec}: {refusal}"
        );
    }
}
