//! Derives what a preview's comment has to show from the state of its rollout.

use headsync_model::Sha;
use jiff::Timestamp;

use crate::commit_status::{PreviewState, PreviewSummary};
use crate::deployment::state::outbox_entry::OutboxEntry;
use crate::deployment::state::preview::Preview;
use crate::deployment::state::rollout::Rollout;

/// Requests an edit of the comment if the site posts comments and the summary has changed.
pub(super) fn update_preview_summary(rollout: &mut Rollout, now: Timestamp) {
    let link_hash = rollout.config.get_fingerprint().and_then(|fingerprint| fingerprint.comment);
    let (Some(preview), Some(link_hash)) = (&rollout.preview, link_hash) else { return };
    let Some((state, commit)) = derive_state(rollout, preview) else { return };
    let previous = preview.get_summary();
    let version = previous.map_or(0, |summary| summary.version);
    let mut summary = PreviewSummary { version, state, commit: commit.clone(), link_hash };
    if previous == Some(&summary) {
        return;
    }
    // The clock is a lower bound, because the comment's record can outlive the rollout's.
    summary.version = (version + 1).max(now.as_millisecond().cast_unsigned());
    rollout.outbox.push(OutboxEntry::UpdateComment(Box::new(summary.clone())));
    if let Some(preview) = &mut rollout.preview {
        preview.set_summary(summary);
    }
}

/// `None` while there is nothing to report. A state that is about to be replaced stays, which saves an edit.
fn derive_state<'a>(rollout: &'a Rollout, preview: &'a Preview) -> Option<(PreviewState, &'a Sha)> {
    let previous = preview.get_summary().map(|summary| (summary.state, &summary.commit));
    let replace_state = |state| previous.map(|(_, commit)| (state, commit));
    if !preview.is_built() {
        return replace_state(PreviewState::Removed);
    }
    if let Some(deploy) = rollout.get_deploy() {
        let is_dead_letter = deploy.get_attempts().is_dead_letter();
        if deploy.is_teardown() {
            return if is_dead_letter { replace_state(PreviewState::RemovalFailed) } else { previous };
        }
        let state = if is_dead_letter {
            PreviewState::Failed
        } else if rollout.is_blocked() && !rollout.in_flight.has_open_attempt() {
            PreviewState::Stopped
        } else {
            PreviewState::Deploying
        };
        return Some((state, &deploy.get_payload().sha));
    }

    let triggered_commit = rollout.get_triggered_commit();
    let is_superseded = rollout.has_pending_deploy() && previous.is_some_and(|(_, sha)| Some(sha) != triggered_commit);
    match (triggered_commit, previous) {
        (Some(commit), _) if !is_superseded && !preview.requires_teardown() => {
            let is_confirmed = rollout.get_live_commit().is_some();
            Some((if is_confirmed { PreviewState::Live } else { PreviewState::Triggered }, commit))
        }
        (_, Some((PreviewState::Deploying, _))) if rollout.is_blocked() || !rollout.has_pending_deploy() => {
            replace_state(PreviewState::Stopped)
        }
        _ => previous,
    }
}
