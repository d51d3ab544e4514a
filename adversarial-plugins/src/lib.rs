//! The bounded adversaries and probes that sandproof runs.
