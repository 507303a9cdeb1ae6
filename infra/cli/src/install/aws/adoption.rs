//! Checks an existing table and key. CloudFormation neither validates nor configures them.

use std::collections::BTreeMap;

use headsync_aws_api::{AwsClient, AwsError, AwsRequest, DYNAMODB, Protocol, Service};
use serde_json::{Value, json};

use super::query::configure_read;
use super::session::AwsSession;
use crate::install::findings::Findings;

const SECRETS_MANAGER: Service = Service {
    id: "Secrets Manager",
    endpoint_prefix: "secretsmanager",
    signing_name: "secretsmanager",
    protocol: Protocol::Json { version: "1.1", target_prefix: "secretsmanager" },
};

// These values are those of `Table` in template.yaml.
const TTL_ATTRIBUTE: &str = "expires_at";
const PRIMARY_KEY: &str = "pk (S), sk (S)";
const INDEXES: [(&str, &str); 2] = [
    ("by-due", "due_shard (N), due_at (N), projection KEYS_ONLY"),
    ("by-group", "group_pk (S), group_sk (S), projection ALL"),
];

pub async fn check_table(findings: &mut Findings, session: &AwsSession, name: &str) {
    let input = &json!({ "TableName": name });
    let read_table = async |operation| read_resource(&session.client, &DYNAMODB, operation, input).await;
    let Some(description) = findings.record_result(
        format!("the table {name}"),
        read_table("DescribeTable").await,
        "Name a table of this account and region, and allow dynamodb:DescribeTable on it.",
    ) else {
        return;
    };
    let table = &description["Table"];
    let status = get_text(&table["TableStatus"]);
    if !["ACTIVE", "UPDATING"].contains(&status) {
        let fix = "Wait until the table is ACTIVE. A restore can take an hour or more.";
        return findings.record("the table's status", Some(format!("it is {status}")), fix);
    }
    let fix = "Name a table of a headsync stack, or restore its backup with all indexes.";
    findings.record("the table's schema", find_schema_error(table), fix);

    let options = format!("{} --table-name {name}", session.format_cli_options().await);
    findings.record(
        "the table's TTL",
        read_table("DescribeTimeToLive").await.map_or_else(Some, |response| find_ttl_error(&response)),
        &format!(
            "A restored table has no TTL. Run: aws dynamodb update-time-to-live {options} \
             --time-to-live-specification Enabled=true,AttributeName={TTL_ATTRIBUTE}"
        ),
    );
    findings.record(
        "the table's point-in-time recovery",
        read_table("DescribeContinuousBackups").await.map_or_else(Some, |response| find_recovery_error(&response)),
        &format!(
            "A restored table has no point-in-time recovery. Run: aws dynamodb update-continuous-backups {options} \
             --point-in-time-recovery-specification PointInTimeRecoveryEnabled=true"
        ),
    );
}

pub async fn check_key(findings: &mut Findings, client: &AwsClient, arn: &str) {
    let result = read_resource(client, &SECRETS_MANAGER, "DescribeSecret", &json!({ "SecretId": arn })).await;
    let (error, fix) = match result {
        Err(error) => {
            (Some(error), "Name the KeySecret of the table's stack, and allow secretsmanager:DescribeSecret.")
        }
        Ok(secret) if !secret["DeletedDate"].is_null() => {
            (Some("it is scheduled for deletion".into()), "Run `aws secretsmanager restore-secret` on it.")
        }
        Ok(secret) if secret["RotationEnabled"] == true => (
            Some("it has automatic rotation, and a new value cannot decrypt the table's values".into()),
            "Run `aws secretsmanager cancel-rotate-secret` on it.",
        ),
        // Secrets Manager also accepts a name or a partial ARN, but the roles' policies would not match them.
        Ok(secret) => (
            (secret["ARN"] != arn).then(|| format!("its complete ARN is {}", get_text(&secret["ARN"]))),
            "Use the complete ARN.",
        ),
    };
    findings.record(format!("the key {arn}"), error, fix);
}

async fn read_resource(
    client: &AwsClient,
    service: &'static Service,
    operation: &str,
    input: &Value,
) -> Result<Value, String> {
    let request = configure_read(AwsRequest::operation(service, operation, input));
    client.call(request).await.map_err(|error: AwsError| error.to_string())
}

fn find_schema_error(table: &Value) -> Option<String> {
    let attribute_types: BTreeMap<_, _> = iter_items(&table["AttributeDefinitions"])
        .map(|attribute| (get_text(&attribute["AttributeName"]), get_text(&attribute["AttributeType"])))
        .collect();
    // DynamoDB lists the partition key first.
    let format_key = |table_or_index: &Value| {
        let names = iter_items(&table_or_index["KeySchema"]).map(|element| get_text(&element["AttributeName"]));
        let attributes = names.map(|name| format!("{name} ({})", attribute_types.get(name).unwrap_or(&"?")));
        attributes.collect::<Vec<_>>().join(", ")
    };
    if format_key(table) != PRIMARY_KEY {
        return Some(format!("the primary key is {}, and must be {PRIMARY_KEY}", format_key(table)));
    }
    INDEXES.into_iter().find_map(|(name, expected)| {
        let Some(index) = iter_items(&table["GlobalSecondaryIndexes"]).find(|index| index["IndexName"] == name) else {
            return Some(format!("the index {name} is missing"));
        };
        let actual = format!("{}, projection {}", format_key(index), get_text(&index["Projection"]["ProjectionType"]));
        if actual != expected {
            return Some(format!("the index {name} has {actual}, and must have {expected}"));
        }
        let status = get_text(&index["IndexStatus"]);
        ["CREATING", "DELETING"].contains(&status).then(|| format!("the index {name} is {status}"))
    })
}

fn find_ttl_error(response: &Value) -> Option<String> {
    let ttl = &response["TimeToLiveDescription"];
    let (status, attribute) = (get_text(&ttl["TimeToLiveStatus"]), get_text(&ttl["AttributeName"]));
    if !["ENABLED", "ENABLING"].contains(&status) {
        return Some(format!("it is {status}, so expired records are never deleted"));
    }
    (attribute != TTL_ATTRIBUTE).then(|| format!("its attribute is {attribute}, and must be {TTL_ATTRIBUTE}"))
}

fn find_recovery_error(response: &Value) -> Option<String> {
    let recovery = &response["ContinuousBackupsDescription"]["PointInTimeRecoveryDescription"];
    (recovery["PointInTimeRecoveryStatus"] != "ENABLED").then(|| "it is DISABLED".into())
}

fn iter_items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn get_text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
