//! Handles one batch of queue messages concurrently, within a Lambda invocation's limits.

use std::collections::BTreeMap;
use std::pin::pin;
use std::time::Duration;

use futures::future::{Either, join_all, select};
use headsync_model::{QueueMessage, Task};
use headsync_storage::{Error, QueueError};
use tokio::sync::{Semaphore, watch};
use tokio::time::{Instant, sleep_until, timeout, timeout_at};

/// Each sweep opens hundreds of connections, and Lambda limits a process to 1,024 file descriptors.
const MAX_CONCURRENT_SWEEPS: usize = 2;
/// A sweep takes up to two minutes, so one that cannot start within this time is left to another invocation.
const SWEEP_START_TIMEOUT: Duration = Duration::from_secs(10);

/// The connections that all syncs of one batch share. It equals the largest `width` of a site.
const MAX_SYNC_CONNECTIONS: usize = 256;

const BUSY_REQUEUE_DELAY: Duration = Duration::from_secs(1);
const THROTTLED_REQUEUE_DELAY: Duration = Duration::from_secs(30);

/// Lambda deletes a batch's messages when the invocation ends, and until then each one blocks its FIFO group.
/// A batch that takes longer than this deletes its finished messages itself.
const EARLY_DELETION_DELAY: Duration = Duration::from_secs(2);

/// The time that is reserved for reporting the unfinished messages before the function's timeout.
const RESPONSE_MARGIN: Duration = Duration::from_secs(10);

/// Implemented by [`Dispatcher`](crate::Dispatcher).
pub trait MessageHandler: Sync {
    fn handle_message(&self, message: &QueueMessage) -> impl Future<Output = Result<(), Error>> + Send;

    fn get_sync_width(&self, task: &Task) -> impl Future<Output = Option<u32>> + Send;

    /// Sends a copy of `message`, whose count of receives starts at zero.
    fn requeue_message(
        &self,
        message: QueueMessage,
        delay: Duration,
    ) -> impl Future<Output = Result<(), QueueError>> + Send;
}

/// The messages of one invocation. An `index` refers to [`Self::list_bodies`]. A deletion or a release that fails
/// only delays work, so neither returns an error.
pub trait Batch: Sync {
    fn list_bodies(&self) -> Vec<&str>;

    fn delete_message(&self, index: usize) -> impl Future<Output = ()> + Send;

    /// Has the queue deliver a failed message again before its visibility timeout.
    fn release_message(&self, index: usize) -> impl Future<Output = ()> + Send;
}

/// Returns the indexes of the messages that failed, or that did not finish within `function_timeout`.
///
/// All messages of one FIFO group have the same body. Each distinct body is handled once, and its messages succeed or
/// fail together, so there is no order to preserve.
pub async fn handle_batch(handler: &impl MessageHandler, batch: &impl Batch, function_timeout: Duration) -> Vec<usize> {
    let mut indexes_by_body = BTreeMap::<_, Vec<_>>::new();
    for (index, body) in batch.list_bodies().into_iter().enumerate() {
        indexes_by_body.entry(body).or_default().push(index);
    }
    let run = BatchRun {
        handler,
        batch,
        started_at: Instant::now(),
        timeout: function_timeout.saturating_sub(RESPONSE_MARGIN),
        unfinished_count: watch::Sender::new(indexes_by_body.len()),
        sweep_permits: Semaphore::new(MAX_CONCURRENT_SWEEPS),
        sync_permits: Semaphore::new(MAX_SYNC_CONNECTIONS),
    };
    let runs: Vec<_> = indexes_by_body.into_iter().map(|(body, indexes)| run.handle_body(body, indexes)).collect();
    join_all(runs).await.concat()
}

#[derive(Debug, thiserror::Error)]
enum MessageError {
    #[error("the body is not a queue message: {0}")]
    InvalidBody(#[from] serde_json::Error),
    #[error(transparent)]
    Handler(#[from] Error),
    #[error("the task did not finish before the function's timeout")]
    Timeout,
}

struct BatchRun<'a, H, B> {
    handler: &'a H,
    batch: &'a B,
    started_at: Instant,
    timeout: Duration,
    /// The number of distinct bodies whose task is still running.
    unfinished_count: watch::Sender<usize>,
    sweep_permits: Semaphore,
    sync_permits: Semaphore,
}

impl<H: MessageHandler, B: Batch> BatchRun<'_, H, B> {
    /// Returns `indexes` if the task failed, and otherwise nothing.
    async fn handle_body(&self, body: &str, indexes: Vec<usize>) -> Vec<usize> {
        let result = timeout_at(self.started_at + self.timeout, Box::pin(self.run_task(body))).await;
        self.unfinished_count.send_modify(|count| *count -= 1);
        if let Err(error) = result.unwrap_or(Err(MessageError::Timeout)) {
            tracing::error!(%error, body, "the message failed");
            join_all(indexes.iter().map(|index| self.batch.release_message(*index))).await;
            return indexes;
        }
        if self.is_batch_slow().await {
            join_all(indexes.iter().map(|index| self.batch.delete_message(*index))).await;
        }
        Vec::new()
    }

    /// Waits until every task has finished, or until `EARLY_DELETION_DELAY` has passed.
    async fn is_batch_slow(&self) -> bool {
        let mut unfinished_count = self.unfinished_count.subscribe();
        let completion = pin!(async { _ = unfinished_count.wait_for(|count| *count == 0).await });
        let delay = pin!(sleep_until(self.started_at + EARLY_DELETION_DELAY));
        matches!(select(completion, delay).await, Either::Right(_))
    }

    async fn run_task(&self, body: &str) -> Result<(), MessageError> {
        let message: QueueMessage = serde_json::from_str(body)?;
        let permit = if matches!(message.task, Task::SweepShards { .. } | Task::Reconcile) {
            timeout(SWEEP_START_TIMEOUT, self.sweep_permits.acquire()).await.ok().and_then(Result::ok)
        } else {
            // Waiting for another sync here could exceed the function's timeout.
            self.sync_permits.try_acquire_many(self.handler.get_sync_width(&message.task).await.unwrap_or(0)).ok()
        };
        let requeue_delay = match permit {
            None => BUSY_REQUEUE_DELAY,
            Some(_permit) => match self.handler.handle_message(&message).await {
                // Failing the message instead would move it to the dead-letter queue after ten receives.
                Err(error) if error.is_throttling() => {
                    tracing::warn!(%error, body, "the message is enqueued again");
                    THROTTLED_REQUEUE_DELAY
                }
                result => return Ok(result?),
            },
        };
        Ok(self.handler.requeue_message(message, requeue_delay).await.map_err(Error::from)?)
    }
}
