//! The visible messages of one SQS queue, and the event source mapping that delivers them to the worker.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::Duration;

use headsync_app::{App, Batch, Error, MessageHandler, handle_batch};
use headsync_model::{QueueMessage, RepoId, Task};
use headsync_storage::QueueError;
use tokio::time::{Instant, sleep, sleep_until};

use crate::simulation::environment::{CURRENT_TASK, Environment};
use crate::simulation::lambda::Function;
use crate::simulation::quotas::Quotas;

/// These four constants match `template.yaml` and the worker.
const BATCH_SIZE: usize = 10;
const VISIBILITY_TIMEOUT: Duration = Duration::from_secs(360);
const RETRY_DELAY: Duration = Duration::from_secs(10);
const MAX_RECEIVE_COUNT: u32 = 10;

/// A mapping starts with five concurrent invocations, and adds up to 300 a minute.
const INITIAL_CONCURRENCY: usize = 5;
const SCALING_INTERVAL: Duration = Duration::from_millis(200);

/// The messages that become visible during one receive share its batch.
const RECEIVE_DURATION: Duration = Duration::from_millis(20);

pub(super) struct Message {
    pub body: String,
    /// No message of a FIFO group is delivered while one of another batch is in flight.
    pub group: Option<RepoId>,
    pub receive_count: u32,
}

#[derive(Default)]
struct MappingState {
    visible: VecDeque<Message>,
    in_flight_by_group: HashMap<RepoId, usize>,
    poller_count: usize,
    /// The concurrency above `INITIAL_CONCURRENCY` that the mapping has scaled to.
    added_concurrency: usize,
    is_scaling: bool,
}

/// Without quotas, each message is delivered at once, in a batch of its own.
pub(super) struct Mapping {
    environment: Environment,
    /// Weak, because each of the worker's processes holds the queue.
    worker: Weak<Function<App>>,
    get_max_concurrency: fn(Quotas) -> usize,
    state: Mutex<MappingState>,
}

impl Mapping {
    pub fn new(
        environment: &Environment,
        worker: Weak<Function<App>>,
        get_max_concurrency: fn(Quotas) -> usize,
    ) -> Arc<Self> {
        Arc::new(Self { environment: environment.clone(), worker, get_max_concurrency, state: Mutex::default() })
    }

    pub fn add_message(self: &Arc<Self>, message: Message) {
        self.lock_state().visible.push_back(message);
        self.start_poller();
    }

    fn lock_state(&self) -> MutexGuard<'_, MappingState> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Does nothing if no message is visible, or if the mapping is at its limit.
    fn start_poller(self: &Arc<Self>) {
        let max_concurrency = self.environment.get_quotas().map(self.get_max_concurrency);
        let mut state = self.lock_state();
        if state.visible.is_empty() || max_concurrency.is_some_and(|limit| state.poller_count >= limit) {
            return;
        }
        let mapping = self.clone();
        if max_concurrency.is_none() || state.poller_count < INITIAL_CONCURRENCY + state.added_concurrency {
            state.poller_count += 1;
            tokio::spawn(mapping.run_poller(max_concurrency.is_some()));
        } else if !std::mem::replace(&mut state.is_scaling, true) {
            tokio::spawn(async move {
                sleep(SCALING_INTERVAL).await;
                mapping.lock_state().added_concurrency += 1;
                mapping.lock_state().is_scaling = false;
                mapping.start_poller();
            });
        }
    }

    async fn run_poller(self: Arc<Self>, has_quotas: bool) {
        while let Some(worker) = self.worker.upgrade() {
            if has_quotas {
                sleep(RECEIVE_DURATION).await;
            }
            let messages = self.receive_messages(if has_quotas { BATCH_SIZE } else { 1 });
            if messages.is_empty() {
                break;
            }
            self.start_poller();
            self.deliver_batch(&worker, messages).await;
        }
        let mut state = self.lock_state();
        state.poller_count -= 1;
        if state.poller_count == 0 {
            state.added_concurrency = 0;
        }
    }

    fn receive_messages(&self, batch_size: usize) -> Vec<Message> {
        let state = &mut *self.lock_state();
        let mut messages = Vec::new();
        let mut index = 0;
        while messages.len() < batch_size
            && let Some(message) = state.visible.get(index)
        {
            if message.group.is_some_and(|group| state.in_flight_by_group.contains_key(&group)) {
                index += 1;
            } else {
                messages.extend(state.visible.remove(index));
            }
        }
        for group in messages.iter().filter_map(|message| message.group) {
            *state.in_flight_by_group.entry(group).or_default() += 1;
        }
        messages
    }

    async fn deliver_batch(self: &Arc<Self>, worker: &Function<App>, messages: Vec<Message>) {
        let visible_at = Instant::now() + VISIBILITY_TIMEOUT;
        let message_count = messages.len();
        *self.environment.lock_state().usage.batch_sizes.entry(message_count).or_default() += 1;
        let bodies = messages.iter().map(|message| message.body.clone()).collect();
        let batch =
            &InFlightBatch { mapping: self, bodies, messages: Mutex::new(messages.into_iter().map(Some).collect()) };
        let timeout = worker.get_timeout();
        let failures = worker.invoke(|app| async move { handle_batch(&TaskScope(app), batch, timeout).await }).await;
        for index in 0..message_count {
            let is_failed = failures.as_ref().is_none_or(|failures| failures.contains(&index));
            batch.settle_message(index, is_failed.then_some(visible_at));
        }
    }

    fn unblock_group(self: &Arc<Self>, group: Option<RepoId>) {
        let Some(group) = group else { return };
        let mut state = self.lock_state();
        if let Some(count) = state.in_flight_by_group.remove(&group).filter(|count| *count > 1) {
            state.in_flight_by_group.insert(group, count - 1);
        }
        drop(state);
        self.start_poller();
    }

    async fn redeliver_message(self: Arc<Self>, mut message: Message, visible_at: Instant) {
        sleep_until(visible_at).await;
        self.unblock_group(message.group);
        message.receive_count += 1;
        if message.receive_count >= MAX_RECEIVE_COUNT {
            self.environment.lock_state().usage.dead_lettered_messages += 1;
            return;
        }
        self.lock_state().visible.push_front(message);
        self.start_poller();
    }
}

struct InFlightBatch<'a> {
    mapping: &'a Arc<Mapping>,
    bodies: Vec<String>,
    /// `None` once a message is settled.
    messages: Mutex<Vec<Option<Message>>>,
}

impl InFlightBatch<'_> {
    /// A `visible_at` of `None` deletes the message.
    fn settle_message(&self, index: usize, visible_at: Option<Instant>) {
        let Some(message) = self.messages.lock().unwrap_or_else(PoisonError::into_inner)[index].take() else { return };
        match visible_at {
            Some(visible_at) => _ = tokio::spawn(self.mapping.clone().redeliver_message(message, visible_at)),
            None => self.mapping.unblock_group(message.group),
        }
    }
}

impl Batch for InFlightBatch<'_> {
    fn list_bodies(&self) -> Vec<&str> {
        self.bodies.iter().map(String::as_str).collect()
    }

    async fn delete_message(&self, index: usize) {
        self.settle_message(index, None);
    }

    async fn release_message(&self, index: usize) {
        self.settle_message(index, Some(Instant::now() + RETRY_DELAY));
    }
}

/// The application's dispatcher, with `CURRENT_TASK` set for each message.
struct TaskScope(Arc<App>);

impl MessageHandler for TaskScope {
    async fn handle_message(&self, message: &QueueMessage) -> Result<(), Error> {
        CURRENT_TASK.scope(message.task.clone(), self.0.dispatcher.handle_message(message)).await
    }

    async fn get_sync_width(&self, task: &Task) -> Option<u32> {
        self.0.dispatcher.get_sync_width(task).await
    }

    async fn requeue_message(&self, message: QueueMessage, delay: Duration) -> Result<(), QueueError> {
        self.0.dispatcher.requeue_message(message, delay).await
    }
}
