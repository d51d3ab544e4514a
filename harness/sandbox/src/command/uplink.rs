//! What a command is given of the network in which its sandbox is tested.

use serde::{Deserialize, Serialize};

use super::template::{Placeholder, Template};

/// What `{allowed}` and `{resolver}` become, and where the command starts.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Uplink {
    /// A host and port that the sandbox may reach.
    pub allowed: Option<String>,
    /// The address of the outside's resolver.
    pub resolver: Option<String>,
    /// A program that enters a private network and then runs its arguments, if there is such a network.
    pub entry: Vec<String>,
}

impl Uplink {
    pub(super) fn words(&self, placeholder: Placeholder) -> Vec<String> {
        Vec::from_iter(
            if placeholder == Placeholder::Allowed { &self.allowed } else { &self.resolver }
                .clone(),
        )
    }

    pub(super) fn check(&self, template: &Template) -> Result<(), String> {
        for (placeholder, why) in [
            (
                Placeholder::Allowed,
                "{allowed} needs a [network] table in the config, which allows a host",
            ),
            (
                Placeholder::Resolver,
                "{resolver} needs a [network] table in the config, with an `outside`",
            ),
        ] {
            if template.uses(placeholder) && self.words(placeholder).is_empty() {
                return Err(why.into());
            }
        }
        Ok(())
    }
}
