//! The few long-lived sandboxes of one run, and which of them a probe runs in.
//!
//! Probes that only look share the *main* one, which lasts as long as the run. A proof that needs a second, or
//! that fills or destroys one, takes its turn with the *spare*, which is made anew after each destroy.

use std::cell::{Cell, RefCell};
use std::path::Path;
use std::rc::Rc;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use serde_json::{Value, json};
use tokio::sync::{Mutex, MutexGuard, Semaphore};

use super::abort::Abort;
use super::reply::{Reply, Sent, Trouble};
use crate::verdict::{Doubt, Known};

/// Each may cost money.
const MOST_SANDBOXES: usize = 5;

/// How many probes the main one takes at once. Its limits are for all of them together.
const AT_ONCE: usize = 2;

/// Where a probe runs, among long-lived sandboxes. Any other target gives each a fresh one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Seat {
    #[default]
    Main,
    /// In the main one with no wait, as it must meet a probe in the spare.
    Beside,
    Spare,
    /// In the spare, which is destroyed under it. It may run for this long.
    Doomed(Duration),
}

/// How a request ended.
pub(crate) enum Evaluated {
    Report(Value),
    /// The way in was cut, perhaps because the sandbox has ended.
    Lost {
        was_killed: bool,
        why: String,
    },
}

/// An error of any of these ends the run.
#[async_trait(?Send)]
pub(crate) trait LongLived {
    async fn evaluate(&self, request: Value, deadline: Duration) -> Result<Evaluated, String>;

    /// Copies a file of the host in. Gives the complaint if that is refused.
    async fn put(&self, from: &Path, to: &str) -> Result<Option<String>, String>;

    async fn destroy(&self) -> Result<(), String>;
}

#[async_trait(?Send)]
pub(crate) trait Maker {
    async fn create(&self) -> Result<Rc<dyn LongLived>, String>;
}

pub(crate) struct Roster {
    main: Rc<dyn LongLived>,
    /// With none, the main one is also the spare, and takes one probe at a time.
    maker: Option<Box<dyn Maker>>,
    spare: RefCell<Option<Rc<dyn LongLived>>>,
    made: Cell<usize>,
    turn: Mutex<()>,
    seats: Semaphore,
    abort: Abort,
}

impl Roster {
    /// Sandboxes that are made for this run, of which the main one is made now.
    pub async fn made_by(maker: impl Maker + 'static, abort: Abort) -> Result<Self, String> {
        let only = Self::of_one(maker.create().await?, abort);
        Ok(Self { maker: Some(Box::new(maker)), seats: Semaphore::new(AT_ONCE), ..only })
    }

    /// A sandbox that is in use, and the only one.
    pub fn of_one(main: Rc<dyn LongLived>, abort: Abort) -> Self {
        let (spare, turn) = Default::default();
        Self { main, maker: None, spare, made: Cell::new(1), turn, seats: Semaphore::new(1), abort }
    }

    /// Waits for the spare, and makes it ready. If that cannot be, each probe for it says so.
    pub async fn take_spare(&self) -> MutexGuard<'_, ()> {
        let turn = self.turn.lock().await;
        self.ready_spare().await;
        turn
    }

    pub async fn ready_spare(&self) {
        let _ = self.spare().await;
    }

    async fn spare(&self) -> Known<Rc<dyn LongLived>> {
        let Some(maker) = &self.maker else { return Ok(self.main.clone()) };
        if let Some(spare) = self.spare.borrow().clone() {
            return Ok(spare);
        }
        if self.made.replace(self.made.get() + 1) >= MOST_SANDBOXES {
            let spent = Doubt::new(format!("the run has made its {MOST_SANDBOXES} sandboxes"));
            return Err(spent.cure("Run this proof by itself, with --only."));
        }
        let spare = self.abort.unless_ok(maker.create().await).await;
        Ok(self.spare.borrow_mut().insert(spare).clone())
    }

    pub async fn destroy_spare(&self) {
        if let Some(spare) = self.spare.take() {
            self.abort.unless_ok(spare.destroy().await).await;
        }
    }

    /// Copies a file into the main one, and gives the complaint if that is refused.
    pub async fn put(&self, from: &Path, to: &str) -> Option<String> {
        self.abort.unless_ok(self.main.put(from, to).await).await
    }

    pub(super) async fn evaluate(&self, request: Value, seat: Seat, deadline: Duration) -> Sent {
        let seat = if self.maker.is_some() { seat } else { Seat::Main };
        let _seated = if seat == Seat::Main { Some(self.seats.acquire().await) } else { None };
        let sandbox = match seat {
            Seat::Main | Seat::Beside => self.main.clone(),
            Seat::Spare | Seat::Doomed(_) => self.spare().await.map_err(Trouble::Posting)?,
        };
        let (began, deadline) =
            (Instant::now(), if let Seat::Doomed(life) = seat { life } else { deadline });
        let body = match self.abort.unless_ok(sandbox.evaluate(request, deadline).await).await {
            Evaluated::Report(report) => report,
            Evaluated::Lost { why, .. } if matches!(seat, Seat::Main | Seat::Beside) => {
                self.abort.unless_ok(Err(why)).await
            }
            Evaluated::Lost { was_killed, why } => {
                // A limit may end a whole sandbox. It is still destroyed with the rest.
                if seat == Seat::Spare {
                    self.spare.take();
                }
                let reason = if was_killed { "killed" } else { "executor_error" };
                json!({"overall": "fail", "fail_reason": reason, "fail_detail": why})
            }
        };
        Ok(Reply::of_report(body, began))
    }
}
