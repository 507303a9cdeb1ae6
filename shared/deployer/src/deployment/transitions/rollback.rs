//! Returns a site to an earlier good commit: chosen for an operator's `rollback`, or after a failed deploy.

use headsync_config::Site;
use headsync_model::{DeployReason, Sha};
use jiff::Timestamp;

use crate::deployment::state::good_commits::GoodCommits;
use crate::deployment::state::history::{HistoryEntry, HistoryEvent};
use crate::deployment::state::policy::Selection;
use crate::deployment::state::rollout::Rollout;
use crate::deployment::transitions::redeploy::schedule_redeploy;

/// The commit that a `rollback` leaves. A repeated `rollback` leaves the pin, also before that is deployed.
fn get_rollback_origin(rollout: &Rollout) -> Option<&Sha> {
    rollout.get_pin().or(rollout.get_deploy_commit()).or(rollout.get_last_good_commit())
}

/// `from_history` is the result of [`find_rollback_commit_in_history`].
pub(super) fn find_rollback_commit(rollout: &Rollout, from_history: Option<&Sha>) -> Option<Sha> {
    let origin = get_rollback_origin(rollout)?;
    let last_good = rollout.get_last_good_commit().filter(|_| !rollout.is_preview());
    let stored = if rollout.good_commits.contains(origin) {
        rollout.good_commits.find_previous_commit(origin)
    } else if rollout.desired.is_pinned() {
        // Only the history shows whether this pin is older than the stored commits.
        None
    } else {
        last_good.filter(|last_good| *last_good != origin)
    };
    stored.or(from_history).cloned()
}

/// The commit for a `rollback` according to `history`, which reaches further back than the rollout's own record.
pub fn find_rollback_commit_in_history(rollout: &Rollout, history: &[HistoryEntry]) -> Option<Sha> {
    rollout.get_last_good_commit()?;
    // `triggered` is a success only for a site that nothing confirms.
    let is_confirmed = history.iter().any(|entry| entry.event == HistoryEvent::Live);
    let success = if is_confirmed { HistoryEvent::Live } else { HistoryEvent::Triggered };
    let mut good_commits = GoodCommits::default();
    for HistoryEntry { event, sha, .. } in history {
        match sha {
            Some(sha) if *event == HistoryEvent::RolledBack => good_commits.roll_back_to(sha),
            Some(sha) if *event == success || *event == HistoryEvent::Adopted => good_commits.push_commit(sha),
            _ => {}
        }
    }
    good_commits.find_previous_commit(get_rollback_origin(rollout)?).cloned()
}

/// Whether `auto_rollback` applies if the current deploy fails.
pub(super) fn can_roll_back_automatically(rollout: &Rollout, site: &Site) -> bool {
    let good_commit = rollout.desired.get_policy().and_then(|policy| policy.get_current_commit());
    site.auto_rollback
        && !rollout.desired.is_pinned()
        && good_commit.is_some_and(|commit| rollout.get_deploy_commit() != Some(commit))
}

/// Rejects the failed deploy's commit, and restores the last good commit unless a newer one has been admitted.
pub(super) fn roll_back_automatically(rollout: &mut Rollout, now: Timestamp) {
    let Some(failed_commit) = rollout.get_deploy_commit().cloned() else { return };
    let has_newer_commit = rollout.get_desired_commit() != Some(&failed_commit);
    // The failed deploy may have replaced the live commit.
    rollout.applied.clear_live_commit();
    let Some(policy) = rollout.desired.get_policy_mut() else { return };
    policy.reject_commit(failed_commit.clone());
    policy.request_evaluation(now);
    let Some(base) = policy.get_base().cloned() else { return };
    if !has_newer_commit {
        let detail = format!("the deploy of {} failed", failed_commit.as_short_str());
        rollout.history.append(HistoryEvent::RolledBack, Some(&base.sha), Some(&detail), now);
        policy.set_selection(Some(Selection::Retained(base)));
        rollout.desired.set_reason(DeployReason::Rollback);
        schedule_redeploy(rollout, now);
    }
}
