//! Live progress on stderr: a bar in a terminal, and one plain line anywhere else.

use std::cell::RefCell;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};
use sandproof_proofs::Notice;

use crate::terminal::{note, warn};

const TEMPLATE: &str = "{spinner:.cyan} {prefix} {pos}/{len} {elapsed:.dim}  {wide_msg:.dim}";

/// Clears itself from the screen when dropped.
pub struct Progress {
    bar: ProgressBar,
    running: RefCell<Vec<String>>,
    done: RefCell<Vec<String>>,
}

impl Progress {
    pub fn new() -> Self {
        let bar = if console::colors_enabled_stderr() {
            ProgressBar::new(0)
        } else {
            ProgressBar::hidden()
        };
        bar.set_style(ProgressStyle::with_template(TEMPLATE).expect("the template is well formed"));
        Self { bar, running: RefCell::default(), done: RefCell::default() }
    }

    pub fn show(&self, notice: Notice<'_>) {
        let (mut running, mut done) = (self.running.borrow_mut(), self.done.borrow_mut());
        match notice {
            Notice::Planned(work, count) if self.bar.is_hidden() => {
                note(format_args!("{work}: {count} to run"))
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
            Notice::Waiting(why) => {
                self.bar.suspend(|| crate::terminal::note(format_args!("waiting: {why}")))
            }
            Notice::NotRemoved(what) => self.bar.suspend(|| warn(&format!("not removed: {what}"))),
        }
        self.bar.set_position(done.len() as u64);
        self.bar.set_message(running.join(", "));
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
    }
}
