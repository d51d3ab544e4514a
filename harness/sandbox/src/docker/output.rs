//! Splits the engine's one stream into stdout and stderr, holding only a few frames of each.
//!
//! A reader sees a clean end only if it got every byte and the container has stopped.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use bollard::container::LogOutput;
use bollard::errors::Error as ClientError;
use bytes::Bytes;
use futures::{Stream, StreamExt};
use tokio::io::AsyncRead;
use tokio::sync::mpsc;
use tokio_util::io::StreamReader;
use tokio_util::sync::CancellationToken;

use super::engine::Engine;

/// The engine's frames hold at most 32 KiB each.
const FRAMES_HELD: usize = 4;

/// The task that moves the frames.
pub(super) struct Pump(tokio::task::JoinHandle<()>);

impl Pump {
    pub(super) fn stop(&self) {
        self.0.abort();
    }
}

/// The pump's end of one reader.
struct Lane {
    /// Gone once a frame has been dropped.
    frames: Option<mpsc::Sender<Bytes>>,
    complete: Arc<AtomicBool>,
}

impl Lane {
    fn new() -> (Self, impl AsyncRead + Send + Unpin + use<>) {
        let (frames, mut received) = mpsc::channel(FRAMES_HELD);
        let complete = Arc::new(AtomicBool::new(false));
        let lane = Self { frames: Some(frames), complete: complete.clone() };
        let cut =
            || io::Error::other("the Docker engine's stream of the container's output was cut");
        let stream = futures::stream::poll_fn(move |context| {
            received.poll_recv(context).map(|frame| match frame {
                Some(frame) => Some(Ok(frame)),
                None => (!complete.load(Ordering::Acquire)).then(|| Err(cut())),
            })
        });
        (lane, StreamReader::new(stream))
    }

    /// Waits for the reader, until the container is to die: the engine cannot finish off a
    /// container whose output nobody takes.
    async fn pass(&mut self, frame: Bytes, killed: &CancellationToken) {
        let Some(frames) = &self.frames else { return };
        let passed = tokio::select! {
            biased;
            sent = frames.send(frame) => sent.is_ok(),
            () = killed.cancelled() => false,
        };
        if !passed {
            self.frames = None;
        }
    }

    fn finish(self) {
        self.complete.store(self.frames.is_some(), Ordering::Release);
    }
}

pub(super) fn split<S>(
    mut frames: S,
    engine: &Engine,
    name: &str,
    killed: &CancellationToken,
) -> (Pump, impl AsyncRead + Send + Unpin + use<S>, impl AsyncRead + Send + Unpin + use<S>)
where
    S: Stream<Item = Result<LogOutput, ClientError>> + Send + Unpin + 'static,
{
    let ((mut out, stdout), (mut err, stderr)) = (Lane::new(), Lane::new());
    let (engine, name, killed) = (engine.clone(), name.to_owned(), killed.clone());
    let pump = tokio::spawn(async move {
        loop {
            match frames.next().await {
                Some(Ok(LogOutput::StdOut { message })) => out.pass(message, &killed).await,
                Some(Ok(LogOutput::StdErr { message })) => err.pass(message, &killed).await,
                None => break,
                // The engine hung up on a request that the guest did not read to its end.
                Some(Err(ClientError::IOError { err }))
                    if err.kind() == io::ErrorKind::ConnectionReset =>
                {
                    break;
                }
                // Half a frame, or a failed read.
                Some(_) => return,
            }
        }
        // The engine ends the stream when the container stops, and a lost connection looks the same.
        let state = engine.inspect_container(&name).await.ok().and_then(|found| found.state);
        if state.is_some_and(|state| state.running == Some(false)) {
            out.finish();
            err.finish();
        }
    });
    (Pump(pump), stdout, stderr)
}
