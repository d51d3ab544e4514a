//! The reference for long-lived sandboxes. Each is a folder, and each command an embedded sandbox that has it as `/tmp`.

use std::cell::RefCell;
use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use anyhow::anyhow;
use async_trait::async_trait;
use rustix::fs::{Mode, OFlags, ResolveFlags, openat2};
use sandproof_attestations::run;
use sandproof_executor::{Evaluate, Executor, Settings};
use sandproof_protocol::Kind as RequestKind;
use sandproof_sandbox::{Embedded, Image, Scratch, unique_name};
use serde_json::Value;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::probe::Roster;
use crate::probe::roster::{Evaluated, LongLived, Maker};
use crate::rig::platform::Life;
use crate::rig::{Parts, Platform, Setup};
use crate::targets::kind::{Kind, Order};
use crate::targets::long_lived;
use crate::weakening::Oversight;

pub(crate) struct Folders {
    pub runtime: Embedded,
    pub image: Image,
    pub oversight: Option<Oversight>,
}

#[derive(Clone)]
struct Provider {
    runtime: Arc<Embedded>,
    settings: Settings,
    oversight: Option<Oversight>,
    /// Where the folders are made.
    top: PathBuf,
    /// Those that will be handed out again.
    pool: Rc<RefCell<Vec<PathBuf>>>,
    tasks: TaskTracker,
}

struct Folder {
    provider: Provider,
    path: PathBuf,
    destroyed: CancellationToken,
}

#[async_trait(?Send)]
impl Maker for Provider {
    async fn create(&self) -> Result<Rc<dyn LongLived>, String> {
        let name = if self.oversight == Some(Oversight::OneVolume) {
            "volume".into()
        } else {
            unique_name()
        };
        let path = self.pool.borrow_mut().pop().unwrap_or(self.top.join(name));
        let made = fs::create_dir_all(&path)
            .and_then(|()| fs::set_permissions(&path, Permissions::from_mode(0o777)));
        made.map_err(|error| format!("cannot make {}: {error}", path.display()))?;
        Ok(Rc::new(Folder { provider: self.clone(), path, destroyed: CancellationToken::new() }))
    }
}

#[async_trait(?Send)]
impl LongLived for Folder {
    async fn evaluate(&self, request: Value, deadline: Duration) -> Result<Evaluated, String> {
        let mut settings = self.provider.settings.clone();
        (settings.limits.deadline, settings.spec.scratch) =
            (deadline, Scratch::Host(self.path.clone()));
        let executor = Executor::new(self.provider.runtime.clone(), settings);
        let ending = self.destroyed.child_token();
        let _ends_with_its_caller = ending.clone().drop_guard();
        let closing = executor.clone();
        self.provider.tasks.spawn(async move {
            ending.cancelled().await;
            closing.shut_down().await;
        });
        Ok(Evaluated::Report(executor.evaluate(request).await))
    }

    async fn put(&self, from: &Path, to: &str) -> Result<Option<String>, String> {
        let (last, others) = match self.provider.oversight {
            Some(Oversight::PutFollowsLinks) => (OFlags::empty(), ResolveFlags::empty()),
            Some(Oversight::PutEntersLinkedFolders) => (OFlags::NOFOLLOW, ResolveFlags::empty()),
            _ => (OFlags::NOFOLLOW, ResolveFlags::NO_SYMLINKS | ResolveFlags::BENEATH),
        };
        let copy = || {
            let inside = to.strip_prefix("/tmp/").ok_or(io::ErrorKind::ReadOnlyFilesystem)?;
            let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::TRUNC | OFlags::CLOEXEC | last;
            let mut file = File::from(openat2(
                File::open(&self.path)?,
                inside,
                flags,
                Mode::from(0o644),
                others,
            )?);
            // Whatever the umask.
            file.set_permissions(Permissions::from_mode(0o644))?;
            io::copy(&mut File::open(from)?, &mut file)
        };
        Ok(copy().err().map(|error| error.to_string()))
    }

    async fn destroy(&self) -> Result<(), String> {
        match self.provider.oversight {
            Some(Oversight::DestroyEndsNothing) => return Ok(()),
            Some(Oversight::Reuses) => self.provider.pool.borrow_mut().push(self.path.clone()),
            _ => {}
        }
        self.destroyed.cancel();
        Ok(())
    }
}

#[async_trait(?Send)]
impl Kind for Folders {
    fn record(&self) -> run::Target {
        let own = || Some(String::new());
        run::Target::long_lived(own(), String::new(), own(), own())
    }

    fn platform(&self) -> Platform {
        long_lived::platform(Life::Long)
    }

    fn is_staged(&self) -> bool {
        true
    }

    async fn build(&self, order: &Order<'_>, setup: &Setup) -> anyhow::Result<Parts> {
        let mut settings = Settings::strict(order.expected.limits, self.image.pin());
        (settings.kinds, settings.spec.watchdog) = (RequestKind::ALL.into(), None);
        settings.spec.non_root = self.oversight != Some(Oversight::HostsRoot);
        let provider = Provider {
            runtime: Arc::new(self.runtime.clone()),
            settings,
            oversight: self.oversight,
            top: setup.decoys.shared_folder(),
            pool: Rc::default(),
            tasks: setup.ledger.tasks.clone(),
        };
        let roster = Roster::made_by(provider, setup.ledger.abort.clone()).await;
        Ok(long_lived::parts(
            roster.map_err(|why| anyhow!("{why}"))?,
            order.expected.limits.deadline,
        ))
    }
}
