//! Deploys without a new commit: for a trigger, and for `max_age`.

use headsync_config::Site;
use headsync_model::{ChangedIds, DeployReason};
use jiff::Timestamp;

use crate::deployment::state::history::HistoryEvent;
use crate::deployment::state::rollout::Rollout;
use crate::deployment::transitions::confirmation::advance_poll_for_pending_deploy;
use crate::deployment::transitions::policy::evaluate_policy;

/// Adds a trigger to the site's debounce window, so that it shares a build with any push.
pub(crate) fn apply_trigger(
    rollout: &mut Rollout,
    site: &Site,
    changed_ids: &ChangedIds,
    is_urgent: bool,
    now: Timestamp,
) {
    if !rollout.desired.has_pending_trigger() {
        rollout.history.append(HistoryEvent::Edited, None, None, now);
    }
    // A trigger without ids may concern anything.
    let has_no_ids = matches!(changed_ids, ChangedIds::Only(ids) if ids.is_empty());
    rollout.desired.add_changed_ids(if has_no_ids { ChangedIds::Everything } else { changed_ids.clone() });
    if rollout.desired.is_pinned() {
        return;
    }
    rollout.applied.clear_expected_commit();
    rollout.content.require_full_sync();
    if is_urgent {
        rollout.desired.flush_window_urgently(now);
    } else {
        rollout.desired.extend_window(site, now);
    }
    evaluate_policy(rollout, site, now);
    rollout.desired.set_reason(DeployReason::Trigger);
    advance_poll_for_pending_deploy(rollout, Some(site));
}

/// Rebuilds an idle site that has reached its `max_age`. It rebuilds everything, because the ids of
/// a lost trigger are unknown.
pub(crate) fn apply_max_age(rollout: &mut Rollout, site: &Site, now: Timestamp) {
    let is_expired = site.max_age.is_some_and(|max_age| rollout.applied.get_build_time() + max_age <= now);
    if is_expired && rollout.is_idle() && !rollout.desired.has_hold() && !rollout.is_blocked() {
        rollout.history.append(HistoryEvent::Aged, None, None, now);
        // With ids already pending, `apply_trigger` adds no `edited` entry.
        rollout.desired.add_changed_ids(ChangedIds::Everything);
        let is_urgent = true;
        apply_trigger(rollout, site, &ChangedIds::Everything, is_urgent, now);
    }
}
