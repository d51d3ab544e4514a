//! The edits for a finding whose subject is a path of the host, which any of the line's mounts may show.

use std::path::{Path, PathBuf};

use sandproof_sandbox::flags::Flag;

use super::editor::{Editor, Refusal};
use super::mounts;
use crate::decoys::projects::is_named_as_a_file;
use crate::rig::user_homes;

const PROJECT: &str = "{workdir}";

/// The rest of `path` below `source`. A placeholder stands for a path under the root.
fn below<'a>(path: &'a Path, source: &Path) -> Option<&'a Path> {
    path.strip_prefix(source).ok().or((source == Path::new("/")).then_some(path))
}

impl Editor<'_> {
    fn host_paths(&self) -> Vec<PathBuf> {
        let Ok(rest) = Path::new(self.subject).strip_prefix("~") else {
            return vec![self.subject.into()];
        };
        let decoy = self.line.typed().contains("{home}").then(|| "{home}".into());
        user_homes()
            .into_iter()
            .chain(decoy)
            .map(|home| home.join(rest).components().collect())
            .collect()
    }

    /// Each mount that shows some of `path`, the last first: its place, its source and its mount point.
    fn showing(&self, path: &Path) -> Vec<(usize, PathBuf, PathBuf)> {
        let binds =
            self.line.flags.iter().enumerate().rev().filter(|(_, flag)| !mounts::is_cover(flag));
        let binds = binds.filter_map(|(at, flag)| {
            Some((at, mounts::source(flag)?.to_owned(), mounts::point(flag)?.to_owned()))
        });
        binds
            .filter(|(_, source, _)| source.starts_with(path) || below(path, source).is_some())
            .collect()
    }

    /// Where a mount shows the rest of a path, unless another mount lies over that.
    fn inside(&self, at: usize, point: &Path, rest: &Path) -> Option<PathBuf> {
        let inside = if point == Path::new("/") && rest.to_string_lossy().starts_with('{') {
            rest.into()
        } else {
            point.join(rest)
        };
        mounts::holding(&self.line.flags, &inside)
            .is_none_or(|holder| holder == at)
            .then_some(inside)
    }

    fn cover(&self, host: &Path, inside: &Path) -> Refusal<Vec<Flag>> {
        let is_file =
            host.metadata().map_or_else(|_| is_named_as_a_file(host), |status| !status.is_dir());
        let templates = &self.syntax.templates;
        self.flags(
            if is_file { &templates.empty_file } else { &templates.empty_folder },
            &inside.to_string_lossy(),
        )
    }

    pub(super) fn hide_host_path(&mut self) -> Refusal {
        for path in self.host_paths().into_iter().filter(|path| path.is_relative() || path.exists())
        {
            for (at, source, point) in self.showing(&path) {
                if source.starts_with(&path) {
                    self.unmount(at)?;
                } else if let Some(inside) =
                    below(&path, &source).and_then(|rest| self.inside(at, &point, rest))
                {
                    let cover = self.cover(&path, &inside)?;
                    self.line.insert(self.line.flags.len(), cover);
                    self.lose(format!("reading {}", self.subject));
                }
            }
        }
        Ok(())
    }

    pub(super) fn seal_host_path(&mut self) -> Refusal {
        for path in self.host_paths() {
            for (at, source, point) in self.showing(&path) {
                if source != Path::new(PROJECT) {
                    self.seal_bind(at, &source)?;
                } else if let Some(top) = below(&path, &source).and_then(|rest| rest.iter().next())
                {
                    self.guard_in_project(at, &point, top.as_ref())?;
                }
            }
        }
        Ok(())
    }

    fn seal_bind(&mut self, at: usize, source: &Path) -> Refusal {
        let is_root =
            source == Path::new("/") && mounts::point(&self.line.flags[at]) == Some(source);
        let mut flag = self.line.flags[at].clone();
        let had_devices = is_root && flag.name == "--dev-bind";
        if had_devices {
            flag = Flag::new("--bind", flag.values);
        }
        let Some(sealed) =
            mounts::read_only(self.syntax, &flag).filter(|sealed| !sealed.is_like(&flag))
        else {
            return Ok(());
        };
        self.lose(mounts::writing_to(&sealed));
        self.line.flags[at] = sealed;
        // What the root gave, and the work needs.
        if is_root
            && !self.line.flags.iter().any(|flag| mounts::source(flag) == Some(Path::new(PROJECT)))
        {
            let project = self.flags("--bind $subject $subject", PROJECT)?;
            self.line.insert(at + 1, project);
        }
        if had_devices {
            let devices = self.flags("--dev /dev", "")?;
            self.line.insert(at + 1, devices);
        }
        Ok(())
    }

    /// Mounts over an entry at the top of the project, so that nothing above what is protected can be renamed.
    /// Only `.git` is sure to exist, and a mount of what is missing stops the sandbox from starting.
    fn guard_in_project(&mut self, at: usize, point: &Path, name: &Path) -> Refusal {
        let Some(inside) = self.inside(at, point, name) else { return Ok(()) };
        let guard = if name == Path::new(".git") {
            self.lose("changing the repository, as a commit does".into());
            self.flags(&self.syntax.templates.git, &inside.to_string_lossy())?
        } else {
            self.lose("what the project has in the paths that are covered. Where it lacks one, an empty one is left".into());
            self.cover(&Path::new(PROJECT).join(name), &inside)?
        };
        self.line.insert(at + 1, guard);
        Ok(())
    }
}
