//! The work that a repo's next observation has to do.

use std::collections::BTreeSet;

use headsync_model::Stall;
use headsync_source::ReadBackoff;
use serde::{Deserialize, Serialize};

use super::event::RepoLocator;

/// What events have requested, kept until the reads from the source succeed. The large fields are boxed, because a
/// sweep holds one of these for each repo.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct PendingActions {
    #[serde(rename = "identify")]
    pub verify_identity: bool,
    #[serde(rename = "lead")]
    pub locator: Option<Box<RepoLocator>>,
    /// Configured names that resolved to this repo, whose sites are to be bound to it.
    pub aliases: BTreeSet<String>,
    /// Whether sites with a pattern adopt the repo when they subscribe.
    pub adopt: bool,
    pub backoff: ReadBackoff,
    /// Why the reads that `backoff` delays have failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failure: Option<Box<Stall>>,
}

impl PendingActions {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// Without a `locator`, an earlier one remains.
    pub fn request_identity_check(&mut self, locator: Option<RepoLocator>) {
        self.verify_identity = true;
        if let Some(locator) = locator {
            self.locator = Some(locator.into());
        }
    }
}
