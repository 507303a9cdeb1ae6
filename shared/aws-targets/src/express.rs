//! The `stepfunctions` target for an Express workflow, which only a synchronous call can follow.

use async_trait::async_trait;
use headsync_aws_api::{AwsRequest, Service};
use headsync_config::StepFunctionsTarget;
use headsync_model::{Failure, Payload};
use headsync_targets::DeployOutcome;
use serde_json::json;

use crate::failure::convert_error;
use crate::invocation::InvocationService;
use crate::regional_client::RegionalClient;
use crate::run::format_token;
use crate::stepfunctions::{self, Execution, check_workflow_type};

const SERVICE: Service = Service { endpoint_prefix: "sync-states", ..stepfunctions::SERVICE };

pub(crate) struct ExpressWorkflow<'a> {
    pub config: &'a StepFunctionsTarget,
    pub client: RegionalClient<'a>,
}

#[async_trait]
impl InvocationService for ExpressWorkflow<'_> {
    /// The name only identifies the deploy in the workflow's logs: a repeated name starts another execution.
    async fn invoke_with_payload(&self, payload: &Payload) -> Result<DeployOutcome, Failure> {
        let Self { config, client } = self;
        let name = format_token(&payload.id, 0);
        let input = json!({ "stateMachineArn": config.state_machine, "name": name, "input": payload.to_json() });
        let request = AwsRequest::operation(&SERVICE, "StartSyncExecution", &input).with_timeout(config.timeout);
        let execution: Execution = client.call(request).await.map_err(convert_error)?;
        if execution.status == "SUCCEEDED" {
            return Ok(DeployOutcome::Live);
        }
        Err(Failure::refused(format!("the execution ended as {}", execution.describe_failure())))
    }

    async fn check_resource(&self) -> Result<(), Failure> {
        check_workflow_type(self.client, self.config).await
    }
}
