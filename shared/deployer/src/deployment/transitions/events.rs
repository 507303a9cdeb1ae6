//! Records what happened to the current deploy: in the history, and for the commit status.

use headsync_model::{DeployReason, Payload};
use jiff::Timestamp;

use crate::commit_status::DeployState;
use crate::deployment::state::deploy::Deploy;
use crate::deployment::state::deploy_annotation::{DeployAnnotation, DeployCommand, DeployOrigin, DeployStart};
use crate::deployment::state::history::HistoryEvent;
use crate::deployment::state::outbox_entry::OutboxEntry;
use crate::deployment::state::rollout::Rollout;
use crate::policy::TAG_PREFIX;

/// Appends `event` to the history, with the current deploy's commit and build link.
pub(super) fn record_deploy_event(rollout: &mut Rollout, event: HistoryEvent, detail: Option<&str>, now: Timestamp) {
    let commit = rollout.in_flight.get_deploy().map(|deploy| &deploy.get_payload().sha);
    rollout.history.append(event, commit, detail, now);
    let build_url = rollout.get_deploy().and_then(Deploy::get_build_url).map(str::to_owned);
    rollout.history.annotate_last_entry(DeployAnnotation { build_url, ..DeployAnnotation::default() });
}

/// Appends the `calling` entry of the current attempt. That of a new deploy also records what caused it.
pub(super) fn record_attempt_start(rollout: &mut Rollout, payload: &Payload, is_new_deploy: bool, now: Timestamp) {
    let attempt_number = rollout.get_attempts().map_or(0, |attempts| attempts.failure_count) + 1;
    let push = if is_new_deploy { rollout.desired.take_push(&payload.sha) } else { None };
    let (pushed_commit, pusher) = push.map_or((None, None), |push| (Some(push.commit), push.pusher));
    let commit = pushed_commit.or_else(|| rollout.history.find_commit_summary(&payload.sha).cloned());
    let start = is_new_deploy.then(|| DeployStart {
        kind: payload.kind,
        trigger: payload.reason,
        tag: payload.git_ref.strip_prefix(TAG_PREFIX).map(str::to_owned),
        origin: rollout.desired.take_origin().or_else(|| find_push_origin(rollout, payload, pusher)),
    });
    rollout.history.append(HistoryEvent::Calling, Some(&payload.sha), Some(&format!("attempt {attempt_number}")), now);
    let payload_id = Some(payload.id.clone());
    rollout.history.annotate_last_entry(DeployAnnotation { payload_id, commit, start, build_url: None });
}

/// The deploy of a new commit is attributed to its approver, or else to `pusher`.
fn find_push_origin(rollout: &Rollout, payload: &Payload, pusher: Option<String>) -> Option<DeployOrigin> {
    if !matches!(payload.reason, DeployReason::Webhook | DeployReason::Reconciler | DeployReason::FirstSight) {
        return None;
    }
    let approvals = rollout.desired.get_policy().map(|policy| policy.get_approvals()).unwrap_or_default();
    let (command, actor) = match approvals.iter().find(|approval| approval.sha == payload.sha) {
        Some(approval) => (Some(DeployCommand::Approve), approval.actor.clone()),
        None => (None, Some(pusher?)),
    };
    Some(DeployOrigin { command, actor, reason: None })
}

/// Reports `status` for the current deploy, if its site has a `report`. Call it right after
/// [`record_deploy_event`]: the history's end index orders the updates.
pub(super) fn report_deploy_status(rollout: &mut Rollout, status: DeployState) {
    if let Some(deploy) = rollout.in_flight.get_deploy()
        && let Some(destination) = deploy.get_status_destination()
    {
        let build_url = deploy.get_build_url().map(str::to_owned);
        let update = destination.build_update(rollout.history.get_end_index(), status, build_url);
        rollout.outbox.push(OutboxEntry::ReportStatus(Box::new(update)));
    }
}
