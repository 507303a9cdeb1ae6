//! The read of a commit's checks, tag and promotion immediately before it is deployed.
//!
//! The stored inputs may be outdated by a lost webhook, such as that of a rerun which failed.

use headsync_config::Site;
use headsync_model::Release;
use jiff::Timestamp;

use crate::deployment::state::policy::Selection;
use crate::deployment::state::rollout::Rollout;
use crate::deployment::transitions::permit::release_permit;

pub(crate) enum Verification {
    Passed,
    /// The source contradicts the stored candidates, and the repo has been asked to read them again.
    OutdatedCandidates,
    OutdatedConfirmations,
    Failed {
        error: String,
        earliest_retry: Timestamp,
    },
}

/// The admitted commit, if the next attempt depends on inputs that other records or the source own.
pub(super) fn get_release_to_verify<'a>(rollout: &'a Rollout, site: &Site) -> Option<&'a Release> {
    let Selection::Admitted(release) = rollout.desired.get_policy()?.get_selection()? else { return None };
    let has_remote_inputs = site.require.checks.is_some() || site.require.site.is_some() || release.tag.is_some();
    (has_remote_inputs && !rollout.desired.is_pinned() && !rollout.is_mid_sync()).then_some(release)
}

/// Returns whether the deploy of `release` may continue.
pub(super) fn apply_verification(
    rollout: &mut Rollout,
    site: &Site,
    release: &Release,
    verification: &Verification,
    now: Timestamp,
) -> bool {
    let is_current = get_release_to_verify(rollout, site) == Some(release);
    let Some(policy) = rollout.desired.get_policy_mut().filter(|_| is_current) else { return false };
    match verification {
        Verification::Passed => {
            policy.clear_verification_failure();
            return true;
        }
        Verification::OutdatedCandidates => policy.record_verification_failure(None, now, now),
        Verification::OutdatedConfirmations => {
            policy.request_confirmations();
            policy.record_verification_failure(None, now, now);
        }
        Verification::Failed { error, earliest_retry } => {
            policy.record_verification_failure(Some(error.clone()), *earliest_retry, now);
        }
    }
    rollout.in_flight.end_planning();
    if rollout.in_flight.get_unused_permit().is_some() {
        release_permit(rollout);
    }
    false
}
