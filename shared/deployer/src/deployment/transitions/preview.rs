//! The lifecycle of a pull request's preview: opened from its base, torn down once, reopened from its base.

use headsync_model::{Block, Gate, Sha};
use jiff::Timestamp;

use crate::deployment::state::content::SyncedContent;
use crate::deployment::state::history::HistoryEvent;
use crate::deployment::state::outbox_entry::OutboxEntry;
use crate::deployment::state::preview::Preview;
use crate::deployment::state::rollout::Rollout;
use crate::deployment::transitions::redeploy::{schedule_redeploy, schedule_teardown, supersede_deploy};
use crate::repository::{HeadUpdate, PreviewOffer};

/// The pull request is open if `update` has a commit.
pub(super) fn apply_pull_request(
    rollout: &mut Rollout,
    pull_request: &PreviewOffer,
    update: &HeadUpdate,
    now: Timestamp,
) {
    let preview = rollout.preview.get_or_insert_with(|| Preview::new(pull_request.clone()));
    preview.set_pull_request(pull_request.clone());
    let is_open = update.sha.is_some();
    if is_open && !preview.is_open() {
        preview.open();
        if preview.is_built() {
            schedule_redeploy(rollout, now);
        } else {
            rollout.desired.clear_head();
            reset_to_base(rollout);
        }
    } else if !is_open && preview.is_open() {
        close_preview(rollout, pull_request.is_draft.then_some("the pull request is a draft"), now);
    }
    if let Some(head) = &update.sha {
        // Adopting the first head builds nothing, so there is no build to skip.
        let is_adopted = update.adopt && rollout.get_head().is_none();
        let needs_build = !is_adopted && rollout.get_head() != Some(head);
        set_skipped_head(rollout, head, pull_request.skip_marker.as_deref().filter(|_| needs_build), now);
    }
}

/// Whether the head of the pull request must not become the rollout's head.
pub(super) fn has_skipped_head(rollout: &Rollout) -> bool {
    rollout.preview.as_ref().is_some_and(|preview| preview.get_skipped_head().is_some())
}

/// Drops the pending and failed deploys of a previews-only site's production. An open attempt runs to its end.
pub(super) fn discard_disabled_deploys(rollout: &mut Rollout, now: Timestamp) {
    if !rollout.is_production_disabled() {
        return;
    }
    if rollout.in_flight.has_inactive_deploy() {
        supersede_deploy(rollout, now);
    }
    rollout.desired.close_window();
}

/// Closes a preview whose site no longer makes previews of this repo.
pub(super) fn disable_preview(rollout: &mut Rollout, now: Timestamp) {
    // No command could release the hold of a site that has been removed.
    rollout.desired.set_hold(None);
    if rollout.preview.as_ref().is_some_and(Preview::is_open) {
        close_preview(rollout, Some("the site no longer has previews"), now);
        rollout.outbox.push(OutboxEntry::RecheckPull);
    }
}

/// The target no longer has the preview. If the pull request was reopened meanwhile, a deploy follows.
pub(super) fn complete_teardown(rollout: &mut Rollout, now: Timestamp) {
    let Some(preview) = &mut rollout.preview else { return };
    preview.record_teardown();
    if preview.is_orphaned() {
        rollout.outbox.push(OutboxEntry::RedeploySuccessors);
    }
    rollout.outbox.push(OutboxEntry::SaveSequence(rollout.in_flight.get_sequence()));
    if preview.is_open() {
        rollout.desired.flush_window(now);
    } else {
        rollout.desired.close_window();
    }
    reset_to_base(rollout);
}

fn set_skipped_head(rollout: &mut Rollout, head: &Sha, marker: Option<&str>, now: Timestamp) {
    let Some(preview) = &mut rollout.preview else { return };
    let detail = marker.map(|marker| format!("its message contains {marker:?}"));
    let block = detail.map(|detail| Block::new(&head.clone().into(), Gate::SkipMarker, &detail, None));
    if let Some(block) = &block
        && preview.get_skipped_head() != Some(block)
    {
        rollout.history.append(HistoryEvent::Blocked, Some(head), Some(&block.detail), now);
    }
    preview.set_skipped_head(block);
}

fn close_preview(rollout: &mut Rollout, detail: Option<&str>, now: Timestamp) {
    let Some(preview) = &mut rollout.preview else { return };
    preview.close();
    rollout.history.append(HistoryEvent::Closed, None, detail, now);
    rollout.desired.close_window();
    if preview.is_built() {
        schedule_teardown(rollout, now);
    }
}

fn reset_to_base(rollout: &mut Rollout) {
    let base = rollout.get_preview_base();
    rollout.probe.reset();
    rollout.applied.reset_commits(base.clone());
    rollout.content = SyncedContent::from_base_commit(base);
}
