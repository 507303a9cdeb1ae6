//! Resets a corrupt record when its dead letter is retried.

use std::collections::BTreeSet;
use std::sync::Arc;

use headsync_config_store::ConfigStore;
use headsync_deployer::deployment::{Rollout, create_replacement_rollout};
use headsync_deployer::repository::{RepoState, RepositoryStore};
use headsync_model::{Key, KeyRange, RepoId, RolloutId, Task};
use headsync_storage::{Corruption, Error, Item, RecordStore};

#[derive(Clone)]
pub(crate) struct RecordReset {
    pub records: RecordStore,
    pub config_store: Arc<ConfigStore>,
    pub repositories: RepositoryStore,
}

pub(super) struct ResetOutcome {
    pub key: Key,
    /// False if the record had already expired or been restored.
    pub was_corrupt: bool,
}

impl RecordReset {
    /// Returns `None` if there is no letter at `letter_key`.
    pub(super) async fn reset_record(&self, letter_key: Key) -> Result<Option<ResetOutcome>, Error> {
        let letter = self.records.load::<Option<Corruption>>(letter_key).await?;
        let Some(corruption) = letter.record else { return Ok(None) };
        let corrupt_item = self.get_corrupt_item(&corruption).await?;
        if let Some(item) = &corrupt_item {
            match self.build_replacement(&item.key).await? {
                Some(replacement) => self.records.store.put(replacement, Some(item.version)).await?,
                None => self.records.store.delete(&item.key).await?,
            }
        }
        self.close_letter(&letter.key, &corruption.key).await?;
        Ok(Some(ResetOutcome { key: corruption.key, was_corrupt: corrupt_item.is_some() }))
    }

    /// Deletes the letters of records that have expired, or were restored by other means.
    pub async fn prune_letters(&self) -> Result<(), Error> {
        for letter in self.records.list::<Option<Corruption>>(&KeyRange::for_corruptions()).await? {
            if let Some(corruption) = &letter.record
                && self.get_corrupt_item(corruption).await?.is_none()
            {
                self.close_letter(&letter.key, &corruption.key).await?;
            }
        }
        Ok(())
    }

    async fn get_corrupt_item(&self, corruption: &Corruption) -> Result<Option<Item>, Error> {
        Ok(self.records.store.get(&corruption.key).await?.filter(|item| corruption.matches_item(item)))
    }

    /// Requests a new read of the source, because the record missed every update while it was corrupt.
    async fn close_letter(&self, letter_key: &Key, record_key: &Key) -> Result<(), Error> {
        match record_key.decode_task() {
            Some(
                Task::AdvanceRollout(RolloutId { repo, pull_request: Some(number), .. })
                | Task::PollPullRequest { repo, number },
            ) => self.repositories.republish_pull(repo, number).await?,
            Some(Task::AdvanceRollout(RolloutId { repo, .. }) | Task::PollRepo { repo }) => {
                self.repositories.republish_repo(repo).await?;
            }
            _ => {}
        }
        Ok(self.records.store.delete(letter_key).await?)
    }

    /// Returns `None` for a type of record that is reset by deleting it.
    async fn build_replacement(&self, key: &Key) -> Result<Option<Item>, Error> {
        Ok(match key.decode_task() {
            Some(Task::AdvanceRollout(id)) => {
                let config = self.config_store.get_current().await?;
                Some(self.records.build_item(key, &create_replacement_rollout(id, &config, self.records.now())))
            }
            Some(Task::PollRepo { repo }) => Some(self.records.build_item(key, &self.rebuild_repo_state(repo).await?)),
            _ => None,
        })
    }

    /// The repo's rollouts have its name, and the names by which sites refer to it.
    async fn rebuild_repo_state(&self, repo: RepoId) -> Result<RepoState, Error> {
        let config = self.config_store.get_current().await?;
        let mut name = None;
        let mut aliases = BTreeSet::new();
        for stored in self.records.list::<Rollout>(&KeyRange::for_repo_rollouts(repo)).await? {
            let Some(site) = stored.record.get_site(&config) else { continue };
            if !site.repo.is_pattern() {
                aliases.insert(site.repo.to_string());
            }
            name = Some(stored.record.get_repo_name().to_owned());
        }
        Ok(RepoState::rebuild(name, aliases, self.records.now()))
    }
}
