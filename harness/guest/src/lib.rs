//! What runs inside a sandproof sandbox: init, QuickJS and the rule language.
