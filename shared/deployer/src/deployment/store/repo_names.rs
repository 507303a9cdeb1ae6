//! Maps the names of the repos that patterns follow to their ids.

use headsync_config::RepoSpec;
use headsync_model::{Key, RepoId, SourceId};
use headsync_storage::{Error, Record, RecordStore};
use serde::{Deserialize, Serialize};

/// The repo that last had a name.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct RepoNameIndex(pub Option<RepoId>);

impl Record for RepoNameIndex {}

impl RepoNameIndex {
    /// `None` if `repo_name` is not a repo's path on `source`.
    pub(super) fn build_key(source: SourceId, repo_name: &str) -> Option<Key> {
        RepoSpec::normalize_name(source, repo_name).map(|name| Key::for_repo_name(source, &name))
    }

    pub(super) async fn load_repo_id(records: &RecordStore, key: Key) -> Result<Option<RepoId>, Error> {
        Ok(records.load::<Self>(key).await?.record.0)
    }

    pub(crate) async fn save_repo_id(records: &RecordStore, repo_name: &str, repo_id: RepoId) -> Result<(), Error> {
        let Some(key) = Self::build_key(SourceId::from_scoped_id(repo_id), repo_name) else { return Ok(()) };
        records.load_and_update(key, |index: &mut Self, _| index.0 = Some(repo_id)).await
    }
}
