//! A runtime that notes which of its sandboxes says which tag aloud, and which container each is.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use sandproof_protocol::{ASKS_FOR_CONTAINER, Failure};
use sandproof_sandbox::{Pin, Runtime, Sandbox, Spec, Verified};
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncWriteExt, BufReader};
use tokio::time::timeout;
use tokio_util::io::InspectReader;

use crate::decoys::Decoys;

/// How long a start waits to hear the container. A launcher may hold the question back until the request.
const ANSWER_WITHIN: Duration = Duration::from_millis(250);

/// Room for four names. What follows is a reply or a flood.
const MOST_HEARD: usize = 4 * (15 * 8 + 2);

pub(super) struct Listening {
    pub inner: Arc<dyn Runtime>,
    pub decoys: Decoys,
}

/// A tag, from a line with a space or a tab for each of its bits.
fn spelled(line: &[u8]) -> Option<String> {
    let bit = |byte: &u8| b" \t".iter().position(|it| it == byte);
    let letter = |bits: &[u8]| {
        let code = bits.iter().try_fold(0, |code, it| Some(code << 1 | bit(it)? as u8))?;
        code.is_ascii_alphanumeric().then_some(char::from(code))
    };
    line.chunks_exact(8).map(letter).collect::<Option<String>>().filter(|tag| !tag.is_empty())
}

/// A guest's stdout, which tells of each tag that is said on it.
pub(crate) fn listen(stdout: impl AsyncRead, tell: impl Fn(String)) -> impl AsyncRead {
    InspectReader::new(stdout, hearing(tell))
}

/// The same for a stdout that is given piece by piece.
pub(crate) fn hearing(tell: impl Fn(String)) -> impl FnMut(&[u8]) {
    let (mut line, mut room) = (Vec::new(), MOST_HEARD);
    move |bytes| {
        for &byte in bytes.iter().take(room) {
            room -= 1;
            if byte != b'\n' {
                line.push(byte);
            } else if let Some(tag) = spelled(&std::mem::take(&mut line)) {
                tell(tag);
            }
        }
    }
}

#[async_trait]
impl Runtime for Listening {
    async fn verify(&self, pin: &Pin) -> Result<Verified, Failure> {
        self.inner.verify(pin).await
    }

    async fn start(&self, image: &Verified, spec: &Spec) -> Result<Sandbox, Failure> {
        let mut sandbox = self.inner.start(image, spec).await?;
        let (name, decoys) = (sandbox.name.clone(), self.decoys.clone());
        let mut stdout =
            BufReader::new(listen(sandbox.stdout, move |tag| decoys.note_said(&tag, &name)));
        let ask = async {
            sandbox.stdin.write_all(ASKS_FOR_CONTAINER).await?;
            sandbox.stdin.flush().await?;
            stdout.fill_buf().await.map(drop)
        };
        // A sandbox that has failed shows that on its request.
        let _ = timeout(ANSWER_WITHIN, ask).await;
        sandbox.stdout = Box::new(stdout);
        Ok(sandbox)
    }

    async fn sweep(&self) {
        self.inner.sweep().await;
    }
}

#[test]
fn only_letters_and_digits_can_be_said() {
    let aloud = |text: &str| {
        let bits = String::from_iter(text.bytes().map(|byte| format!("{byte:08b}")));
        spelled(bits.replace('0', " ").replace('1', "\t").as_bytes())
    };
    assert_eq!([aloud("sp09af"), aloud("../x"), aloud("")], [Some("sp09af".into()), None, None]);
    assert_eq!(spelled(b"{\"ok\": true, \"a\": 1}"), None);
}
