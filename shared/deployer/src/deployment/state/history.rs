//! A site's history. The newest entries are part of its rollout, so each is stored by the same
//! write as the change that it describes. Older entries move to separate pages, which expire.

use std::time::Duration;

use headsync_model::{CommitSummary, Sha, truncate_text};
use headsync_storage::Record;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::deployment::state::deploy_annotation::DeployAnnotation;

const PAGE_RETENTION: Duration = Duration::from_hours(30 * 24);

/// The entries of three deploys, which keeps a compressed rollout within DynamoDB's 1 KB write unit.
const ENTRIES_PER_PAGE: usize = 9;

const MAX_RETAINED_ENTRIES: u64 = 4;

/// What a history entry records.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    ToSchema,
    strum::Display,
    strum::EnumIter,
    strum::IntoStaticStr,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum HistoryEvent {
    /// The site's branch was read for the first time.
    Seen,
    /// The branch's head was assumed to be live, and was not deployed.
    Adopted,
    /// A webhook reported the commit.
    Pushed,
    /// A sweep found a commit that no webhook had reported.
    Found,
    /// A trigger arrived. Further triggers for the same deploy add no entry.
    Edited,
    /// The site reached its `max_age`.
    Aged,
    /// The commit changed none of the site's paths or entities.
    Skipped,
    /// No diff is available, so everything counts as changed.
    Everything,
    /// In shadow mode, a deploy would have started here.
    Shadowed,
    /// An attempt to call the target began.
    Calling,
    /// The target accepted the deploy.
    Triggered,
    /// The deploy was confirmed.
    Live,
    /// An attempt failed, and will be retried.
    Failed,
    /// The deploy became a dead letter.
    Dead,
    /// A newer deploy replaced the deploy.
    Superseded,
    /// A retry waits for a hold to be released, or for the branch to become reachable.
    Shelved,
    /// An older build succeeded late, and may have overwritten a newer one.
    Overtaken,
    /// The probe no longer finds the deployed commit.
    Drifted,
    /// The preview's pull request was closed.
    Closed,
    /// The preview was removed from the target.
    TornDown,
    /// The repo or branch cannot be read.
    Unreachable,
    /// The site no longer follows the repo.
    Removed,
    Paused,
    Pinned,
    Resumed,
    Redeployed,
    Cancelled,
    /// The site's target, paths or entities changed, or the site was removed and added again.
    Reconfigured,
    /// The store was restored from a backup.
    Restored,
    /// The site's policy blocks the commit.
    Blocked,
    /// The site's policy selected the commit.
    Admitted,
    /// The commit needs nothing but an approval.
    ApprovalRequested,
    Approved,
    /// An operator or `auto_rollback` returned the site to the commit.
    RolledBack,
}

#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct HistoryEntry {
    pub at: Timestamp,
    pub event: HistoryEvent,
    pub sha: Option<Sha>,
    pub detail: Option<String>,
}

/// The stored form of an entry.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct AnnotatedEntry {
    #[serde(flatten)]
    pub entry: HistoryEntry,
    #[serde(flatten)]
    pub annotation: DeployAnnotation,
}

/// Consecutive entries: the newest ones in a rollout, or one archived page.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct History {
    /// The index of the first of `entries` in the whole history.
    #[serde(rename = "start")]
    start_index: u64,
    entries: Vec<AnnotatedEntry>,
}

impl Record for History {
    fn get_expiry(&self) -> Option<Timestamp> {
        self.get_last_event_time().map(|time| time + PAGE_RETENTION)
    }
}

impl History {
    pub(crate) fn from_start_index(start_index: u64) -> Self {
        Self { start_index, entries: Vec::new() }
    }

    /// The index of the next entry, which is the number of entries that were ever appended.
    pub(crate) fn get_end_index(&self) -> u64 {
        self.start_index + self.entries.len() as u64
    }

    pub(crate) fn get_entry_count(&self) -> usize {
        self.entries.len()
    }

    pub(crate) fn get_last_event_time(&self) -> Option<Timestamp> {
        self.entries.last().map(|annotated| annotated.entry.at)
    }

    pub(crate) fn iter_indexed(&self) -> impl Iterator<Item = (u64, &HistoryEntry)> {
        self.iter_annotated().map(|(index, annotated)| (index, &annotated.entry))
    }

    pub(crate) fn iter_annotated(&self) -> impl Iterator<Item = (u64, &AnnotatedEntry)> {
        (self.start_index..).zip(&self.entries)
    }

    /// The latest attempt stays in the rollout when it is archived, so that a quiet site's deploy does not expire.
    pub(crate) fn get_first_retained_index(&self) -> u64 {
        let end_index = self.get_end_index();
        let attempts = self.iter_indexed().filter(|(_, entry)| entry.event == HistoryEvent::Calling);
        let latest_index = attempts.last().map(|(index, _)| index);
        latest_index.filter(|index| end_index - index <= MAX_RETAINED_ENTRIES).unwrap_or(end_index)
    }

    pub(crate) fn find_commit_summary(&self, sha: &Sha) -> Option<&CommitSummary> {
        let mut entries = self.entries.iter().filter(|annotated| annotated.entry.sha.as_ref() == Some(sha));
        entries.find_map(|annotated| annotated.annotation.commit.as_ref())
    }

    /// The commit of the attempt that has just begun, unless its summary is known.
    pub(crate) fn get_unsummarized_commit(&self) -> Option<&Sha> {
        let AnnotatedEntry { entry, annotation } = self.entries.last()?;
        entry.sha.as_ref().filter(|_| entry.event == HistoryEvent::Calling && annotation.commit.is_none())
    }

    pub(crate) fn set_commit_summary(&mut self, sha: &Sha, summary: &CommitSummary) {
        for AnnotatedEntry { entry, annotation } in &mut self.entries {
            if entry.event == HistoryEvent::Calling && entry.sha.as_ref() == Some(sha) {
                annotation.commit = Some(summary.clone());
            }
        }
    }

    /// Whether `event` is among the entries from `first_index` on.
    pub(crate) fn contains_since(&self, first_index: u64, event: HistoryEvent) -> bool {
        self.iter_indexed().any(|(index, entry)| first_index <= index && entry.event == event)
    }

    pub(crate) fn is_full(&self) -> bool {
        self.entries.len() >= ENTRIES_PER_PAGE
    }

    pub(crate) fn append(&mut self, event: HistoryEvent, sha: Option<&Sha>, detail: Option<&str>, now: Timestamp) {
        let entry = HistoryEntry { at: now, event, sha: sha.cloned(), detail: detail.map(truncate_text) };
        self.entries.push(AnnotatedEntry { entry, annotation: DeployAnnotation::default() });
    }

    pub(crate) fn annotate_last_entry(&mut self, annotation: DeployAnnotation) {
        if let Some(last) = self.entries.last_mut() {
            last.annotation = annotation;
        }
    }

    pub(crate) fn remove_entries_before(&mut self, index: u64) {
        let offset = usize::try_from(index.saturating_sub(self.start_index)).unwrap_or(usize::MAX);
        let removed_count = offset.min(self.entries.len());
        self.entries.drain(..removed_count);
        self.start_index += removed_count as u64;
    }
}
