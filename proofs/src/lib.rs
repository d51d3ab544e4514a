//! Live proofs that a sandbox holds, and the weakenings that break them.
