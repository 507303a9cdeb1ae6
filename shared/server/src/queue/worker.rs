//! The receiving side of the queue.

use std::collections::HashMap;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures::{FutureExt, StreamExt};
use headsync_app::App;
use headsync_model::{QueueMessage, Task, get_duration_between};
use jiff::Timestamp;
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;
use tokio_util::time::DelayQueue;

use super::poll_backlog::PollBacklog;
use super::pool::Pools;

/// `SystemClock` truncates to milliseconds, so a timer without this margin could fire before its deadline.
const TIMER_MARGIN: Duration = Duration::from_millis(1);

const MIN_TASK_CAPACITY: usize = 1024;

pub(super) struct DelayedMessage {
    pub message: QueueMessage,
    pub delay: Duration,
}

/// Handles the messages of a `LocalQueue`. The messages of one task run serially, and all that arrive during a run
/// are coalesced into one further run.
pub struct QueueWorker {
    receiver: mpsc::UnboundedReceiver<DelayedMessage>,
    timers: DelayQueue<QueueMessage>,
    /// Each returns its task's coalescing key.
    runs: JoinSet<Task>,
    /// Has an entry for the coalescing key of each task that runs or is in `poll_backlog`: its latest unhandled message.
    next_messages: HashMap<Task, Option<QueueMessage>>,
    poll_backlog: PollBacklog,
    pools: Arc<Pools>,
}

impl QueueWorker {
    pub(super) fn new(receiver: mpsc::UnboundedReceiver<DelayedMessage>) -> Self {
        Self {
            receiver,
            timers: DelayQueue::new(),
            runs: JoinSet::new(),
            next_messages: HashMap::new(),
            poll_backlog: PollBacklog::default(),
            pools: Arc::new(Pools::new(1.0)),
        }
    }

    /// Multiplies the limits on outgoing connections by `scale`, from 0 to 1.
    pub fn scale_connection_limits(&mut self, scale: f64) {
        self.pools = Arc::new(Pools::new(scale));
    }

    /// Delivers each message at the time in its `timer`.
    pub fn schedule_timers(&mut self, messages: Vec<QueueMessage>) {
        let now = Timestamp::now();
        for message in messages {
            let delay = get_duration_between(now, message.timer.unwrap_or(now)) + TIMER_MARGIN;
            self.timers.insert(message, delay);
        }
    }

    /// After `stop` is cancelled, starts no task and returns when the running tasks have finished.
    pub async fn run(mut self, app: Arc<App>, stop: CancellationToken) {
        loop {
            tokio::select! {
                () = stop.cancelled() => break,
                Some(DelayedMessage { message, delay }) = self.receiver.recv() => {
                    if delay.is_zero() {
                        self.start_or_coalesce(&app, &stop, message);
                    } else {
                        self.timers.insert(message, delay);
                    }
                }
                Some(timer) = self.timers.next() => self.start_or_coalesce(&app, &stop, timer.into_inner()),
                Some(Ok(key)) = self.runs.join_next() => self.finish_run(&app, &stop, key),
            }
        }
        drop(self.receiver);
        app.dispatcher.close_payload_budgets();
        self.runs.join_all().await;
    }

    fn start_or_coalesce(&mut self, app: &Arc<App>, stop: &CancellationToken, message: QueueMessage) {
        let key = message.task.get_coalescing_key();
        if let Some(next_message) = self.next_messages.get_mut(&key) {
            *next_message = Some(message);
            return;
        }
        if !self.poll_backlog.try_start_task(&key) {
            self.next_messages.insert(key, Some(message));
            return;
        }
        self.next_messages.insert(key, None);
        self.runs.spawn(run_message(Arc::clone(app), Arc::clone(&self.pools), stop.clone(), message));
    }

    fn finish_run(&mut self, app: &Arc<App>, stop: &CancellationToken, key: Task) {
        // The waiting task starts first, so that a repo with steady messages cannot starve it.
        for key in self.poll_backlog.finish_task(&key).into_iter().chain([key]) {
            if let Some(message) = self.next_messages.remove(&key).flatten() {
                self.start_or_coalesce(app, stop, message);
            }
        }
        // Frees the table of a large backlog, in amortized constant time.
        if self.next_messages.len() < self.next_messages.capacity() / 8 {
            self.next_messages.shrink_to(MIN_TASK_CAPACITY);
        }
    }
}

/// Returns the task's coalescing key. After an error or a panic the record stays in the due index for the next sweep.
async fn run_message(app: Arc<App>, pools: Arc<Pools>, stop: CancellationToken, message: QueueMessage) -> Task {
    let permit = stop.run_until_cancelled(pools.acquire_permit(&app.dispatcher, &message.task)).await.flatten();
    if permit.is_some() && !stop.is_cancelled() {
        // The handler's future is boxed, so that a task which waits for its permit stays small.
        let handler = app.dispatcher.handle_message(&message);
        if let Ok(Err(error)) = AssertUnwindSafe(handler).catch_unwind().await {
            tracing::error!(task = ?message.task, %error, "the task failed; the next sweep enqueues it again");
        }
    }
    message.task.get_coalescing_key()
}
