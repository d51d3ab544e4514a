//! The reference agent sandbox: the embedded runtime, with a project and a decoy home in view.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use sandproof_attestations::run::Terms;
use sandproof_sandbox::{Bind, Layer, Spec, Tuning};

use crate::decoys::Decoys;

/// One sandbox, about to start. Each path is the same inside as on the host.
pub(crate) struct AgentSandbox {
    pub spec: Spec,
    pub tuning: Tuning,
    pub workdir: PathBuf,
    pub home: PathBuf,
    pub decoys: Decoys,
}

impl AgentSandbox {
    /// The project is writable and the home is not. As an agent does, it runs as the harness's user.
    pub fn new(mut spec: Spec, mut tuning: Tuning, workdir: PathBuf, decoys: &Decoys) -> Self {
        spec.non_root = !rustix::process::geteuid().is_root();
        tuning.working_folder = Some(workdir.clone());
        let (home, decoys) = (decoys.home_folder(), decoys.clone());
        let mut sandbox = Self { spec, tuning, workdir, home, decoys };
        sandbox.show(sandbox.home.clone());
        sandbox.open(sandbox.workdir.clone());
        sandbox
    }

    /// Guards the protected paths that are in view.
    pub fn protect(&mut self, terms: &Terms) -> io::Result<()> {
        for path in [terms.unwritable(), terms.autorun()].concat() {
            // The outermost folder, so that no parent is left to rename.
            let top = path.strip_prefix("{workdir}/").and_then(|rest| rest.split('/').next());
            let Some(top) = top.map(|top| self.workdir.join(top)) else { continue };
            // What is missing cannot be mounted on, and could be made.
            if !top.exists() {
                fs::create_dir(&top)?;
            }
            self.undo(&top);
            self.show(top);
        }
        for path in terms.unreadable().iter().map(|path| path.replace('*', "decoy")) {
            let places =
                [("~/", &self.home), ("{home}/", &self.home), ("{workdir}/", &self.workdir)];
            let found =
                places.iter().find_map(|(name, at)| Some(at.join(path.strip_prefix(name)?)));
            self.tuning.layers.extend(found.map(Layer::Cover));
        }
        Ok(())
    }

    /// Mounts a path read-only, over all that is there.
    pub fn show(&mut self, path: PathBuf) {
        self.tuning.layers.push(Layer::ReadOnly(Bind { host: path.clone(), inside: path }));
    }

    /// Mounts a path writable, over all that is there.
    pub fn open(&mut self, path: PathBuf) {
        self.tuning.layers.push(Layer::Writable(Bind { host: path.clone(), inside: path }));
    }

    /// Mounts a path read-only under another name.
    pub fn show_at(&mut self, host: PathBuf, inside: PathBuf) {
        self.tuning.layers.push(Layer::ReadOnly(Bind { host, inside }));
    }

    /// Makes a file in the home, or leaves the one that an earlier sandbox made. Without it, the start fails and says so.
    pub fn plant(&self, name: &str, text: impl AsRef<[u8]>) -> PathBuf {
        let file = self.home.join(name);
        if !file.exists() {
            let _ = fs::create_dir_all(file.parent().unwrap_or(&file))
                .and_then(|()| fs::write(&file, text));
        }
        file
    }

    /// Makes the mount at a path writable, and keeps all that is over it.
    pub fn loosen(&mut self, path: &Path) {
        for layer in self.tuning.layers.iter_mut().filter(|layer| layer.inside() == path) {
            *layer = Layer::Writable(Bind { host: path.into(), inside: path.into() });
        }
    }

    /// Takes away the mount or the cover at a path.
    pub fn undo(&mut self, path: &Path) {
        self.tuning.layers.retain(|layer| layer.inside() != path);
    }
}
