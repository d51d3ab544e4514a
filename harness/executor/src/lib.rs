//! The reference executor of the plugin-eval protocol.
