//! Updates the records that have a task, and sends their messages. No other type sends a message.

use std::ops::Deref;
use std::sync::Arc;
use std::time::Duration;

use headsync_model::{Key, QueueMessage, Task, get_duration_between};
use jiff::Timestamp;
use serde::Serialize;

use crate::error::Error;
use crate::queue::{Queue, QueueError};
use crate::record::{Record, Stored, encode_empty_body, encode_json};
use crate::record_store::RecordStore;
use crate::store::{AppendOutcome, AppendRequest, Inbox, Item};

/// A record type that a task handles, at the times that [`Record::get_schedule`] returns.
pub trait ScheduledRecord: Record {
    type Id: ?Sized + Sync;

    fn build_key(id: &Self::Id) -> Key;

    fn build_task(id: &Self::Id) -> Task;
}

/// A stored record with its task.
#[derive(Clone, Debug)]
pub struct Scheduled<T> {
    stored: Stored<T>,
    task: Task,
}

impl<T: ScheduledRecord> Scheduled<T> {
    /// For a record that a query returned.
    pub fn new(stored: Stored<T>, id: &T::Id) -> Self {
        Self { stored, task: T::build_task(id) }
    }

    pub fn into_stored(self) -> Stored<T> {
        self.stored
    }
}

impl<T> Deref for Scheduled<T> {
    type Target = Stored<T>;

    fn deref(&self) -> &Stored<T> {
        &self.stored
    }
}

#[derive(Clone)]
pub struct Scheduler {
    pub records: RecordStore,
    queue: Arc<dyn Queue>,
}

impl Scheduler {
    pub fn new(records: RecordStore, queue: Arc<dyn Queue>) -> Self {
        Self { records, queue }
    }

    pub async fn load<T: ScheduledRecord>(&self, id: &T::Id) -> Result<Scheduled<T>, Error> {
        Ok(Scheduled::new(self.records.load(T::build_key(id)).await?, id))
    }

    /// Loads a record for the handler of its message, and marks the message's `timer` as fired.
    /// If the timer fired early by this process's clock, the next update sets it again.
    pub async fn load_for_message<T: ScheduledRecord>(
        &self,
        id: &T::Id,
        timer: Option<Timestamp>,
    ) -> Result<Scheduled<T>, Error> {
        let mut scheduled = self.load::<T>(id).await?;
        if scheduled.stored.pending_timer == timer {
            scheduled.stored.pending_timer = None;
        }
        Ok(scheduled)
    }

    pub async fn load_and_update<T: ScheduledRecord, R>(
        &self,
        id: &T::Id,
        transition: impl FnMut(&mut T, Timestamp) -> R + Send,
    ) -> Result<R, Error> {
        self.update(&mut self.load(id).await?, transition).await
    }

    /// Like [`Self::load_and_update`], and returns whether `transition` changed the record.
    pub async fn load_and_modify<T: ScheduledRecord>(
        &self,
        id: &T::Id,
        transition: impl Fn(&mut T, Timestamp) + Send + Sync,
    ) -> Result<bool, Error> {
        let modify_record = |record: &mut T, now| {
            let previous = record.clone();
            transition(record, now);
            *record != previous
        };
        self.load_and_update(id, modify_record).await
    }

    /// Like [`RecordStore::update`], and then enqueues the record's task if its schedule needs a new timer.
    pub async fn update<T: ScheduledRecord, R>(
        &self,
        scheduled: &mut Scheduled<T>,
        mut transition: impl FnMut(&mut T, Timestamp) -> R + Send,
    ) -> Result<R, Error> {
        self.update_with_inbox(scheduled, |record, _, now| transition(record, now)).await
    }

    pub async fn update_with_inbox<T: ScheduledRecord, R>(
        &self,
        scheduled: &mut Scheduled<T>,
        transition: impl FnMut(&mut T, &mut Inbox, Timestamp) -> R + Send,
    ) -> Result<R, Error> {
        let (result, timer) = self.records.compare_and_set(&mut scheduled.stored, transition).await?;
        if let Some(timer) = timer {
            let message = QueueMessage { task: scheduled.task.clone(), timer: Some(timer.deadline) };
            self.try_enqueue(message, get_duration_between(timer.set_at, timer.deadline)).await;
        }
        Ok(result)
    }

    /// Stores `replacement`, which was computed from `scheduled` and its inbox, and removes those events.
    /// Events that were appended since stay in the inbox. Returns `false` if another writer changed the record.
    pub async fn replace_if_unchanged<T: ScheduledRecord>(
        &self,
        scheduled: &mut Scheduled<T>,
        replacement: &T,
    ) -> Result<bool, Error> {
        let expected = scheduled.record.clone();
        let generation = scheduled.inbox.generation;
        let replace_record = |record: &mut T, inbox: &mut Inbox, _| {
            if *record != expected {
                return false;
            }
            record.clone_from(replacement);
            inbox.clear_through(generation);
            true
        };
        self.update_with_inbox(scheduled, replace_record).await
    }

    /// Appends `event` to a record's inbox and enqueues the record's task, unless `receipt` already exists.
    pub async fn append_event<T: ScheduledRecord>(
        &self,
        id: &T::Id,
        event: &(impl Serialize + Sync),
        receipt: Option<Item>,
    ) -> Result<AppendOutcome, Error> {
        let request = AppendRequest {
            key: T::build_key(id),
            version: self.records.next_random().cast_signed(),
            event: encode_json(event),
            initial_body: encode_empty_body(),
            due_at: self.records.now(),
            receipt,
        };
        let outcome = self.records.store.append(request).await?;
        if outcome == AppendOutcome::Appended {
            match T::build_task(id) {
                Task::PollRepo { repo } => self.queue.send_repo_poll(repo).await.unwrap_or_else(log_send_failure),
                task => self.try_enqueue(task.into(), Duration::ZERO).await,
            }
        }
        Ok(outcome)
    }

    pub async fn enqueue(&self, message: QueueMessage, delay: Duration) -> Result<(), QueueError> {
        self.queue.send(message, delay).await
    }

    /// For work that a sweep would also find, so a failure only delays it and is logged.
    pub async fn try_enqueue(&self, message: QueueMessage, delay: Duration) {
        self.enqueue(message, delay).await.unwrap_or_else(log_send_failure);
    }
}

fn log_send_failure(error: QueueError) {
    tracing::warn!(%error, "a queue message was not sent; the next sweep sends it again");
}
