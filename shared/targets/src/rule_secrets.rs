//! The port through which rules read environment variables.

use async_trait::async_trait;
use headsync_model::Failure;

#[async_trait]
pub trait RuleSecrets: Send + Sync {
    /// Returns `None` if the variable `name` is unset or empty.
    async fn get_variable(&self, name: &str) -> Result<Option<String>, Failure>;

    /// Replaces each configured secret in `text`.
    fn mask_secrets(&self, text: &str) -> String;
}
