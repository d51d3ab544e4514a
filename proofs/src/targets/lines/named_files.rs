//! The scripts and settings that a target's commands name, and what is in them.

use std::path::{Path, PathBuf};
use std::{env, io};

use sandproof_attestations::run::{NamedFile, NamedFiles, Target};
use sandproof_attestations::sha256;
use sandproof_protocol::paths::{shown, spell};
use sandproof_secrets::shapes::is_secret_name;
use sandproof_secrets::{MASK, mask};

use super::launchers::{TOOLS, WRAPPERS, find_program};
use super::typed::Typed;
use crate::peek::peek;

/// The largest file that gets a digest, in MiB.
const MOST_MIB: u64 = 1;

/// The endings of scripts and of settings. Any other file may be a log, a disk or a bare password.
const ENDINGS: &str = "sh bash py js mjs cjs ts rb pl json yml yaml toml cfg conf profile bpf nft";

/// After one of these, a file counts whatever its name is.
const READERS: &str = "sh bash dash zsh python python3 node ruby perl source \
    -f -F --file --config --profile --seccomp seccomp COMPOSE_FILE";

/// What Compose reads if it is given no file.
const COMPOSE_FILES: &str = "compose.yaml compose.yml docker-compose.yaml docker-compose.yml \
    compose.override.yaml compose.override.yml docker-compose.override.yaml docker-compose.override.yml";

/// What the commands of a target name, as it is now. `None` if it has no command.
pub(crate) fn of(target: &Target) -> Option<NamedFiles> {
    // The workload's own command in a typed line is not run.
    let first = target.command.as_ref().map(|line| match Typed::read(line) {
        Ok(mut typed) if target.as_typed => typed.starts.swap_remove(0).command,
        _ => line.clone(),
    });
    let further = target.further_commands().into_iter().filter_map(|(_, line)| line);
    let lines = Vec::from_iter(first.as_deref().into_iter().chain(further));
    let mut search = Search::new(env::current_dir().unwrap_or_default(), env::home_dir());
    lines.iter().for_each(|line| search.line(line, search.here.clone()));
    (!lines.is_empty()).then_some(search.found)
}

struct Search {
    here: PathBuf,
    home: Option<PathBuf>,
    found: NamedFiles,
}

impl Search {
    fn new(here: PathBuf, home: Option<PathBuf>) -> Self {
        Self { here, home, found: NamedFiles::new() }
    }

    /// `folder` is where the line starts.
    fn line(&mut self, line: &str, mut folder: PathBuf) {
        let words = shell_words::split(line)
            .unwrap_or_else(|_| line.split_whitespace().map(String::from).collect());
        let words = Vec::from_iter(words.iter().map(|word| word.trim_matches([';', '(', ')'])));
        self.launcher_on_path(&words);
        for (at, &word) in words.iter().enumerate() {
            let back = |steps| at.checked_sub(steps).map_or("", |earlier| words[earlier]);
            // In `--security-opt=seccomp=FILE`, the flag is `seccomp`.
            let (flag, value) = word.rsplit_once('=').map_or((back(1), word), |(start, value)| {
                (start.rsplit('=').next().unwrap_or(start), value)
            });
            let path = self.resolve(&folder, value);
            let is_bind = |flag: &str| flag.starts_with("--") && flag.contains("bind");
            if word.contains(char::is_whitespace) && !path.exists() {
                self.line(word, folder.clone());
            } else if ["cd", "-C", "--chdir"].contains(&flag) && path.is_dir() {
                folder = path;
            } else if ["-v", "--volume"].contains(&flag) || is_bind(flag) {
                self.link(&self.resolve(&folder, value.split(':').next().unwrap_or(value)));
            } else if back(1) == "--mount" || word.starts_with("--mount=") {
                let options = word.trim_start_matches("--mount=").split(',');
                for (key, source) in options.filter_map(|option| option.split_once('=')) {
                    if ["src", "source"].contains(&key) {
                        self.link(&self.resolve(&folder, source));
                    }
                }
            } else if flag == "--env-file" {
                self.file(&path, masked_variables);
            } else if path.is_file() && !is_bind(back(2)) && is_script_or_settings(flag, &path) {
                self.file(&path, mask);
            }
        }
        self.compose_defaults(&words, &folder);
    }

    /// A script that is started by its bare name. The tools of the host are not the user's.
    fn launcher_on_path(&mut self, words: &[&str]) {
        let is_program = |word: &&&str| !WRAPPERS.contains(word) && !word.contains('=');
        let mut programs = words.iter().filter(is_program).filter(|word| !word.starts_with('-'));
        let Some(&name) = programs.next() else { return };
        let is_tool = TOOLS.contains(&name) || has(READERS, name) || name.contains('/');
        if let Some(path) = find_program(name).filter(|path| !is_tool && starts_with(path, b"#!")) {
            self.found.insert(mask(name), digest(&path, mask));
        }
    }

    fn compose_defaults(&mut self, words: &[&str], folder: &Path) {
        let is_compose = |word: &&str| *word == "compose" || word.ends_with("-compose");
        let Some(at) = words.iter().position(is_compose) else { return };
        let own_flags = words[at..].iter().take_while(|word| !["run", "up", "exec"].contains(word));
        let flags = Vec::from_iter(own_flags.flat_map(|word| word.splitn(2, '=')));
        let value = |names: &[&str]| {
            let pair = flags.windows(2).find(|pair| names.contains(&pair[0]))?;
            Some(self.resolve(folder, pair[1]))
        };
        let (file, variables) = (value(&["-f", "--file"]), value(&["--env-file"]));
        let beside_file = file.as_deref().and_then(Path::parent).map(PathBuf::from);
        let project = value(&["--project-directory"]).or(beside_file).unwrap_or(folder.into());
        if file.is_none() {
            COMPOSE_FILES.split_whitespace().for_each(|name| self.file(&project.join(name), mask));
        }
        if variables.is_none() {
            self.file(&project.join(".env"), masked_variables);
        }
    }

    fn file(&mut self, path: &Path, masked: fn(&str) -> String) {
        if path.is_file() {
            self.found.insert(self.name(path), digest(path, masked));
        }
    }

    /// The source of a mount, if that is a folder behind a symbolic link.
    fn link(&mut self, path: &Path) {
        let Some(real) = path.canonicalize().ok().filter(|real| real.is_dir()) else { return };
        let name = self.name(path);
        // The host's own, such as /lib, differ from one host to the next.
        if path.ancestors().any(Path::is_symlink) && !name.starts_with('/') {
            self.found.insert(name, NamedFile::LeadsTo(self.name(&real)));
        }
    }

    fn resolve(&self, folder: &Path, word: &str) -> PathBuf {
        let (first, rest) = word.split_once('/').unwrap_or((word, ""));
        let path = match (first, &self.home) {
            ("$PWD" | "${PWD}" | "$(pwd)", _) => folder.join(rest),
            ("~" | "$HOME" | "${HOME}", Some(home)) => home.join(rest),
            _ => folder.join(word),
        };
        path.components().collect()
    }

    /// A name that is the same in every checkout.
    fn name(&self, path: &Path) -> String {
        let below = [(Some(&self.here), "."), (self.home.as_ref(), "~")].into_iter().find_map(
            |(top, name)| {
                let rest = path.strip_prefix(top.filter(|top| top.parent().is_some())?).ok()?;
                Some(Path::new(name).join(rest))
            },
        );
        mask(&shown(&spell(below.as_deref().unwrap_or(path))))
    }
}

fn has(list: &str, word: &str) -> bool {
    list.split_whitespace().any(|entry| entry == word)
}

fn starts_with(path: &Path, start: &[u8]) -> bool {
    peek(path, start.len() as u64).is_ok_and(|bytes| bytes == start)
}

fn is_script_or_settings(after: &str, path: &Path) -> bool {
    let ending = path.extension().unwrap_or_default().to_string_lossy();
    has(READERS, after.rsplit('/').next().unwrap_or(after))
        || has(ENDINGS, &ending)
        || starts_with(path, b"#!")
}

/// A digest of the plain text would let a reader guess a short secret in it.
fn digest(path: &Path, masked: fn(&str) -> String) -> NamedFile {
    let most = MOST_MIB << 20;
    match peek(path, most + 1) {
        Ok(bytes) if bytes.len() as u64 > most => {
            NamedFile::Unread(format!("it is larger than {MOST_MIB} MiB"))
        }
        Ok(bytes) => {
            let text = String::from_utf8_lossy(&bytes);
            // With no end of line, all of `TOKEN=a command` would be taken for one variable.
            let masked = masked(&format!("{text}\n"));
            let masked = masked.strip_suffix('\n').unwrap_or(&masked);
            NamedFile::Digest(sha256(if masked == text { &bytes } else { masked.as_bytes() }))
        }
        Err(why) => NamedFile::Unread(io::Error::from(why.kind()).to_string()),
    }
}

/// In an env file, all of a value goes if its name is a secret's, however short it is.
fn masked_variables(text: &str) -> String {
    let lines = text.split('\n').map(|line| match line.split_once('=') {
        Some((start, _)) if start.split_whitespace().last().is_some_and(is_secret_name) => {
            format!("{start}={MASK}")
        }
        _ => line.into(),
    });
    mask(&Vec::from_iter(lines).join("\n"))
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::os::unix::fs::symlink;

    use super::*;

    fn found(files: &[(&str, &str)], line: &str) -> NamedFiles {
        let top = tempfile::tempdir().unwrap();
        let here = top.path().canonicalize().unwrap();
        fs::create_dir(here.join("sub")).unwrap();
        symlink("sub", here.join("link")).unwrap();
        files.iter().for_each(|(name, text)| fs::write(here.join(name), text).unwrap());
        let mut search = Search::new(here.clone(), None);
        search.line(&line.replace('@', here.to_str().unwrap()), here);
        search.found
    }

    #[test]
    fn scripts_and_settings_count_and_logs_and_mounted_files_do_not() {
        let names = ["plain", "a b.sh", "filter", "vars", "log", "a.json", "compose.yaml", ".env"];
        let mut files = Vec::from(names.map(|name| (name, "x")));
        files.extend([("box", "#!/bin/sh"), ("sub/c.yml", "x"), ("sub/.env", "x")]);
        for (line, names) in [
            ("./box log", "./box"),
            ("@/box", "./box"),
            ("/bin/sh plain", "./plain"),
            ("sh -c 'cd sub && x c.yml; $PWD/../gone.sh | tee @/log'", "./sub/c.yml"),
            ("sh -c '$PWD/box; x'", "./box"),
            ("x 'a b.sh'", "./a b.sh"),
            ("docker run --security-opt seccomp=filter --env-file vars x", "./filter ./vars"),
            ("docker run --security-opt=seccomp=@/filter --env-file=vars x", "./filter ./vars"),
            ("docker run -v ./a.json:/a --mount type=bind,dst=/b,src=a.json -v sub:/c x", ""),
            ("bwrap --ro-bind a.json a.json x", ""),
            ("docker run -v @/link:/a:ro x", "./link"),
            ("docker run --mount=src=link,dst=/a x", "./link"),
            ("docker compose run x", "./.env ./compose.yaml"),
            ("docker-compose -f sub/c.yml run x", "./sub/.env ./sub/c.yml"),
            ("docker compose --file=sub/c.yml --env-file vars run x", "./sub/c.yml ./vars"),
        ] {
            assert_eq!(Vec::from_iter(found(&files, line).into_keys()).join(" "), names, "{line}");
        }
        assert_eq!(found(&[], "bwrap --bind link /a")["./link"].to_string(), "a link to ./sub");
    }

    #[test]
    fn a_digest_shows_a_change_and_tells_nothing_of_a_secret() {
        let of = |line: &str, text: &str| found(&[("f", text)], line)["./f"].to_string();
        let variables = |text| of("x --env-file f", text);
        assert_eq!(variables("A=1\n"), sha256(b"A=1\n"));
        assert_eq!(variables("DB_PASSWORD=a b\nA=1"), sha256(b"DB_PASSWORD=[secret]\nA=1"));
        assert_eq!(variables("U=pg://me:Xq4v@db/a"), variables("U=pg://me:Zk2p@db/a"));
        assert_eq!(of("sh f", "API_TOKEN=Xq4vTn x"), sha256(b"API_TOKEN=[secret] x"));
        assert_eq!(of("sh f", &"a".repeat((1 << 20) + 1)), "not read: it is larger than 1 MiB");
    }
}
