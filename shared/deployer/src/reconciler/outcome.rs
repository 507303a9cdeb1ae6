//! What a finished sweep could not read. Each task stores one record, however many repos it covers.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::time::Duration;

use headsync_model::{InstallationId, RepoId, Stall};
use headsync_storage::Record;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// Removes the records of shard ranges that are no longer in use.
const RETENTION: Duration = Duration::from_hours(7 * 24);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum FailureScope {
    /// Every repo of the installation.
    Installation,
    Repo(RepoId),
    /// The list of an account's repos. `None` is the list of a personal token.
    Discovery(Option<String>),
}

/// What a running sweep has failed to read.
#[derive(Debug, Default)]
pub(super) struct SweepFailures {
    pub causes: BTreeMap<(InstallationId, FailureScope), String>,
    /// Repos that were left for a later sweep, whose earlier failures therefore remain.
    pub deferred_repos: BTreeSet<RepoId>,
}

impl SweepFailures {
    pub fn add_failures(&mut self, other: Self) {
        self.causes.extend(other.causes);
        self.deferred_repos.extend(other.deferred_repos);
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct SweepOutcome {
    pub(super) shards: Range<u64>,
    pub(super) started_at: Timestamp,
    pub(super) finished_at: Timestamp,
    /// The number of repos in `shards` when the sweep started.
    pub(super) repo_count: u64,
    /// The number of branches that the sweep read successfully.
    pub(super) checked_count: usize,
    pub(super) failures: Vec<((InstallationId, FailureScope), Stall)>,
}

impl SweepOutcome {
    /// Replaces the previous sweep's outcome. A failure that continues keeps its `since`.
    pub(super) fn record_sweep(
        &mut self,
        shards: Range<u64>,
        failures: &SweepFailures,
        started_at: Timestamp,
        finished_at: Timestamp,
    ) {
        let previous_stalls: BTreeMap<_, _> = std::mem::take(&mut self.failures).into_iter().collect();
        let mut stalls = previous_stalls.clone();
        stalls.retain(
            |(_, scope), _| matches!(scope, FailureScope::Repo(repo) if failures.deferred_repos.contains(repo)),
        );
        for (key @ (installation, _), cause) in &failures.causes {
            let previous =
                previous_stalls.get(key).or(previous_stalls.get(&(*installation, FailureScope::Installation)));
            stalls.insert(key.clone(), Stall::from_source_error(cause, previous, started_at));
        }
        *self = Self { shards, started_at, finished_at, failures: stalls.into_iter().collect(), ..*self };
    }

    /// Forgets the failures of purged repos. Returns whether there were any.
    pub fn remove_repos(&mut self, is_purged: impl Fn(RepoId) -> bool) -> bool {
        let failure_count = self.failures.len();
        self.failures.retain(|((_, scope), _)| !matches!(scope, FailureScope::Repo(repo) if is_purged(*repo)));
        self.failures.len() < failure_count
    }
}

impl Record for SweepOutcome {
    const IS_DERIVED: bool = true;

    fn get_expiry(&self) -> Option<Timestamp> {
        Some(self.finished_at + RETENTION)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn record_sweep(outcome: &mut SweepOutcome, second: i64, scopes: &[FailureScope], deferred_repos: &[RepoId]) {
        let failures = SweepFailures {
            causes: scopes.iter().map(|scope| ((1, scope.clone()), "502".to_owned())).collect(),
            deferred_repos: deferred_repos.iter().copied().collect(),
        };
        let time = Timestamp::constant(second, 0);
        outcome.record_sweep(0..64, &failures, time, time);
    }

    fn list_failures(outcome: &SweepOutcome) -> Vec<(FailureScope, i64)> {
        outcome.failures.iter().map(|((_, scope), stall)| (scope.clone(), stall.since.as_second())).collect()
    }

    #[test]
    fn failure_of_a_repo_continues_the_failure_of_its_installation() {
        let mut outcome = SweepOutcome::default();
        record_sweep(&mut outcome, 10, &[FailureScope::Installation], &[]);
        record_sweep(&mut outcome, 70, &[FailureScope::Repo(5)], &[]);
        assert_eq!(list_failures(&outcome), [(FailureScope::Repo(5), 10)]);
    }

    #[test]
    fn failure_remains_only_for_a_deferred_repo() {
        let mut outcome = SweepOutcome::default();
        record_sweep(&mut outcome, 10, &[FailureScope::Repo(5), FailureScope::Repo(6)], &[]);
        record_sweep(&mut outcome, 70, &[], &[6]);
        assert_eq!(list_failures(&outcome), [(FailureScope::Repo(6), 10)]);
    }
}
