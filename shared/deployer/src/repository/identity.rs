//! Asks the source for a repo's current name, default branch and installation.

use std::sync::Arc;

use headsync_config::SourceConfig;
use headsync_model::{InstallationId, ROOT_INSTALLATION, RepoId};
use headsync_source::{ApiCallError, ClientFactory, DisabledReason, Repo};

use super::access_error::AccessError;
use super::repo_state::RepoState;

pub(super) enum Identity {
    Accessible { repo: Repo, installation: InstallationId },
    Inaccessible(AccessError),
}

pub(super) struct IdentityResolver<'a> {
    pub factory: &'a ClientFactory,
    pub source: &'a Arc<SourceConfig>,
    pub repo_id: RepoId,
}

impl IdentityResolver<'_> {
    /// Starts from the pending locator in `state`, or else from the last known identity.
    pub async fn resolve_identity(&self, state: &RepoState) -> Result<Identity, ApiCallError> {
        let locator = state.get_pending_actions().locator.as_deref();
        let Some(name) = locator.map(|locator| &locator.name).or(state.get_repo().map(|repo| &repo.name)) else {
            return Ok(Identity::Inaccessible(AccessError::NotFound));
        };
        if self.source.is_app() {
            let expected = locator.and_then(|locator| locator.installation).unwrap_or(state.get_installation());
            self.resolve_as_app(name, expected).await
        } else {
            self.find_in_installation(name, self.source.id.get_root_installation()).await
        }
    }

    /// Any installation's token can read a public repo, so only a request as the App shows the repo's installation.
    async fn resolve_as_app(&self, name: &str, expected: InstallationId) -> Result<Identity, ApiCallError> {
        let identity = if expected == ROOT_INSTALLATION {
            Identity::Inaccessible(AccessError::NotFound)
        } else {
            self.find_in_installation(name, expected).await?
        };
        let name = match &identity {
            Identity::Accessible { repo, .. } => &repo.name,
            Identity::Inaccessible(_) => name,
        };
        let mut app_client = self.factory.open_client(self.source, ROOT_INSTALLATION).await?;
        match app_client.call_app_api(|api, auth| api.find_installation(auth, name)).await? {
            Some(installation) if installation != expected => self.find_in_installation(name, installation).await,
            None if matches!(identity, Identity::Accessible { .. }) => {
                Ok(Identity::Inaccessible(AccessError::NotInstalled))
            }
            _ => Ok(identity),
        }
    }

    async fn find_in_installation(&self, name: &str, installation: InstallationId) -> Result<Identity, ApiCallError> {
        let mut client = self.factory.open_client(self.source, installation).await?;
        match client.find_repo(self.repo_id, name).await {
            Ok(Some(repo)) => Ok(Identity::Accessible { repo, installation }),
            Ok(None) => Ok(Identity::Inaccessible(AccessError::NotFound)),
            Err(ApiCallError::Source { error, .. }) if let Some(reason) = DisabledReason::from_error(&error) => {
                Ok(Identity::Inaccessible(AccessError::InstallationDisabled(reason)))
            }
            Err(error) => Err(error),
        }
    }
}
