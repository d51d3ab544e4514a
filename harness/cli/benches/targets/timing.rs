//! Timing contenders in turn, so that a change in the machine's pace reaches them all.

use std::io::Write;
use std::process::{Command, Output, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use crate::table::Figure;

/// Does the job of one round, checks the answer, and gives the time without that check.
pub type Contender<'a> = &'a dyn Fn(usize) -> Result<Duration>;

/// The median of each contender, after one round that only warms caches.
///
/// `pause` comes before every turn, so that none pays for the clean-up of the one before.
pub fn race<const N: usize>(
    rounds: usize,
    pause: Duration,
    contenders: [Contender<'_>; N],
) -> Result<[Figure; N]> {
    let mut times = [(); N].map(|()| Vec::new());
    for round in 0..=rounds {
        // The order rotates, so that each follows each.
        for turn in (0..N).map(|turn| (turn + round) % N) {
            std::thread::sleep(pause);
            let time = contenders[turn](round)?;
            times[turn].extend((round > 0).then_some(time));
        }
    }
    Ok(times.map(|times| Figure::time(median(times))))
}

pub fn median<T: Copy + PartialOrd>(mut values: Vec<T>) -> T {
    values.sort_by(|left, right| left.partial_cmp(right).expect("no measurement is NaN"));
    values[values.len() / 2]
}

/// Times a whole process, which reads `input` before it writes much, and must exit with `code`.
pub fn process(command: &mut Command, input: &[u8], code: i32) -> Result<(Duration, Output)> {
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let began = Instant::now();
    let mut child = command.spawn().with_context(|| format!("cannot run {command:?}"))?;
    // A program that ends without reading shows that in its status.
    let _ = child.stdin.take().context("stdin is piped")?.write_all(input);
    let output = child.wait_with_output()?;
    let time = began.elapsed();
    ensure!(
        output.status.code() == Some(code),
        "{command:?} ended with {}:\n{}{}",
        output.status,
        String::from_utf8_lossy(&output.stdout),
        String::from_utf8_lossy(&output.stderr)
    );
    Ok((time, output))
}
