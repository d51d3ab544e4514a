//! The rule language: `docs/language.md` describes it.
//!
//! Rust parses and walks the tree. Values stay in QuickJS, and `values.js` says what they do.

mod evaluator;
mod glob;
mod parser;
mod token;

pub use evaluator::Evaluator;

/// The longest expression.
pub const MAX_EXPRESSION_BYTES: usize = 64 << 10;

/// How deep parentheses, arguments, `not` and unary `-` may nest. Chains of operators do not nest.
pub const MAX_NESTING: usize = 64;

/// The longest pattern of `match`, in UTF-16 units.
pub const MAX_GLOB_UNITS: usize = 4096;

/// Why a text is not an expression.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum SyntaxError {
    #[error("the expression has {0} bytes, and the limit is {MAX_EXPRESSION_BYTES}")]
    TooLong(usize),
    #[error("the expression is nested more than {MAX_NESTING} levels deep")]
    TooDeep,
    #[error("syntax error at character {position}: {problem}")]
    At { position: usize, problem: String },
}

impl SyntaxError {
    fn at(source: &str, offset: usize, problem: impl Into<String>) -> Self {
        Self::At { position: source[..offset].chars().count() + 1, problem: problem.into() }
    }
}
