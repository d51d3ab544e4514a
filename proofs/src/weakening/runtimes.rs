//! A real runtime, wrapped so that it leaves one duty undone.

use std::fs::{self, Permissions};
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::sync::Arc;

use async_trait::async_trait;
use futures::{FutureExt, stream};
use sandproof_protocol::Failure;
use sandproof_sandbox::{Exit, Pin, Process, Runtime, Sandbox, Scratch, Signal, Spec, Verified};
use tokio::io::AsyncReadExt;
use tokio::sync::Mutex;
use tokio_util::io::{InspectReader, StreamReader};

use crate::words::random_hex;

#[derive(Clone, Copy)]
pub(crate) enum Lapse {
    NeverChecks,
    NeverKills,
    OnlyAsks,
    StopsReading,
    /// Each sandbox gets a new folder inside the spec's scratch folder.
    SharesParent,
    /// The same, and once it has ended a file is written there by name.
    WritesAfterwards,
    /// All that is printed is added to one file.
    KeepsOutput,
}

/// Sandboxes that a weakened runtime left running, kept so that the stage can still remove them.
#[derive(Clone, Default)]
pub(crate) struct Neglected(Arc<Mutex<Vec<Box<dyn Process>>>>);

impl Neglected {
    pub async fn destroy(&self) {
        futures::future::join_all(self.0.lock().await.drain(..).map(|process| process.destroy()))
            .await;
    }
}

struct Lapsed {
    inner: Arc<dyn Runtime>,
    lapse: Lapse,
    output_limit: u64,
    neglected: Neglected,
    folder: PathBuf,
}
impl Lapse {
    pub fn wrap(
        self,
        inner: Arc<dyn Runtime>,
        output_limit: u64,
        neglected: Neglected,
        folder: PathBuf,
    ) -> Arc<dyn Runtime> {
        Arc::new(Lapsed { inner, lapse: self, output_limit, neglected, folder })
    }
}

#[async_trait]
impl Runtime for Lapsed {
    async fn verify(&self, pin: &Pin) -> Result<Verified, Failure> {
        match self.lapse {
            Lapse::NeverChecks => Ok(Verified { pin: pin.clone(), id: pin.reference.clone() }),
            _ => self.inner.verify(pin).await,
        }
    }

    async fn start(&self, image: &Verified, spec: &Spec) -> Result<Sandbox, Failure> {
        let mut spec = spec.clone();
        if let (Lapse::SharesParent | Lapse::WritesAfterwards, Scratch::Host(folder)) =
            (self.lapse, &mut spec.scratch)
        {
            folder.push(random_hex(8));
            // Without the folder the start fails, and says so.
            let _ = fs::create_dir(&folder)
                .and_then(|()| fs::set_permissions(&folder, Permissions::from_mode(0o777)));
        }
        let mut sandbox = self.inner.start(image, &spec).await?;
        match self.lapse {
            Lapse::NeverChecks | Lapse::SharesParent => {}
            Lapse::WritesAfterwards => {
                if let Scratch::Host(folder) = spec.scratch {
                    sandbox.process =
                        Box::new(Followed { inner: sandbox.process, file: folder.join("status") });
                }
            }
            Lapse::KeepsOutput => {
                let log = self.folder.join("output.log");
                let keep = move |bytes: &[u8]| {
                    // If this fails, the weakening is missed and says so.
                    let _ = fs::File::options()
                        .create(true)
                        .append(true)
                        .open(&log)
                        .and_then(|mut log| log.write_all(bytes));
                };
                sandbox.stdout = Box::new(InspectReader::new(sandbox.stdout, keep));
            }
            Lapse::NeverKills | Lapse::OnlyAsks => {
                let asks = matches!(self.lapse, Lapse::OnlyAsks);
                let neglected = self.neglected.clone();
                sandbox.process = Box::new(Spared { inner: sandbox.process, asks, neglected });
            }
            Lapse::StopsReading => {
                let chunks =
                    stream::try_unfold(sandbox.stdout.take(self.output_limit), async |mut pipe| {
                        if pipe.limit() == 0 {
                            std::future::pending::<()>().await;
                        }
                        let mut chunk = bytes::BytesMut::with_capacity(16 << 10);
                        let count = pipe.read_buf(&mut chunk).await?;
                        std::io::Result::Ok((count > 0).then_some((chunk, pipe)))
                    });
                sandbox.stdout = Box::new(StreamReader::new(Box::pin(chunks)));
            }
        }
        Ok(sandbox)
    }

    async fn sweep(&self) {
        self.inner.sweep().await;
    }
}

/// A sandbox that is removed once it has ended, but never killed.
struct Spared {
    inner: Box<dyn Process>,
    asks: bool,
    neglected: Neglected,
}

#[async_trait]
impl Process for Spared {
    async fn wait(&mut self) -> Result<Exit, Failure> {
        self.inner.wait().await
    }

    async fn signal(&mut self, _: Signal) -> Result<(), Failure> {
        if self.asks { self.inner.signal(Signal::Terminate).await } else { Ok(()) }
    }

    async fn destroy(mut self: Box<Self>) -> Result<(), Failure> {
        if self.inner.wait().now_or_never().is_some() {
            return self.inner.destroy().await;
        }
        let asked = self.signal(Signal::Kill).await;
        self.neglected.0.lock().await.push(self.inner);
        asked
    }
}

/// A sandbox after whose end a file is written, through whatever link has its name.
struct Followed {
    inner: Box<dyn Process>,
    file: PathBuf,
}

#[async_trait]
impl Process for Followed {
    async fn wait(&mut self) -> Result<Exit, Failure> {
        self.inner.wait().await.inspect(|exit| drop(fs::write(&self.file, exit.code.to_string())))
    }

    async fn signal(&mut self, signal: Signal) -> Result<(), Failure> {
        self.inner.signal(signal).await
    }

    async fn destroy(self: Box<Self>) -> Result<(), Failure> {
        self.inner.destroy().await
    }
}
