//! The `lambda` target.

use async_trait::async_trait;
use headsync_aws_api::{AwsRequest, AwsResponse, Protocol, Service};
use headsync_config::LambdaTarget;
use headsync_model::{Failure, Payload};
use headsync_targets::DeployOutcome;
use http::Method;
use serde_json::Value;

use crate::failure::{convert_error, join_error_parts};
use crate::invocation::InvocationService;
use crate::regional_client::RegionalClient;

const SERVICE: Service =
    Service { id: "Lambda", endpoint_prefix: "lambda", signing_name: "lambda", protocol: Protocol::Rest };

pub(crate) struct Lambda<'a> {
    pub config: &'a LambdaTarget,
    pub client: RegionalClient<'a>,
}

impl Lambda<'_> {
    fn create_request(&self, invocation_type: &str) -> AwsRequest {
        AwsRequest::rest(&SERVICE, Method::POST, &["2015-03-31", "functions", &self.config.function, "invocations"])
            .with_header("x-amz-invocation-type", invocation_type)
    }
}

#[async_trait]
impl InvocationService for Lambda<'_> {
    async fn invoke_with_payload(&self, payload: &Payload) -> Result<DeployOutcome, Failure> {
        let LambdaTarget { asynchronous, timeout, .. } = *self.config;
        let request = self.create_request(if asynchronous { "Event" } else { "RequestResponse" });
        let request = request.with_body(payload.to_json()).with_timeout(timeout);
        let response = self.client.send(request).await.map_err(convert_error)?;
        if asynchronous { Ok(DeployOutcome::Triggered) } else { convert_function_result(&response) }
    }

    async fn check_resource(&self) -> Result<(), Failure> {
        self.client.send(self.create_request("DryRun").idempotent()).await.map(drop).map_err(convert_error)
    }
}

/// Status 200 only means that the function ran.
fn convert_function_result(response: &AwsResponse) -> Result<DeployOutcome, Failure> {
    let result: Value = response.parse_json().unwrap_or_default();
    if response.headers.contains_key("x-amz-function-error") {
        let parts = [Some("the function failed"), result["errorType"].as_str(), result["errorMessage"].as_str()];
        return Err(Failure::refused(join_error_parts(parts)));
    }
    // A handler that was written for HTTP reports its failure in its result.
    match result["statusCode"].as_u64() {
        Some(202) => Ok(DeployOutcome::Triggered),
        None | Some(200..300) => Ok(DeployOutcome::Live),
        Some(status) => {
            let summary = format!("the function returned the `statusCode` {status}");
            Err(Failure::refused(join_error_parts([Some(&*summary), result["body"].as_str()])))
        }
    }
}
