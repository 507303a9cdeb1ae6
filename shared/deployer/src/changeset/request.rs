//! The planner's input and outputs.

use headsync_model::Sha;
use headsync_source::Change;

use super::backlog::Backlog;
use super::ledger::LedgerTip;
use super::sync_plan::SyncPlan;

#[derive(Clone, Debug, PartialEq)]
pub struct ChangesetRequest {
    /// The commit that is deployed on the target, if known.
    pub base: Option<Sha>,
    pub head: Sha,
    /// An earlier sync, whose incomplete steps are carried over.
    pub backlog: Option<Backlog>,
    /// Sync every entity, and not only those that changed.
    pub is_full: bool,
    /// `backlog` was planned with other paths or entity rules.
    pub has_new_rules: bool,
    /// The newest revision of the ledger, which records the entities of each synced commit.
    pub ledger: Option<LedgerTip>,
    /// `head` is pinned. The plan comes from the ledger if possible, because the source may be down.
    pub is_rollback: bool,
}

impl ChangesetRequest {
    /// A request for only the difference between two commits.
    pub fn new(base: Option<Sha>, head: Sha) -> Self {
        Self { base, head, backlog: None, is_full: false, has_new_rules: false, ledger: None, is_rollback: false }
    }
}

#[derive(Debug, Default)]
pub struct Changeset {
    /// The changed files that match the site's paths. `None` if no diff is available.
    pub files: Option<Vec<Change>>,
    /// Why `files` is `None` although the request has a base.
    pub fallback_reason: Option<String>,
    pub plan: SyncPlan,
    /// `plan` upserts every entity of the commit, and not only the changed ones.
    pub is_complete: bool,
}

/// Whether the site needs a deploy. `ledger` is the newest ledger revision, for a site with entities.
pub enum PlanOutcome {
    Unchanged { ledger: Option<LedgerTip> },
    Changed { backlog: Option<Backlog>, fallback_reason: Option<String>, ledger: Option<LedgerTip> },
}
