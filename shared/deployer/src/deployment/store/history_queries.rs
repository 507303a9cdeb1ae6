//! Pages of a rollout's history entries, and of the deploys that they record.

use headsync_model::{RolloutId, boxed_future};
use headsync_storage::{Error, RecordStore};

use crate::deployment::deploy_list::{RecordedDeploy, collect_deploys};
use crate::deployment::state::history::HistoryEntry;
use crate::deployment::state::rollout::Rollout;
use crate::deployment::store::history_pages::HistoryReader;

/// A deploy that succeeds at once has three or four entries.
const ENTRIES_PER_DEPLOY: usize = 4;

/// Once a page has a deploy, it ends after about this many entries.
const MAX_ENTRIES_PER_PAGE: usize = 4000;

const SEARCH_PAGE_SIZE: usize = 50;

pub struct HistorySlice<T> {
    /// Newest first. Each item has the history index that is the `end_index` of the items before it.
    pub items: Vec<(u64, T)>,
    pub has_more: bool,
}

/// An `end_index` selects the items before that history index. `None` selects the newest.
pub struct HistoryQueries<'a> {
    pub records: &'a RecordStore,
    pub rollout: &'a Rollout,
}

impl HistoryQueries<'_> {
    #[boxed_future]
    pub async fn list_entries(
        &self,
        end_index: Option<u64>,
        limit: usize,
    ) -> Result<HistorySlice<HistoryEntry>, Error> {
        let mut reader = HistoryReader::new(self.records, self.rollout, end_index);
        reader.read_entries(limit.saturating_add(1)).await?;
        let entries = reader.get_entries();
        let items = entries.iter().rev().take(limit).map(|(index, annotated)| (*index, annotated.entry.clone()));
        Ok(HistorySlice { items: items.collect(), has_more: entries.len() > limit })
    }

    #[boxed_future]
    pub async fn list_deploys(
        &self,
        end_index: Option<u64>,
        limit: usize,
    ) -> Result<HistorySlice<RecordedDeploy>, Error> {
        let mut reader = HistoryReader::new(self.records, self.rollout, end_index);
        let mut entry_count = (limit + 1) * ENTRIES_PER_DEPLOY;
        loop {
            reader.read_entries(entry_count).await?;
            let mut items = collect_deploys(self.rollout, reader.get_entries(), end_index.is_none());
            // The oldest deploy may begin in an unread page, so it only shows that there is another slice.
            let complete_count = items.len().saturating_sub(reader.has_unread_pages().into());
            let is_full = complete_count >= limit || complete_count > 0 && entry_count >= MAX_ENTRIES_PER_PAGE;
            if is_full || !reader.has_unread_pages() {
                let has_more = items.len() > complete_count.min(limit);
                items.truncate(complete_count.min(limit));
                let items = items.into_iter().map(|deploy| (deploy.history_index, deploy)).collect();
                return Ok(HistorySlice { items, has_more });
            }
            entry_count = reader.get_entries().len() * 2;
        }
    }

    /// The newest deploy that `is_match` accepts. The search ends after a slice with a deploy that `is_past` accepts.
    async fn search_deploys(
        &self,
        is_match: impl Fn(&RecordedDeploy) -> bool,
        is_past: impl Fn(&RecordedDeploy) -> bool,
    ) -> Result<Option<RecordedDeploy>, Error> {
        // Most searches end at one of the newest deploys.
        let mut slice = self.list_deploys(None, 2).await?;
        loop {
            let should_continue = slice.has_more && !slice.items.iter().any(|(_, deploy)| is_past(deploy));
            let next_end_index = slice.items.last().map(|(index, _)| *index).filter(|_| should_continue);
            let found = slice.items.into_iter().map(|(_, deploy)| deploy).find(&is_match);
            if found.is_some() || next_end_index.is_none() {
                return Ok(found);
            }
            slice = self.list_deploys(next_end_index, SEARCH_PAGE_SIZE).await?;
        }
    }

    /// `id` is a deploy's own id, or any id that the target received for it.
    #[boxed_future]
    pub async fn find_deploy(&self, id: &str) -> Result<Option<RecordedDeploy>, Error> {
        let parse_sequence = |id: &str| RolloutId::parse_deploy_id("", id).map(|(_, sequence)| sequence);
        let is_older = |payload_id: &String| parse_sequence(payload_id) < parse_sequence(id);
        self.search_deploys(|deploy| deploy.has_id(id), |deploy| deploy.payload_ids.iter().any(is_older)).await
    }

    /// The latest deploy that succeeded, unless it was a teardown or the target has changed since.
    #[boxed_future]
    pub async fn find_current_deploy(&self) -> Result<Option<RecordedDeploy>, Error> {
        let Some(commit) = self.rollout.get_last_good_commit() else { return Ok(None) };
        let latest = self.search_deploys(|deploy| deploy.has_succeeded, |_| false).await?;
        Ok(latest.filter(|deploy| deploy.get_served_commit() == Some(commit)))
    }
}
