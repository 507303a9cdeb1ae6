//! The store's operations as DynamoDB requests.

use std::ops::RangeInclusive;
use std::time::Duration;

use async_trait::async_trait;
use futures::future::try_join_all;
use headsync_aws_api::{AwsClient, AwsError};
use headsync_model::{Index, Key, KeyRange, StoreError};
use headsync_storage::{AppendOutcome, AppendRequest, Inbox, Item, Store, Version, take_scan_page};
use jiff::Timestamp;
use serde_json::{Value, json};

use super::attribute::{build_attributes, encode_number, encode_text, encode_text_list};
use super::item::{DUE_SHARD_COUNT, compute_due_shard, decode_due_entry, decode_item, encode_item, encode_key};
use super::table::{Table, list_cancellation_codes};

/// The client does not retry a write that conflicts with a transaction, and GitHub does not redeliver.
/// The delays between this many attempts total two seconds on average, and four at most.
const MAX_WRITE_ATTEMPTS: u32 = 16;
const MAX_RETRY_DELAY: Duration = Duration::from_millis(400);

const MAX_SCAN_ITEM_COUNT: i32 = 2000;

/// The reasons for which a cancelled transaction can succeed later.
const CONTENTION_CODES: [&str; 3] = ["TransactionConflict", "ThrottlingError", "ProvisionedThroughputExceeded"];

pub struct DynamoStore {
    table: Table,
}

/// The result of one attempt at a write.
enum WriteAttempt<T> {
    Done(T),
    /// The write conflicted with a transaction, or DynamoDB throttled a transaction.
    Contended,
    ConditionFailed,
}

impl DynamoStore {
    pub fn new(client: AwsClient, table_name: String) -> Self {
        Self { table: Table { client, name: table_name } }
    }

    /// `is_inbox_full` is an assumption, which the condition verifies.
    async fn try_append(
        &self,
        request: &AppendRequest,
        is_inbox_full: bool,
    ) -> Result<WriteAttempt<AppendOutcome>, StoreError> {
        let update = build_append_input(request, is_inbox_full);
        if let Some(receipt) = &request.receipt {
            return self.try_transaction(receipt, update).await;
        }
        // If the client repeats this after a 500 the event may be appended twice, which is harmless.
        let result = self.table.call("UpdateItem", update).await;
        result.map_or_else(classify_error, |_| Ok(WriteAttempt::Done(AppendOutcome::Appended)))
    }

    async fn try_transaction(&self, receipt: &Item, update: Value) -> Result<WriteAttempt<AppendOutcome>, StoreError> {
        let put = json!({ "Item": encode_item(receipt.clone()), "ConditionExpression": "attribute_not_exists(pk)" });
        let Err(error) = self.table.write_in_transaction(put, update).await else {
            return Ok(WriteAttempt::Done(AppendOutcome::Appended));
        };
        let codes = list_cancellation_codes(&error);
        match codes.iter().map(String::as_str).collect::<Vec<_>>().as_slice() {
            ["ConditionalCheckFailed", _] => {
                // The receipt has this request's version if an earlier attempt wrote it.
                let is_own = self.get(&receipt.key).await?.is_some_and(|stored| stored.version == receipt.version);
                Ok(WriteAttempt::Done(if is_own { AppendOutcome::Appended } else { AppendOutcome::Duplicate }))
            }
            codes if codes.iter().any(|code| CONTENTION_CODES.contains(code)) => Ok(WriteAttempt::Contended),
            [_, "ConditionalCheckFailed"] => Ok(WriteAttempt::ConditionFailed),
            _ => classify_error(error),
        }
    }
}

#[async_trait]
impl Store for DynamoStore {
    fn has_partition_limits(&self) -> bool {
        true
    }

    async fn get(&self, key: &Key) -> Result<Option<Item>, StoreError> {
        let input = json!({ "Key": encode_key(key), "ConsistentRead": true });
        self.table.call("GetItem", input).await.map_err(to_store_error)?.item.map(decode_item).transpose()
    }

    async fn put(&self, item: Item, expected_version: Option<Version>) -> Result<(), StoreError> {
        // Accepting the new version lets the client retry a write that was applied but returned 500.
        let mut values = build_attributes([(":new", encode_number(item.version))]);
        values.extend(expected_version.map(|version| (":old".to_owned(), encode_number(version))));
        let condition = if expected_version.is_some() {
            "write_id = :old OR write_id = :new"
        } else {
            "attribute_not_exists(pk) OR write_id = :new"
        };
        let attributes = encode_item(item);
        for attempt_index in 0..MAX_WRITE_ATTEMPTS {
            let input =
                json!({ "Item": attributes, "ConditionExpression": condition, "ExpressionAttributeValues": values });
            match self.table.call("PutItem", input).await.map_or_else(classify_error, |_| Ok(WriteAttempt::Done(())))? {
                WriteAttempt::Done(()) => return Ok(()),
                WriteAttempt::ConditionFailed => return Err(StoreError::Conflict),
                WriteAttempt::Contended => sleep_before_retry(attempt_index).await,
            }
        }
        Err(create_contention_error())
    }

    async fn delete(&self, key: &Key) -> Result<(), StoreError> {
        self.table.call("DeleteItem", json!({ "Key": encode_key(key) })).await.map(drop).map_err(to_store_error)
    }

    async fn append(&self, request: AppendRequest) -> Result<AppendOutcome, StoreError> {
        let mut is_inbox_full = false;
        for attempt_index in 0..MAX_WRITE_ATTEMPTS {
            match self.try_append(&request, is_inbox_full).await? {
                WriteAttempt::Done(outcome) => return Ok(outcome),
                WriteAttempt::ConditionFailed => is_inbox_full = !is_inbox_full,
                WriteAttempt::Contended => sleep_before_retry(attempt_index).await,
            }
        }
        Err(create_contention_error())
    }

    async fn list(&self, range: &KeyRange) -> Result<Vec<Item>, StoreError> {
        let mut input = match range.index {
            Index::Primary => json!({
                "KeyConditionExpression": "pk = :pk AND sk BETWEEN :first AND :last",
                "ConsistentRead": true,
            }),
            Index::Group => json!({
                "KeyConditionExpression": "group_pk = :pk AND group_sk BETWEEN :first AND :last",
                "IndexName": "by-group",
            }),
        };
        input["ExpressionAttributeValues"] = json!({
            ":pk": encode_text(&range.partition),
            ":first": encode_text(&range.first),
            ":last": encode_text(&range.last),
        });
        self.table.query_items(input, range.limit).await.map_err(to_store_error)?.into_iter().map(decode_item).collect()
    }

    async fn scan(&self, after: Option<&Key>) -> Result<Vec<Item>, StoreError> {
        let mut input = json!({ "ConsistentRead": true, "Limit": MAX_SCAN_ITEM_COUNT });
        if let Some(key) = after {
            input["ExclusiveStartKey"] = json!(encode_key(key));
        }
        let page = self.table.call("Scan", input).await.map_err(to_store_error)?;
        // DynamoDB's own 1 MB page limit counts compressed bodies.
        take_scan_page(page.items.into_iter().map(decode_item))
    }

    async fn list_due(
        &self,
        times: RangeInclusive<Timestamp>,
        limit: usize,
    ) -> Result<Vec<(Timestamp, Key)>, StoreError> {
        let [from, until] = [times.start(), times.end()].map(|time| encode_number(time.as_millisecond()));
        let query_shard = |shard| {
            let input = json!({
                "IndexName": "by-due",
                "KeyConditionExpression": "due_shard = :shard AND due_at BETWEEN :from AND :until",
                "ExpressionAttributeValues": { ":shard": encode_number(shard), ":from": from, ":until": until },
            });
            self.table.query_items(input, limit)
        };
        let shards = try_join_all((0..DUE_SHARD_COUNT).map(query_shard)).await.map_err(to_store_error)?;
        let mut due_entries = shards.into_iter().flatten().map(decode_due_entry).collect::<Result<Vec<_>, _>>()?;
        due_entries.sort();
        due_entries.truncate(limit);
        Ok(due_entries)
    }
}

fn build_append_input(request: &AppendRequest, is_inbox_full: bool) -> Value {
    let (inbox_expression, condition) = if is_inbox_full {
        (":note", "size(notes) >= :capacity")
    } else {
        ("list_append(if_not_exists(notes, :none), :note)", "attribute_not_exists(notes) OR size(notes) < :capacity")
    };
    let expression = format!(
        "SET write_id = :id, body = if_not_exists(body, :body), due_shard = :shard, due_at = if_not_exists(due_at, :due), \
         notes = {inbox_expression} ADD generation :one"
    );
    let mut values = build_attributes([
        (":id", encode_number(request.version)),
        (":body", encode_text(&request.initial_body)),
        (":shard", compute_due_shard(&request.key)),
        (":due", encode_number(request.due_at.as_millisecond())),
        (":note", encode_text_list(vec![request.event.clone()])),
        (":capacity", encode_number(Inbox::CAPACITY)),
        (":one", encode_number(1)),
    ]);
    if !is_inbox_full {
        values.insert(":none".into(), encode_text_list(Vec::new()));
    }
    json!({
        "Key": encode_key(&request.key),
        "UpdateExpression": expression,
        "ConditionExpression": condition,
        "ExpressionAttributeValues": values,
    })
}

fn classify_error<T>(error: AwsError) -> Result<WriteAttempt<T>, StoreError> {
    match error.get_code() {
        Some("ConditionalCheckFailedException") => Ok(WriteAttempt::ConditionFailed),
        Some("TransactionConflictException" | "TransactionInProgressException") => Ok(WriteAttempt::Contended),
        _ => Err(to_store_error(error)),
    }
}

/// Full jitter, so that writers that collided do not collide again.
async fn sleep_before_retry(attempt_index: u32) {
    let max_delay = Duration::from_millis(10 << attempt_index).min(MAX_RETRY_DELAY);
    tokio::time::sleep(max_delay.mul_f32(fastrand::f32())).await;
}

fn to_store_error(error: AwsError) -> StoreError {
    if error.is_throttling() {
        StoreError::Throttled(error.to_string())
    } else {
        StoreError::Unavailable(error.to_string())
    }
}

fn create_contention_error() -> StoreError {
    StoreError::Throttled(format!("the item was still contended after {MAX_WRITE_ATTEMPTS} attempts"))
}
