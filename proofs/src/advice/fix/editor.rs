//! Applies one edit of a tool's table to a line. `cures/edits/docker.toml` explains each kind.

use std::path::Path;

use super::amounts::lower;
use super::changes::shown;
use super::mounts::writing_to;
use super::{mounts, users};
use crate::rig::Expected;
use crate::run::cures::with_limits;
use crate::targets::lines::line::Line;
use crate::targets::lines::tables::{Edit, MountEdit, Syntax};
use sandproof_sandbox::flags::{Flag, Word, quote, take_flags};

pub(super) type Refusal<T = ()> = Result<T, String>;

pub(super) struct Editor<'a> {
    pub syntax: &'a Syntax,
    /// The line on which the fault was found.
    pub tested: &'a Line,
    pub expected: &'a Expected,
    /// The finding's.
    pub subject: &'a str,
    pub line: &'a mut Line,
    pub stop: &'a mut Option<String>,
    pub losses: &'a mut Vec<String>,
}

impl Editor<'_> {
    pub fn apply(&mut self, edit: &Edit) -> Refusal {
        let before = self.line.clone();
        edit.mount.map(|how| self.edit_mount(how)).transpose()?;
        edit.id.map(|id| users::edit(self.line, id, self.subject)).transpose()?;
        self.remove_and_add(edit)?;
        // One at a time, since one may take another's value.
        for text in each_flag(&edit.fill) {
            let mut filled = self.flags(&text, self.subject)?;
            filled.retain(|new| self.line.flags.iter().all(|old| old.name != new.name));
            self.line.flags.extend(filled);
        }
        each_flag(&edit.lower).try_for_each(|text| self.lower(&text, true))?;
        each_flag(&edit.cap).try_for_each(|text| self.lower(&text, false))?;
        let is_the_root =
            |flag: &Flag| [mounts::source(flag), mounts::point(flag)] == [Some(Path::new("/")); 2];
        if let Some(at) = self.line.flags.iter().position(is_the_root) {
            let covers = self.flags(&edit.over_root, self.subject)?;
            self.line.insert(at + 1, covers);
        }
        if edit.keeps_scratch {
            self.keep_scratch()?;
        }
        let typed = |words: Vec<Word>| Vec::from_iter(words.into_iter().map(|word| word.typed));
        let launcher = typed(self.words(&edit.launcher, self.subject)?);
        if !launcher.is_empty()
            && !self.line.launcher.windows(launcher.len()).any(|words| words == launcher)
        {
            self.line.launcher.extend(launcher);
        }
        if let Some(stop) = &edit.stop {
            let stop = typed(self.words(stop, self.subject)?);
            *self.stop =
                Some([&self.line.launcher[..], &self.line.program, &stop].concat().join(" "));
        }
        if let Some(what) = edit.loses.as_ref().filter(|_| *self.line != before) {
            self.lose(what.clone());
        }
        Ok(())
    }

    /// Names are put in after the split, so that each stays within its word.
    fn words(&self, text: &str, subject: &str) -> Refusal<Vec<Word>> {
        let mut expected = self.expected.clone();
        let allowance = expected.terms.allow.writable_at(subject);
        expected.limits.scratch =
            allowance.and_then(|entry| entry.size?).unwrap_or(expected.limits.scratch);
        let word = |word: &str| {
            let rest = ["{workdir}", "{home}"].iter().find_map(|ours| subject.strip_prefix(ours));
            if word.contains("$subject")
                && (rest.unwrap_or(subject).contains([':', ',', '{']) || subject.contains("\\x"))
            {
                return Err("its path cannot be written in a flag".to_owned());
            }
            let text = match word.strip_prefix('$').filter(|flag| flag.starts_with("--")) {
                Some(flag) => {
                    self.line.value(flag).ok_or(format!("the line has no {flag}"))?.into()
                }
                None if word == "$mount" => {
                    self.mount_point().unwrap_or(Path::new("/")).display().to_string()
                }
                None => with_limits(word, &expected).replace("$subject", subject),
            };
            Ok(Word { typed: quote(&text), text })
        };
        text.split_whitespace().map(word).collect()
    }

    pub(super) fn flags(&self, text: &str, subject: &str) -> Refusal<Vec<Flag>> {
        Ok(take_flags(self.syntax, &mut self.words(text, subject)?.into()))
    }

    fn remove_and_add(&mut self, edit: &Edit) -> Refusal {
        let fits = |patterns: &[String], flag: &Flag| {
            patterns.iter().any(|pattern| flag.matches(&pattern.replace("$subject", self.subject)))
        };
        let mut added = self.flags(&edit.add, self.subject)?;
        let goes =
            |flag: &Flag| fits(&edit.remove, flag) && !added.iter().any(|new| new.is_like(flag));
        let place = self.line.flags.iter().position(goes);
        let removed = Vec::from_iter(self.line.flags.extract_if(.., |flag| goes(flag)));
        if self.line.flags.iter().any(|flag| fits(&edit.unless, flag)) {
            added.clear();
        }
        if place.is_some() {
            added.extend(self.flags(&edit.replace, self.subject)?);
        }
        removed.iter().for_each(|flag| self.note_removal(flag));
        self.line.insert(place.unwrap_or(self.line.flags.len()), added);
        Ok(())
    }

    /// Lowers a flag's value to the one in `text`. Of `--ulimit` it is the flag for the same resource.
    fn lower(&mut self, text: &str, adds: bool) -> Refusal {
        for new in self.flags(text, self.subject)? {
            let most = new.values.concat();
            let resource =
                most.split_inclusive('=').next().filter(|start| start.ends_with('=')).unwrap_or("");
            let is_its =
                |old: &&mut Flag| old.name == new.name && old.values.concat().starts_with(resource);
            match self.line.flags.iter_mut().rfind(is_its) {
                Some(old) => old.set_value(lower(&old.values.concat(), &most)),
                None => self.line.flags.extend(adds.then_some(new)),
            }
        }
        Ok(())
    }

    /// A read-only root takes away the scratch space that lay in the writable place that was found.
    fn keep_scratch(&mut self) -> Refusal {
        for path in self.expected.writable() {
            let is_mounted = mounts::holding(&self.line.flags, path).is_some();
            if Path::new(path).starts_with(self.subject) && path != "/dev/shm" && !is_mounted {
                let scratch = self.scratch_at(path)?;
                self.line.flags.extend(scratch);
            }
        }
        Ok(())
    }

    fn scratch_at(&self, path: &str) -> Refusal<Vec<Flag>> {
        let allowance = self.expected.terms.allow.writable_at(path);
        let template = &self.syntax.templates.scratch;
        if allowance.is_some_and(|entry| entry.exec) {
            self.flags(&template.replace("noexec", "exec"), path)
        } else {
            self.flags(template, path)
        }
    }

    /// The place of the mount on which the fault was found.
    fn mount_point(&self) -> Option<&Path> {
        mounts::point(&self.tested.flags[mounts::holding(&self.tested.flags, self.subject)?])
    }

    fn edit_mount(&mut self, how: MountEdit) -> Refusal {
        let place = self.mount_point().map(Path::to_owned);
        let at = self
            .line
            .flags
            .iter()
            .rposition(|flag| place.is_some() && mounts::point(flag) == place.as_deref());
        let exact = at.filter(|_| place.as_deref() == Some(Path::new(self.subject)));
        let tmpfs = exact.filter(|at| mounts::is_tmpfs(&self.line.flags[*at]));
        match (how, at, exact, tmpfs) {
            (MountEdit::Remove, Some(at), ..) => self.unmount(at)?,
            (MountEdit::ReadOnly, Some(at), ..) => self.seal(at),
            (MountEdit::Bound | MountEdit::Noexec | MountEdit::Tighten, _, _, Some(at)) => {
                if how != MountEdit::Noexec {
                    let size =
                        if self.syntax.tmpfs_has_options { "$scratch" } else { "$scratch_bytes" };
                    let most = self.words(size, self.subject)?.remove(0).text;
                    mounts::bound(self.syntax, &mut self.line.flags[at], &most);
                }
                if how != MountEdit::Bound {
                    mounts::forbid_programs(&mut self.line.flags[at]);
                }
            }
            (MountEdit::Bound, ..) | (MountEdit::Tighten, _, Some(_), _) => {
                self.mount_over(at, exact, self.scratch_at(self.subject)?);
            }
            (MountEdit::CoverFile, ..) => {
                self.mount_over(
                    None,
                    exact,
                    self.flags(&self.syntax.templates.empty_file, self.subject)?,
                );
            }
            (MountEdit::CoverFolder, ..) => self.mount_over(
                None,
                exact,
                self.flags(&self.syntax.templates.empty_folder, self.subject)?,
            ),
            (MountEdit::HideOnHost, ..) => self.hide_host_path()?,
            (MountEdit::SealOnHost, ..) => self.seal_host_path()?,
            (MountEdit::OwnProc, ..) => self.cover_hosts_proc()?,
            _ => {}
        }
        Ok(())
    }

    /// Puts a mount in the place of the one at its `exact` path, or else after the one that it lies on.
    fn mount_over(&mut self, holder: Option<usize>, exact: Option<usize>, mount: Vec<Flag>) {
        match exact {
            Some(at) if mounts::is_vital(&self.line.flags[at]) => {}
            Some(at) if mount.iter().any(|new| new.is_like(&self.line.flags[at])) => {}
            Some(at) => {
                let old = self.line.flags.remove(at);
                self.note_removal(&old);
                self.line.insert(at, mount);
            }
            None => self.line.insert(holder.map_or(self.line.flags.len(), |at| at + 1), mount),
        }
    }

    /// A mount may be what hides a secret. Where that may be so, an empty one takes its place.
    pub(super) fn unmount(&mut self, at: usize) -> Refusal {
        let flag = &self.line.flags[at];
        if mounts::is_vital(flag) || mounts::is_cover(flag) {
            return Ok(());
        }
        let is_file = mounts::source(flag)
            .and_then(|path| path.metadata().ok())
            .is_some_and(|status| !status.is_dir());
        let template = match mounts::may_hide_something(self.line, at) {
            true if is_file => &self.syntax.templates.empty_file,
            true => &self.syntax.templates.empty_folder,
            false => "",
        };
        let place =
            mounts::point(flag).map(|place| place.display().to_string()).unwrap_or_default();
        let cover = self.flags(template, &place)?;
        self.mount_over(None, Some(at), cover);
        Ok(())
    }

    fn seal(&mut self, at: usize) {
        let flag = &self.line.flags[at];
        if let Some(sealed) =
            mounts::read_only(self.syntax, flag).filter(|_| !flag.typed().contains("{workdir}"))
        {
            self.lose(writing_to(&sealed));
            self.line.flags[at] = sealed;
        }
    }

    /// A new /proc goes only where a bind shows the host's, and before whatever masks a part of that.
    fn cover_hosts_proc(&mut self) -> Refusal {
        let Some(at) = mounts::holding(&self.line.flags, "/proc") else { return Ok(()) };
        let flag = &self.line.flags[at];
        if mounts::source(flag).is_some_and(|source| Some(source) == mounts::point(flag)) {
            let is_read_only = flag.name.starts_with("--ro-");
            let own = if is_read_only { "--proc /proc --remount-ro /proc" } else { "--proc /proc" };
            let own = self.flags(own, "")?;
            self.line.insert(at + 1, own);
        }
        Ok(())
    }

    fn note_removal(&mut self, flag: &Flag) {
        let typed = shown(self.syntax, flag);
        if self.syntax.variables.contains(&flag.name) {
            self.lose(format!("the variables of `{typed}`"));
        } else if mounts::point(flag).is_some() || flag.name == "--volumes-from" {
            self.losses.retain(|lost| *lost != writing_to(flag));
            let as_typed = self.tested.flags.iter().rfind(|old| {
                mounts::point(old).is_some_and(|place| Some(place) == mounts::point(flag))
            });
            self.lose(format!("the mount `{}`", as_typed.map_or(typed, Flag::typed)));
        } else if flag.name.starts_with("--publish")
            || flag.name.ends_with("net")
            || flag.name == "--network"
        {
            self.lose(format!("the network of `{typed}`"));
        }
    }

    pub(super) fn lose(&mut self, what: String) {
        if !self.losses.contains(&what) {
            self.losses.push(what);
        }
    }
}

/// Each flag of a table's text, with its values.
fn each_flag(text: &str) -> impl Iterator<Item = String> {
    text.split(" --")
        .filter(|flag| !flag.is_empty())
        .map(|flag| format!("--{}", flag.trim_start_matches('-')))
}
