//! The `codebuild` target.

use async_trait::async_trait;
use headsync_aws_api::{AwsError, AwsRequest, Protocol, Service};
use headsync_config::{CodeBuildTarget, Escaping};
use headsync_model::{Failure, Payload, PayloadKind};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::failure::{convert_error, join_error_parts};
use crate::regional_client::RegionalClient;
use crate::run::{RunService, RunState, START_TIMEOUT, StartedRun};

const SERVICE: Service = Service {
    id: "CodeBuild",
    endpoint_prefix: "codebuild",
    signing_name: "codebuild",
    protocol: Protocol::Json { version: "1.1", target_prefix: "CodeBuild_20161006" },
};

pub(crate) struct CodeBuild<'a> {
    pub config: &'a CodeBuildTarget,
    pub client: RegionalClient<'a>,
}

#[derive(Deserialize)]
struct StartBuildOutput {
    build: Build,
}

#[derive(Deserialize)]
struct BatchGetBuildsOutput {
    #[serde(default)]
    builds: Vec<Build>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Build {
    id: String,
    build_status: String,
    resolved_source_version: Option<String>,
    #[serde(default)]
    phases: Vec<Phase>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Phase {
    phase_type: String,
    phase_status: Option<String>,
    contexts: Vec<PhaseContext>,
}

#[derive(Deserialize)]
struct PhaseContext {
    message: Option<String>,
}

#[async_trait]
impl RunService for CodeBuild<'_> {
    async fn start_run(&self, payload: &Payload, token: &str) -> Result<StartedRun, Failure> {
        let Self { config, client } = self;
        let variables = config.env.iter().map(|(name, template)| {
            json!({ "name": name, "value": template.render_payload(payload, Escaping::Text), "type": "PLAINTEXT" })
        });
        // CodeBuild's own retry would be a build that headsync does not follow.
        let mut input = json!({
            "projectName": config.project,
            "idempotencyToken": token,
            "environmentVariablesOverride": Vec::from_iter(variables),
            "autoRetryLimitOverride": 0,
        });
        // A teardown builds the project's default version, because the pull request's commit may have been deleted.
        if config.checkout && payload.kind != PayloadKind::Teardown {
            input["sourceVersion"] = json!(payload.sha);
        }
        let request = AwsRequest::operation(&SERVICE, "StartBuild", &input).with_timeout(START_TIMEOUT).idempotent();
        let StartBuildOutput { build } = client.call(request).await.map_err(convert_error)?;
        let path = ["codesuite", "codebuild", "projects", &config.project, "build", &build.id];
        let url = client.build_console_url(&path).await;
        Ok(StartedRun { url, may_have_ended: build.build_status != "IN_PROGRESS", id: build.id })
    }

    async fn get_run_state(&self, id: &str) -> Result<Option<RunState>, AwsError> {
        let request = AwsRequest::operation(&SERVICE, "BatchGetBuilds", &json!({ "ids": [id] }));
        let output: BatchGetBuildsOutput = self.client.call(request.idempotent()).await?;
        Ok(output.builds.into_iter().next().map(|build| match build.build_status.as_str() {
            "IN_PROGRESS" => RunState::Running,
            "SUCCEEDED" => RunState::Succeeded { revisions: Vec::from_iter(build.resolved_source_version) },
            _ => RunState::Failed(describe_failure(&build)),
        }))
    }

    async fn stop_run(&self, id: &str) -> Result<(), AwsError> {
        let request = AwsRequest::operation(&SERVICE, "StopBuild", &json!({ "id": id }));
        self.client.send(request.idempotent()).await.map(drop)
    }

    async fn check_resource(&self) -> Result<(), Failure> {
        let name = &self.config.project;
        let request = AwsRequest::operation(&SERVICE, "BatchGetProjects", &json!({ "names": [name] }));
        let output: Value = self.client.call(request.idempotent()).await.map_err(convert_error)?;
        let project = output["projects"].get(0);
        let project =
            project.ok_or_else(|| Failure::refused(format!("the CodeBuild project {name} does not exist")))?;
        match project["source"]["type"].as_str() {
            Some(source_type @ ("NO_SOURCE" | "S3" | "CODEPIPELINE")) if self.config.checkout => {
                Err(Failure::refused(format!(
                    "the CodeBuild project {name} has the source type {source_type}, so it cannot check out a \
                     commit: set `checkout = false`, and fetch $HEADSYNC_SHA in the buildspec"
                )))
            }
            _ => Ok(()),
        }
    }

    fn fetches_source(&self) -> bool {
        self.config.checkout
    }
}

fn describe_failure(build: &Build) -> String {
    let phase =
        build.phases.iter().find(|phase| phase.phase_status.as_ref().is_some_and(|status| status != "SUCCEEDED"));
    let message = phase.and_then(|phase| phase.contexts.first()?.message.as_deref());
    join_error_parts([Some(&*build.build_status), phase.map(|phase| &*phase.phase_type), message])
}
