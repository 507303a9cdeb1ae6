//! Before a site with paths or entities deploys, it has its changes computed.

use headsync_config::Site;
use jiff::Timestamp;

use crate::changeset::{ChangesetRequest, PlanOutcome};
use crate::deployment::state::content::SyncedContent;
use crate::deployment::state::history::HistoryEvent;
use crate::deployment::state::rollout::Rollout;

/// What has to be computed before a deploy of the desired commit can begin, if anything.
pub(super) fn get_plan_request(rollout: &Rollout, site: &Site) -> Option<ChangesetRequest> {
    if rollout.in_flight.has_deploy() || rollout.requires_teardown() {
        return None;
    }
    let request = rollout.build_change_request(site, rollout.get_desired_commit()?);
    let is_needed = if site.entities.is_empty() {
        // Without a base the target's state is unknown, so every path counts as changed.
        request.base.is_some() && !site.paths.selects_all_paths()
    } else {
        request.is_full || request.backlog.is_none() || request.base.as_ref() != Some(&request.head)
    };
    is_needed.then_some(request)
}

/// The planner could not finish `request`, and can continue at `retry_at`.
pub(super) fn defer_plan(
    rollout: &mut Rollout,
    site: &Site,
    request: &ChangesetRequest,
    retry_at: Timestamp,
    error: Option<String>,
) {
    rollout.in_flight.end_planning();
    if is_request_current(rollout, site, request) {
        rollout.in_flight.defer_planning(retry_at, error);
    }
}

pub(super) fn apply_plan(
    rollout: &mut Rollout,
    site: &Site,
    request: &ChangesetRequest,
    outcome: &PlanOutcome,
    now: Timestamp,
) {
    rollout.in_flight.end_planning();
    if !is_request_current(rollout, site, request) {
        return;
    }
    let (backlog, ledger_tip) = match outcome {
        PlanOutcome::Changed { backlog, fallback_reason, ledger } => {
            if let Some(reason) = fallback_reason {
                rollout.history.append(HistoryEvent::Everything, Some(&request.head), Some(reason), now);
            }
            rollout.applied.clear_expected_commit();
            (backlog.clone(), ledger.clone())
        }
        PlanOutcome::Unchanged { ledger } => {
            skip_commit(rollout, request, now);
            (None, ledger.clone())
        }
    };
    if !site.entities.is_empty() {
        rollout.content = SyncedContent::from_plan(site, request.head.clone(), backlog, ledger_tip);
    }
}

/// If the branch has advanced since `request`, its result is still valid up to `request.head`.
/// If the branch has moved back, no deploy is pending and the result is dropped.
fn is_request_current(rollout: &Rollout, site: &Site, request: &ChangesetRequest) -> bool {
    rollout.has_pending_deploy()
        && get_plan_request(rollout, site)
            .is_some_and(|current| ChangesetRequest { head: request.head.clone(), ..current } == *request)
}

fn skip_commit(rollout: &mut Rollout, request: &ChangesetRequest, now: Timestamp) {
    rollout.history.append(HistoryEvent::Skipped, Some(&request.head), None, now);
    rollout.applied.record_skipped_commit(&request.head, request.base.as_ref());
    if request.is_full {
        rollout.applied.record_empty_full_sync();
    }
    // A superseded sync with nothing left in its backlog had sent all of its entities.
    if request.backlog.is_some() {
        rollout.applied.set_triggered_commit(request.base.clone());
    }
    if rollout.get_desired_commit() == Some(&request.head) {
        rollout.desired.close_window();
    }
}
