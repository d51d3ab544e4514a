//! Live progress on stderr: a bar in a terminal, and anywhere else a plain line now and then.

use std::cell::{Cell, RefCell};
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};
use sandproof_proofs::Notice;

use crate::terminal::{note, warn};

const TEMPLATE: &str = "{spinner:.cyan} {prefix} {pos}/{len} {elapsed:.dim}  {wide_msg:.dim}";

/// The least time between two plain lines.
const QUIET: Duration = Duration::from_secs(15);

/// Clears itself from the screen when dropped.
pub struct Progress {
    bar: ProgressBar,
    running: RefCell<Vec<String>>,
    done: RefCell<Vec<String>>,
    last_line: Cell<Instant>,
}

impl Progress {
    pub fn new() -> Self {
        let bar = if console::colors_enabled_stderr() {
            ProgressBar::new(0)
        } else {
            ProgressBar::hidden()
        };
        bar.set_style(ProgressStyle::with_template(TEMPLATE).expect("the template is well formed"));
        Self {
            bar,
            running: RefCell::default(),
            done: RefCell::default(),
            last_line: Instant::now().into(),
        }
    }

    pub fn show(&self, notice: Notice<'_>) {
        let (mut running, mut done) = (self.running.borrow_mut(), self.done.borrow_mut());
        match notice {
            Notice::Planned(work, count) if self.bar.is_hidden() => {
                self.bar.set_length(count as u64);
                note(format_args!("{work}: {count} to run"));
            }
            Notice::Planned(work, count) => {
                self.bar.set_prefix(work.to_owned());
                self.bar.set_length(count as u64);
                self.bar.enable_steady_tick(Duration::from_millis(100));
            }
            Notice::Started(name) => {
                done.retain(|other| other != name);
                running.push(name.into());
            }
            Notice::Finished(name) => {
                running.retain(|other| other != name);
                done.push(name.into());
            }
            Notice::Waiting(why) => self.bar.suspend(|| note(format_args!("waiting: {why}"))),
            Notice::NoWitness(cure) => {
                self.bar.suspend(|| warn(&format!("the run goes on with no witness pod. {cure}")))
            }
            Notice::NotRemoved(what) => self.bar.suspend(|| warn(&format!("not removed: {what}"))),
        }
        self.bar.set_position(done.len() as u64);
        self.bar.set_message(running.join(", "));
        if self.bar.is_hidden() && !running.is_empty() && self.last_line.get().elapsed() >= QUIET {
            self.last_line.set(Instant::now());
            let count = self.bar.length().unwrap_or_default();
            note(format_args!("{} of {count} done; running {}", done.len(), running.join(", ")));
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
    }
}
