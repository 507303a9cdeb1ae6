//! Activates the next event of a named queue, and prunes the queue's history.

use std::sync::Arc;
use std::time::Duration;

use headsync_config_store::ConfigStore;
use headsync_model::{EventId, Key, boxed_future, get_duration_between};
use headsync_storage::{Error, PollInterval};
use jiff::Timestamp;

use crate::event::{Event, MAX_RETENTION};
use crate::event_store::EventStore;
use crate::named_queue::{MIN_PRUNE_INTERVAL, NamedQueue, POLL_INTERVAL};

/// While an earlier event can still enter the queue, by the age of the queue's first event.
const PREDECESSOR_POLL: PollInterval =
    PollInterval { age_divisor: 4, min_delay: Duration::from_millis(250), max_delay: POLL_INTERVAL };

const IDLE_PRUNE_INTERVAL: Duration = Duration::from_hours(1);
const PRUNE_BATCH_SIZE: usize = 500;

pub struct QueueHandler {
    events: EventStore,
    config_store: Arc<ConfigStore>,
}

impl QueueHandler {
    pub fn new(events: EventStore, config_store: Arc<ConfigStore>) -> Self {
        Self { events, config_store }
    }

    /// Handles `Task::AdvanceQueue`.
    #[boxed_future]
    pub async fn advance_queue(&self, name: &str, timer: Option<Timestamp>) -> Result<(), Error> {
        let scheduler = &self.events.scheduler;
        let mut scheduled = scheduler.load_for_message::<NamedQueue>(name, timer).await?;
        let mut queue = scheduled.record.clone();
        if let Some(ticket) = &queue.current
            && !ticket.is_valid_for(&scheduler.records.load(Key::for_event(&ticket.id)).await?.record)
        {
            self.events.get_tickets(name).remove(&ticket.build_sort_key()).await?;
            queue.current = None;
        }
        queue.poll_at = self.select_next_event(name, &mut queue).await?;
        // A queue that is never empty still has to prune.
        if queue.current.is_some()
            && queue.get_earliest_prune_time().max(queue.pruned_at + POLL_INTERVAL) <= scheduler.records.now()
        {
            self.prune_history(name, &mut queue).await?;
        }
        if !scheduler.replace_if_unchanged(&mut scheduled, &queue).await? {
            return Ok(());
        }

        let Some(ticket) = &queue.current else { return Ok(()) };
        let activate_event = |event: &mut Event, now| {
            let is_valid = ticket.is_valid_for(event);
            if is_valid {
                event.activate(now);
            }
            is_valid
        };
        if scheduler.load_and_update(&ticket.id, activate_event).await? {
            return Ok(());
        }
        // The ticket is stale, so no event will notify the queue.
        self.events.notify_queue(name).await
    }

    /// Sets `queue.current` if an event may start, and returns the time of the next poll.
    async fn select_next_event(&self, name: &str, queue: &mut NamedQueue) -> Result<Option<Timestamp>, Error> {
        let records = &self.events.scheduler.records;
        if queue.current.is_some() {
            let now = records.now();
            return Ok(Some(queue.poll_at.filter(|time| now < *time).unwrap_or(now + POLL_INTERVAL)));
        }
        let tickets = self.events.get_tickets(name);
        let Some(candidate) = tickets.get_first().await? else {
            let prune_at = queue.get_earliest_prune_time();
            return if records.now() < prune_at { Ok(Some(prune_at)) } else { self.prune_history(name, queue).await };
        };
        let arrived_at = candidate.id.get_arrival_time();
        if queue.watermark <= arrived_at && self.events.order.has_pending_predecessor(&candidate.id).await? {
            let now = records.now();
            return Ok(Some(now + PREDECESSOR_POLL.get_delay(arrived_at, now)));
        }
        queue.watermark = queue.watermark.max(arrived_at).min(records.now());
        // Every predecessor has its ticket by now, and may be ahead of `candidate`. A later event that
        // is ahead of a recovery attempt has not been checked for predecessors, so it may not start.
        let first = tickets.get_first().await?;
        queue.current = first.filter(|ticket| ticket.id.to_sort_key() >= candidate.id.to_sort_key());
        Ok(Some(records.now() + if queue.current.is_some() { POLL_INTERVAL } else { PREDECESSOR_POLL.min_delay }))
    }

    /// Returns the time of the next pruning, or `None` if no history is left.
    async fn prune_history(&self, name: &str, queue: &mut NamedQueue) -> Result<Option<Timestamp>, Error> {
        let config = self.config_store.get_current().await?;
        let now = self.events.scheduler.records.now();
        let default_max_age = config.router.as_ref().map_or(MAX_RETENTION, |router| router.default_retention);
        let retention = config.rules.as_ref().and_then(|rules| rules.get_retention(name));
        let is_retained = |newer_count, age| {
            age < MAX_RETENTION
                && retention.map_or(age < default_max_age, |retention| retention.should_retain(newer_count, age))
        };

        // A limit on the count needs the newest events read. With only an age, the listing starts after them.
        let max_count = retention.and_then(|retention| retention.max_count);
        let max_age = match retention {
            Some(retention) => retention.max_age_days.map(|days| Duration::from_hours(24 * days)),
            None => Some(default_max_age),
        };
        let after_sort_key = match (max_age, max_count) {
            (Some(max_age), None) => EventId::new(name, now - max_age, 0).to_sort_key(),
            _ => String::new(),
        };
        let reads_all = retention.is_some_and(|retention| retention.is_disjunction);
        let limit = if reads_all { usize::MAX } else { max_count.unwrap_or(0) + PRUNE_BATCH_SIZE };
        let events = self.events.list_events(name, &after_sort_key, limit).await?;

        let mut pruned_count = 0;
        for (newer_count, event) in events.iter().filter(|event| event.is_processed()).enumerate() {
            if let Some(arrival) = &event.arrival
                && !is_retained(newer_count, get_duration_between(arrival.id.get_arrival_time(), now))
            {
                self.events.delete_event(arrival, event.needs_cleanup).await?;
                pruned_count += 1;
            }
        }
        queue.pruned_at = now;
        queue.retained_count = (events.len() - pruned_count) as u32;
        if self.events.list_events(name, "", 1).await?.is_empty() {
            return Ok(None);
        }
        let has_more = pruned_count > 0 && events.len() == limit;
        Ok(Some(now + if has_more { MIN_PRUNE_INTERVAL } else { IDLE_PRUNE_INTERVAL }))
    }
}
