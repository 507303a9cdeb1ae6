//! Loads installations, each with its repos, from the group index.

use std::collections::BTreeMap;

use futures::{StreamExt, TryStreamExt, stream};
use headsync_model::{InstallationId, Key, KeyRange, RepoId, Task};
use headsync_source::Installation;
use headsync_storage::{Error, Item, Pages, RecordStore, Stored};

use super::ports::{MAX_CONCURRENT_OPERATIONS, PAGE_SIZE};
use crate::repository::RepoState;

/// Boxed, because the nodes of a map that is filled in key order stay half empty.
pub(super) type RepoStates = BTreeMap<RepoId, Box<RepoState>>;

/// An installation and its repos, as the index has them. The index may lag.
pub(super) struct IndexEntry {
    pub id: InstallationId,
    pub installation: Stored<Installation>,
    pub repos: RepoStates,
}

impl IndexEntry {
    pub fn new(id: InstallationId) -> Self {
        Self { id, installation: Stored::absent(Key::for_installation(id)), repos: BTreeMap::new() }
    }
}

#[derive(Default)]
pub(super) struct InstallationIndex {
    entries: BTreeMap<InstallationId, IndexEntry>,
}

impl InstallationIndex {
    /// Logs and skips a record that cannot be decoded.
    pub async fn load_ranges(records: &RecordStore, ranges: Vec<KeyRange>) -> Result<Self, Error> {
        let read_page = async |mut pages: Pages| {
            Ok::<_, Error>(pages.read_next(records, PAGE_SIZE).await?.map(|items| (items, pages)))
        };
        let streams = ranges.into_iter().map(|range| stream::try_unfold(Pages::new(range), read_page).boxed());
        let mut item_lists = stream::iter(Vec::from_iter(streams)).flatten_unordered(MAX_CONCURRENT_OPERATIONS).boxed();
        let mut index = Self::default();
        while let Some(items) = item_lists.try_next().await? {
            for item in items {
                if let Err(error) = index.add_item(records, item).await {
                    tracing::error!(%error, "the sweep skips a record that cannot be decoded");
                }
            }
        }
        Ok(index)
    }

    pub fn get_or_insert(&mut self, id: InstallationId) -> &mut IndexEntry {
        self.entries.entry(id).or_insert_with(|| IndexEntry::new(id))
    }

    pub fn count_repos(&self) -> u64 {
        self.entries.values().map(|entry| entry.repos.len() as u64).sum()
    }

    pub fn iter_entries(&self) -> impl Iterator<Item = &IndexEntry> {
        self.entries.values()
    }

    /// Sorted by installation id.
    pub fn into_entries(self) -> Vec<IndexEntry> {
        self.entries.into_values().collect()
    }

    async fn add_item(&mut self, records: &RecordStore, item: Item) -> Result<(), Error> {
        match item.key.decode_task() {
            Some(Task::RefreshInstallation { installation }) => {
                let stored = Stored::decode(item)?;
                self.get_or_insert(installation).installation = stored;
            }
            Some(Task::PollRepo { repo }) => {
                let mut state = Box::new(records.decode::<RepoState>(item).await?.record);
                state.shrink_to_fit();
                self.get_or_insert(state.get_installation()).repos.insert(repo, state);
            }
            _ => {}
        }
        Ok(())
    }
}
