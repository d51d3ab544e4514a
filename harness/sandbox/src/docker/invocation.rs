//! The engine's client that a command line starts, with the flags and the variables that it gets.

use std::collections::HashMap;

use crate::flags::{self, Flag, Grammar, Word, take_flags};

/// What a client may be asked for in order to start a sandbox.
const SUBCOMMANDS: [&str; 6] = ["run", "create", "start", "exec", "container", "compose"];
/// The flags before the subcommand that take no value, in Docker or in Podman.
const SWITCHES: [&str; 9] = [
    "-D",
    "--debug",
    "--tls",
    "--tlsverify",
    "-r",
    "--remote",
    "--syslog",
    "--noout",
    "--transient-store",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Program {
    /// Also a script, whose words we cannot see.
    Docker,
    Podman,
}

#[derive(Clone, Debug)]
pub(super) struct Invocation {
    pub program: Program,
    pub is_root: bool,
    variables: HashMap<String, String>,
    /// Those before the subcommand, in order. A switch has the value `true`.
    flags: Vec<(String, String)>,
}

impl Invocation {
    /// A bare `docker`, started by this process.
    pub(super) fn here() -> Self {
        let text = |(name, value): (std::ffi::OsString, std::ffi::OsString)| {
            Some((name.into_string().ok()?, value.into_string().ok()?))
        };
        let mut here = Self::with(std::env::vars_os().filter_map(text).collect());
        here.is_root = rustix::process::geteuid().is_root();
        here
    }

    /// A bare `docker`, started by a plain user with these variables.
    pub(super) fn with(variables: HashMap<String, String>) -> Self {
        Self { program: Program::Docker, is_root: false, variables, flags: Vec::new() }
    }

    pub(super) fn with_flag(mut self, name: &str, value: &str) -> Self {
        self.flags.push((name.into(), value.into()));
        self
    }

    pub(super) fn without_flags(&self) -> Self {
        Self { flags: Vec::new(), ..self.clone() }
    }

    /// The client that `line` starts, when it is started as this one is.
    pub(super) fn through(mut self, line: &str) -> Result<Self, String> {
        let words = flags::words(line).ok_or("a quote is not closed; quote it as for a shell")?;
        let words = Vec::from_iter(words.into_iter().map(|word| word.text));
        self.follow(&words, false, false).map(|_| self)
    }

    /// Both clients take an empty variable for one that is not set.
    pub(super) fn variable(&self, name: &str) -> Option<&str> {
        self.variables.get(name).map(|value| value.trim()).filter(|value| !value.is_empty())
    }

    /// The last value of the flag that has these spellings.
    pub(super) fn flag(&self, names: &[&str]) -> Option<&str> {
        let found = self.flags.iter().rfind(|(name, _)| names.contains(&name.as_str()));
        found.map(|(_, value)| value.trim())
    }

    /// Goes through the launchers, such as `env`, `sudo` and `sh -c`. Says if it came to a client.
    fn follow(
        &mut self,
        words: &[String],
        in_shell: bool,
        mut remote: bool,
    ) -> Result<bool, String> {
        let mut launcher = "";
        for (at, word) in words.iter().enumerate() {
            let (before, rest) = (at.checked_sub(1).map_or("", |at| &words[at]), &words[at + 1..]);
            let name = word.rsplit([';', '&', '|', '(', '`', '/']).next().unwrap_or_default();
            let is_script = before.starts_with('-') && before.ends_with(['c', 'S']) || remote;
            if is_script && word.contains(char::is_whitespace) {
                if self.follow(&shell_words::split(word).unwrap_or_default(), true, remote)? {
                    return Ok(true);
                }
            } else if let Some((name, value)) = word.split_once('=').filter(|it| is_variable(it.0))
            {
                self.variables.insert(name.into(), self.expand(value, in_shell));
            } else if let ("docker" | "podman" | "podman-remote" | "nerdctl", Some(flags)) =
                (name, global_flags(rest))
            {
                self.program = match name {
                    _ if remote => return Err("it starts its containers through ssh".into()),
                    "nerdctl" => return Err("nerdctl's containerd has no Docker API".into()),
                    "docker" => Program::Docker,
                    _ => Program::Podman,
                };
                let expanded = |Flag { name, values, .. }| {
                    (name, self.expand(values.first().map_or("true", String::as_str), in_shell))
                };
                self.flags = flags.into_iter().map(expanded).collect();
                return Ok(true);
            } else {
                match (launcher, before, name) {
                    ("env", "-u" | "--unset", _) | (_, "unset", _) => {
                        self.variables.remove(word.trim_end_matches(';'));
                    }
                    ("env", _, "-i" | "-" | "--ignore-environment") => self.variables.clear(),
                    ("env", ..) if let Some(name) = word.strip_prefix("--unset=") => {
                        self.variables.remove(name);
                    }
                    (.., "sudo" | "doas") => self.become_root(rest),
                    (.., "ssh") => remote = true,
                    _ => {}
                }
                if !word.starts_with('-') && !matches!(before, "-u" | "--unset") {
                    launcher = name;
                }
            }
        }
        Ok(false)
    }

    /// As `sudo` does it by default, which passes on only the variables that it is told to.
    fn become_root(&mut self, rest: &[String]) {
        let options = || rest.iter().take_while(|word| word.starts_with('-'));
        let keeps = |option: &String, name: &str| match option.strip_prefix("--preserve-env") {
            Some(list) => list.is_empty() || list.split(['=', ',']).any(|it| it == name),
            None => !option.starts_with("--") && option.contains('E'),
        };
        self.variables.retain(|name, _| options().any(|option| keeps(option, name)));
        self.variables.entry("HOME".into()).or_insert_with(|| "/root".into());
        self.is_root = true;
    }

    /// What a shell makes of `~/`, `$NAME` and `${NAME}`. Any other `$` stays, and leads nowhere.
    fn expand(&self, word: &str, in_shell: bool) -> String {
        if !in_shell {
            return word.into();
        }
        let word = word.trim_end_matches(';');
        let word = word.strip_prefix("~/").map_or(word.into(), |rest| format!("$HOME/{rest}"));
        let mut parts = word.split('$');
        let mut text = parts.next().unwrap_or_default().to_owned();
        for part in parts {
            let end = part.find(|it: char| !it.is_ascii_alphanumeric() && it != '_');
            let braced = part.strip_prefix('{').and_then(|rest| rest.split_once('}'));
            text += &match braced.unwrap_or(part.split_at(end.unwrap_or(part.len()))) {
                (name, rest) if is_variable(name) => {
                    format!("{}{rest}", self.variable(name).unwrap_or_default())
                }
                _ => format!("${part}"),
            };
        }
        text
    }
}

fn is_variable(name: &str) -> bool {
    name.starts_with(|first: char| !first.is_ascii_digit())
        && name.chars().all(|it| it.is_ascii_alphanumeric() || it == '_')
}

/// The flags up to a subcommand. Without one, the word before was a group's name or a folder.
fn global_flags(words: &[String]) -> Option<Vec<Flag>> {
    let word = |text: &String| Word { typed: text.clone(), text: text.clone() };
    let mut words = words.iter().map(word).collect();
    let flags = take_flags(&BeforeSubcommand, &mut words);
    SUBCOMMANDS.contains(&words.front()?.text.as_str()).then_some(flags)
}

struct BeforeSubcommand;

impl Grammar for BeforeSubcommand {
    fn arity(&self, flag: &str) -> usize {
        usize::from(!SWITCHES.contains(&flag))
    }
}
#[cfg(test)]
mod tests {
    use super::*;

    fn through(line: &str) -> Result<Invocation, String> {
        let variables = [("DOCKER_HOST", "outer"), ("HOME", "/home/me"), ("RUN", "/run/me")];
        Invocation::with(variables.map(|(name, value)| (name.into(), value.into())).into())
            .through(line)
    }

    #[test]
    fn only_the_flags_before_the_subcommand_choose_an_engine() {
        for (line, host) in [
            ("docker run -H no -c 512 {image}", None),
            ("docker -H a run", Some("a")),
            ("/usr/bin/docker -D -Ha=b container run", Some("a=b")),
            ("\u{feff}docker --tls \\\r\n -l warn -H=a run\r\n", Some("a")),
            ("timeout 9 docker --host=a run", Some("a")),
            ("sudo -g docker docker --host a run", Some("a")),
            ("sg docker -c 'docker -H a run {image}'", Some("a")),
            (
                "sh -ec 'cd /;docker -H \"unix://${RUN}/a$RUN\" run'",
                Some("unix:///run/me/a/run/me"),
            ),
            ("sh -c 'docker -H \"$(pick)\" run'", Some("$(pick)")),
            ("docker -H $RUN run", Some("$RUN")),
        ] {
            assert_eq!(through(line).unwrap().flag(&["-H", "--host"]), host, "{line}");
        }
    }

    #[test]
    fn launchers_change_the_variables_that_the_client_gets() {
        for (line, host) in [
            ("docker run -e DOCKER_HOST=no {image}", Some("outer")),
            ("env DOCKER_HOST=a docker run", Some("a")),
            ("env DOCKER_HOST=a ./sandbox.sh -i {image}", Some("a")),
            ("env DOCKER_HOST= docker run", None),
            ("env -u A -u DOCKER_HOST docker run", None),
            ("env --unset=DOCKER_HOST docker run", None),
            ("env -i docker run", None),
            ("sh -c 'export DOCKER_HOST=~/a; exec docker run'", Some("/home/me/a")),
            ("sh -c 'unset DOCKER_HOST; docker run'", None),
            ("sudo -n docker run", None),
            ("sudo -nE docker run", Some("outer")),
            ("sudo --preserve-env=A,DOCKER_HOST docker run", Some("outer")),
            ("sudo DOCKER_HOST=a docker run", Some("a")),
        ] {
            assert_eq!(through(line).unwrap().variable("DOCKER_HOST"), host, "{line}");
        }
    }

    #[test]
    fn a_line_whose_engine_is_out_of_reach_says_why() {
        for (line, why) in [
            ("ssh box docker run", "ssh"),
            ("ssh box 'podman run -i'", "ssh"),
            ("nerdctl run", "containerd"),
            ("docker 'run", "quote"),
        ] {
            assert!(through(line).unwrap_err().contains(why), "{line}");
        }
    }
}
