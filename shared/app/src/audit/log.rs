//! Writes and reads the audit log.

use headsync_model::{KeyRange, boxed_future};
use headsync_storage::{Error, RecordStore, Stored};

use super::entry::{AuditEntry, AuditOutcome};
use crate::page::Page;
use crate::record_page::read_page;

const DEFAULT_PAGE_SIZE: usize = 50;
const MAX_PAGE_SIZE: usize = 200;

pub struct AuditLog {
    records: RecordStore,
}

/// A stored entry whose outcome is not known yet.
pub struct StartedEntry(Stored<AuditEntry>);

impl AuditLog {
    pub fn new(records: RecordStore) -> Self {
        Self { records }
    }

    /// Call it before the change, so that neither a crash nor a closed connection leaves a change without an entry.
    #[boxed_future]
    pub async fn start_entry(&self, entry: AuditEntry) -> Result<StartedEntry, Error> {
        let at = self.records.now();
        // Inverted, because the store lists keys only in ascending order.
        let inverted_time = i128::from(i64::MAX) - at.as_nanosecond();
        let sort_key = format!("{inverted_time:019}-{:016x}", self.records.next_random());
        let mut stored = Stored::absent(KeyRange::for_audit_log().build_key(sort_key));
        self.records.update(&mut stored, |record, _| *record = AuditEntry { at, ..entry.clone() }).await?;
        Ok(StartedEntry(stored))
    }

    /// A failure is only logged, because the change has already been made.
    #[boxed_future]
    pub async fn complete_entry(
        &self,
        StartedEntry(mut stored): StartedEntry,
        status: u16,
        details: &[(&str, String)],
    ) {
        let set_outcome = |entry: &mut AuditEntry, _| {
            entry.outcome = AuditOutcome::from_status(status);
            entry.status = Some(status);
            entry.add_parameters(details.iter().map(|(name, value)| (*name, value.as_str())));
        };
        if let Err(error) = self.records.update(&mut stored, set_outcome).await {
            tracing::error!(key = %stored.key, status, %error, "the outcome of an audit entry was not stored");
        }
    }

    /// Stores an entry whose outcome is known. A failure is only logged.
    #[boxed_future]
    pub async fn try_append(&self, entry: AuditEntry, outcome: AuditOutcome, status: Option<u16>) {
        let entry = AuditEntry { outcome, status, ..entry };
        if let Err(error) = self.start_entry(entry.clone()).await {
            tracing::error!(?entry, %error, "an audit entry was not stored");
        }
    }

    /// Newest first.
    #[boxed_future]
    pub async fn list_entries(&self, after: Option<&str>, limit: Option<usize>) -> Result<Page<AuditEntry>, Error> {
        let limit = limit.unwrap_or(DEFAULT_PAGE_SIZE).clamp(1, MAX_PAGE_SIZE);
        let Page { items, next } = read_page(&self.records, KeyRange::for_audit_log(), after, limit).await?;
        Ok(Page { items: items.into_iter().map(|stored| stored.record).collect(), next })
    }
}
