//! What the runtimes share between a request for a sandbox and its guest's ready mark.

use std::os::unix::fs::FileTypeExt;
use std::path::Component;
use std::time::Duration;

use sandproof_protocol::{ANNOUNCEMENT, FailReason, Failure};
use sandproof_secrets::quote;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::time::timeout;

use crate::runtime::{Pin, Sandbox};
use crate::spec::Spec;
use crate::tuning::Tuning;

/// The uid and gid of the guest.
pub(crate) const NOBODY: u32 = 65534;
/// The guest's `PATH`, its only variable unless a spec adds more.
pub(crate) const PATH: &str = "/sandproof";
/// The size of `/dev/shm`, where there is one.
pub(crate) const SHARED_MEMORY: u64 = 64 << 20;
/// The period of the CPU quota, in microseconds.
pub(crate) const CPU_PERIOD: u32 = 100_000;

/// What an engine's runtime and the guest need to start.
const FEWEST_FILES: u32 = 16;
pub(crate) const READY_WITHIN: Duration = Duration::from_secs(60);
/// An entrypoint that keeps control is waited for this long.
pub(crate) const ANNOUNCED_WITHIN: Duration = Duration::from_secs(20);
const MOST_BEFORE_GUEST: usize = 256 << 10;
const LAST_WORDS_WITHIN: Duration = Duration::from_secs(2);
const LAST_WORDS_SHOWN: usize = 4096;
/// More than is shown, so that a secret at the cut is still whole when it is masked.
const LAST_WORDS_BYTES: u64 = 32 << 10;

/// Why a guest that did start was not heard.
pub const HOLDS_OUTPUT_BACK: &str =
    "the launcher returns output only at exit, which only a line after `--` may do";

/// A failure of the runtime itself.
pub(crate) fn fault(detail: impl ToString) -> Failure {
    Failure::new(FailReason::ExecutorError, detail.to_string())
}

/// The image is missing, or is not the pinned one.
pub(crate) fn wrong_image(detail: impl ToString) -> Failure {
    Failure::new(FailReason::ImageInspectionFailed, detail.to_string())
}

/// Whether `text` is `sha256:` and 64 lower-case hexadecimal digits.
pub(crate) fn is_digest(text: &str) -> bool {
    let is_hex = |hex: &str| hex.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'));
    text.strip_prefix("sha256:").is_some_and(|hex| hex.len() == 64 && is_hex(hex))
}

/// Refuses a pin whose digest is malformed, or whose reference `is_reference` does not accept.
pub(crate) fn check_pin(pin: &Pin, is_reference: fn(&str) -> bool) -> Result<(), Failure> {
    let detail = if !is_digest(&pin.digest) {
        format!("the image digest {:?} is not `sha256:` and 64 lower-case hex digits", pin.digest)
    } else if !is_reference(&pin.reference) {
        format!("the image reference {:?} is not well formed", pin.reference)
    } else {
        return Ok(());
    };
    Err(Failure::new(FailReason::SandboxImageRefInvalid, detail))
}

/// Refuses values that a kernel or an engine would read as something else, such as "no limit".
pub(crate) fn check_spec(spec: &Spec, tuning: &Tuning) -> Result<(), Failure> {
    let no_scratch = spec.scratch == crate::spec::Scratch::Private(Some(0));
    if spec.memory == Some(0) || spec.pids == Some(0) || no_scratch {
        return Err(fault("the memory, pids and scratch limits must be above 0"));
    }
    if spec.cpus.is_some_and(|cpus| !(0.01..=1e6).contains(&cpus)) {
        return Err(fault("the cpus limit must be from 0.01 to 1000000"));
    }
    if tuning.open_files.is_some_and(|files| files < FEWEST_FILES) {
        return Err(fault(format!("the limit on open files must be at least {FEWEST_FILES}")));
    }
    let is_plain = |part| matches!(part, Component::RootDir | Component::Normal(_));
    let tmpfs = tuning.tmpfs.iter().map(|(path, _)| path.as_path());
    for path in tmpfs.chain(tuning.layers.iter().map(|layer| layer.inside())) {
        if !path.is_absolute() || !path.components().all(is_plain) {
            return Err(fault(format!("{path:?} is not a plain path from the root")));
        }
    }
    for bind in spec.binds.iter().chain(&tuning.writable_binds) {
        let parts: Vec<_> = bind.inside.components().collect();
        if !matches!(parts[..], [Component::RootDir, Component::Normal(_)]) {
            return Err(fault(format!("{:?} is not directly under the root", bind.inside)));
        }
    }
    Ok(())
}

/// Microseconds of CPU time in each period.
pub(crate) fn cpu_quota(cpus: f64) -> i64 {
    (cpus * f64::from(CPU_PERIOD)).round() as i64
}

/// The words that start the guest, with the watchdog and the note that are asked for.
pub(crate) fn guest_words(mut words: Vec<String>, spec: &Spec, tuning: &Tuning) -> Vec<String> {
    if let Some(after) = spec.watchdog {
        words.extend(["--watchdog-ms".into(), after.as_millis().to_string()]);
    }
    if let Some(note) = &tuning.note {
        words.extend(["--note".into(), note.clone()]);
    }
    words
}

/// Whether `spec` mounts a socket of the host.
pub(crate) fn mounts_a_socket(spec: &Spec) -> bool {
    spec.binds.iter().any(|bind| bind.host.metadata().is_ok_and(|it| it.file_type().is_socket()))
}

/// Consumes the guest's ready mark. Without one, destroys the sandbox and says what it saw.
pub(crate) async fn ready(sandbox: Sandbox) -> Result<Sandbox, Failure> {
    ready_after(sandbox, &[], false, READY_WITHIN).await
}

/// The same for a guest that is `sent` first, or that announces itself after whatever else is printed.
pub(crate) async fn ready_after(
    mut sandbox: Sandbox,
    sent: &[u8],
    is_announced: bool,
    within: Duration,
) -> Result<Sandbox, Failure> {
    let mut printed = Vec::new();
    let mark = async {
        // A command that takes none of it says why on stderr.
        let _ = sandbox.stdin.write_all(sent).await;
        while is_announced && !printed.ends_with(ANNOUNCEMENT) && printed.len() < MOST_BEFORE_GUEST
        {
            printed.push(sandbox.stdout.read_u8().await?);
        }
        sandbox.stdout.read_u8().await
    };
    let mut why = match timeout(within, mark).await {
        Ok(Ok(_)) if is_announced && !printed.ends_with(ANNOUNCEMENT) => {
            "something else printed 256 KiB".into()
        }
        Ok(Ok(b'\n')) => return Ok(sandbox),
        Ok(Ok(byte)) => format!("stdout began with {:?}, not the ready mark", char::from(byte)),
        Ok(Err(error)) if error.kind() == std::io::ErrorKind::UnexpectedEof => {
            match timeout(LAST_WORDS_WITHIN, sandbox.process.wait()).await {
                Ok(Ok(exit)) if exit.out_of_memory => "it needs a higher memory limit".into(),
                Ok(Ok(exit)) => format!("it ended with status {}", exit.code),
                Ok(Err(failure)) => failure.detail,
                Err(_) => "stdout was closed".into(),
            }
        }
        Ok(Err(error)) => error.to_string(),
        Err(_) => {
            // A guest ends when its stdin does.
            sandbox.stdin = Box::new(tokio::io::sink());
            let mut rest = (&mut sandbox.stdout).take(MOST_BEFORE_GUEST as u64);
            let _ = timeout(LAST_WORDS_WITHIN, rest.read_to_end(&mut printed)).await;
            let start = if is_announced { [ANNOUNCEMENT, b"\n"].concat() } else { b"\n".into() };
            if printed.ends_with(&start) {
                HOLDS_OUTPUT_BACK.into()
            } else {
                format!("it was not ready after {} s", within.as_secs())
            }
        }
    };
    let (said, destroyed) = tokio::join!(last_words(sandbox.stderr), sandbox.process.destroy());
    if !said.is_empty() {
        why = format!("{why}; stderr: {said}");
    }
    if let Err(failure) = destroyed {
        why = format!("{why}; then {failure}");
    }
    Err(fault(format!("the guest did not start: {why}")))
}

/// The beginning of a stream, as one line of harmless text.
async fn last_words(stream: impl AsyncRead + Unpin) -> String {
    let mut bytes = Vec::new();
    // What arrived before an error or the timeout is still worth showing.
    let _ = timeout(LAST_WORDS_WITHIN, stream.take(LAST_WORDS_BYTES).read_to_end(&mut bytes)).await;
    quote(String::from_utf8_lossy(&bytes).trim(), LAST_WORDS_SHOWN).replace(char::is_control, " ")
}
