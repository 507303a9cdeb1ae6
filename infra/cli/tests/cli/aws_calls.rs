//! Direct requests to the emulator.

use headsync_aws_api::{AwsClient, AwsRequest, DYNAMODB, Service};
use serde_json::{Value, json};

use crate::harness::get_env_var;

pub async fn call_operation(client: &AwsClient, service: &'static Service, operation: &str, input: Value) -> Value {
    client.call(AwsRequest::operation(service, operation, &input)).await.unwrap()
}

/// Every item of the stack's table, in DynamoDB's JSON form.
pub async fn scan_table(client: &AwsClient) -> Vec<Value> {
    let mut input = json!({ "TableName": get_env_var("HEADSYNC_TABLE"), "ConsistentRead": true });
    let mut items = Vec::new();
    loop {
        let page = call_operation(client, &DYNAMODB, "Scan", input.clone()).await;
        items.extend_from_slice(page["Items"].as_array().unwrap());
        let Some(start_key) = page.get("LastEvaluatedKey") else { return items };
        input["ExclusiveStartKey"] = start_key.clone();
    }
}
