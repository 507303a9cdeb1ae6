//! GitHub Actions. Each workflow dispatch among GitHub's writes is one run.

use std::time::Duration;

use headsync_model::{BuildResult, RunStatus};
use headsync_source::{ListedRun, ServerVersion, WriteRequest};
use jiff::Timestamp;

#[derive(Clone, Debug)]
pub struct ActionsModel {
    /// The version that `/meta` reports, if the configuration names an Enterprise Server.
    pub server_version: ServerVersion,
    /// The workflow file's `concurrency` group. With one, a dispatch cancels the unfinished runs of its group.
    pub concurrency_group: Option<String>,
    pub run_duration: Duration,
    /// Runs with one of these `sha` inputs fail.
    pub failing_commits: Vec<String>,
    /// `run-name` contains the `sha` input.
    pub has_sha_in_title: bool,
}

impl Default for ActionsModel {
    fn default() -> Self {
        Self {
            server_version: ServerVersion(3, 19),
            concurrency_group: None,
            run_duration: Duration::from_mins(1),
            failing_commits: Vec::new(),
            has_sha_in_title: false,
        }
    }
}

impl ActionsModel {
    /// `None` if the write with this `index` is not a workflow dispatch.
    pub fn get_run(&self, writes: &[(Timestamp, WriteRequest)], index: usize, now: Timestamp) -> Option<ListedRun> {
        let (created_at, dispatch @ WriteRequest::DispatchWorkflow { inputs, .. }) = writes.get(index)? else {
            return None;
        };
        let id = index as u64;
        let ends_at = *created_at + self.run_duration;
        let group = self.evaluate_group(dispatch);
        let is_cancelled = writes[index + 1..].iter().take_while(|(at, _)| *at < ends_at).any(|(_, write)| {
            matches!(write, WriteRequest::CancelRun(run) if *run == id)
                || group.is_some() && self.evaluate_group(write) == group
        });
        let sha = inputs.get("sha").cloned().unwrap_or_default();
        let create_finished_status =
            |conclusion| RunStatus::Finished(BuildResult::from_run_conclusion(conclusion, None));
        let status = if is_cancelled {
            create_finished_status("cancelled")
        } else if now < ends_at {
            RunStatus::Running
        } else {
            create_finished_status(if self.failing_commits.contains(&sha) { "failure" } else { "success" })
        };
        let title = if self.has_sha_in_title { sha } else { "Deploy".into() };
        Some(ListedRun { id, title, created_at: *created_at, status })
    }

    /// Newest first.
    pub fn list_runs(&self, writes: &[(Timestamp, WriteRequest)], now: Timestamp) -> Vec<ListedRun> {
        (0..writes.len()).rev().filter_map(|index| self.get_run(writes, index, now)).collect()
    }

    fn evaluate_group(&self, write: &WriteRequest) -> Option<String> {
        let WriteRequest::DispatchWorkflow { inputs, git_ref, .. } = write else { return None };
        let group = self.concurrency_group.as_ref()?.replace("github.ref", git_ref);
        Some(inputs.iter().fold(group, |group, (name, value)| group.replace(&format!("inputs.{name}"), value)))
    }
}
