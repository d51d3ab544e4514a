//! What a user is told to do: `--fix`, the settings that `init` drafts, and the catalogue's page.

mod agent_fix;
mod catalogue_page;
mod explanation;
mod fix;
mod fixer;
pub mod measured;
mod variant;

pub use agent_fix::CuredSettings;
pub use catalogue_page::catalogue_page;
pub use fix::Change;
pub use fixer::{Fixed, Fixer};
pub use variant::Variant;
