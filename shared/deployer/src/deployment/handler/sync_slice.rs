//! Sends a sync's requests, concurrently and in dependency order, for one slice of time.
//!
//! A slice is a call under a lease, like any other. It renews the lease whenever it stores its
//! progress, so a crash repeats about one second's requests, each with its own idempotency key.

use std::collections::VecDeque;
use std::pin::pin;
use std::time::Duration;

use futures::StreamExt;
use futures::future::{Either, select};
use futures::stream::FuturesUnordered;
use headsync_model::{Failure, FailureKind, Payload, truncate_text};
use headsync_storage::{Error, Lease, Scheduled};
use headsync_targets::DeployOutcome;

use crate::changeset::{StepScheduler, SyncPlan};
use crate::deployment::handler::target_client::TargetClient;
use crate::deployment::state::rollout::Rollout;
use crate::deployment::transitions::call::TargetCall;
use crate::deployment::transitions::sync::{SliceResult, save_sync_progress};

/// A slice, followed by the longest possible request, fits within the worker's timeout.
const SLICE_DURATION: Duration = Duration::from_secs(20);
const SAVE_INTERVAL: Duration = Duration::from_secs(1);

/// Returns `None` if the sync's plan is missing.
pub(super) async fn run_sync_slice(
    client: &TargetClient<'_>,
    stored: &mut Scheduled<Rollout>,
    call: &TargetCall,
) -> Result<Option<SliceResult>, Error> {
    let records = &client.ports.scheduler.records;
    let site = client.site;
    let Some(backlog) = stored.record.content.get_backlog().cloned() else { return Ok(None) };
    let Some(plan) = backlog.plan.get(records).await? else { return Ok(None) };

    let mut progress = backlog.progress;
    let mut steps = StepScheduler::new(&plan, &progress);
    let mut current_lease = Some(call.lease);
    let mut requests = FuturesUnordered::new();
    let mut responses = VecDeque::new();
    let mut has_unknown_outcome = false;
    let mut saved_at = records.now();
    let deadline = records.now() + SLICE_DURATION;
    loop {
        let attempt = progress.attempt.get_or_insert_default();
        while requests.len() < site.entity_concurrency
            && responses.is_empty()
            && !attempt.is_throttled()
            && let Some(lease) = current_lease
            && lease.covers_call(site.target.get_timeout(), records.now())
            && records.now() < deadline
            && let Some(step) = steps.pop_ready()
        {
            requests.push(send_entity(client, &call.payload, &plan, step, lease));
        }
        if responses.is_empty() {
            responses.extend(requests.next().await);
        }
        let Some((step, result)) = responses.pop_front() else { break };
        match result {
            Ok(outcome) => {
                attempt.has_progress = true;
                progress.is_unconfirmed |= outcome != DeployOutcome::Live;
                progress.completed.insert(step);
                steps.complete_step(step);
            }
            Err(failure) => {
                has_unknown_outcome |= failure.kind == FailureKind::Unknown;
                let error = truncate_text(&format!("{}: {}", plan.get_entity(step), failure.error));
                attempt.record_failure(step, Failure { error, ..failure });
            }
        }
        if saved_at + SAVE_INTERVAL <= records.now() {
            let save_progress =
                |rollout: &mut Rollout, now| save_sync_progress(rollout, site, call.lease.holder, &progress, now);
            let mut save = pin!(client.rollouts.update_rollout(stored, save_progress));
            // The requests keep running, because a throttled write can take longer than their timeout.
            current_lease = loop {
                match select(save.as_mut(), requests.next()).await {
                    Either::Left((lease, _)) => break lease?,
                    Either::Right((Some(response), _)) => responses.push_back(response),
                    Either::Right((None, save)) => break save.await?,
                }
            };
            saved_at = records.now();
        }
    }
    Ok(Some(SliceResult { progress, has_ready_steps: !steps.is_empty(), has_unknown_outcome }))
}

async fn send_entity(
    client: &TargetClient<'_>,
    sync_payload: &Payload,
    plan: &SyncPlan,
    step: usize,
    lease: Lease,
) -> (usize, Result<DeployOutcome, Failure>) {
    let id = format!("{}-{step}", sync_payload.id);
    let payload = Payload { id, entity: Some(plan.get_entity(step)), ..sync_payload.clone() };
    (step, client.send_payload(&payload, lease).await)
}
