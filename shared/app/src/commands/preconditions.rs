//! The conditions under which a site accepts a command. Each error says what to do instead.

use headsync_config::Site;
use headsync_deployer::deployment::Rollout;
use headsync_storage::Error;

/// For `pin` and `rollback`.
pub(super) fn require_exact_commit_target(site: &Site, rollout: &Rollout) -> Result<(), Error> {
    if site.target.builds_exact_commit() {
        return Ok(());
    }
    Err(Error::InvalidRequest(format!(
        "the `{}` target of `{}` builds a branch, not a commit, so it cannot be pinned or rolled back. \
         Run `headsync pause {}`, and roll back at the builder",
        site.target.get_kind_name(),
        site.name,
        rollout.format_cli_arguments(site),
    )))
}

pub(super) fn require_approval_gate(site: &Site, rollout: &Rollout) -> Result<(), Error> {
    if rollout.get_id().pull_request.is_some() {
        return Err(Error::InvalidRequest("a preview needs no approval: omit --pr to approve for production".into()));
    }
    if !site.require.approval {
        let message = format!("`{}` needs no approval: it does not set `require.approval`", site.name);
        return Err(Error::InvalidRequest(message));
    }
    Ok(())
}
