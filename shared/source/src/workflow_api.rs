//! The optional trait for a host with Actions workflows and Deployments.

use std::ops::RangeInclusive;

use async_trait::async_trait;
use headsync_model::{RunStatus, Sha};
use jiff::Timestamp;

use crate::auth::Auth;
use crate::response::{ApiResponse, Page};
use crate::workflow::{ListedRun, ServerVersion, WorkflowFile};
use crate::write::{CreatedResource, WriteRequest};

#[async_trait]
pub trait WorkflowApi: Send + Sync {
    /// Returns the run or the Deployment that `request` created, if the response identifies one.
    async fn send_write(&self, auth: Auth, repo: &str, request: &WriteRequest) -> ApiResponse<Option<CreatedResource>>;

    async fn get_run_status(&self, auth: Auth, repo: &str, run_id: u64) -> ApiResponse<RunStatus>;

    /// A workflow's dispatched runs, newest first, optionally only those with a creation time in `created`.
    async fn list_runs(
        &self,
        auth: Auth,
        repo: &str,
        workflow: &str,
        created: Option<&RangeInclusive<Timestamp>>,
        page: u32,
    ) -> ApiResponse<Option<Page<ListedRun>>>;

    /// `None` also if the file is not valid YAML. A `workflow` that is an id takes a second request.
    async fn get_workflow_file(
        &self,
        auth: Auth,
        repo: &str,
        workflow: &str,
        git_ref: &str,
    ) -> ApiResponse<Option<WorkflowFile>>;

    /// For an Enterprise Server only.
    async fn get_server_version(&self, auth: Auth) -> ApiResponse<ServerVersion>;

    /// The id of the Deployment that an earlier write created for `deploy`, if any.
    async fn find_deployment(&self, auth: Auth, repo: &str, sha: &Sha, deploy: &str) -> ApiResponse<Option<u64>>;
}
