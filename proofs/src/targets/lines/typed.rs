//! A line as its user types it, and the lines that start the guest in the same sandbox.

use anyhow::{Context, ensure};
use sandproof_protocol::ANNOUNCE;
use sandproof_sandbox::Command;
use sandproof_sandbox::flags::{Flag, Word, words};

use super::line::Line;
use super::pulling::Pull;
use super::tables::{Syntax, TABLES};

/// What concerns a terminal or the container's end, or could take a name, a port or traffic from a live container.
const DROPPED: &str = "--tty --no-TTY --no-tty --detach --interactive --attach -a --rm --rmi --restart --name --cidfile \
    --publish --publish-all --service-ports --ip --ip6 --mac-address --network-alias --use-aliases --remove-orphans";
const DROPPED_LETTERS: [char; 5] = ['t', 'T', 'd', 'i', 'P'];

/// One way to start the guest.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Start {
    pub command: String,
    pub bypasses_entrypoint: bool,
}

#[derive(Debug)]
pub(crate) struct Typed {
    /// To be tried in this order. There is at least one.
    pub starts: Vec<Start>,
    /// What stops its container, if it starts one.
    pub stop: Option<String>,
    pub pull: Option<Pull>,
}

impl Typed {
    pub fn read(text: &str) -> anyhow::Result<Self> {
        let words = words(text).context("a quote in the line is not closed")?;
        ensure!(
            !words.is_empty(),
            "the line is empty; give one such as `docker run --rm my-image`"
        );
        let compose: Syntax = toml::from_str(include_str!("compose.toml"))?;
        let of_engines = ["docker", "podman"].into_iter().flat_map(|engine| {
            let plugin = Syntax {
                program: engine.into(),
                plugin: Some("compose".into()),
                ..compose.clone()
            };
            [plugin, Syntax { program: format!("{engine}-compose"), ..compose.clone() }]
        });
        let tools =
            Vec::from_iter(TABLES.iter().map(|table| table.syntax.clone()).chain(of_engines));
        Ok(match Line::find(&words, tools.as_slice(), |syntax| syntax) {
            Some((line, syntax)) if !syntax.verbs.is_empty() => Self::of_container(line, syntax),
            _ if ["guest", "host_guest", "sent_guest"]
                .iter()
                .any(|name| Command::uses(text, name)) =>
            {
                Self::of_commands([text.into()])
            }
            Some((line, _)) => Self::of_prefix(&Line { rest: vec!["--".into()], ..line }.typed()),
            None => Self::of_prefix(
                &Vec::from_iter(words.into_iter().map(|Word { typed, .. }| typed)).join(" "),
            ),
        })
    }

    fn of_commands<const N: usize>(commands: [String; N]) -> Self {
        Self {
            starts: commands.map(|command| Start { command, bypasses_entrypoint: false }).into(),
            stop: None,
            pull: None,
        }
    }

    fn of_prefix(prefix: &str) -> Self {
        Self::of_commands(
            ["host_guest", "sent_guest"].map(|guest| format!("{prefix} {{{guest}}} {ANNOUNCE}")),
        )
    }

    fn of_container(mut line: Line, syntax: &Syntax) -> Self {
        let is_compose = syntax.plugin.is_some() || syntax.program.ends_with("-compose");
        let flag = |name: &str, value: &[&str]| {
            Flag::new(name, value.iter().map(|word| word.to_string()).collect())
        };
        line.flags = line.flags.into_iter().filter_map(kept).collect();
        let image_words = if line.rest[0].starts_with("--") { 2 } else { 1 };
        line.rest.truncate(image_words);
        let has_guest = line.typed().contains(":/sandproof")
            || line.rest.iter().any(|word| word.contains("{image}") || word.contains("{rootfs}"));
        line.flags.extend([
            flag("--rm", &[]),
            flag(if is_compose { "-T" } else { "-i" }, &[]),
            flag("--name", &["{name}"]),
        ]);
        line.flags
            .extend((!has_guest).then(|| flag("--volume", &["{rootfs}/sandproof:/sandproof:ro"])));
        line.rest.extend(["{guest}".into(), ANNOUNCE.into()]);

        let engine = match syntax.program.strip_suffix("-compose") {
            Some(engine) => vec![engine.to_owned()],
            None => line.program.iter().take_while(|word| *word != "compose").cloned().collect(),
        };
        let engine = [line.launcher.clone(), engine].concat().join(" ");
        let (stop, image) = (format!("{engine} kill {{name}}"), line.rest[0].clone());
        let is_pulled =
            !is_compose && !image.starts_with(['-', '{']) && line.value("--pull") != Some("never");
        let pull = is_pulled.then(|| Pull {
            engine,
            image,
            platform: line.value("--platform").map(Into::into),
        });
        let whole = Start { command: line.typed(), bypasses_entrypoint: false };
        line.flags.retain(|flag| flag.name != "--entrypoint");
        line.flags.push(flag("--entrypoint=", &[]));
        Self {
            starts: vec![whole, Start { command: line.typed(), bypasses_entrypoint: true }],
            stop: Some(stop),
            pull,
        }
    }
}

/// Refuses a `--sandbox-cmd` whose containers could not run side by side, or would never end.
pub(crate) fn check_repeatable(text: &str) -> anyhow::Result<()> {
    let words = words(text).unwrap_or_default();
    let found = Line::find(&words, TABLES.as_slice(), |table| &table.syntax);
    let Some((line, _)) = found else { return Ok(()) };
    if let Some(name) = line.value("--name") {
        ensure!(
            name.contains("{name}"),
            "--sandbox-cmd gives every container the name {name:?}, and several run at once. Write `--name {{name}}`"
        );
    }
    ensure!(
        line.value("--restart").is_none_or(|policy| policy == "no"),
        "--sandbox-cmd has `--restart`, so the engine would start each test's container again. Leave it out"
    );
    Ok(())
}

/// A flag, without those of its letters that are dropped.
fn kept(flag: Flag) -> Option<Flag> {
    if DROPPED.split_whitespace().any(|name| name == flag.name) {
        return None;
    }
    if flag.name.starts_with("--") || !flag.values.is_empty() {
        return Some(flag);
    }
    let letters = flag.name.replace(DROPPED_LETTERS, "");
    (letters != "-" && !letters.starts_with("-=")).then(|| Flag::new(&letters, Vec::new()))
}

#[test]
fn a_container_keeps_its_image_and_flags_and_gets_the_guest() {
    for (line, command, stop) in [
        (
            "docker run -dtiu1000 --rm=true --name web -p 80:80 -eA=-d img sh -t",
            "docker run -u1000 -eA=-d --rm -i + img",
            "docker",
        ),
        (
            "sudo docker -c far container run -itq --entrypoint /a img",
            "sudo docker -c far container run -q --entrypoint /a --rm -i + img",
            "sudo docker -c far",
        ),
        (
            "podman run -t=true --rootfs /srv/root sh",
            "podman run --rm -i + --rootfs /srv/root",
            "podman",
        ),
        (
            "docker compose -p shop -f a.yml run -P app make",
            "docker compose -p shop -f a.yml run --rm -T + app",
            "docker",
        ),
        (
            "env A=b docker-compose run --no-deps -u 1 app",
            "env A=b docker-compose run --no-deps -u 1 --rm -T + app",
            "env A=b docker",
        ),
    ] {
        let typed = Typed::read(line).unwrap();
        let command =
            command.replace('+', "--name {name} --volume {rootfs}/sandproof:/sandproof:ro");
        assert_eq!(typed.starts[0].command, format!("{command} {{guest}} {ANNOUNCE}"));
        assert_eq!(typed.stop, Some(format!("{stop} kill {{name}}")));
        assert!(
            typed.starts[1].command.contains(" --entrypoint= ")
                && !typed.starts[1].command.contains("/a ")
        );
    }
}

#[test]
fn any_other_line_is_a_prefix() {
    for (line, command) in [
        ("codex sandbox --", "codex sandbox -- {host_guest} --announce"),
        ("bwrap --unshare-all python app.py", "bwrap --unshare-all -- {host_guest} --announce"),
        ("bwrap --unshare-all", "bwrap --unshare-all {host_guest} --announce"),
        ("bwrap --ro-bind {rootfs} / {guest}", "bwrap --ro-bind {rootfs} / {guest}"),
    ] {
        assert_eq!(Typed::read(line).unwrap().starts[0].command, command);
    }
}

#[test]
fn a_fixed_name_or_a_restart_is_refused_with_its_cure() {
    for (flags, cure) in [
        ("--name box", Some("--name {name}")),
        ("--restart=always", Some("Leave it out")),
        ("--name job-{name} --restart no", None),
    ] {
        let refusal = check_repeatable(&format!("sudo docker run -i {flags} image --name x")).err();
        assert_eq!(refusal.map(|why| why.to_string().contains(cure.unwrap())), cure.map(|_| true));
    }
}
