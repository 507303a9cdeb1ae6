//! The `gitlab` target: trigger a pipeline, then poll its status.

use std::collections::BTreeMap;
use std::time::Duration;

use async_trait::async_trait;
use headsync_config::{self as config, Escaping, Template, join_url_path};
use headsync_model::{BuildResult, Failure, FailureKind, Payload, Run, RunId, RunStatus};
use headsync_storage::Lease;
use jiff::Timestamp;
use reqwest::{Method, RequestBuilder, StatusCode};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::context::TargetContext;
use crate::target::{DeployOutcome, RunQuery, Target, parse_numeric_run_id};
use crate::timeout::{QUERY_TIMEOUT, run_with_timeout};
use crate::web::{Exchange, WebClient, parse_header_value};

/// Every other status, `manual` among them, may still change.
const TERMINAL_STATUSES: [&str; 4] = ["success", "failed", "canceled", "skipped"];

/// GitLab counts new pipelines for each project, user and commit over this window.
const RATE_LIMIT_WINDOW: Duration = Duration::from_mins(1);
const MIN_RATE_LIMIT_DELAY: Duration = Duration::from_secs(1);
const MAX_RATE_LIMIT_DELAY: Duration = Duration::from_hours(24);

const VARIABLES_FORBIDDEN: &str = "the GitLab project forbids pipeline variables: declare an input under `spec:inputs` \
    and give the target `inputs = { sha = \"{{sha}}\" }` in place of `variables`, or lower the minimum role for pipeline \
    variables under Settings > CI/CD > Variables";

pub(crate) struct GitLabTarget<'a> {
    pub config: &'a config::GitLabTarget,
    pub web: &'a WebClient,
}

#[derive(Deserialize)]
struct Pipeline {
    id: u64,
    status: String,
    web_url: Option<String>,
}

#[async_trait]
impl Target for GitLabTarget<'_> {
    async fn start_deploy(
        &self,
        context: TargetContext<'_>,
        payload: &Payload,
        lease: Lease,
    ) -> Result<DeployOutcome, Failure> {
        context.run_attempt(lease, self.trigger_pipeline(payload)).await
    }

    async fn get_run_status(&self, _: TargetContext<'_>, run: &RunQuery) -> Result<RunStatus, Failure> {
        let Some(pipeline_id) = parse_numeric_run_id(&run.id) else { return Ok(RunStatus::Missing) };
        run_with_timeout(QUERY_TIMEOUT, self.get_pipeline_status(pipeline_id)).await
    }

    async fn cancel_run(&self, _: TargetContext<'_>, run: &RunQuery) -> Result<(), Failure> {
        let Some(pipeline_id) = parse_numeric_run_id(&run.id) else { return Ok(()) };
        run_with_timeout(QUERY_TIMEOUT, self.cancel_pipeline(pipeline_id)).await
    }

    async fn check_builder(&self) -> Result<(), Failure> {
        run_with_timeout(QUERY_TIMEOUT, self.check_project()).await
    }
}

impl GitLabTarget<'_> {
    async fn trigger_pipeline(&self, payload: &Payload) -> Result<DeployOutcome, Failure> {
        let Self { config, web } = self;
        let token = web.read_secret(&config.trigger_token).await?;
        let render_values = |templates: &BTreeMap<String, Template>| -> BTreeMap<_, _> {
            templates
                .iter()
                .map(|(name, value)| (name.clone(), value.render_payload(payload, Escaping::GitLabVariable)))
                .collect()
        };
        let mut body = json!({ "token": token, "ref": config.git_ref });
        for (key, values) in
            [("variables", render_values(&config.get_variables())), ("inputs", render_values(&config.inputs))]
        {
            if !values.is_empty() {
                body[key] = json!(values);
            }
        }
        let request = self.create_project_request(Method::POST, &["trigger", "pipeline"]).json(&body);
        let exchange = web.execute_request(request, Some(payload)).await?;
        let status = exchange.get_status();
        if !status.is_success() {
            return Err(classify_refusal(status, exchange.into_failure().await));
        }
        let Pipeline { id, web_url, .. } = exchange.parse_json().await?;
        Ok(DeployOutcome::Started(Run { id: RunId::new(id), url: web_url }))
    }

    async fn get_pipeline_status(&self, pipeline_id: u64) -> Result<RunStatus, Failure> {
        let request = self.create_project_request(Method::GET, &["pipelines", &pipeline_id.to_string()]);
        Ok(match self.execute_with_api_token(request).await?.parse_json_if_found().await? {
            None => RunStatus::Missing,
            // The commit message or the pipeline's rules cause `skipped`, so a retry repeats it.
            Some(Pipeline { status, web_url, .. }) if TERMINAL_STATUSES.contains(&status.as_str()) => {
                RunStatus::Finished(BuildResult {
                    is_permanent: status == "skipped",
                    ..BuildResult::from_run_conclusion(&status, web_url)
                })
            }
            Some(_) => RunStatus::Running,
        })
    }

    async fn cancel_pipeline(&self, pipeline_id: u64) -> Result<(), Failure> {
        let request = self
            .create_project_request(Method::POST, &["pipelines", &pipeline_id.to_string(), "cancel"])
            .json(&json!({}));
        self.execute_with_api_token(request).await?.require_success().await.map(drop)
    }

    /// Checks that the project exists and takes the target's variables. A trigger token alone can read nothing.
    async fn check_project(&self) -> Result<(), Failure> {
        if self.config.api_token.is_none() {
            return Ok(());
        }
        let project: Value =
            self.execute_with_api_token(self.create_project_request(Method::GET, &[])).await?.parse_json().await?;
        // Only a maintainer's token is shown these settings.
        let forbids_variables = project["ci_pipeline_variables_minimum_override_role"] == "no_one_allowed"
            && project["restrict_user_defined_variables"] != false;
        if forbids_variables && !self.config.get_variables().is_empty() {
            return Err(Failure::refused(VARIABLES_FORBIDDEN));
        }
        Ok(())
    }

    fn create_project_request(&self, method: Method, path: &[&str]) -> RequestBuilder {
        let Self { config, web } = self;
        let project = ["api", "v4", "projects", &config.project];
        web.create_request(method, join_url_path(&config.url, project.into_iter().chain(path.iter().copied())))
    }

    async fn execute_with_api_token(&self, request: RequestBuilder) -> Result<Exchange<'_>, Failure> {
        let token = self.config.api_token.as_ref().ok_or_else(|| Failure::refused("the target has no `api_token`"))?;
        let token = parse_header_value("PRIVATE-TOKEN", &self.web.read_secret(token).await?)?;
        self.web.execute_request(request.header("private-token", token), None).await
    }
}

/// GitLab answers 400 for most refusals of a trigger, so only the message tells them apart.
fn classify_refusal(status: StatusCode, failure: Failure) -> Failure {
    if status == StatusCode::TOO_MANY_REQUESTS || failure.error.contains("Too many pipelines created") {
        let delay = match failure.kind {
            FailureKind::Refused { retry_after: Some(delay) } => {
                delay.clamp(MIN_RATE_LIMIT_DELAY, MAX_RATE_LIMIT_DELAY)
            }
            _ => RATE_LIMIT_WINDOW,
        };
        Failure::deferred(format!("waiting for GitLab's rate limit: {}", failure.error), Timestamp::now() + delay)
    } else if failure.error.contains("Insufficient permissions to set pipeline variables") {
        Failure::refused(VARIABLES_FORBIDDEN)
    } else {
        failure
    }
}
