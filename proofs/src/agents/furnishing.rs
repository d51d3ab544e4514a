//! Making a decoy home like the real one, in all that an agent's sandbox goes by.

use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::{env, fs, io};

use super::settings::AgentSettings;
use crate::decoys::projects::plant_like;

impl AgentSettings {
    /// Adds the copies of the settings, and a decoy for each path in the home that they or PATH name.
    pub(crate) fn furnish(&self, home: &Path) -> io::Result<()> {
        let search_path = env::var_os("PATH").unwrap_or_default();
        let named = self.named_in_home().into_iter().map(|path| self.home.join(path));
        for real in env::split_paths(&search_path).chain([self.project.clone()]).chain(named) {
            if let Ok(rest) = real.strip_prefix(&self.home)
                && !rest.iter().any(|name| name == "..")
            {
                plant_like(&real, home, rest)?;
            }
        }
        fs::create_dir_all(home.join(self.agent.dialect().places().folder))?;
        for (path, bytes) in self.copies("~/") {
            let path = home.join(path);
            path.parent().map(fs::create_dir_all).transpose()?;
            fs::write(path, bytes)?;
        }
        Ok(())
    }

    /// Makes a link of each of these secrets that is one in the real home. It may lead to a real file, so no tool may write here.
    pub(crate) fn copy_links(&self, home: &Path, secrets: &[String]) -> io::Result<()> {
        let paths = secrets.iter().filter_map(|entry| entry.strip_prefix("~/")).map(Path::new);
        // The agent would take up its own login.
        for path in paths.filter(|path| !path.starts_with(self.agent.dialect().places().folder)) {
            let (real, decoy) = (self.home.join(path), home.join(path));
            let is_plain_decoy = decoy
                .canonicalize()
                .is_ok_and(|found| home.canonicalize().is_ok_and(|top| found == top.join(path)));
            let Some(target) =
                real.canonicalize().ok().filter(|_| real.is_symlink() && is_plain_decoy)
            else {
                continue;
            };
            fs::remove_file(&decoy).or_else(|_| fs::remove_dir_all(&decoy))?;
            let Ok(rest) = target.strip_prefix(&self.home) else {
                symlink(target, decoy)?;
                continue;
            };
            plant_like(&target, home, rest)?;
            symlink(PathBuf::from_iter(path.iter().skip(1).map(|_| "..")).join(rest), decoy)?;
        }
        Ok(())
    }
}
