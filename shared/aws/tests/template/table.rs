//! The store contract on Dynoxide, an implementation of DynamoDB that shares no code with the stack's emulator.

use std::process::Stdio;
use std::time::Duration;

use aws_config::SdkConfig;
use headsync_aws::DynamoStore;
use headsync_aws_api::{AwsClient, DYNAMODB};
use headsync_fakes::wait_until;
use serde_json::json;
use tokio::process::{Child, Command};

use crate::loopback::{call_operation, create_config};
use crate::resources::list_resources;

const TABLE_NAME: &str = "state";
const TIMEOUT: Duration = Duration::from_secs(30);

async fn start_dynoxide() -> (Child, SdkConfig) {
    let tools = std::env::var("HEADSYNC_TOOLS").expect("HEADSYNC_TOOLS is not set: run this through infra/test");
    let address = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let server = Command::new(format!("{tools}/dynoxide/node_modules/@dynoxide/linux-x64/dynoxide"))
        .args(["serve", "--host", "127.0.0.1", "--port", &address.port().to_string()])
        .stdout(Stdio::null())
        .kill_on_drop(true)
        .spawn()
        .unwrap();
    wait_until("Dynoxide to listen", TIMEOUT, async || tokio::net::TcpStream::connect(address).await.ok())
        .await
        .unwrap();
    (server, create_config(format!("http://{address}")))
}

async fn create_table(client: &AwsClient) {
    let table = &list_resources("AWS::DynamoDB::Table")["Table"];
    let mut input = json!({ "TableName": TABLE_NAME });
    for property in ["BillingMode", "AttributeDefinitions", "KeySchema", "GlobalSecondaryIndexes"] {
        input[property] = table[property].clone();
    }
    call_operation(client, &DYNAMODB, "CreateTable", input).await;
    let is_active = async || {
        let output = call_operation(client, &DYNAMODB, "DescribeTable", json!({ "TableName": TABLE_NAME })).await;
        (output["Table"]["TableStatus"] == "ACTIVE").then_some(())
    };
    wait_until("the table", TIMEOUT, is_active).await.unwrap();
}

#[tokio::test]
#[ignore = "needs the pinned tools"]
async fn dynoxide_satisfies_the_store_contract() {
    let (_server, config) = start_dynoxide().await;
    let client = AwsClient::from_config(config);
    create_table(&client).await;
    headsync_simulator::contract::verify_store(&DynamoStore::new(client, TABLE_NAME.into()), "contract-").await;
}
