//! Completes the classification of a read with a comparison of commits, where webhooks do not decide it.

use headsync_source::{Api, ApiCallError, Head, InstallationClient};
use jiff::Timestamp;

use super::branch_state::{BranchState, HeadConsistency};

/// Classifies a read of `branch` that started at `requested_at`. Never returns `ConsistentIfAheadOf`.
pub(super) async fn check_head_consistency(
    client: &mut InstallationClient<'_>,
    repo_name: &str,
    branch: &BranchState,
    head: &Head,
    requested_at: Timestamp,
) -> Result<HeadConsistency, ApiCallError> {
    let consistency = branch.classify_head(head, requested_at, client.get_config().get_lag_window());
    let (HeadConsistency::ConsistentIfAheadOf(base), Head::At(sha)) = (&consistency, head) else {
        return Ok(consistency);
    };
    let comparison = client.call(Api::Rest, |source, auth| source.compare_commits(auth, repo_name, base, sha)).await?;
    let is_ahead = comparison.is_some_and(|comparison| comparison.is_ahead);
    Ok(if is_ahead { HeadConsistency::Consistent } else { HeadConsistency::Suspect })
}
