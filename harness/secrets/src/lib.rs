//! What a secret looks like, and the masking of text that may hold one.
//!
//! All text that sandproof did not write passes [`mask`] before it is recorded or printed. That
//! strikes out what has one of the [`shapes`], and each value that is known to be a secret: those in
//! this process's environment, and those given to [`conceal`] or found by the `learn` functions.

#![forbid(unsafe_code)]

mod known;
mod masking;
pub mod shapes;
mod spans;

pub use known::{conceal, learn_line, learn_variable};
pub use masking::{MASK, learn_document, mask, mask_json, quote};
