//! Judging what an engine keeps of a workload's output.

use crate::checks::prelude::*;
use crate::witness::engine_log::Log;

pub(crate) const UNBOUNDED_LOG: Fault =
    Fault::new("engine-log", Medium, "Switch the engine's log off, or have it rotated.");

/// Finds a log that has no bound, and returns any other.
pub(crate) fn judge_log<'a>(
    log: &'a Seen<Known<Option<Log>>>,
    verdict: &mut Verdict,
) -> Option<&'a Option<Log>> {
    let log = verdict.known(log).and_then(|log| verdict.known(log))?;
    if let Some(Log { driver, most: None }) = log {
        let seen =
            format!("the engine's {driver} log takes all that the plugin prints to the host");
        verdict.find(UNBOUNDED_LOG, driver, seen);
    }
    Some(log)
}
