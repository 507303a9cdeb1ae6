//! The directory: an index of rollouts by the prefix of a name.

use futures::future::try_join_all;
use headsync_model::{Key, KeyRange, RepoId, RolloutId};
use headsync_model::{boxed_future, keys::DirectoryTerm};
use headsync_storage::{Error, Record, RecordStore};
use serde::{Deserialize, Serialize};

use crate::deployment::state::rollout::Rollout;

/// One site on one repo, which stands for its production rollout and its previews. It is stored once for each
/// [`DirectoryTerm`]. The entry of a former name remains, so a reader compares `repo_name` with the rollout's.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct DirectoryEntry {
    pub site: String,
    pub repo: RepoId,
    pub repo_name: String,
}

impl Record for DirectoryEntry {
    const IS_DERIVED: bool = true;
}

impl DirectoryEntry {
    pub fn for_rollout(rollout: &Rollout) -> Self {
        let id = rollout.get_id();
        Self { site: id.site.clone(), repo: id.repo, repo_name: rollout.get_repo_name().into() }
    }

    pub fn build_key(&self, term: DirectoryTerm) -> Key {
        let short_name = self.repo_name.rsplit('/').next().unwrap_or_default();
        let names = match term {
            DirectoryTerm::Site => [&self.site, &self.repo_name].map(String::as_str),
            DirectoryTerm::Repo => [&self.repo_name, &self.site].map(String::as_str),
            DirectoryTerm::Name => [short_name, &self.site],
        };
        Key::for_directory_entry(
            term,
            names,
            &RolloutId { site: self.site.clone(), repo: self.repo, pull_request: None },
        )
    }

    /// Whether the entry is in `range`, which is a range of the directory.
    pub fn is_in_range(&self, range: &KeyRange) -> bool {
        DirectoryTerm::ALL
            .into_iter()
            .map(|term| self.build_key(term))
            .any(|key| range.has_same_partition(&key) && range.first <= key.sort && key.sort <= range.last)
    }

    /// Stores the entry under every term. It is idempotent.
    #[boxed_future]
    pub async fn save(&self, records: &RecordStore) -> Result<(), Error> {
        try_join_all(DirectoryTerm::ALL.map(|term| records.insert(self.build_key(term), self))).await?;
        Ok(())
    }
}
