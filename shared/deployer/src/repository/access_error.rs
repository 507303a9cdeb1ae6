//! Why a repo is inaccessible.

use headsync_source::{DisabledReason, SourceError};
use serde::{Deserialize, Serialize};

/// None of these deletes a site or tears down a preview.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum AccessError {
    NotFound,
    /// The repo is public and thus readable, but its owner has removed it from the App's installation.
    NotInstalled,
    #[serde(rename = "lapsed")]
    InstallationDisabled(DisabledReason),
}

impl AccessError {
    pub fn describe(self, repo_name: &str) -> String {
        match self {
            Self::NotFound => format!("{repo_name} was not found: it does not exist, or headsync has no access to it"),
            Self::NotInstalled => format!("the App is not installed on {repo_name}"),
            Self::InstallationDisabled(reason) => SourceError::from(reason).to_string(),
        }
    }
}
