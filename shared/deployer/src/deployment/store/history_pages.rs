//! The archived pages of a rollout's history.

use std::collections::BTreeMap;

use headsync_model::KeyRange;
use headsync_storage::{Error, RecordStore, Stored};

use crate::deployment::state::history::{AnnotatedEntry, History};
use crate::deployment::state::rollout::Rollout;

/// A page is archived as soon as it is full, so none is nearly this long.
const MAX_PAGE_LENGTH: u64 = 32;

/// Nearly every page has more entries than this that the previous page lacks.
const MIN_NEW_ENTRIES_PER_PAGE: usize = 4;

/// The newest page sorts first. The key depends only on `end_index`, so concurrent writers share a page.
fn format_sort_key(end_index: u64) -> String {
    format!("{:020}", u64::MAX - end_index)
}

/// Copies the entries in `rollout` to a page. Returns the index of the first entry that `rollout` has to keep.
pub(super) async fn archive_history(records: &RecordStore, rollout: &Rollout) -> Result<u64, Error> {
    let history = &rollout.history;
    let key = KeyRange::for_history(rollout.get_id()).build_key(format_sort_key(history.get_end_index()));
    let copy_entries = |page: &mut History, _| {
        if page.get_entry_count() < history.get_entry_count() {
            page.clone_from(history);
        }
    };
    records.update(&mut Stored::absent(key), copy_entries).await?;
    Ok(history.get_first_retained_index())
}

/// Reads a history backwards.
pub(super) struct HistoryReader<'a> {
    records: &'a RecordStore,
    /// The entries from this index on are skipped.
    end_index: u64,
    /// `None` once the oldest page has been read.
    unread_pages: Option<KeyRange>,
    entries: BTreeMap<u64, AnnotatedEntry>,
}

impl<'a> HistoryReader<'a> {
    /// `end_index` defaults to the end of the history.
    pub fn new(records: &'a RecordStore, rollout: &Rollout, end_index: Option<u64>) -> Self {
        let end_index = end_index.unwrap_or(u64::MAX).min(rollout.history.get_end_index());
        let first = format_sort_key(end_index.saturating_add(MAX_PAGE_LENGTH));
        let unread_pages = Some(KeyRange { first, ..KeyRange::for_history(rollout.get_id()) });
        let mut reader = Self { records, end_index, unread_pages, entries: BTreeMap::new() };
        reader.add_entries(&rollout.history);
        reader
    }

    /// The entries that have been read, by index.
    pub fn get_entries(&self) -> &BTreeMap<u64, AnnotatedEntry> {
        &self.entries
    }

    pub fn has_unread_pages(&self) -> bool {
        self.unread_pages.is_some()
    }

    /// Reads pages until there are `entry_count` entries, or no page is left.
    pub async fn read_entries(&mut self, entry_count: usize) -> Result<(), Error> {
        while self.entries.len() < entry_count
            && let Some(range) = self.unread_pages.take()
        {
            let range = range.with_limit((entry_count - self.entries.len()) / MIN_NEW_ENTRIES_PER_PAGE + 2);
            let pages = self.records.list::<History>(&range).await?;
            for page in &pages {
                self.add_entries(&page.record);
            }
            let last_page = pages.last().filter(|_| pages.len() == range.limit);
            self.unread_pages = last_page.map(|page| range.with_start_after(&page.key.sort));
        }
        Ok(())
    }

    /// Pages may overlap. The newer copy of an entry is kept, because it may have gained its commit's summary.
    fn add_entries(&mut self, history: &History) {
        for (index, entry) in history.iter_annotated().filter(|(index, _)| *index < self.end_index) {
            self.entries.entry(index).or_insert_with(|| entry.clone());
        }
    }
}
