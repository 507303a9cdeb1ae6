//! Fetches the archive that a deploy's `archive_url` grants.

use std::sync::Arc;

use headsync_config_store::ConfigStore;
use headsync_deployer::deployment::ArchiveGrant;
use headsync_deployer::repository::RepoClients;
use headsync_model::boxed_future;
use headsync_source::{ApiCallError, Archive};
use headsync_storage::{Error, RecordStore};

#[derive(Debug, thiserror::Error)]
pub enum ArchiveError {
    #[error("the token does not belong to this archive")]
    InvalidToken,
    #[error("the archive URL has expired")]
    Expired,
    #[error("{0}")]
    NotFound(String),
    #[error(transparent)]
    Source(ApiCallError),
    #[error(transparent)]
    Internal(#[from] Error),
}

impl From<ApiCallError> for ArchiveError {
    fn from(error: ApiCallError) -> Self {
        match error {
            ApiCallError::Internal(error) => Self::Internal(error),
            _ => Self::Source(error),
        }
    }
}

/// A grant whose token and expiry have been checked.
pub struct VerifiedGrant(ArchiveGrant);

pub struct Archives {
    pub(crate) records: RecordStore,
    pub(crate) config_store: Arc<ConfigStore>,
    pub(crate) clients: RepoClients,
}

impl Archives {
    /// Reads neither the store nor the source, so a forged URL costs one MAC.
    #[boxed_future]
    pub async fn verify_grant(&self, grant: ArchiveGrant, token: &str) -> Result<VerifiedGrant, ArchiveError> {
        if !grant.verify_token(&self.records, token).await.map_err(Error::from)? {
            return Err(ArchiveError::InvalidToken);
        }
        if grant.is_expired(self.records.now()) {
            return Err(ArchiveError::Expired);
        }
        Ok(VerifiedGrant(grant))
    }

    #[boxed_future]
    pub async fn fetch_archive(&self, grant: &VerifiedGrant, max_bytes: usize) -> Result<Archive, ArchiveError> {
        let ArchiveGrant { site, repo, sha, .. } = &grant.0;
        let config = self.config_store.get_current().await?;
        if !config.sites.get(site).is_some_and(|site| site.iter_variants().any(|variant| variant.target.has_archive()))
        {
            return Err(ArchiveError::NotFound(format!("no site named {site:?} has `archive = true`")));
        }
        let (mut client, repo) = self.clients.open_client(&config, *repo).await?;
        let archive = client.get_archive(&repo.name, sha, max_bytes).await?;
        archive.ok_or_else(|| ArchiveError::NotFound(format!("{} has no commit {sha}", repo.name)))
    }
}
