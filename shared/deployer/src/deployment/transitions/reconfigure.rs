//! Applies a changed configuration to a rollout, so that `live` refers to the current configuration.
//!
//! A repo's state stores each site's revision, and a sweep that finds another revision publishes a
//! head update. That update requests a reconfiguration, which the rollout's next step performs and
//! propagates to its previews.

use std::borrow::Cow;

use headsync_config::Site;
use headsync_config_store::{ActiveConfig, Fingerprint};
use jiff::Timestamp;

use crate::deployment::state::history::HistoryEvent;
use crate::deployment::state::outbox_entry::OutboxEntry;
use crate::deployment::state::rollout::Rollout;
use crate::deployment::transitions::hold::{apply_site_pause, get_site_pause_time};
use crate::deployment::transitions::invariants::restore_invariants;
use crate::deployment::transitions::policy::{configure_policy, evaluate_policy};
use crate::deployment::transitions::preview::disable_preview;
use crate::deployment::transitions::promotion::{configure_confirmations, update_confirmations};
use crate::deployment::transitions::redeploy::{schedule_redeploy, supersede_deploy};
use crate::deployment::transitions::reset::{abandon_deploy, adopt_commit, reset_target_state};
use crate::policy::ConfirmationLog;

/// The rollout as it will be once it has applied `config`, so that no status is ahead of the target.
pub fn project_rollout<'a>(rollout: &'a Rollout, config: &ActiveConfig, now: Timestamp) -> Cow<'a, Rollout> {
    let mut projected = Cow::Borrowed(rollout);
    if is_outdated(rollout, config) {
        apply_config(projected.to_mut(), config, now);
        restore_invariants(projected.to_mut(), now);
    }
    projected
}

/// Whether [`apply_config`] would change anything.
pub(crate) fn is_outdated(rollout: &Rollout, config: &ActiveConfig) -> bool {
    if let Some(site) = rollout.get_current_site(config) {
        let current = config.get_fingerprint(site);
        return !rollout.config.get_fingerprint().is_some_and(|applied| applied.satisfies(&current))
            || rollout.config.get_site_pause_time() != get_site_pause_time(rollout, config);
    }
    let is_active = match &rollout.preview {
        Some(preview) => preview.is_open() || rollout.desired.has_hold(),
        None => !rollout.subscription.is_retired(),
    };
    is_active && rollout.get_site(config).is_some()
}

/// The revision of its site that the rollout has applied.
pub(crate) fn get_applied_revision(rollout: &Rollout) -> Option<u32> {
    if rollout.subscription.is_retired() { None } else { rollout.config.compute_revision() }
}

/// `config` must have been read after the rollout's `ConfigState`, or it could undo a newer configuration.
pub(super) fn apply_config(rollout: &mut Rollout, config: &ActiveConfig, now: Timestamp) {
    if rollout.in_flight.is_calling() {
        // Only one call may be open, so the reconfiguration waits until it has ended.
        rollout.config.ensure_reconfiguration_requested();
        return;
    }
    let previous_revision = get_applied_revision(rollout);
    rollout.config.clear_reconfiguration_requests();
    let site = rollout.get_current_site(config);
    if !rollout.is_preview() && (rollout.config.may_have_previews() || site.is_some_and(|site| site.previews)) {
        rollout.outbox.push(OutboxEntry::ReconfigurePreviews);
    }
    if let Some(site) = site {
        apply_site(rollout, config, site, now);
    } else if rollout.is_preview() && rollout.get_site(config).is_some() {
        disable_preview(rollout, now);
    } else {
        // A worker that still has the site's old definition must not deploy it.
        rollout.subscription.retire();
    }
    if get_applied_revision(rollout) != previous_revision {
        rollout.outbox.push(OutboxEntry::ReportRevision);
    }
}

fn apply_site(rollout: &mut Rollout, config: &ActiveConfig, site: &Site, now: Timestamp) {
    apply_site_pause(rollout, config, now);
    let new = config.get_fingerprint(site);
    let old = rollout.config.get_fingerprint().unwrap_or_else(|| config.get_initial_fingerprint(site));
    rollout.config.set_fingerprint(Some(Fingerprint {
        removed_at: old.removed_at.max(new.removed_at),
        restored_at: old.restored_at.max(new.restored_at),
        ..new
    }));

    configure_confirmations(rollout, config.sites.get_longest_soak(&site.name));
    let has_same_policy = rollout.desired.get_policy().is_some_and(|policy| policy.has_policy_hash_of(site));
    if !rollout.is_preview() && (!has_same_policy || old.restored_at < new.restored_at) {
        configure_policy(rollout, site, now);
        evaluate_policy(rollout, site, now);
    }
    if old.restored_at < new.restored_at {
        invalidate_restored_state(rollout, now);
    }
    let was_removed = old.removed_at < new.removed_at;
    if was_removed {
        rollout.succession.begin_check(now);
    }
    if old.target != new.target {
        if old.run_source != new.run_source {
            clear_run_ids(rollout);
        }
        restart_rollout(rollout, site, "the target changed", now);
    } else if old.is_previews_only && !new.is_previews_only && !rollout.is_preview() {
        restart_rollout(rollout, site, "production was enabled", now);
    } else if was_removed && !rollout.is_preview() {
        restart_rollout(rollout, site, "the site was removed, or followed another repo", now);
    }
    if old.selection != new.selection {
        apply_selection_change(rollout, site, now);
    }
    if old.settings != new.settings && rollout.get_attempts().is_some_and(|attempts| attempts.last_error.is_some()) {
        retry_failed_deploy(rollout, now);
    }
}

/// A run's id is meaningless to another builder, which could have an unrelated run with that id.
fn clear_run_ids(rollout: &mut Rollout) {
    if let Some(deploy) = rollout.in_flight.get_deploy_mut() {
        deploy.clear_run_id();
    }
    rollout.orphaned_builds.remove_all_runs();
}

/// Treats the site as new: nothing is known about the target's state.
fn restart_rollout(rollout: &mut Rollout, site: &Site, cause: &str, now: Timestamp) {
    rollout.history.append(HistoryEvent::Reconfigured, None, Some(cause), now);
    if rollout.requires_teardown() {
        retry_failed_deploy(rollout, now);
        return;
    }
    let can_adopt =
        site.should_adopt_initial_heads() && rollout.is_idle() && !rollout.desired.is_pinned() && !rollout.is_preview();
    reset_target_state(rollout, now);
    if can_adopt && let Some(commit) = rollout.get_desired_commit().cloned() {
        rollout.desired.close_window();
        adopt_commit(rollout, &commit, Some(site), now);
    }
}

/// The site's paths or entity rules have changed.
fn apply_selection_change(rollout: &mut Rollout, site: &Site, now: Timestamp) {
    rollout.in_flight.end_planning();
    if rollout.get_desired_commit().is_none() || rollout.requires_teardown() {
        return;
    }
    if !site.entities.is_empty() || rollout.content.has_been_synced() {
        abandon_deploy(rollout, now);
        rollout.content.require_full_sync();
        rollout.applied.clear_expected_commit();
    } else if !rollout.in_flight.has_deploy() && rollout.applied.has_skipped_commits() {
        // The commits that the old paths skipped are compared again, from the last real deploy.
        rollout.applied.undo_skipped_commits();
    } else {
        return;
    }
    rollout.history.append(HistoryEvent::Reconfigured, None, Some("the paths or entities changed"), now);
    rollout.desired.flush_window_unless_expected(rollout.applied.get_expected_commit(), now);
}

fn retry_failed_deploy(rollout: &mut Rollout, now: Timestamp) {
    if rollout.in_flight.has_inactive_deploy() {
        supersede_deploy(rollout, now);
        rollout.desired.flush_window(now);
    }
}

/// The target may have been sent anything since the backup. A deploy could undo a rollback that
/// the backup lacks, so an idle site only loses its `live` commit.
fn invalidate_restored_state(rollout: &mut Rollout, now: Timestamp) {
    rollout.history.append(HistoryEvent::Restored, None, None, now);
    rollout.applied.mark_unverified();
    update_confirmations(rollout, ConfirmationLog::clear_entries);
    rollout.content.require_full_sync();
    // The target may already have seen a higher sequence than that of the restored deploy.
    let has_pending_attempt = rollout.get_attempts().is_some_and(|attempts| attempts.is_pending());
    if has_pending_attempt {
        abandon_deploy(rollout, now);
    }
    if has_pending_attempt || rollout.desired.is_pinned() {
        schedule_redeploy(rollout, now);
    }
}
