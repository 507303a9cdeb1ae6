//! The `amplify` target. A run's id is `BRANCH/JOB_ID`.

use async_trait::async_trait;
use headsync_aws_api::{AwsError, AwsRequest, Protocol, Service};
use headsync_config::AmplifyTarget;
use headsync_model::{Failure, Payload, Sha};
use http::Method;
use serde::Deserialize;
use serde_json::json;

use crate::failure::convert_error;
use crate::regional_client::RegionalClient;
use crate::run::{RunService, RunState, StartedRun, get_branch_name};

const SERVICE: Service =
    Service { id: "Amplify", endpoint_prefix: "amplify", signing_name: "amplify", protocol: Protocol::Rest };

pub(crate) struct Amplify<'a> {
    pub config: &'a AmplifyTarget,
    pub client: RegionalClient<'a>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct StartJobOutput {
    job_summary: JobSummary,
}

#[derive(Deserialize)]
struct GetJobOutput {
    job: Job,
}

#[derive(Deserialize)]
struct Job {
    summary: JobSummary,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct JobSummary {
    job_id: String,
    status: String,
    /// `HEAD`, unless Amplify has resolved it.
    commit_id: Option<String>,
}

impl Amplify<'_> {
    fn create_job_request(&self, method: Method, id: &str, path_suffix: &[&str]) -> AwsRequest {
        let (branch, job_id) = id.rsplit_once('/').unwrap_or_default();
        let path = ["apps", &self.config.app_id, "branches", branch, "jobs", job_id];
        AwsRequest::rest(&SERVICE, method, &[&path, path_suffix].concat()).idempotent()
    }
}

#[async_trait]
impl RunService for Amplify<'_> {
    /// The API takes no token. `commitId` is omitted: it does not select the commit, so its echo would prove nothing.
    async fn start_run(&self, payload: &Payload, token: &str) -> Result<StartedRun, Failure> {
        let Self { config, client } = self;
        let branch = get_branch_name(payload);
        let input = json!({ "jobType": "RELEASE", "jobReason": format!("headsync deploy {token}") });
        let request = AwsRequest::rest(&SERVICE, Method::POST, &["apps", &config.app_id, "branches", branch, "jobs"]);
        let request = request.with_json(&input).with_timeout(config.timeout);
        let output: StartJobOutput = client.call(request).await.map_err(convert_error)?;
        let path = ["amplify", "apps", &config.app_id, "branches", branch, "deployments"];
        let url = client.build_console_url(&path).await;
        Ok(StartedRun { id: format!("{branch}/{}", output.job_summary.job_id), url, may_have_ended: false })
    }

    async fn get_run_state(&self, id: &str) -> Result<Option<RunState>, AwsError> {
        let request = self.create_job_request(Method::GET, id, &[]);
        let output: Option<GetJobOutput> = self.client.call_unless(&["NotFoundException"], request).await?;
        Ok(output.map(|output| convert_job(output.job.summary)))
    }

    async fn stop_run(&self, id: &str) -> Result<(), AwsError> {
        self.client.send(self.create_job_request(Method::DELETE, id, &["stop"])).await.map(drop)
    }

    async fn check_resource(&self) -> Result<(), Failure> {
        let request = AwsRequest::rest(&SERVICE, Method::GET, &["apps", &self.config.app_id]);
        self.client.send(request.idempotent()).await.map(drop).map_err(convert_error)
    }

    fn fetches_source(&self) -> bool {
        true
    }
}

fn convert_job(job: JobSummary) -> RunState {
    match job.status.as_str() {
        "SUCCEED" => {
            let commit = job.commit_id.filter(|id| Sha::try_from(id.clone()).is_ok());
            RunState::Succeeded { revisions: Vec::from_iter(commit) }
        }
        "FAILED" | "CANCELLED" => RunState::Failed(job.status),
        _ => RunState::Running,
    }
}
