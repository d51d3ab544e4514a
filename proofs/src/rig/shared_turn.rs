//! A probe's place in a sandbox that it shares with others.

use std::cell::RefCell;

use tokio::sync::oneshot;

use crate::probe::{Probe, Sent, Trouble};
use crate::witness::{Seen, Tracked};

/// The shared process. It waits until each that was given it has dropped its sender.
type Sight = (Tracked, oneshot::Sender<()>);

/// The turns that are taken, for as long as more can be.
#[derive(Default)]
pub(super) struct Turns(RefCell<Option<Vec<Booking>>>);

/// What the one who runs the sandbox has of a turn.
pub(super) struct Booking {
    pub probe: Probe,
    pub sight: oneshot::Sender<Sight>,
    pub answer: oneshot::Sender<Sent>,
}

/// What the proof has of it.
pub(super) struct Turn(oneshot::Receiver<Sight>, oneshot::Receiver<Sent>);

impl Turns {
    pub fn open(&self) {
        self.0.replace(Some(Vec::new()));
    }

    pub fn take(&self, probe: &Probe) -> Option<Turn> {
        let ((sight, seen), (answer, answered)) = (oneshot::channel(), oneshot::channel());
        self.0.borrow_mut().as_mut()?.push(Booking { probe: probe.clone(), sight, answer });
        Some(Turn(seen, answered))
    }

    pub fn close(&self) -> Vec<Booking> {
        self.0.take().unwrap_or_default()
    }
}

impl Turn {
    pub async fn observe<T>(self, look: impl AsyncFnOnce(&Tracked) -> T) -> (Sent, Seen<T>) {
        let seen = match self.0.await {
            Ok((process, _looking)) => Seen::Is(look(&process).await),
            Err(_) => Seen::Missed,
        };
        let lost = |_| Err(Trouble::Cut("the shared sandbox was given up".into()));
        (self.1.await.unwrap_or_else(lost), seen)
    }
}
