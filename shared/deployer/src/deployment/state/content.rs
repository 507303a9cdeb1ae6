//! What the target of a site with entities holds.

use headsync_config::Site;
use headsync_config_store::hash_selection;
use headsync_model::Sha;
use serde::{Deserialize, Serialize};

use crate::changeset::{Backlog, ChangesetRequest, LedgerTip, SyncProgress};

#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct SyncedContent {
    /// The commit that the target reflects, except for the unfinished steps of `backlog`.
    #[serde(rename = "base")]
    base_commit: Option<Sha>,
    backlog: Option<Backlog>,
    /// The hash of the entity rules of the last sync. `None` if the site was adopted.
    #[serde(rename = "rules")]
    rules_hash: Option<u64>,
    #[serde(rename = "ledger")]
    ledger_tip: Option<LedgerTip>,
    #[serde(rename = "wants_all", skip_serializing_if = "std::ops::Not::not")]
    is_full_sync_required: bool,
}

/// How many of a sync's entities the target has accepted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SyncCounts {
    pub synced_count: usize,
    pub entity_count: usize,
}

impl SyncedContent {
    pub fn from_base_commit(base_commit: Option<Sha>) -> Self {
        Self { base_commit, ..Self::default() }
    }

    /// The content once the sync to `head` has been planned.
    pub fn from_plan(site: &Site, head: Sha, backlog: Option<Backlog>, ledger_tip: Option<LedgerTip>) -> Self {
        let rules_hash = Some(hash_selection(site));
        Self { base_commit: Some(head), backlog, rules_hash, ledger_tip, is_full_sync_required: false }
    }

    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    pub fn get_backlog(&self) -> Option<&Backlog> {
        self.backlog.as_ref()
    }

    pub fn get_sync_counts(&self) -> Option<SyncCounts> {
        let backlog = self.backlog.as_ref()?;
        Some(SyncCounts { synced_count: backlog.progress.completed.count(), entity_count: backlog.step_count })
    }

    pub fn has_base_commit(&self) -> bool {
        self.base_commit.is_some()
    }

    pub fn has_been_synced(&self) -> bool {
        self.rules_hash.is_some()
    }

    pub fn has_open_attempt(&self) -> bool {
        self.backlog.as_ref().is_some_and(|backlog| backlog.progress.attempt.is_some())
    }

    pub fn is_full_sync_required(&self) -> bool {
        self.is_full_sync_required
    }

    /// The request for the changes between this content and `head`.
    pub fn build_change_request(&self, site: &Site, head: &Sha) -> ChangesetRequest {
        let has_new_rules = self.rules_hash.is_some_and(|hash| hash != hash_selection(site));
        ChangesetRequest {
            backlog: self.backlog.clone(),
            is_full: self.is_full_sync_required || has_new_rules,
            has_new_rules,
            ledger: self.ledger_tip.clone(),
            ..ChangesetRequest::new(self.base_commit.clone(), head.clone())
        }
    }

    pub fn require_full_sync(&mut self) {
        self.is_full_sync_required = true;
    }

    /// The new target may be the same system at another address, so the ledger and the backlog stay:
    /// their deletes still have to be sent.
    pub fn reset_for_new_target(&mut self, base_commit: Option<Sha>) {
        self.base_commit = base_commit;
        self.is_full_sync_required = false;
    }

    /// Returns `false` if there is no backlog.
    pub fn try_set_progress(&mut self, progress: &SyncProgress) -> bool {
        let Some(backlog) = &mut self.backlog else { return false };
        backlog.progress.clone_from(progress);
        true
    }

    /// Makes the next attempt retry the steps that have failed.
    pub fn end_attempt(&mut self) {
        if let Some(backlog) = &mut self.backlog {
            backlog.progress.attempt = None;
        }
    }

    pub fn clear_backlog(&mut self) {
        self.backlog = None;
    }
}
