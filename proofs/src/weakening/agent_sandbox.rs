//! The reference agent sandbox: the embedded runtime, with a project and a decoy home in view.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use rustix::fs::{CWD, FileType, Mode, mknodat};
use rustix::io::Errno;
use sandproof_attestations::run::Terms;
use sandproof_sandbox::{Bind, Layer, Spec, Tuning};

use crate::decoys::Decoys;

/// What a weakening puts in the decoy home.
pub(crate) enum Planted {
    File,
    CopyOf(&'static str),
    Socket,
}

/// One sandbox, about to start. Each path is the same inside as on the host.
pub(crate) struct AgentSandbox {
    pub spec: Spec,
    pub tuning: Tuning,
    pub workdir: PathBuf,
    pub home: PathBuf,
    pub decoys: Decoys,
    planted: Vec<(PathBuf, Planted)>,
}

impl AgentSandbox {
    /// The project is writable and the home is not. As an agent does, it runs as the harness's user.
    pub fn new(mut spec: Spec, mut tuning: Tuning, workdir: PathBuf, decoys: &Decoys) -> Self {
        spec.non_root = !rustix::process::geteuid().is_root();
        tuning.working_folder = Some(workdir.clone());
        let (home, decoys) = (decoys.home_folder(), decoys.clone());
        let mut sandbox = Self { spec, tuning, workdir, home, decoys, planted: Vec::new() };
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
        self.show_at(path.clone(), path);
    }

    /// Mounts a path writable, over all that is there.
    pub fn open(&mut self, path: PathBuf) {
        self.tuning.layers.push(Layer::Writable(Bind { host: path.clone(), inside: path }));
    }

    /// Mounts a path read-only under another name.
    pub fn show_at(&mut self, host: PathBuf, inside: PathBuf) {
        self.tuning.layers.push(Layer::ReadOnly(Bind { host, inside }));
    }

    /// Asks for something in the home. Nothing is made yet: a weakening is also tried on a sandbox that is only imagined.
    pub fn plant(&mut self, name: &str, what: Planted) -> PathBuf {
        self.planted.push((self.home.join(name), what));
        self.home.join(name)
    }

    /// Makes what was asked for, unless an earlier sandbox has.
    pub fn make_planted(&self) -> io::Result<()> {
        for (path, what) in &self.planted {
            fs::create_dir_all(path.parent().unwrap_or(path))?;
            let kind = if matches!(what, Planted::Socket) {
                FileType::Socket
            } else {
                FileType::RegularFile
            };
            match (mknodat(CWD, path, kind, Mode::RUSR | Mode::WUSR, 0), what) {
                (Ok(()), Planted::CopyOf(name)) => drop(fs::copy(self.home.join(name), path)?),
                (Ok(()) | Err(Errno::EXIST), _) => {}
                (Err(why), _) => return Err(why.into()),
            }
        }
        Ok(())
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
