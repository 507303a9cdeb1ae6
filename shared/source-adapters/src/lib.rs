//! The adapter of each kind of source, for the Lambdas, the server and the CLI.

use std::sync::Arc;

use headsync_config::SourceKind;
use headsync_github::GitHubClient;
use headsync_secrets::Secrets;
use headsync_source::SourceRegistry;

/// Each adapter except GitHub's creates its HTTP client at its first request, so it adds nothing to the start time.
pub fn create_source_registry(secrets: &Arc<Secrets>) -> reqwest::Result<SourceRegistry> {
    Ok(SourceRegistry::default()
        .with_adapter(SourceKind::GitHub, Arc::new(GitHubClient::new(Arc::clone(secrets))?))
        .with_adapter(SourceKind::Gitea, Arc::new(headsync_gitea::Client::new(Arc::clone(secrets))))
        .with_adapter(SourceKind::GitLab, Arc::new(headsync_gitlab::Client::new(Arc::clone(secrets))))
        .with_adapter(SourceKind::Git, Arc::new(headsync_git::Client::new(Arc::clone(secrets)))))
}
