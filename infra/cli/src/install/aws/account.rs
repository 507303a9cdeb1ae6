//! Reads the caller's identity, and what its account supports in the region.

use headsync_aws_api::{AwsClient, AwsError, AwsRequest, Protocol, Service};
use reqwest::Method;
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::query::{CLOUDFORMATION, STS, configure_read};

const LAMBDA: Service =
    Service { id: "Lambda", endpoint_prefix: "lambda", signing_name: "lambda", protocol: Protocol::Rest };

pub async fn fetch_caller_arn(client: &AwsClient) -> Result<String, AwsError> {
    #[derive(Deserialize)]
    #[serde(rename_all = "PascalCase")]
    struct Response {
        get_caller_identity_result: Identity,
    }
    #[derive(Deserialize)]
    #[serde(rename_all = "PascalCase")]
    struct Identity {
        arn: String,
    }
    let response: Response = STS.read(client, "GetCallerIdentity", &[]).await?;
    Ok(response.get_caller_identity_result.arn)
}

/// Queries CloudFormation's registry, because a list of regions would become outdated.
pub async fn has_function_urls(client: &AwsClient) -> Result<bool, AwsError> {
    let input = [("Type", "RESOURCE"), ("TypeName", "AWS::Lambda::Url")];
    match CLOUDFORMATION.read::<IgnoredAny>(client, "DescribeType", &input).await {
        Ok(_) => Ok(true),
        Err(error) if error.get_code() == Some("TypeNotFoundException") => Ok(false),
        Err(error) => Err(error),
    }
}

/// The concurrency that the functions without a reservation share.
pub async fn fetch_unreserved_concurrency(client: &AwsClient) -> Result<u32, AwsError> {
    #[derive(Deserialize)]
    #[serde(rename_all = "PascalCase")]
    struct Response {
        account_limit: AccountLimit,
    }
    #[derive(Deserialize)]
    #[serde(rename_all = "PascalCase")]
    struct AccountLimit {
        unreserved_concurrent_executions: u32,
    }
    let request = AwsRequest::rest(&LAMBDA, Method::GET, &["2016-08-19", "account-settings"]);
    let response: Response = client.call(configure_read(request)).await?;
    Ok(response.account_limit.unreserved_concurrent_executions)
}
