//! The sending side of the queue.

use std::time::Duration;

use async_trait::async_trait;
use headsync_model::{QueueMessage, RepoId, Task};
use headsync_storage::{Queue, QueueError};
use tokio::sync::mpsc;

use super::worker::{DelayedMessage, QueueWorker};

pub struct LocalQueue(mpsc::UnboundedSender<DelayedMessage>);

impl LocalQueue {
    /// Also returns the worker that receives the queue's messages.
    pub fn new() -> (Self, QueueWorker) {
        let (sender, receiver) = mpsc::unbounded_channel();
        (Self(sender), QueueWorker::new(receiver))
    }
}

#[async_trait]
impl Queue for LocalQueue {
    async fn send_repo_poll(&self, repo: RepoId) -> Result<(), QueueError> {
        self.send(Task::PollRepo { repo }.into(), Duration::ZERO).await
    }

    async fn send(&self, message: QueueMessage, delay: Duration) -> Result<(), QueueError> {
        // The receiver is dropped while the server stops. The next start recovers the task from the due index.
        _ = self.0.send(DelayedMessage { message, delay });
        Ok(())
    }
}
