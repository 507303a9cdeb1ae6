//! Handles the messages of all three queues.

use std::time::SystemTime;

use aws_lambda_events::sqs::{SqsBatchResponse, SqsEvent, SqsMessage};
use headsync_app::{Batch, handle_batch};
use headsync_aws::{SqsQueue, Stack, StartError};
use lambda_runtime::{LambdaEvent, service_fn};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), StartError> {
    let stack = &Stack::from_env().await?;
    let app = &stack.create_app(stack.metrics.clone())?;
    stack.verify_table(app).await?;
    let handler = |event: LambdaEvent<SqsEvent>| async move {
        let remaining_time = event.context.deadline().duration_since(SystemTime::now()).unwrap_or_default();
        let batch = SqsBatch { queue: &stack.queue, messages: event.payload.records };
        // Reporting only the failed messages needs `ReportBatchItemFailures` in `template.yaml`.
        let mut response = SqsBatchResponse::default();
        for index in handle_batch(&app.dispatcher, &batch, remaining_time).await {
            response.add_failure(batch.messages[index].message_id.clone().unwrap_or_default());
        }
        stack.emit_metrics();
        Ok::<_, StartError>(response)
    };
    lambda_runtime::run(service_fn(handler)).await
}

struct SqsBatch<'a> {
    queue: &'a SqsQueue,
    messages: Vec<SqsMessage>,
}

impl SqsBatch<'_> {
    /// The queue's ARN and the receipt handle.
    fn get_receipt(&self, index: usize) -> Option<(&str, &str)> {
        let message = &self.messages[index];
        message.event_source_arn.as_deref().zip(message.receipt_handle.as_deref())
    }
}

impl Batch for SqsBatch<'_> {
    fn list_bodies(&self) -> Vec<&str> {
        self.messages.iter().map(|message| message.body.as_deref().unwrap_or_default()).collect()
    }

    async fn delete_message(&self, index: usize) {
        if let Some((queue_arn, receipt_handle)) = self.get_receipt(index) {
            self.queue.delete_message(queue_arn, receipt_handle).await;
        }
    }

    async fn release_message(&self, index: usize) {
        if let Some((queue_arn, receipt_handle)) = self.get_receipt(index) {
            self.queue.shorten_visibility_timeout(queue_arn, receipt_handle).await;
        }
    }
}
