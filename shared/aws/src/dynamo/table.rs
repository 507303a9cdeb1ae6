//! Sends the requests of one table.

use headsync_aws_api::{AwsClient, AwsError, AwsRequest, DYNAMODB};
use headsync_model::{RandomSource, ThreadRandom};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::Semaphore;

use super::attribute::Attributes;

/// Lambda allows a process 1,024 file descriptors, and a sweep may access more records than that concurrently.
static CONNECTION_PERMITS: Semaphore = Semaphore::const_new(128);

pub(super) struct Table {
    pub client: AwsClient,
    pub name: String,
}

/// The fields that headsync reads, of any operation's output.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub(super) struct Output {
    pub item: Option<Attributes>,
    pub items: Vec<Attributes>,
    pub last_evaluated_key: Option<Attributes>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Cancellation {
    cancellation_reasons: Vec<CancellationReason>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct CancellationReason {
    code: Option<String>,
}

impl Table {
    /// The client repeats a request whose outcome is unknown, so each must be safe to repeat.
    pub async fn call(&self, operation: &str, mut input: Value) -> Result<Output, AwsError> {
        input["TableName"] = self.name.as_str().into();
        self.send_request(operation, &input).await
    }

    /// `put` and `update` are the inputs of `PutItem` and `UpdateItem`.
    pub async fn write_in_transaction(&self, mut put: Value, mut update: Value) -> Result<Output, AwsError> {
        for write in [&mut put, &mut update] {
            write["TableName"] = self.name.as_str().into();
        }
        // The token makes the client's retries idempotent.
        let token = format!("{:016x}{:016x}", ThreadRandom.next_u64(), ThreadRandom.next_u64());
        let input = json!({ "ClientRequestToken": token, "TransactItems": [{ "Put": put }, { "Update": update }] });
        self.send_request("TransactWriteItems", &input).await
    }

    /// Follows the pages of a query until it has `limit` items.
    pub async fn query_items(&self, mut input: Value, limit: usize) -> Result<Vec<Attributes>, AwsError> {
        let mut items = Vec::new();
        while items.len() < limit {
            if let Ok(remaining_count) = i32::try_from(limit - items.len()) {
                input["Limit"] = remaining_count.into();
            }
            let page = self.call("Query", input.clone()).await?;
            items.extend(page.items);
            let Some(start_key) = page.last_evaluated_key else { break };
            input["ExclusiveStartKey"] = json!(start_key);
        }
        Ok(items)
    }

    async fn send_request(&self, operation: &str, input: &Value) -> Result<Output, AwsError> {
        let _permit = CONNECTION_PERMITS.acquire().await;
        self.client.call(AwsRequest::operation(&DYNAMODB, operation, input).idempotent()).await
    }
}

/// One code for each write of a cancelled transaction, in order. Empty for any other error.
pub(super) fn list_cancellation_codes(error: &AwsError) -> Vec<String> {
    let AwsError::Service { body, .. } = error else { return Vec::new() };
    let Cancellation { cancellation_reasons } = serde_json::from_slice(body).unwrap_or_default();
    cancellation_reasons.into_iter().map(|reason| reason.code.unwrap_or_default()).collect()
}
