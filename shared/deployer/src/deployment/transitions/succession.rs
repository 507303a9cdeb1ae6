//! What passes between the rollouts of a site that was renamed, or moved to another repo.

use headsync_config::Site;
use headsync_config_store::ActiveConfig;
use headsync_model::{CommandOrigin, Release};
use jiff::Timestamp;

use crate::deployment::state::policy::PolicyState;
use crate::deployment::state::rollout::Rollout;
use crate::deployment::transitions::hold::change_hold;
use crate::deployment::transitions::redeploy::repair_late_overwrite;
use crate::deployment::transitions::reset::reset_target_state;

/// Orders the candidates for a predecessor, by these fields in turn.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct PredecessorRank {
    has_same_fingerprint: bool,
    has_no_successor: bool,
    has_hold: bool,
    removed_at: Timestamp,
}

/// The rollout that `site` continues on `git_ref`, among `siblings`, which belong to one repo.
pub fn find_predecessor<'a>(
    siblings: impl IntoIterator<Item = &'a Rollout>,
    config: &ActiveConfig,
    site: &Site,
    git_ref: &str,
    now: Timestamp,
) -> Option<&'a Rollout> {
    let current = config.get_fingerprint(site);
    let rank_sibling = |sibling: &Rollout| {
        if !sibling.succession.is_inheritable(now) || sibling.is_preview() || sibling.get_git_ref() != git_ref {
            return None;
        }
        let removed_at = config
            .get_recent_removal(&sibling.id.site, now)
            .filter(|removed_at| Some(*removed_at) > current.removed_at)?;
        let has_same_fingerprint = sibling.config.get_fingerprint().is_some_and(|fingerprint| {
            fingerprint.target == current.target && fingerprint.selection == current.selection
        });
        // If it is unclear which site was renamed, keeping a hold is the safe choice.
        let has_hold = sibling.desired.has_hold();
        let has_no_successor = !sibling.succession.is_replaced();
        let rank = PredecessorRank { has_same_fingerprint, has_no_successor, has_hold, removed_at };
        (has_same_fingerprint || has_hold).then_some(rank)
    };
    siblings
        .into_iter()
        .filter_map(|sibling| Some((rank_sibling(sibling)?, sibling)))
        .max_by_key(|(rank, _)| *rank)
        .map(|(_, sibling)| sibling)
}

/// Whether the two rollouts may be one site, before and after it was renamed or moved.
pub(crate) fn may_share_target(first: &Rollout, second: &Rollout) -> bool {
    let get_target_hash = |rollout: &Rollout| rollout.config.get_fingerprint().map(|fingerprint| fingerprint.target);
    let is_renamed = first.get_git_ref() == second.get_git_ref() && get_target_hash(first) == get_target_hash(second);
    first.id.pull_request == second.id.pull_request && (first.id.site == second.id.site || is_renamed)
}

/// Stops a rollout whose site is no longer configured. Returns whether a request of it may still reach the target.
pub(crate) fn stop_predecessor(predecessor: &mut Rollout, config: &ActiveConfig, now: Timestamp) -> bool {
    if !predecessor.subscription.is_retired() && !predecessor.requires_teardown() {
        predecessor.config.ensure_reconfiguration_requested();
    }
    let has_site = predecessor.get_site(config).is_some();
    let has_failed = predecessor.get_attempts().is_some_and(|attempts| attempts.failure_count > 0);
    let will_tear_down = predecessor.is_preview() && has_site && !predecessor.is_torn_down() && !has_failed;
    let has_open_request = predecessor.in_flight.is_calling() || has_site && predecessor.in_flight.has_open_attempt();
    will_tear_down || has_open_request || predecessor.is_settling(now)
}

/// Copies the sequence and the hold of `predecessor`.
pub(crate) fn inherit_state(
    rollout: &mut Rollout,
    config: &ActiveConfig,
    site: &Site,
    predecessor: &Rollout,
    now: Timestamp,
) {
    rollout.in_flight.raise_sequence(predecessor.get_sequence());
    inherit_policy(rollout, predecessor, now);
    if rollout.good_commits.is_empty() {
        rollout.good_commits.clone_from(&predecessor.good_commits);
    }
    // A commit that the predecessor had yet to deploy cannot be adopted.
    if predecessor.get_behind_since().is_some() && rollout.is_idle() {
        reset_target_state(rollout, now);
    }
    let removed_at = config.get_recent_removal(&predecessor.id.site, now);
    if rollout.get_hold().is_none_or(|hold| Some(hold.since) < removed_at) {
        let origin = CommandOrigin::from_reason(&format!("carried over from {}", predecessor.id.site));
        change_hold(rollout, Some(site), predecessor.get_hold().cloned(), &origin, now);
    }
}

/// Keeps a rename from adopting a blocked commit, and from deploying one that is older than the live commit.
fn inherit_policy(rollout: &mut Rollout, predecessor: &Rollout, now: Timestamp) {
    let inherited = predecessor.desired.get_policy();
    let last_good = || predecessor.get_last_good_commit().cloned().map(Release::from);
    let Some(base) = inherited.and_then(PolicyState::get_base).cloned().or_else(last_good) else { return };
    let adopted_commit = rollout.desired.get_policy().and_then(PolicyState::get_current_commit);
    if adopted_commit.is_some_and(|commit| *commit != base.sha) {
        reset_target_state(rollout, now);
    }
    if let Some(policy) = rollout.desired.get_policy_mut() {
        policy.inherit_state(base, inherited);
        policy.request_evaluation(now);
    }
}

/// Deploys again if a late request of `predecessor` may have overwritten a deploy of `rollout`.
pub(crate) fn redeploy_if_successor(
    rollout: &mut Rollout,
    predecessor: &Rollout,
    config: &ActiveConfig,
    now: Timestamp,
) {
    let has_sent_request = rollout.get_triggered_commit().is_some() || rollout.in_flight.has_deploy();
    if has_sent_request && may_share_target(rollout, predecessor) && rollout.get_current_site(config).is_some() {
        repair_late_overwrite(rollout, now);
    }
}
