//! The `stepfunctions` target for a Standard workflow. A run's id is the execution's ARN.

use async_trait::async_trait;
use headsync_aws_api::{AwsError, AwsRequest, Protocol, Service};
use headsync_config::StepFunctionsTarget;
use headsync_model::{Failure, Payload};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::failure::{convert_error, join_error_parts};
use crate::regional_client::RegionalClient;
use crate::run::{RunService, RunState, START_TIMEOUT, StartedRun};

pub(crate) const SERVICE: Service = Service {
    id: "SFN",
    endpoint_prefix: "states",
    signing_name: "states",
    protocol: Protocol::Json { version: "1.0", target_prefix: "AWSStepFunctions" },
};

pub(crate) struct StandardWorkflow<'a> {
    pub config: &'a StepFunctionsTarget,
    pub client: RegionalClient<'a>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct StartExecutionOutput {
    execution_arn: String,
}

#[derive(Deserialize)]
pub(crate) struct Execution {
    pub status: String,
    error: Option<String>,
    cause: Option<String>,
}

impl Execution {
    pub fn describe_failure(&self) -> String {
        join_error_parts([Some(&*self.status), self.error.as_deref(), self.cause.as_deref()])
    }
}

impl StandardWorkflow<'_> {
    async fn describe_execution(&self, arn: &str, included_data: &str) -> Result<Option<Execution>, AwsError> {
        let input = json!({ "executionArn": arn, "includedData": included_data });
        let request = AwsRequest::operation(&SERVICE, "DescribeExecution", &input).idempotent();
        self.client.call_unless(&["ExecutionDoesNotExist"], request).await
    }
}

#[async_trait]
impl RunService for StandardWorkflow<'_> {
    async fn start_run(&self, payload: &Payload, token: &str) -> Result<StartedRun, Failure> {
        let Self { config, client } = self;
        let input = json!({ "stateMachineArn": config.state_machine, "name": token, "input": payload.to_json() });
        let request = AwsRequest::operation(&SERVICE, "StartExecution", &input).with_timeout(START_TIMEOUT);
        // A repeated name returns the execution while it runs, and this error after it has ended.
        let output: Option<StartExecutionOutput> =
            client.call_unless(&["ExecutionAlreadyExists"], request.idempotent()).await.map_err(convert_error)?;
        let may_have_ended = output.is_none();
        let id = match output {
            Some(output) => output.execution_arn,
            None => format!("{}:{token}", config.state_machine.replacen(":stateMachine:", ":execution:", 1)),
        };
        if id.split(':').nth(5) == Some("express") {
            return Err(Failure::permanent(
                "the state machine is an Express workflow, whose executions cannot be polled: set `express = true`",
            ));
        }
        let mut url = client.build_console_url(&["states", "home"]).await;
        if let Some(url) = &mut url {
            url.set_fragment(Some(&format!("/v2/executions/details/{id}")));
        }
        Ok(StartedRun { id, url, may_have_ended })
    }

    async fn get_run_state(&self, id: &str) -> Result<Option<RunState>, AwsError> {
        // Only the data has the error, but a customer's KMS key may protect it.
        let execution = match self.describe_execution(id, "ALL_DATA").await {
            Err(error) if error.get_code() == Some("KmsAccessDeniedException") => {
                self.describe_execution(id, "METADATA_ONLY").await?
            }
            result => result?,
        };
        Ok(execution.map(|execution| match execution.status.as_str() {
            "RUNNING" | "PENDING_REDRIVE" => RunState::Running,
            "SUCCEEDED" => RunState::Succeeded { revisions: Vec::new() },
            _ => RunState::Failed(execution.describe_failure()),
        }))
    }

    async fn stop_run(&self, id: &str) -> Result<(), AwsError> {
        let request = AwsRequest::operation(&SERVICE, "StopExecution", &json!({ "executionArn": id }));
        self.client.send(request.idempotent()).await.map(drop)
    }

    async fn check_resource(&self) -> Result<(), Failure> {
        check_workflow_type(self.client, self.config).await
    }

    fn fetches_source(&self) -> bool {
        false
    }
}

pub(crate) async fn check_workflow_type(
    client: RegionalClient<'_>,
    config: &StepFunctionsTarget,
) -> Result<(), Failure> {
    let input = json!({ "stateMachineArn": config.state_machine, "includedData": "METADATA_ONLY" });
    let request = AwsRequest::operation(&SERVICE, "DescribeStateMachine", &input).idempotent();
    let output: Value = client.call(request).await.map_err(convert_error)?;
    let workflow_type = output["type"].as_str().unwrap_or_default();
    let is_express = workflow_type == "EXPRESS";
    if is_express == config.express {
        return Ok(());
    }
    Err(Failure::refused(format!("the state machine has the type {workflow_type}: set `express = {is_express}`")))
}
