//! The configuration and the requests for an AWS server that a test has started.

use aws_config::{BehaviorVersion, Region, SdkConfig};
use aws_credential_types::Credentials;
use aws_credential_types::provider::SharedCredentialsProvider;
use headsync_aws_api::{AwsClient, AwsRequest, Service};
use serde_json::Value;

/// It ignores the environment, whose `AWS_ENDPOINT_URL` would take precedence over `endpoint_url`.
pub fn create_config(endpoint_url: String) -> SdkConfig {
    SdkConfig::builder()
        .behavior_version(BehaviorVersion::latest())
        .endpoint_url(endpoint_url)
        .region(Region::new("us-east-1"))
        .credentials_provider(SharedCredentialsProvider::new(Credentials::new("test", "test", None, None, "test")))
        .build()
}

pub async fn call_operation(client: &AwsClient, service: &'static Service, operation: &str, input: Value) -> Value {
    client.call(AwsRequest::operation(service, operation, &input)).await.unwrap()
}
