//! Decides which of a commit's runs count, for REST and GraphQL alike. They differ in the letter case of states.

use std::collections::BTreeMap;

use headsync_source::{Check, CheckRun, CheckState, select_latest_runs};
use serde::Deserialize;

/// These runs attach to whichever commit is the head at the time. They include headsync's own deploys, on which a
/// gate must not wait.
const IGNORED_EVENTS: [&str; 3] = ["workflow_dispatch", "repository_dispatch", "schedule"];

/// Stands for the jobs that have no check run yet, because they wait for other jobs.
const UNFINISHED_WORKFLOW_NAME: &str = "unfinished workflow run";

/// The run of GitHub Actions that a check suite belongs to.
#[derive(Clone, Deserialize)]
pub(crate) struct WorkflowRun {
    #[serde(default)]
    pub check_suite_id: u64,
    pub workflow_id: u64,
    pub event: String,
    pub status: Option<String>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Origin<'a> {
    /// Each new run of a workflow has a new suite, and supersedes the earlier runs for the same event.
    Workflow {
        id: u64,
        event: &'a str,
    },
    Suite(u64),
}

#[derive(Default)]
pub(crate) struct CommitChecks {
    /// The origin is the id of the check suite.
    check_runs: Vec<CheckRun<u64>>,
    /// By the id of the check suite.
    workflow_runs: BTreeMap<u64, WorkflowRun>,
    statuses: Vec<Check>,
}

impl CommitChecks {
    pub fn add_check_run(&mut self, id: u64, suite_id: u64, name: String, status: &str, conclusion: Option<&str>) {
        let conclusion = conclusion.filter(|_| is_completed(status)).map(str::to_ascii_lowercase);
        let state = match conclusion.as_deref() {
            None => CheckState::Pending,
            Some("success") => CheckState::Success,
            Some("skipped" | "neutral") => CheckState::Skipped,
            Some(_) => CheckState::Failure,
        };
        self.check_runs.push(CheckRun { id, origin: suite_id, check: Check { name, state } });
    }

    pub fn add_workflow_run(&mut self, run: WorkflowRun) {
        self.workflow_runs.insert(run.check_suite_id, run);
    }

    /// GitHub lists only the latest status of each `context`.
    pub fn add_status(&mut self, context: String, state: &str) {
        let state = match state.to_ascii_lowercase().as_str() {
            "success" => CheckState::Success,
            "failure" | "error" => CheckState::Failure,
            _ => CheckState::Pending,
        };
        self.statuses.push(Check { name: context, state });
    }

    pub fn into_latest_checks(self) -> Vec<Check> {
        let has_unstarted_jobs = self.workflow_runs.values().any(|run| self.has_unstarted_jobs(run));
        let Self { check_runs, workflow_runs, statuses: mut checks } = self;
        let runs = check_runs.into_iter().filter_map(|CheckRun { id, origin: suite_id, check }| {
            let origin = match workflow_runs.get(&suite_id) {
                Some(run) if run.is_ignored() => return None,
                Some(run) => Origin::Workflow { id: run.workflow_id, event: &run.event },
                None => Origin::Suite(suite_id),
            };
            Some(CheckRun { id, origin, check })
        });
        checks.extend(select_latest_runs(runs.collect()));
        if has_unstarted_jobs {
            checks.push(Check { name: UNFINISHED_WORKFLOW_NAME.into(), state: CheckState::Pending });
        }
        checks.sort();
        checks
    }

    /// Whether `run` is unfinished although none of its check runs is.
    fn has_unstarted_jobs(&self, run: &WorkflowRun) -> bool {
        let is_pending_job =
            |job: &CheckRun<u64>| job.origin == run.check_suite_id && job.check.state == CheckState::Pending;
        !run.is_ignored()
            && !run.status.as_deref().is_some_and(is_completed)
            && !self.check_runs.iter().any(is_pending_job)
    }
}

impl WorkflowRun {
    fn is_ignored(&self) -> bool {
        IGNORED_EVENTS.contains(&self.event.as_str())
    }
}

fn is_completed(status: &str) -> bool {
    status.eq_ignore_ascii_case("completed")
}
