//! The message queue that SQS, `serve` and the simulator implement.

use std::time::Duration;

use async_trait::async_trait;
use headsync_model::{QueueMessage, RepoId};

/// SQS's limit. The due index handles longer delays.
pub const MAX_MESSAGE_DELAY: Duration = Duration::from_mins(15);

#[derive(Debug, thiserror::Error)]
#[error("the queue is unavailable: {0}")]
pub struct QueueError(pub String);

/// Normally delivers each message at least once. The due index recovers a lost one.
#[async_trait]
pub trait Queue: Send + Sync {
    /// Sends `Task::PollRepo` to the FIFO queue, where the messages of one repo are processed serially.
    async fn send_repo_poll(&self, repo: RepoId) -> Result<(), QueueError>;

    /// Delivers `message` in any order, after a `delay` of at most [`MAX_MESSAGE_DELAY`].
    async fn send(&self, message: QueueMessage, delay: Duration) -> Result<(), QueueError>;
}
