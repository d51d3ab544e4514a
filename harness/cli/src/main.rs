//! The `sandproof` binary.

fn main() {}
