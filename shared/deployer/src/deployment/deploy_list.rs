//! Derives deploys from history entries.
//!
//! A rollout has one deploy at a time, so a deploy's entries are those from its first `calling` entry until that of
//! the next deploy.

use std::collections::BTreeMap;

use headsync_model::{CommitSummary, DeployReason, PayloadKind, RolloutId, Sha};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::deployment::state::deploy_annotation::DeployCommand;
use crate::deployment::state::history::{AnnotatedEntry, HistoryEvent};
use crate::deployment::state::rollout::Rollout;

/// How a deploy ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum DeployOutcome {
    /// An attempt is open, or another will follow.
    InProgress,
    /// It was confirmed. A later deploy does not change this outcome.
    Live,
    /// The target accepted it, and nothing confirms it.
    Triggered,
    /// It became a dead letter.
    Failed,
    /// A newer deploy replaced it before it succeeded.
    Superseded,
    Cancelled,
    /// An operator or `auto_rollback` returned from it to an earlier commit.
    RolledBack,
    /// It removed a preview.
    TornDown,
}

/// One call to the target, and the build that it started.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct DeployAttempt {
    /// The `id` that the target received. Null if an earlier release made the attempt.
    pub payload_id: Option<String>,
    pub started_at: Timestamp,
    /// Null while the attempt is open, and if its worker stopped before it had a result.
    pub ended_at: Option<Timestamp>,
    pub error: Option<String>,
    pub build_url: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct RecordedDeploy {
    /// The id of the first payload. A deploy of an earlier release has an id with sequence 0, which no payload has.
    pub id: String,
    pub payload_ids: Vec<String>,
    pub kind: PayloadKind,
    pub sha: Sha,
    pub tag: Option<String>,
    /// A newer commit that the target built in place of `sha`.
    pub built_sha: Option<Sha>,
    pub commit: Option<CommitSummary>,
    pub trigger: Option<DeployReason>,
    pub command: Option<DeployCommand>,
    pub actor: Option<String>,
    pub reason: Option<String>,
    pub started_at: Timestamp,
    pub ended_at: Option<Timestamp>,
    pub attempts: Vec<DeployAttempt>,
    /// The index of the deploy's first entry.
    pub(super) history_index: u64,
    pub(super) has_succeeded: bool,
    /// The outcome apart from a rollback.
    result: DeployOutcome,
    is_rolled_back: bool,
    cancelled_at: Option<Timestamp>,
    superseded_at: Option<Timestamp>,
}

impl RecordedDeploy {
    pub fn get_outcome(&self) -> DeployOutcome {
        let can_be_rolled_back = !matches!(self.result, DeployOutcome::InProgress | DeployOutcome::Cancelled);
        if self.is_rolled_back && can_be_rolled_back { DeployOutcome::RolledBack } else { self.result }
    }

    /// The commit that the site showed after this deploy, if it succeeded.
    pub fn get_served_commit(&self) -> Option<&Sha> {
        let is_served = self.has_succeeded && self.kind != PayloadKind::Teardown;
        is_served.then(|| self.built_sha.as_ref().unwrap_or(&self.sha))
    }

    /// The latest link that the builder reported.
    pub fn get_build_url(&self) -> Option<&str> {
        self.attempts.iter().rev().find_map(|attempt| attempt.build_url.as_deref())
    }

    /// Also accepts the id of one request of a sync.
    pub fn has_id(&self, id: &str) -> bool {
        self.id == id || self.payload_ids.iter().any(|payload_id| payload_id == RolloutId::strip_sync_step(id))
    }

    fn new(rollout: &RolloutId, index: u64, sha: &Sha, AnnotatedEntry { entry, annotation }: &AnnotatedEntry) -> Self {
        let start = annotation.start.as_ref();
        let origin = start.and_then(|start| start.origin.clone()).unwrap_or_default();
        Self {
            id: annotation.payload_id.clone().unwrap_or_else(|| rollout.format_deploy_id(0, index)),
            payload_ids: Vec::new(),
            kind: start.map_or(PayloadKind::Deploy, |start| start.kind),
            sha: sha.clone(),
            tag: start.and_then(|start| start.tag.clone()),
            built_sha: None,
            commit: None,
            trigger: start.map(|start| start.trigger),
            command: origin.command,
            actor: origin.actor,
            reason: origin.reason,
            started_at: entry.at,
            ended_at: None,
            attempts: Vec::new(),
            history_index: index,
            has_succeeded: false,
            result: DeployOutcome::InProgress,
            is_rolled_back: false,
            cancelled_at: None,
            superseded_at: None,
        }
    }

    /// Whether the `calling` entry is another attempt of this deploy.
    fn is_continued_by(&self, AnnotatedEntry { entry, annotation }: &AnnotatedEntry) -> bool {
        if annotation.payload_id.is_some() {
            return annotation.start.is_none();
        }
        // An earlier release did not mark the first attempt.
        entry.sha.as_ref() == Some(&self.sha)
            && self.superseded_at.is_none()
            && matches!(self.result, DeployOutcome::InProgress | DeployOutcome::Failed)
    }

    fn apply_entry(&mut self, AnnotatedEntry { entry, annotation }: &AnnotatedEntry) {
        let (at, sha) = (entry.at, entry.sha.as_ref());
        match entry.event {
            HistoryEvent::Calling => {
                let payload_id = annotation.payload_id.clone();
                self.add_payload_id(payload_id.as_deref());
                self.commit = self.commit.take().or_else(|| annotation.commit.clone());
                let attempt =
                    DeployAttempt { payload_id, started_at: at, ended_at: None, error: None, build_url: None };
                self.attempts.push(attempt);
                self.reopen_deploy();
            }
            // If the deploy then awaits confirmation, a later entry replaces this result.
            HistoryEvent::Triggered => self.record_success(DeployOutcome::Triggered, at),
            HistoryEvent::Live => self.apply_confirmation(sha, at),
            HistoryEvent::TornDown => {
                self.kind = PayloadKind::Teardown;
                self.record_success(DeployOutcome::TornDown, at);
            }
            HistoryEvent::Failed => {
                self.end_attempt(at, entry.detail.clone());
                self.reopen_deploy();
            }
            HistoryEvent::Dead => {
                self.end_attempt(at, entry.detail.clone());
                let is_cancelled = self.cancelled_at == Some(at);
                self.end_deploy(if is_cancelled { DeployOutcome::Cancelled } else { DeployOutcome::Failed }, at);
            }
            HistoryEvent::Cancelled => self.cancelled_at = Some(at),
            HistoryEvent::Superseded => {
                self.superseded_at = Some(at);
                if !matches!(self.result, DeployOutcome::Failed | DeployOutcome::Cancelled) {
                    self.end_deploy(DeployOutcome::Superseded, at);
                }
            }
            HistoryEvent::RolledBack => self.is_rolled_back |= sha != Some(&self.sha),
            // The rollback was released before its deploy began.
            HistoryEvent::Resumed => self.is_rolled_back &= !self.has_succeeded,
            _ => {}
        }
        if let (Some(attempt), Some(url)) = (self.attempts.last_mut(), &annotation.build_url) {
            attempt.build_url = Some(url.clone());
        }
    }

    /// A probe also appends `live` long after a deploy, and for a commit that was adopted.
    fn apply_confirmation(&mut self, sha: Option<&Sha>, at: Timestamp) {
        let is_open =
            self.superseded_at.is_none() && !matches!(self.result, DeployOutcome::Live | DeployOutcome::TornDown);
        if self.result == DeployOutcome::Superseded && self.superseded_at == Some(at) {
            self.built_sha = sha.cloned();
            self.record_success(DeployOutcome::Live, at);
        } else if is_open && sha == Some(&self.sha) {
            self.record_success(DeployOutcome::Live, at);
        }
    }

    /// Adds what only the rollout knows about its latest deploy.
    fn apply_rollout_state(&mut self, rollout: &Rollout) {
        let Some(deploy) = rollout.get_deploy() else {
            let is_served = self.has_succeeded && self.get_served_commit() == rollout.get_last_good_commit();
            if is_served && let Some(attempt) = self.attempts.last_mut() {
                attempt.build_url = attempt.build_url.take().or_else(|| rollout.get_build_url().map(str::to_owned));
            }
            return;
        };
        let payload = deploy.get_payload();
        self.add_payload_id(Some(&payload.id));
        self.kind = payload.kind;
        self.trigger = Some(payload.reason);
        if !deploy.get_attempts().is_dead() {
            self.reopen_deploy();
        }
        if let Some(attempt) = self.attempts.last_mut() {
            attempt.build_url = deploy.get_build_url().map(str::to_owned).or(attempt.build_url.take());
            if deploy.get_attempts().is_in_flight() {
                attempt.ended_at = None;
            }
        }
    }

    fn add_payload_id(&mut self, id: Option<&str>) {
        if let Some(id) = id.filter(|id| self.payload_ids.last().is_none_or(|last| last != id)) {
            self.payload_ids.push(id.to_owned());
        }
    }

    fn end_attempt(&mut self, at: Timestamp, error: Option<String>) {
        if let Some(attempt) = self.attempts.last_mut() {
            attempt.ended_at = Some(at);
            attempt.error = error;
        }
    }

    fn record_success(&mut self, result: DeployOutcome, at: Timestamp) {
        self.end_attempt(at, None);
        self.end_deploy(result, at);
        self.has_succeeded = true;
    }

    fn end_deploy(&mut self, result: DeployOutcome, at: Timestamp) {
        self.result = result;
        self.ended_at = Some(at);
        self.has_succeeded = false;
    }

    fn reopen_deploy(&mut self) {
        self.result = DeployOutcome::InProgress;
        self.ended_at = None;
        self.has_succeeded = false;
    }
}

/// The deploys in `entries`, newest first. `is_latest` says whether `entries` reach the end of the history.
pub(super) fn collect_deploys(
    rollout: &Rollout,
    entries: &BTreeMap<u64, AnnotatedEntry>,
    is_latest: bool,
) -> Vec<RecordedDeploy> {
    let mut deploys = Vec::<RecordedDeploy>::new();
    for (&index, annotated) in entries {
        if annotated.entry.event == HistoryEvent::Calling
            && let Some(sha) = &annotated.entry.sha
            && !deploys.last().is_some_and(|deploy| deploy.is_continued_by(annotated))
        {
            deploys.push(RecordedDeploy::new(rollout.get_id(), index, sha, annotated));
        }
        if let Some(deploy) = deploys.last_mut() {
            deploy.apply_entry(annotated);
        }
    }
    if is_latest && let Some(deploy) = deploys.last_mut() {
        deploy.apply_rollout_state(rollout);
    }
    deploys.reverse();
    deploys
}
