//! The `codepipeline` target.

use async_trait::async_trait;
use headsync_aws_api::{AwsError, AwsRequest, Protocol, Service};
use headsync_config::{CodePipelineTarget, Escaping};
use headsync_model::{Failure, Payload, PayloadKind};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use crate::failure::{convert_error, join_error_parts};
use crate::regional_client::RegionalClient;
use crate::run::{RunService, RunState, START_TIMEOUT, StartedRun};

const SERVICE: Service = Service {
    id: "CodePipeline",
    endpoint_prefix: "codepipeline",
    signing_name: "codepipeline",
    protocol: Protocol::Json { version: "1.1", target_prefix: "CodePipeline_20150709" },
};

pub(crate) struct CodePipeline<'a> {
    pub config: &'a CodePipelineTarget,
    pub client: RegionalClient<'a>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct StartExecutionOutput {
    pipeline_execution_id: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct GetExecutionOutput {
    pipeline_execution: Execution,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Execution {
    status: String,
    status_summary: Option<String>,
    #[serde(default)]
    artifact_revisions: Vec<ArtifactRevision>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ArtifactRevision {
    revision_id: Option<String>,
}

#[async_trait]
impl RunService for CodePipeline<'_> {
    async fn start_run(&self, payload: &Payload, token: &str) -> Result<StartedRun, Failure> {
        let Self { config, client } = self;
        let mut input = json!({ "name": config.pipeline, "clientRequestToken": token });
        // A teardown uses the source's own branch, because the pull request's commit may have been deleted.
        if payload.kind != PayloadKind::Teardown {
            input["sourceRevisions"] = json!([
                { "actionName": config.source_action, "revisionType": "COMMIT_ID", "revisionValue": payload.sha }
            ]);
        }
        // The API refuses an empty value, and an empty list.
        let variables = Vec::from_iter(config.variables.iter().filter_map(|(name, template)| {
            let value = template.render_payload(payload, Escaping::Text);
            (!value.is_empty()).then(|| json!({ "name": name, "value": value }))
        }));
        if !variables.is_empty() {
            input["variables"] = variables.into();
        }
        let request = AwsRequest::operation(&SERVICE, "StartPipelineExecution", &input).with_timeout(START_TIMEOUT);
        let output: StartExecutionOutput = client.call(request.idempotent()).await.map_err(convert_error)?;
        let id = output.pipeline_execution_id;
        let path = ["codesuite", "codepipeline", "pipelines", &config.pipeline, "executions", &id, "timeline"];
        let url = client.build_console_url(&path).await;
        Ok(StartedRun { id, url, may_have_ended: true })
    }

    async fn get_run_state(&self, id: &str) -> Result<Option<RunState>, AwsError> {
        let input = json!({ "pipelineName": self.config.pipeline, "pipelineExecutionId": id });
        let request = AwsRequest::operation(&SERVICE, "GetPipelineExecution", &input).idempotent();
        let error_codes = ["PipelineExecutionNotFoundException", "PipelineNotFoundException"];
        let output: Option<GetExecutionOutput> = self.client.call_unless(&error_codes, request).await?;
        Ok(output.map(|output| convert_execution(output.pipeline_execution)))
    }

    /// Does not abandon the actions in progress, which could then finish after a newer deploy.
    async fn stop_run(&self, id: &str) -> Result<(), AwsError> {
        let input = json!({
            "pipelineName": self.config.pipeline,
            "pipelineExecutionId": id,
            "reason": "Cancelled by headsync",
        });
        let request = AwsRequest::operation(&SERVICE, "StopPipelineExecution", &input).idempotent();
        let error_codes = ["DuplicatedStopRequestException", "PipelineExecutionNotStoppableException"];
        self.client.call_unless::<IgnoredAny>(&error_codes, request).await.map(drop)
    }

    async fn check_resource(&self) -> Result<(), Failure> {
        let CodePipelineTarget { pipeline, source_action, .. } = self.config;
        let request = AwsRequest::operation(&SERVICE, "GetPipeline", &json!({ "name": pipeline }));
        let output: Value = self.client.call(request.idempotent()).await.map_err(convert_error)?;
        // Only the first stage can have source actions.
        let actions = output["pipeline"]["stages"][0]["actions"].as_array().into_iter().flatten();
        let names = Vec::from_iter(actions.filter_map(|action| action["name"].as_str()));
        if names.contains(&source_action.as_str()) {
            return Ok(());
        }
        Err(Failure::refused(format!(
            "the pipeline {pipeline} has no source action {source_action}: set `source_action` to one of {}",
            names.join(", ")
        )))
    }

    fn fetches_source(&self) -> bool {
        true
    }
}

fn convert_execution(execution: Execution) -> RunState {
    match execution.status.as_str() {
        "InProgress" | "Stopping" => RunState::Running,
        "Succeeded" => {
            let revisions = execution.artifact_revisions.into_iter().filter_map(|artifact| artifact.revision_id);
            RunState::Succeeded { revisions: revisions.collect() }
        }
        status => RunState::Failed(join_error_parts([Some(status), execution.status_summary.as_deref()])),
    }
}
