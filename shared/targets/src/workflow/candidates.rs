//! Identifies a dispatch's run in a list, for a server that does not return it.

use std::time::Duration;

use headsync_model::{BuildConclusion, BuildResult, RunStatus};
use headsync_source::ListedRun;

/// A dispatch creates its run within this time of any run that precedes it among the candidates.
const MAX_CREATION_DELAY: Duration = Duration::from_mins(1);

/// The runs that the dispatch may have created.
pub(super) fn select_candidates(mut runs: Vec<ListedRun>, min_id: u64, title_keys: &[&str]) -> Vec<ListedRun> {
    runs.retain(|run| run.id >= min_id);
    if let Some(key) = title_keys.iter().find(|key| runs.iter().any(|run| run.title.contains(**key))) {
        runs.retain(|run| run.title.contains(*key));
    }
    if let Some(earliest) = runs.iter().map(|run| run.created_at).min() {
        runs.retain(|run| run.created_at <= earliest + MAX_CREATION_DELAY);
    }
    runs
}

/// One of `candidates` is the deploy's run, so it has succeeded only if all of them have.
pub(super) fn combine_statuses(candidates: &[ListedRun]) -> RunStatus {
    let mut combined = BuildResult::from_run_conclusion("success", None);
    for run in candidates {
        let RunStatus::Finished(result) = &run.status else { return RunStatus::Running };
        if result.conclusion == BuildConclusion::Failure {
            let message = format!(
                "one of {} runs that started together did not succeed, and Enterprise Server does not say which is \
                 this deploy's: put the `sha` input in the workflow's `run-name`",
                candidates.len()
            );
            combined = BuildResult { message: Some(message), is_permanent: false, ..result.clone() };
        }
    }
    RunStatus::Finished(combined)
}

#[cfg(test)]
mod tests {
    use jiff::Timestamp;

    use super::*;

    fn create_run(id: u64, title: &str, created_second: i64) -> ListedRun {
        let created_at = Timestamp::constant(created_second, 0);
        ListedRun { id, title: title.into(), created_at, status: RunStatus::Running }
    }

    fn create_finished_run(conclusion: &str) -> ListedRun {
        let result = BuildResult { is_permanent: true, ..BuildResult::from_run_conclusion(conclusion, None) };
        ListedRun { status: RunStatus::Finished(result), ..create_run(1, "", 0) }
    }

    #[test]
    fn candidates_are_narrowed_by_id_then_title_then_creation_time() {
        let runs =
            [create_run(4, "sha", 0), create_run(5, "other", 0), create_run(6, "sha", 60), create_run(7, "sha id", 61)];
        let select_ids = |title_keys: &[&str]| {
            Vec::from_iter(select_candidates(runs.to_vec(), 5, title_keys).iter().map(|run| run.id))
        };
        assert_eq!(select_ids(&["absent"]), [5, 6]);
        assert_eq!(select_ids(&["absent", "sha"]), [6, 7]);
        assert_eq!(select_ids(&["id", "sha"]), [7]);
    }

    #[test]
    fn ambiguous_run_succeeds_only_if_every_candidate_has() {
        let success = create_finished_run("success");
        assert_eq!(combine_statuses(&[create_finished_run("failure"), create_run(2, "", 0)]), RunStatus::Running);
        assert!(matches!(
            combine_statuses(&[success.clone(), success.clone()]),
            RunStatus::Finished(BuildResult { conclusion: BuildConclusion::Success, .. })
        ));
        assert!(matches!(
            combine_statuses(&[create_finished_run("skipped"), success]),
            RunStatus::Finished(BuildResult { conclusion: BuildConclusion::Failure, is_permanent: false, .. })
        ));
    }
}
