//! The port through which a repo reports what it has learned about its webhooks.

use async_trait::async_trait;
use headsync_config::Config;
use headsync_storage::Error;

use super::repo_state::RepoState;

#[async_trait]
pub trait WebhookLossListener: Send + Sync {
    /// No webhook reported the last push of `repo`.
    async fn record_lost_webhook(&self, repo: &RepoState, config: &Config) -> Result<(), Error>;

    /// The webhook of the last push of `repo` arrived after that push had been read.
    async fn record_late_webhook(&self, repo: &RepoState) -> Result<(), Error>;
}
