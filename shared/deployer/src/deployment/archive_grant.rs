//! The permission to download one commit's archive, which a builder receives as `archive_url`.

use std::time::Duration;

use headsync_model::{Failure, RepoId, Sha, StoreError, boxed_future};
use headsync_storage::RecordStore;
use jiff::Timestamp;
use subtle::ConstantTimeEq;

/// Long enough for a builder that queues its builds. Each attempt gets a new grant.
const LIFETIME: Duration = Duration::from_mins(15);

/// Nothing is stored: the URL holds these fields, and a MAC over all of them.
#[derive(Clone, Debug, PartialEq)]
pub struct ArchiveGrant {
    pub site: String,
    /// Scoped by the source.
    pub repo: RepoId,
    pub sha: Sha,
    /// In Unix seconds.
    pub expires_at: i64,
}

impl ArchiveGrant {
    pub(crate) fn new(site: &str, repo: RepoId, sha: &Sha, now: Timestamp) -> Self {
        Self { site: site.into(), repo, sha: sha.clone(), expires_at: (now + LIFETIME).as_second() }
    }

    pub fn is_expired(&self, now: Timestamp) -> bool {
        self.expires_at <= now.as_second()
    }

    #[boxed_future]
    pub async fn verify_token(&self, records: &RecordStore, token: &str) -> Result<bool, StoreError> {
        Ok(self.compute_token(records).await?.as_bytes().ct_eq(token.as_bytes()).into())
    }

    pub(crate) async fn build_url(&self, records: &RecordStore, base_url: Option<&str>) -> Result<String, Failure> {
        let Self { site, repo, sha, expires_at } = self;
        let base_url = base_url.ok_or_else(|| Failure::refused("`archive` needs `url` under [inbound]"))?;
        let token = self.compute_token(records).await.map_err(|error| Failure::internal(error, records.now()))?;
        Ok(format!("{}/archives/{site}/{repo}/{sha}/{expires_at}/{token}", base_url.trim_end_matches('/')))
    }

    async fn compute_token(&self, records: &RecordStore) -> Result<String, StoreError> {
        let Self { site, repo, sha, expires_at } = self;
        records.keyring.compute_mac(&format!("archive {site} {repo} {sha} {expires_at}")).await
    }
}
