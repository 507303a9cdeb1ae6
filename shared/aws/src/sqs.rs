//! The three queues on SQS.

use std::time::Duration;

use async_trait::async_trait;
use headsync_aws_api::{AwsClient, AwsError, AwsRequest, SQS};
use headsync_model::{QueueMessage, RandomSource, RepoId, Task, ThreadRandom};
use headsync_rules::DEFAULT_QUEUE;
use headsync_storage::{Queue, QueueError};
use serde_json::{Value, json};

/// The delay before SQS redelivers a message whose handler failed.
const RETRY_DELAY_SECONDS: i32 = 10;

pub struct SqsQueue {
    pub client: AwsClient,
    /// FIFO, with a group for each repo.
    pub observe_url: String,
    /// Standard, because a FIFO queue cannot delay a single message.
    pub drive_url: String,
    /// Standard, for rules, debounced calls and notifications. Its own cap on workers keeps them from starving deploys.
    pub route_url: String,
}

impl SqsQueue {
    /// Without this, a failed message would block its repo's group for the whole visibility
    /// timeout, which has to be longer than the slowest deploy.
    pub async fn shorten_visibility_timeout(&self, queue_arn: &str, receipt_handle: &str) {
        let url = self.get_queue_url(queue_arn);
        let input = json!({ "ReceiptHandle": receipt_handle, "VisibilityTimeout": RETRY_DELAY_SECONDS });
        if let Err(error) = self.call("ChangeMessageVisibility", url, input).await {
            tracing::warn!(%error, "a failed message keeps its visibility timeout");
        }
    }

    /// Unblocks the message's FIFO group before Lambda deletes the whole batch.
    pub async fn delete_message(&self, queue_arn: &str, receipt_handle: &str) {
        let input = json!({ "ReceiptHandle": receipt_handle });
        if let Err(error) = self.call("DeleteMessage", self.get_queue_url(queue_arn), input).await {
            tracing::warn!(%error, "a finished message stays in flight until its batch ends");
        }
    }

    async fn send_message(&self, url: &str, mut input: Value, message: &QueueMessage) -> Result<(), QueueError> {
        input["MessageBody"] = serde_json::to_string(message).map_err(|error| QueueError(error.to_string()))?.into();
        self.call("SendMessage", url, input).await.map_err(|error| QueueError(error.to_string()))
    }

    /// Every request may be repeated, because a duplicate message is harmless.
    async fn call(&self, operation: &str, url: &str, mut input: Value) -> Result<(), AwsError> {
        input["QueueUrl"] = url.into();
        self.client.send(AwsRequest::operation(&SQS, operation, &input).idempotent()).await.map(drop)
    }

    fn get_queue_url(&self, queue_arn: &str) -> &str {
        let queue_name = queue_arn.rsplit(':').next();
        let urls = [&self.observe_url, &self.route_url];
        urls.into_iter().find(|url| url.rsplit('/').next() == queue_name).unwrap_or(&self.drive_url)
    }
}

#[async_trait]
impl Queue for SqsQueue {
    async fn send_repo_poll(&self, repo: RepoId) -> Result<(), QueueError> {
        // SQS drops a repeated id for five minutes, even after the first message has been deleted.
        let deduplication_id = format!("{:016x}", ThreadRandom.next_u64());
        let input = json!({ "MessageGroupId": repo.to_string(), "MessageDeduplicationId": deduplication_id });
        self.send_message(&self.observe_url, input, &Task::PollRepo { repo }.into()).await
    }

    async fn send(&self, message: QueueMessage, delay: Duration) -> Result<(), QueueError> {
        let delay_seconds = i32::try_from(delay.as_millis().div_ceil(1000)).unwrap_or(i32::MAX);
        // On a standard queue a group id names a tenant, and SQS delivers the messages of a tenant
        // that occupies many workers last. A message without one is its own tenant.
        let (url, tenant) = match &message.task {
            Task::RouteEvent(event) => (&self.route_url, (event.queue == DEFAULT_QUEUE).then(|| "rules".into())),
            Task::SendCall { .. } => (&self.route_url, Some("calls".into())),
            Task::SendNotification(id) => (&self.route_url, Some(format!("notification#{}", id.subscription))),
            Task::AdvanceRollout(rollout) => (&self.drive_url, Some(rollout.site.clone())),
            _ => (&self.drive_url, None),
        };
        let mut input = json!({ "DelaySeconds": delay_seconds });
        if let Some(tenant) = tenant {
            input["MessageGroupId"] = Value::String(tenant);
        }
        self.send_message(url, input, &message).await
    }
}
