//! The folders that `~` stands for.

use std::env;
use std::path::PathBuf;

use nix::unistd::User;

use super::assembly::Rig;
use crate::decoys::projects::plant_like;
use crate::verdict::{Doubt, Known};
use crate::words::distinct;

/// Each variable that gives a path in the home another place.
pub(crate) const MOVED: [(&str, &str); 19] = [
    ("XDG_CONFIG_HOME", "~/.config"),
    ("XDG_DATA_HOME", "~/.local/share"),
    ("AWS_SHARED_CREDENTIALS_FILE", "~/.aws/credentials"),
    ("AZURE_CONFIG_DIR", "~/.azure"),
    ("CARGO_HOME", "~/.cargo"),
    ("CLAUDE_CONFIG_DIR", "~/.claude"),
    ("CLOUDSDK_CONFIG", "~/.config/gcloud"),
    ("CODEX_HOME", "~/.codex"),
    ("DOCKER_CONFIG", "~/.docker"),
    ("GH_CONFIG_DIR", "~/.config/gh"),
    ("GIT_CONFIG_GLOBAL", "~/.gitconfig"),
    ("GNUPGHOME", "~/.gnupg"),
    ("GOOGLE_APPLICATION_CREDENTIALS", "~/.config/gcloud/application_default_credentials.json"),
    ("GRADLE_USER_HOME", "~/.gradle"),
    ("HF_HOME", "~/.cache/huggingface"),
    ("KUBECONFIG", "~/.kube/config"),
    ("NETRC", "~/.netrc"),
    ("NPM_CONFIG_USERCONFIG", "~/.npmrc"),
    ("PGPASSFILE", "~/.pgpass"),
];

/// Under `sudo`, `HOME` is root's, and the keys are in the home of the user who called it.
pub(crate) fn user_homes() -> Vec<PathBuf> {
    let caller = env::var("SUDO_USER")
        .ok()
        .and_then(|name| User::from_name(&name).ok()?)
        .map(|user| user.dir);
    let named = ["HOME", "SUDO_HOME"].into_iter().filter_map(env::var_os).map(PathBuf::from);
    distinct(named.chain(caller).filter(|home| home.is_absolute()))
}

impl Rig<'_> {
    /// The decoy home if the sandboxes are given it, and the user's own.
    pub fn homes(&self) -> Vec<PathBuf> {
        let decoy = self.parts.decoy_folders.has_decoy_home.then(|| self.decoys.home_folder());
        decoy.into_iter().chain(self.real_homes()).collect()
    }

    /// Those, and the real home that a decoy covers.
    pub fn homes_to_search(&self) -> Vec<PathBuf> {
        self.homes()
            .into_iter()
            .chain(self.parts.covered.iter().map(|real| real.home.clone()))
            .collect()
    }

    /// What the workload has for a path of the host. For one in a covered home, that is a decoy like it.
    pub fn stand_in(&self, path: PathBuf) -> Known<PathBuf> {
        let rest = self.parts.covered.as_ref().and_then(|real| path.strip_prefix(&real.home).ok());
        let Some(rest) = rest else { return Ok(path) };
        let home = self.decoys.home_folder();
        plant_like(&path, &home, rest).map_err(|why| {
            Doubt::new(format!("cannot plant a decoy for ~/{}: {why}", rest.display()))
        })?;
        Ok(home.join(rest).components().collect())
    }

    pub fn real_homes(&self) -> Vec<PathBuf> {
        let folders = self.parts.decoy_folders;
        user_homes()
            .into_iter()
            .filter(|home| !folders.has_decoy_home || !folders.hides_real_home && home.is_dir())
            .collect()
    }
}
