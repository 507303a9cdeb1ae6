//! Reads the message and the author of a deploy's commit, if no webhook had them.

use headsync_config_store::ActiveConfig;
use headsync_model::{CommitSummary, RolloutId, Sha};
use headsync_source::ApiCallError;
use headsync_storage::Error;

use crate::deployment::handler::ports::DeploymentPorts;
use crate::deployment::state::rollout::Rollout;
use crate::deployment::store::rollout_store::RolloutStore;

pub(super) struct CommitSummaryReader<'a> {
    pub ports: &'a DeploymentPorts,
    pub rollouts: &'a RolloutStore,
    pub config: &'a ActiveConfig,
    pub id: &'a RolloutId,
}

impl CommitSummaryReader<'_> {
    /// After a failure the deploy has no summary, unless a later attempt reads it.
    pub async fn add_summary(&self, sha: &Sha) {
        let result = match self.read_summary(sha).await {
            Ok(Some(summary)) => self.store_summary(sha, &summary).await.map_err(ApiCallError::Internal),
            result => result.map(drop),
        };
        if let Err(error) = result {
            tracing::info!(site = self.id.site, %sha, %error, "the commit's message and author were not recorded");
        }
    }

    async fn read_summary(&self, sha: &Sha) -> Result<Option<CommitSummary>, ApiCallError> {
        let (mut client, repo) = self.ports.repo_clients.open_client(self.config, self.id.repo).await?;
        let commits = client.call_optional(|source, auth| source.list_commits(auth, &repo.name, sha, 1)).await?;
        let commit = commits.into_iter().flatten().find(|commit| commit.sha == *sha);
        Ok(commit.map(|commit| CommitSummary::new(&commit.message, commit.author.as_deref())))
    }

    async fn store_summary(&self, sha: &Sha, summary: &CommitSummary) -> Result<(), Error> {
        let mut stored = self.ports.scheduler.load::<Rollout>(self.id).await?;
        self.rollouts.update_rollout(&mut stored, |rollout, _| rollout.history.set_commit_summary(sha, summary)).await
    }
}
