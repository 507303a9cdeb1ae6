//! The phase of a rollout, which is derived from its state.

use headsync_storage::AttemptPhase;

use crate::deployment::state::applied::AppliedState;
use crate::deployment::state::content::SyncedContent;
use crate::deployment::state::desired::DesiredState;
use crate::deployment::state::in_flight::InFlightState;
use crate::deployment::state::subscription::Subscription;

/// How far the deploy of the desired commit has come. A hold is separate from the phase.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RolloutPhase {
    /// A deploy is pending, or the branch or its candidates have not been read yet.
    Waiting,
    /// A worker holds the lease and is calling the target.
    Calling,
    /// A sync is between two slices of one attempt.
    Syncing,
    /// The target accepted the deploy, which stays open until it is confirmed or times out.
    Confirming,
    /// An attempt failed, and another will follow.
    Retrying,
    /// The deploy is a dead letter.
    Dead,
    /// The branch cannot be read, and no commit is pinned.
    Unreachable,
    /// The policy blocks the newest commit, and no older one is being deployed.
    Blocked,
    /// The head was assumed to be live, and nothing has been deployed since.
    Adopted,
    /// The last deploy succeeded, but the site is not known to show it.
    Unconfirmed,
    /// The site is known to show the desired commit.
    Live,
}

impl RolloutPhase {
    pub(super) fn from_state(
        subscription: &Subscription,
        desired: &DesiredState,
        in_flight: &InFlightState,
        applied: &AppliedState,
        content: &SyncedContent,
        has_block: bool,
    ) -> Self {
        let is_unreachable = subscription.get_source_error().is_some() && !desired.is_pinned();
        if is_unreachable && !in_flight.is_calling() {
            return Self::Unreachable;
        }
        let is_idle = !in_flight.has_deploy() && !desired.has_pending_deploy() || desired.get_commit().is_none();
        let is_dead = in_flight.get_attempts().is_some_and(|attempts| attempts.is_dead());
        let is_suspended = desired.is_suspended() && !in_flight.has_open_attempt() && !is_dead;
        if has_block && !desired.is_pinned() && (is_idle || is_suspended) {
            return Self::Blocked;
        }
        if let Some(attempts) = in_flight.get_attempts() {
            return match attempts.phase {
                AttemptPhase::Calling(_) => Self::Calling,
                AttemptPhase::Confirming(_) => Self::Confirming,
                AttemptPhase::Waiting(_) if content.has_open_attempt() => Self::Syncing,
                AttemptPhase::Waiting(_) => Self::Retrying,
                AttemptPhase::Dead => Self::Dead,
            };
        }
        let has_unread_candidates =
            desired.get_policy().is_some() && !desired.is_pinned() && desired.get_commit() != desired.get_head();
        if desired.has_pending_deploy() || desired.get_head().is_none() || has_unread_candidates {
            Self::Waiting
        } else if in_flight.get_sequence() == 0 || applied.get_triggered_commit().is_none() {
            Self::Adopted
        } else if applied.get_live_commit().is_some() {
            Self::Live
        } else {
            Self::Unconfirmed
        }
    }
}
