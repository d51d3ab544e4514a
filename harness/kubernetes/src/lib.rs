//! Pods for sandproof.
