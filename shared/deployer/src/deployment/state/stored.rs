//! The stored form of a rollout: one flat JSON object.
//!
//! Each part of a rollout moves its own fields out of and into this struct. The serialized names,
//! their order and their omissions are the storage format, and must not change.

use headsync_config_store::Fingerprint;
use headsync_model::{ChangedIds, DebounceWindow, DeployReason, Hold, PushDetails, RolloutId, Sha};
use headsync_storage::Outbox;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::deployment::state::baseline::{Baseline, RebuildCheck};
use crate::deployment::state::content::SyncedContent;
use crate::deployment::state::deploy::Deploy;
use crate::deployment::state::deploy_annotation::DeployOrigin;
use crate::deployment::state::good_commits::GoodCommits;
use crate::deployment::state::history::History;
use crate::deployment::state::orphaned_builds::OrphanedBuilds;
use crate::deployment::state::outbox_entry::OutboxEntry;
use crate::deployment::state::planning::Planning;
use crate::deployment::state::policy::PolicyState;
use crate::deployment::state::predecessor_check::PredecessorCheck;
use crate::deployment::state::preview::Preview;
use crate::deployment::state::superseded_failures::SupersededFailures;
use crate::limiter::Permit;
use crate::policy::ConfirmationLog;

#[serde_with::skip_serializing_none]
#[derive(Default, Serialize, Deserialize)]
#[serde(default, expecting = "a rollout")]
pub(super) struct StoredRollout {
    pub id: RolloutId,
    #[serde(rename = "repo")]
    pub repo_name: String,
    #[serde(rename = "spec")]
    pub repo_spec: String,
    pub git_ref: String,
    #[serde(rename = "observation")]
    pub observation_number: u64,
    #[serde(rename = "problem")]
    pub source_error: Option<String>,
    #[serde(rename = "retired", skip_serializing_if = "std::ops::Not::not")]
    pub is_retired: bool,
    pub fingerprint: Option<Fingerprint>,
    pub site_paused_at: Option<Timestamp>,
    #[serde(rename = "reconfiguration_requests", skip_serializing_if = "is_zero")]
    pub reconfiguration_request_count: u32,
    pub head: Option<Sha>,
    pub preview: Option<Preview>,
    pub hold: Option<Hold>,
    pub policy: Option<PolicyState>,
    #[serde(rename = "edits")]
    pub pending_changed_ids: Option<ChangedIds>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_full_rebuild: bool,
    pub reason: DeployReason,
    #[serde(rename = "delivery")]
    pub delivery_id: Option<String>,
    #[serde(rename = "push")]
    pub head_push: Option<Box<PushDetails>>,
    pub origin: Option<Box<DeployOrigin>>,
    pub behind_since: Option<Timestamp>,
    pub window: Option<DebounceWindow>,
    #[serde(rename = "expected")]
    pub expected_commit: Option<Sha>,
    pub settles_at: Option<Timestamp>,
    pub throttled_until: Option<Timestamp>,
    #[serde(rename = "ask_at")]
    pub recheck_at: Option<Timestamp>,
    #[serde(rename = "succession")]
    pub predecessor_check: Option<PredecessorCheck>,
    #[serde(rename = "succeeded_at")]
    pub replaced_at: Option<Timestamp>,
    pub planning: Option<Planning>,
    #[serde(rename = "place")]
    pub permit: Option<Permit>,
    pub baseline: Option<Baseline>,
    pub deploy: Option<Deploy>,
    pub sequence: u64,
    #[serde(rename = "strays", skip_serializing_if = "OrphanedBuilds::is_empty")]
    pub orphaned_builds: OrphanedBuilds,
    #[serde(rename = "triggered")]
    pub triggered_commit: Option<Sha>,
    #[serde(rename = "last_good")]
    pub last_good_commit: Option<Sha>,
    #[serde(rename = "live")]
    pub live_commit: Option<Sha>,
    #[serde(rename = "good", skip_serializing_if = "GoodCommits::is_empty")]
    pub good_commits: GoodCommits,
    pub confirmations: Option<ConfirmationLog>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub has_notified_failure: bool,
    #[serde(skip_serializing_if = "SyncedContent::is_empty")]
    pub content: SyncedContent,
    pub built_at: Timestamp,
    #[serde(rename = "url")]
    pub build_url: Option<String>,
    #[serde(rename = "drifted_at")]
    pub drifted_since: Option<Timestamp>,
    pub probe_error: Option<String>,
    #[serde(skip_serializing_if = "is_zero")]
    pub probe_failure_count: u32,
    pub rebuild_check: Option<RebuildCheck>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_unverified: bool,
    #[serde(rename = "last_dead")]
    pub last_dead_letter_id: Option<String>,
    pub superseded_failures: Option<Box<SupersededFailures>>,
    #[serde(rename = "journal")]
    pub history: History,
    #[serde(rename = "errands", skip_serializing_if = "Outbox::is_empty")]
    pub outbox: Outbox<OutboxEntry>,
}

fn is_zero(count: &u32) -> bool {
    *count == 0
}
