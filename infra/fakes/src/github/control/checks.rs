//! Changes check runs and commit statuses.

use serde_json::{Value, json};

use crate::github::commit_checks::{CheckRun, CommitChecks};
use crate::github::server::GitHub;
use crate::github::webhook::Webhook;

const DEFAULT_WORKFLOW: &str = "CI";

/// The `state` of a check run is `queued`, `in_progress`, or a conclusion such as `success`.
impl GitHub {
    /// Updates the latest run of the check `name` of the workflow `CI`, or creates one.
    pub fn set_check_run(&self, repo: u64, sha: &str, name: &str, state: &str) -> Webhook {
        let updated_run = self.update_checks(repo, sha, |checks| {
            let suite_index = checks.require_suite(DEFAULT_WORKFLOW);
            let index = checks.runs.iter().rposition(|run| run.suite_index == suite_index && run.name == name)?;
            state.clone_into(&mut checks.runs[index].state);
            Some(checks.runs[index].to_json(index, sha))
        });
        match updated_run {
            Some(run) => self.create_check_run_webhook(repo, &run),
            None => self.rerun_check(repo, sha, name, state),
        }
    }

    /// Adds a run of the check `name` of the workflow `CI`. Its earlier runs stay in the listings.
    pub fn rerun_check(&self, repo: u64, sha: &str, name: &str, state: &str) -> Webhook {
        self.add_check_run(repo, sha, DEFAULT_WORKFLOW, name, state)
    }

    /// Adds a check run to the latest run of `workflow`.
    pub fn add_check_run(&self, repo: u64, sha: &str, workflow: &str, name: &str, state: &str) -> Webhook {
        let run = self.update_checks(repo, sha, |checks| {
            let run = CheckRun { suite_index: checks.require_suite(workflow), name: name.into(), state: state.into() };
            let description = run.to_json(checks.runs.len(), sha);
            checks.runs.push(run);
            description
        });
        self.create_check_run_webhook(repo, &run)
    }

    /// Starts another run of `workflow`, with a new check suite. `event` is its trigger, such as `push`.
    pub fn start_workflow_run(&self, repo: u64, sha: &str, workflow: &str, event: &str) {
        self.update_checks(repo, sha, |checks| checks.add_suite(workflow, event));
    }

    /// Sets whether the latest run of `workflow` has jobs that have no check run yet.
    pub fn set_unstarted_jobs(&self, repo: u64, sha: &str, workflow: &str, has_unstarted_jobs: bool) -> Webhook {
        self.update_checks(repo, sha, |checks| {
            let index = checks.require_suite(workflow);
            checks.suites[index].has_unstarted_jobs = has_unstarted_jobs;
        });
        let action = if has_unstarted_jobs { "requested" } else { "completed" };
        self.create_webhook(repo, "check_suite", json!({ "action": action, "check_suite": { "head_sha": sha } }))
    }

    /// `state` is `pending`, `success`, `failure` or `error`.
    pub fn set_status(&self, repo: u64, sha: &str, context: &str, state: &str) -> Webhook {
        self.update_checks(repo, sha, |checks| checks.statuses.insert(context.into(), state.into()));
        self.create_webhook(repo, "status", json!({ "sha": sha, "context": context, "state": state }))
    }

    fn update_checks<T>(&self, repo: u64, sha: &str, update: impl FnOnce(&mut CommitChecks) -> T) -> T {
        update(self.state().get_repo_mut(repo).checks.entry(sha.into()).or_default())
    }

    fn create_check_run_webhook(&self, repo: u64, run: &Value) -> Webhook {
        let action = if run["status"] == "completed" { "completed" } else { "created" };
        self.create_webhook(repo, "check_run", json!({ "action": action, "check_run": run }))
    }
}
