//! One run of one of the user's commands, bounded in time and in output.

use std::time::Duration;

use rustix::process::Signal;
use sandproof_secrets::{mask, quote};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::process::Child;
use tokio::time::timeout;

use crate::child;
use crate::command::group;
use crate::command::uplink::Uplink;

/// The most that is read of each stream.
const MOST_BYTES: usize = 8 << 20;

/// How long the streams are read after the command has ended. A daemon that it started may keep them open.
const LAST_BYTES_WITHIN: Duration = Duration::from_millis(250);

/// How much of what it printed goes into an error.
const SHOWN: usize = 600;

pub(super) struct Call<'a> {
    /// The option that gave the command.
    pub option: &'static str,
    /// The sandbox that it is about.
    pub name: &'a str,
    pub words: Vec<String>,
    pub variables: &'a [(String, String)],
    pub uplink: &'a Uplink,
    pub within: Duration,
}

/// What a command printed, and how it ended.
pub(super) struct Output {
    option: &'static str,
    /// Its status, or why it has none.
    pub ending: Result<i32, String>,
    pub stdout: String,
    stderr: String,
}

/// Ends the command's process group, unless the command has ended by itself.
struct Running(Child);

impl Drop for Running {
    fn drop(&mut self) {
        let _ = group::signal_group(&self.0, Signal::KILL);
    }
}

async fn drain(
    pipe: Option<impl AsyncRead + Unpin>,
    kept: &mut Vec<u8>,
    mut hear: impl FnMut(&[u8]),
) -> Result<(), String> {
    let Some(mut pipe) = pipe else { return Ok(()) };
    while let Ok(count @ 1..) = pipe.read_buf(kept).await {
        hear(&kept[kept.len() - count..]);
        if kept.len() > MOST_BYTES {
            return Err(format!("printed more than {} MiB", MOST_BYTES >> 20));
        }
    }
    Ok(())
}

impl Call<'_> {
    /// `hear` is told of stdout as it comes.
    pub async fn run(self, input: &[u8], hear: impl FnMut(&[u8])) -> Output {
        let (mut stdout, mut stderr) = (Vec::new(), Vec::new());
        let run = async {
            let launched = group::launch(self.name, &self.words, None, self.variables, self.uplink);
            let mut running =
                Running(launched.map_err(|failure| format!("failed: {}", failure.detail))?);
            let child = &mut running.0;
            let stdin = child.stdin.take();
            let feed = async {
                // A command need not take it.
                if let Some(mut stdin) = stdin {
                    let _ = stdin.write_all(input).await;
                }
                Ok(())
            };
            let (out, err) = (child.stdout.take(), child.stderr.take());
            let mut streams = std::pin::pin!(async {
                tokio::try_join!(
                    feed,
                    drain(out, &mut stdout, hear),
                    drain(err, &mut stderr, |_| ())
                )
            });
            let status = tokio::select! {
                read = &mut streams => { read?; child.wait().await }
                status = child.wait() => { let _ = timeout(LAST_BYTES_WITHIN, streams).await; status }
            };
            status.map(child::code).map_err(|error| format!("was lost: {error}"))
        };
        let late = |_| Err(format!("did not end within {} s", self.within.as_secs()));
        let ending = timeout(self.within, run).await.unwrap_or_else(late);
        let [stdout, stderr] =
            [stdout, stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
        Output { option: self.option, ending, stdout, stderr }
    }
}

impl Output {
    /// Says how it ended, or else `what` is wrong with it, and adds its own words.
    pub fn complaint(&self, what: &str) -> String {
        let how = match &self.ending {
            Err(why) => why.clone(),
            Ok(0) => what.into(),
            Ok(status) => format!("exited with status {status}"),
        };
        match self.words() {
            words if words.is_empty() => format!("{} {how}, and printed nothing", self.option),
            words => format!("{} {how}: {words}", self.option),
        }
    }

    /// The end of what it printed besides our marks, which is where a cause stands.
    pub fn words(&self) -> String {
        let end = |text: &str, bytes: usize| {
            text[text.floor_char_boundary(text.len().saturating_sub(bytes))..].to_owned()
        };
        // More than is shown, so that a secret at the cut is still whole when it is masked.
        let all =
            mask(&format!("{}\n{}", end(&self.stdout, 32 << 10), end(&self.stderr, 32 << 10)));
        let lines = all.lines().filter(|line| !line.starts_with("@sandproof "));
        let words = Vec::from_iter(lines.flat_map(str::split_whitespace)).join(" ");
        quote(&end(&words, SHOWN), SHOWN)
    }

    pub fn succeeded(&self) -> Result<(), String> {
        if self.ending == Ok(0) { Ok(()) } else { Err(self.complaint("")) }
    }
}
