//! Serializes the dispatches that a workflow's `concurrency` key puts in one group.
//!
//! GitHub cancels a run when another enters its group, and a preview is dispatched on production's
//! ref, so the usual group on `github.ref` contains both. The lock is not released after a run: the
//! next dispatch asks GitHub whether the holder's run has finished, so a crash cannot leak it.

use std::collections::BTreeMap;
use std::time::Duration;

use headsync_model::{DeployReason, Failure, FailureKind, Key, Payload, RunStatus, compute_stable_hash};
use headsync_source::{ApiCallError, CreatedResource};
use headsync_storage::{Error, RecordStore, Stored};
use jiff::Timestamp;

use super::client::WorkflowClient;
use super::lock_state::{Holder, LockState, Owner};

/// A run that GitHub does not show yet holds the lock for this long.
const MISSING_RUN_TIMEOUT: Duration = Duration::from_mins(1);

/// The lock of one concurrency group, for one deploy.
pub(super) struct GroupLock<'a> {
    records: &'a RecordStore,
    stored: Stored<LockState>,
    candidate: Holder,
}

impl<'a> GroupLock<'a> {
    /// `None` if the workflow's file has no group that runs can share, or cannot be read.
    pub async fn load(
        records: &'a RecordStore,
        workflow: &mut WorkflowClient<'_>,
        inputs: &BTreeMap<String, String>,
        payload: &Payload,
        lease_expiry: Timestamp,
    ) -> Result<Option<Self>, ApiCallError> {
        let file = workflow.get_file().await?;
        let Some(file) = file.filter(|file| file.has_shared_group()) else { return Ok(None) };

        let WorkflowClient { repo, name, git_ref, .. } = workflow;
        let group_inputs: Vec<_> = inputs.iter().filter(|(name, _)| file.is_grouped_by_input(name)).collect();
        let group_ref = file.is_grouped_by_ref().then_some(git_ref);
        let group = serde_json::json!([repo, name, group_ref, group_inputs]).to_string().to_lowercase();
        let stored = records.load(Key::for_workflow_lock(compute_stable_hash(&group))).await?;
        let owner = Owner { site: payload.site.clone(), repo_id: payload.repo_id, pull_request: payload.pull_request };
        let candidate = Holder {
            owner,
            acquired_at: records.now(),
            run_id: None,
            active_until: lease_expiry,
            is_manual: payload.reason == DeployReason::Manual,
        };
        Ok(Some(Self { records, stored, candidate }))
    }

    /// Returns `None` once the lock is acquired, and otherwise the failure that defers the attempt.
    pub async fn try_acquire(&mut self, workflow: &mut WorkflowClient<'_>) -> Result<Option<Failure>, ApiCallError> {
        self.poll_holder(workflow).await?;
        let acquire = |state: &mut LockState, now| state.try_acquire(&self.candidate, now);
        let retry_at = self.records.update(&mut self.stored, acquire).await?.err();
        let cause = format!("waiting for another run in the concurrency group of {}", workflow.name);
        Ok(retry_at.map(|retry_at| Failure::queued(cause, retry_at)))
    }

    /// Stores the run for waiters to poll, or frees the lock if the dispatch certainly started none.
    pub async fn record_dispatch(mut self, result: &Result<Option<CreatedResource>, Failure>) -> Result<(), Error> {
        let holder = match result {
            Ok(Some(run)) => {
                Some(Holder { run_id: Some(run.id), active_until: self.records.now(), ..self.candidate.clone() })
            }
            Ok(None) | Err(Failure { kind: FailureKind::Unknown, .. }) => return Ok(()),
            Err(_) => None,
        };
        let expected = self.candidate.clone();
        self.replace_holder(&expected, holder).await
    }

    /// Extends or ends another owner's hold, if its run is due for a poll.
    async fn poll_holder(&mut self, workflow: &mut WorkflowClient<'_>) -> Result<(), ApiCallError> {
        let is_due =
            |holder: &Holder| holder.owner != self.candidate.owner && holder.active_until <= self.records.now();
        let Some(holder) = self.stored.record.get_holder().cloned().filter(is_due) else { return Ok(()) };
        let is_active = match holder.run_id {
            None => false,
            Some(run_id) => match workflow.find_run(run_id, holder.acquired_at, &[]).await?.status {
                RunStatus::Running => true,
                RunStatus::Missing => self.records.now() < holder.acquired_at + MISSING_RUN_TIMEOUT,
                RunStatus::Finished(_) | RunStatus::Unconfirmed => false,
            },
        };
        let active_until = holder.get_next_poll_time(self.records.now());
        let extended = is_active.then(|| Holder { active_until, ..holder.clone() });
        Ok(self.replace_holder(&holder, extended).await?)
    }

    async fn replace_holder(&mut self, expected: &Holder, replacement: Option<Holder>) -> Result<(), Error> {
        let replace = |state: &mut LockState, now| state.replace_holder(expected, replacement.clone(), now);
        self.records.update(&mut self.stored, replace).await
    }
}
