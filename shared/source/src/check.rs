//! The results of CI for a commit.

use serde::{Deserialize, Serialize};

/// The latest run of a check run, a job or a commit status. Checks of different workflows or apps can share a name.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Check {
    pub name: String,
    pub state: CheckState,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CheckState {
    Pending,
    Success,
    /// Finished without a success or a failure, such as GitHub's `skipped` and `neutral`.
    Skipped,
    Failure,
}

/// One run of a check, which a rerun supersedes.
#[derive(Clone, Debug)]
pub struct CheckRun<Origin> {
    /// Increases with each run.
    pub id: u64,
    /// What distinguishes checks of the same name, such as their workflow.
    pub origin: Origin,
    pub check: Check,
}

/// Keeps the run with the highest `id` for each origin and name. The result is sorted.
pub fn select_latest_runs<Origin: Ord>(mut runs: Vec<CheckRun<Origin>>) -> Vec<Check> {
    runs.sort_by(|left, right| {
        (&left.check.name, &left.origin, right.id).cmp(&(&right.check.name, &right.origin, left.id))
    });
    runs.dedup_by(|older, newer| older.check.name == newer.check.name && older.origin == newer.origin);
    let mut checks: Vec<_> = runs.into_iter().map(|run| run.check).collect();
    checks.sort();
    checks
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rerun_supersedes_only_a_run_of_the_same_origin() {
        let create_check = |state| Check { name: "build".into(), state };
        let runs = [(2, "ci", CheckState::Success), (3, "docs", CheckState::Pending), (1, "ci", CheckState::Failure)];
        let runs = runs.map(|(id, origin, state)| CheckRun { id, origin, check: create_check(state) });
        assert_eq!(select_latest_runs(runs.into()), [CheckState::Pending, CheckState::Success].map(create_check));
    }
}
