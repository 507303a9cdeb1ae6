//! What a read of a commit's check results returns.

use headsync_model::{RepoId, Sha, Task};
use headsync_source::{Check, CheckState, StatusState};
use jiff::Timestamp;

use crate::simulation::environment::get_current_task;
use crate::simulation::faults::DisabledSafeguard;
use crate::simulation::host::request::RequestContext;
use crate::simulation::model::host::HostModel;

impl RequestContext<'_> {
    /// Returns the results at `read_at`. A re-read that a [`DisabledSafeguard`] names returns what the repo's
    /// worker last read, so it cannot reveal a change.
    pub fn read_checks(&mut self, repo: RepoId, sha: &Sha, read_at: Timestamp) -> Vec<Check> {
        let checks = list_checks_at(self.get_host(), repo, sha, read_at);
        let Some(disabled_safeguard) = self.state.disabled_safeguard else { return checks };
        let safeguard = match get_current_task() {
            Some(Task::PollRepo { .. }) => {
                self.get_host_mut().polled_checks.insert(sha.clone(), checks.clone());
                return checks;
            }
            Some(Task::AdvanceRollout(_)) => DisabledSafeguard::CheckVerification,
            _ => DisabledSafeguard::CheckSweep,
        };
        match self.get_host().polled_checks.get(sha) {
            Some(polled_checks) if safeguard == disabled_safeguard => polled_checks.clone(),
            _ => checks,
        }
    }
}

/// Includes headsync's own commit statuses, as a real host's response does.
fn list_checks_at(host: &HostModel, repo: RepoId, sha: &Sha, at: Timestamp) -> Vec<Check> {
    let mut states = host.repos[&repo].checks.get_states_at(sha, at);
    for status in host.commit_statuses.iter().filter(|status| status.sha == *sha && status.at <= at) {
        let state = match status.report.state {
            StatusState::Pending => CheckState::Pending,
            StatusState::Success => CheckState::Success,
            StatusState::Failure | StatusState::Superseded => CheckState::Failure,
        };
        states.insert(&status.context, state);
    }
    states.into_iter().map(|(name, state)| Check { name: name.into(), state }).collect()
}
