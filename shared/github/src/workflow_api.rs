//! Implements [`WorkflowApi`]: workflow runs and Deployments.

use std::ops::RangeInclusive;

use async_trait::async_trait;
use headsync_model::{RunStatus, Sha};
use headsync_source::{
    ApiResponse, Auth, CreatedResource, ListedRun, Page, ServerVersion, WorkflowApi, WorkflowFile, WriteRequest,
};
use jiff::Timestamp;
use reqwest::{Method, StatusCode};

use crate::actions::{Workflow, WorkflowRun, WorkflowRuns, parse_workflow_file};
use crate::api_types::{Deployment, VersionMetadata};
use crate::client::GitHubClient;
use crate::credentials::get_settings;
use crate::response::HttpResponse;
use crate::transport::{build_api_url, build_repo_url};
use crate::write;

const RAW_FILE_MEDIA_TYPE: &str = "application/vnd.github.raw+json";

#[async_trait]
impl WorkflowApi for GitHubClient {
    async fn send_write(&self, auth: Auth, repo: &str, write: &WriteRequest) -> ApiResponse<Option<CreatedResource>> {
        let api_version = match get_settings(&auth) {
            Ok(settings) => &settings.api_version,
            Err(error) => return Err(error).into(),
        };
        let url = write::build_url(&auth, repo, write);
        let request = self.transport.create_request(Method::POST, url).json(&write::build_body(write, api_version));
        self.transport.send_request(&auth, request, |response| write::parse_response(write, &response)).await
    }

    async fn get_run_status(&self, auth: Auth, repo: &str, run_id: u64) -> ApiResponse<RunStatus> {
        let request = self.create_get_request(build_repo_url(&auth, repo, ["actions", "runs", &run_id.to_string()]));
        let parse = |response: HttpResponse| match response.status {
            StatusCode::NOT_FOUND | StatusCode::GONE => Ok(RunStatus::Missing),
            status if status.is_client_error() => Err(response.to_rejection_error()),
            _ => Ok(ListedRun::from(response.parse_json::<WorkflowRun>()?).status),
        };
        self.transport.send_request(&auth, request, parse).await
    }

    async fn list_runs(
        &self,
        auth: Auth,
        repo: &str,
        workflow: &str,
        created: Option<&RangeInclusive<Timestamp>>,
        page_number: u32,
    ) -> ApiResponse<Option<Page<ListedRun>>> {
        let mut url = build_repo_url(&auth, repo, ["actions", "workflows", workflow, "runs"]);
        let created = created.map(|range| ("created", format!("{:.0}..{:.0}", range.start(), range.end())));
        url.query_pairs_mut().append_pair("event", "workflow_dispatch").extend_pairs(created);
        let parse = |response: HttpResponse| {
            let runs = response.parse_json_if_found::<WorkflowRuns>()?;
            Ok(runs.map(|runs| response.create_page(page_number, runs.workflow_runs)))
        };
        self.transport.send_request(&auth, self.create_page_request(url, page_number), parse).await
    }

    async fn get_workflow_file(
        &self,
        auth: Auth,
        repo: &str,
        workflow: &str,
        git_ref: &str,
    ) -> ApiResponse<Option<WorkflowFile>> {
        let mut path = format!(".github/workflows/{workflow}");
        if workflow.parse::<u64>().is_ok() {
            let request = self.create_get_request(build_repo_url(&auth, repo, ["actions", "workflows", workflow]));
            let ApiResponse { result, quota } = self
                .transport
                .send_request(&auth, request, |response| response.parse_json_if_found::<Workflow>())
                .await;
            match result {
                Ok(Some(workflow)) => path = workflow.path,
                other => return ApiResponse { result: other.map(|_| None), quota },
            }
        }
        let mut url = build_repo_url(&auth, repo, ["contents"].into_iter().chain(path.split('/')));
        url.query_pairs_mut().append_pair("ref", git_ref);
        let parse = |response: &HttpResponse| {
            if response.status.is_success() {
                Ok(parse_workflow_file(&response.body))
            } else {
                Err(response.to_rejection_error())
            }
        };
        let ApiResponse { result, quota } =
            self.workflow_file_cache.fetch_resource(&self.transport, &auth, url, RAW_FILE_MEDIA_TYPE, parse).await;
        ApiResponse { result: result.map(Option::flatten), quota }
    }

    async fn get_server_version(&self, auth: Auth) -> ApiResponse<ServerVersion> {
        let parse = |response: HttpResponse| {
            let VersionMetadata { installed_version } = response.parse_json()?;
            // A version that cannot be parsed gets the requests that every version accepts.
            let mut numbers = installed_version.split('.').map(|number| number.parse().unwrap_or(0));
            Ok(ServerVersion(numbers.next().unwrap_or(0), numbers.next().unwrap_or(0)))
        };
        self.transport.send_request(&auth, self.create_get_request(build_api_url(&auth, ["meta"])), parse).await
    }

    async fn find_deployment(&self, auth: Auth, repo: &str, sha: &Sha, deploy_id: &str) -> ApiResponse<Option<u64>> {
        let request =
            self.create_list_request(build_repo_url(&auth, repo, ["deployments"]), Some(("sha", sha.as_str())));
        let parse = |response: HttpResponse| {
            if response.is_inaccessible() {
                return Err(response.to_rejection_error());
            }
            let mut deployments = response.parse_json::<Vec<Deployment>>()?.into_iter();
            Ok(deployments
                .find(|deployment| deployment.payload["headsync"] == deploy_id)
                .map(|deployment| deployment.id))
        };
        self.transport.send_request(&auth, request, parse).await
    }
}
