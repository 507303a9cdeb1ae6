//! The GitHub requests for one workflow: dispatching, finding and cancelling a run.
//!
//! Enterprise Server before 3.21 does not return the run of a dispatch. There the run is one of
//! the workflow's runs that were created after the newest one that existed before the dispatch.

use std::collections::BTreeMap;
use std::time::Duration;

use headsync_model::RunStatus;
use headsync_source::{
    ApiCallError, CreatedResource, InstallationClient, ListedRun, SourceError, WorkflowFile, WriteRequest,
};
use jiff::Timestamp;

use super::candidates::{combine_statuses, select_candidates};

/// Set in a stored run id whose other bits are only a lower bound for the id. GitHub's ids have 63 bits.
const LOWER_BOUND_FLAG: u64 = 1 << 63;

/// Runs are listed for this long on either side of the attempt's start, which allows for clock skew.
const LIST_MARGIN: Duration = Duration::from_mins(5);

/// GitHub returns at most 1,000 results for a filtered list.
const MAX_PAGES: u32 = 10;

pub(super) struct WorkflowClient<'a> {
    pub client: InstallationClient<'a>,
    pub repo: String,
    /// The file's name, or the workflow's id.
    pub name: &'a str,
    pub git_ref: String,
}

pub(super) struct RunLookup {
    pub status: RunStatus,
    /// `None` if the run cannot be distinguished from other runs, and so must not be cancelled.
    pub exact_id: Option<u64>,
}

impl WorkflowClient<'_> {
    pub async fn get_file(&mut self) -> Result<Option<WorkflowFile>, ApiCallError> {
        self.client
            .call_workflow_api(|api, auth| api.get_workflow_file(auth, &self.repo, self.name, &self.git_ref))
            .await
    }

    /// Returns the run, whose id may have [`LOWER_BOUND_FLAG`], or `None` if it cannot be identified.
    pub async fn dispatch_run(
        &mut self,
        inputs: BTreeMap<String, String>,
    ) -> Result<Option<CreatedResource>, ApiCallError> {
        let mut returns_run = true;
        if self.client.get_config().is_enterprise_server() {
            let version = self.client.call_workflow_api(|api, auth| api.get_server_version(auth)).await?;
            if let Some(limit) = version.get_input_limit().filter(|limit| inputs.len() > *limit) {
                let cause =
                    format!("this Enterprise Server takes {limit} `inputs`, and the target has {}", inputs.len());
                return Err(self.client.create_error(SourceError::Rejected(cause)));
            }
            returns_run = version.returns_dispatched_run();
        }
        let min_run_id = if returns_run { None } else { self.get_min_next_run_id().await? };
        let git_ref = self.git_ref.clone();
        let request = WriteRequest::DispatchWorkflow { workflow: self.name.into(), git_ref, inputs, returns_run };
        let run = self.send_write(&request).await?;
        Ok(run.or(min_run_id.map(|id| CreatedResource { id: id | LOWER_BOUND_FLAG, url: None })))
    }

    /// `title_keys` are strings that the run's title may contain, the most specific first.
    pub async fn find_run(
        &mut self,
        run_id: u64,
        started_at: Timestamp,
        title_keys: &[&str],
    ) -> Result<RunLookup, ApiCallError> {
        if run_id & LOWER_BOUND_FLAG == 0 {
            let status =
                self.client.call_workflow_api(|api, auth| api.get_run_status(auth, &self.repo, run_id)).await?;
            return Ok(RunLookup { status, exact_id: Some(run_id) });
        }
        let runs = self.list_runs_around(started_at).await?;
        Ok(match &select_candidates(runs, run_id & !LOWER_BOUND_FLAG, title_keys)[..] {
            [] => RunLookup { status: RunStatus::Missing, exact_id: None },
            [run] => RunLookup { status: run.status.clone(), exact_id: Some(run.id) },
            candidates => RunLookup { status: combine_statuses(candidates), exact_id: None },
        })
    }

    pub async fn cancel_run(&mut self, exact_id: u64) -> Result<(), ApiCallError> {
        self.send_write(&WriteRequest::CancelRun(exact_id)).await.map(drop)
    }

    async fn send_write(&mut self, request: &WriteRequest) -> Result<Option<CreatedResource>, ApiCallError> {
        self.client.call_workflow_api(|api, auth| api.send_write(auth, &self.repo, request)).await
    }

    /// `None` if the workflow is not found, which the dispatch then reports.
    async fn get_min_next_run_id(&mut self) -> Result<Option<u64>, ApiCallError> {
        let newest_page =
            self.client.call_workflow_api(|api, auth| api.list_runs(auth, &self.repo, self.name, None, 1)).await?;
        Ok(newest_page.map(|page| page.items.iter().map(|run| run.id + 1).max().unwrap_or(0)))
    }

    async fn list_runs_around(&mut self, started_at: Timestamp) -> Result<Vec<ListedRun>, ApiCallError> {
        let created = started_at - LIST_MARGIN..=started_at + LIST_MARGIN;
        let mut runs = Vec::new();
        for page_number in 1..=MAX_PAGES {
            let page = self
                .client
                .call_workflow_api(|api, auth| api.list_runs(auth, &self.repo, self.name, Some(&created), page_number));
            let Some(page) = page.await? else { break };
            runs.extend(page.items);
            if page_number >= page.page_count {
                break;
            }
        }
        Ok(runs)
    }
}
