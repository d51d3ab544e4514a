//! How busy or slow the machine is. The load average is a minute behind, so the run queue is sampled.

use std::sync::LazyLock;
use std::time::{Duration, Instant};

use procfs::{Current, CurrentSI, KernelStats, LoadAverage};

/// With this many runnable tasks for each core, a kill that takes half a second takes the whole grace.
const CROWDED: u64 = 6;

/// Where no sandbox starts sooner than this, an order to stop one may take the whole grace.
const SLOW_START: Duration = Duration::from_secs(2);

const EVERY: Duration = Duration::from_millis(50);

static CORES: LazyLock<Option<usize>> =
    LazyLock::new(|| KernelStats::current().ok().map(|stats| stats.cpu_time.len()));

/// Running totals of the samples.
#[derive(Clone, Copy, Default)]
pub(crate) struct Load {
    samples: u64,
    runnable: u64,
    last: Option<Instant>,
    quickest_start: Option<Duration>,
}

impl Load {
    pub fn sample(&mut self) {
        if self.last.is_none_or(|last| last.elapsed() >= EVERY)
            && let Ok(load) = LoadAverage::current()
        {
            self.samples += 1;
            self.runnable += u64::from(load.cur);
            self.last = Some(Instant::now());
        }
    }

    /// Notes how long a workload took from its request to its first sign of life.
    pub fn note_start(&mut self, took: Duration) {
        self.quickest_start = Some(self.quickest_start.map_or(took, |least| least.min(took)));
    }

    pub fn is_slow(&self) -> bool {
        self.quickest_start.is_some_and(|took| took >= SLOW_START)
    }

    /// A load that is not known excuses nothing.
    pub fn was_crowded_since(&self, before: &Self) -> bool {
        let (samples, runnable) = (self.samples - before.samples, self.runnable - before.runnable);
        CORES.is_some_and(|cores| runnable > CROWDED * samples * cores as u64)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_quick_start_shows_that_the_host_is_not_slow() {
        let mut load = Load::default();
        let after_each = [5000, 2000, 300, 9000].map(|ms| {
            load.note_start(Duration::from_millis(ms));
            load.is_slow()
        });
        assert_eq!(after_each, [true, true, false, false]);
        assert!(!Load::default().is_slow());
    }

    #[test]
    fn only_the_samples_of_the_stretch_count() {
        let cores = CORES.unwrap() as u64;
        let load = |samples, each: u64| Load { samples, runnable: each * cores, ..Load::default() };
        assert!(load(20, 220).was_crowded_since(&load(10, 20)));
        assert!(!load(20, 220).was_crowded_since(&load(10, 200)));
        assert!(!load(20, 220).was_crowded_since(&load(20, 220)));
    }
}
