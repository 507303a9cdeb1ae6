//! Resolves the name of a commit through the source.

use headsync_config::Config;
use headsync_deployer::repository::RepoClients;
use headsync_model::{RepoId, Sha};
use headsync_source::{Api, ApiCallError};

/// `name` is a branch or an abbreviated commit id. Returns `None` if the repo has no such commit.
pub(crate) async fn resolve_commit(
    clients: &RepoClients,
    config: &Config,
    repo_id: RepoId,
    name: &str,
) -> Result<Option<Sha>, ApiCallError> {
    let (mut client, repo) = clients.open_client(config, repo_id).await?;
    client.call_with_retry(Api::Rest, |source, auth| source.resolve_commit(auth, &repo.name, name)).await
}

/// Returns `None` if the repo has no tag `name`.
pub(crate) async fn resolve_tag(
    clients: &RepoClients,
    config: &Config,
    repo_id: RepoId,
    name: &str,
) -> Result<Option<Sha>, ApiCallError> {
    let (mut client, repo) = clients.open_client(config, repo_id).await?;
    client.call_with_retry(Api::Rest, |source, auth| source.resolve_tag(auth, &repo.name, name)).await
}
