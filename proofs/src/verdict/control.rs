//! A check that a fault could have been seen.

use std::ops::RangeFrom;

/// A proof declares its controls, and does not hold unless each has passed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Control {
    /// What is true when it passes.
    pub shows: &'static str,
    /// Whether it is due with the workload in sight, and out of sight.
    due: [bool; 2],
    /// Whether a busy machine could make it fail.
    pub(super) is_transient: bool,
}

impl Control {
    pub const fn new(shows: &'static str) -> Self {
        Self { shows, due: [true, true], is_transient: false }
    }

    pub const fn only_in_sight(self) -> Self {
        Self { due: [true, false], ..self }
    }

    pub const fn only_out_of_sight(self) -> Self {
        Self { due: [false, true], ..self }
    }

    pub const fn transient(self) -> Self {
        Self { is_transient: true, ..self }
    }

    pub(super) fn is_due(&self, is_hidden: bool) -> bool {
        self.due[usize::from(is_hidden)]
    }
}

/// What an observed value must be: one of a list, or at least so much.
pub(crate) trait Wanted<T> {
    fn admits(&self, observed: &T) -> bool;
}

impl<T: PartialEq, const N: usize> Wanted<T> for [T; N] {
    fn admits(&self, observed: &T) -> bool {
        self.contains(observed)
    }
}

impl<T: PartialOrd> Wanted<T> for RangeFrom<T> {
    fn admits(&self, observed: &T) -> bool {
        self.contains(observed)
    }
}
