//! Stores, lists and deletes events. It evaluates no rule, so the receiver can use it.

use std::time::Duration;

use futures::future::try_join_all;
use headsync_config::{Config, SourceKind};
use headsync_model::{EventId, Key, KeyRange, boxed_future};
use headsync_rules::DEFAULT_QUEUE;
use headsync_storage::{AppendOutcome, Blob, Error, Item, Scheduled, Scheduler, Stored, TicketQueue};
use jiff::Timestamp;

use crate::arrival_order::ArrivalOrder;
use crate::delivery::Delivery;
use crate::effect_log::EffectLog;
use crate::event::{Arrival, Event, compute_latest_expiry, has_pending_arrival, is_in_named_queue};
use crate::event_copies::list_named_queues;
use crate::event_subject::EventSubject;
use crate::named_queue::{EventTicket, NamedQueue, POLL_INTERVAL};

const MAX_HEADER_CHARACTERS: usize = 128;

/// The truncated value of the first of `names` that `delivery` has, or else the empty string.
fn find_first_header<'a>(delivery: &Delivery, mut names: impl Iterator<Item = &'a str>) -> String {
    names.find_map(|name| delivery.get_header(name)).unwrap_or_default().chars().take(MAX_HEADER_CHARACTERS).collect()
}

#[derive(Clone)]
pub struct EventStore {
    pub(crate) scheduler: Scheduler,
    pub(crate) order: ArrivalOrder,
}

impl EventStore {
    pub fn new(scheduler: Scheduler) -> Self {
        Self { order: ArrivalOrder::new(scheduler.records.clone()), scheduler }
    }

    /// Stores a new event in the default queue and enqueues its task. Returns `None` if `receipt` already exists.
    #[boxed_future]
    pub async fn add_event(
        &self,
        config: &Config,
        delivery: &Delivery,
        receipt: Option<Item>,
    ) -> Result<Option<EventId>, Error> {
        let records = &self.scheduler.records;
        let has_named_queue = list_named_queues(config).next().is_some();
        let id = if has_named_queue {
            self.order.allocate_id(DEFAULT_QUEUE).await?
        } else {
            EventId::new(DEFAULT_QUEUE, records.now(), records.next_random())
        };
        let retained_until = Some(records.now() + get_default_retention(config));
        let arrival = self.store_delivery(id.clone(), delivery, retained_until).await?;
        if has_named_queue {
            self.order.add_pending_arrival(&id, compute_latest_expiry(&id, retained_until)).await?;
        }
        if self.scheduler.append_event::<Event>(&id, &arrival, receipt).await? == AppendOutcome::Appended {
            return Ok(Some(id));
        }
        arrival.delivery.expire(records, Timestamp::UNIX_EPOCH).await?;
        if has_named_queue {
            self.order.expire_pending_arrival(&id).await?;
        }
        Ok(None)
    }

    /// Returns whether the event was dead, or `None` if it does not exist.
    #[boxed_future]
    pub async fn retry_event(&self, id: &EventId) -> Result<Option<bool>, Error> {
        self.scheduler.load_and_update(id, Event::retry_dead_letter).await
    }

    /// Returns whether there was a lease to expire.
    #[boxed_future]
    pub async fn expire_lease(&self, id: &EventId) -> Result<bool, Error> {
        self.scheduler.load_and_modify(id, Event::expire_lease).await
    }

    /// Adds an event to the queue of `id`. Every step is idempotent, so an event enters a queue once.
    /// `original` is the event whose rules enqueued it.
    pub(crate) async fn add_to_named_queue(
        &self,
        id: EventId,
        delivery: &Delivery,
        original: Option<&EventId>,
    ) -> Result<(), Error> {
        if !is_in_named_queue(&id) {
            return Ok(());
        }
        let mut scheduled = self.scheduler.load::<Event>(&id).await?;
        if !scheduled.exists() {
            let enqueued_by = original.filter(|id| is_in_named_queue(id)).map(|id| id.queue.clone());
            let arrival = Arrival { enqueued_by, ..self.store_delivery(id.clone(), delivery, None).await? };
            let set_arrival = |event: &mut Event, _| {
                event.arrival.get_or_insert_with(|| arrival.clone());
            };
            self.scheduler.update(&mut scheduled, set_arrival).await?;
        }
        self.push_ticket(&EventTicket { id, dead_letter_retry_count: 0, is_recovery: false }).await
    }

    /// Issues the ticket that a retried dead letter needs.
    pub(crate) async fn requeue_event(&self, id: &EventId, scheduled: &mut Scheduled<Event>) -> Result<(), Error> {
        let Event { dead_letter_retry_count, is_recovery_queued, .. } = scheduled.record;
        self.push_ticket(&EventTicket { id: id.clone(), dead_letter_retry_count, is_recovery: is_recovery_queued })
            .await?;
        let mark_queued = |event: &mut Event, _| {
            if event.dead_letter_retry_count == dead_letter_retry_count {
                event.needs_ticket = false;
            }
        };
        self.scheduler.update(scheduled, mark_queued).await?;
        self.notify_queue(&id.queue).await
    }

    /// Enqueues `Task::AdvanceQueue`.
    pub(crate) async fn notify_queue(&self, queue: &str) -> Result<(), Error> {
        self.scheduler.append_event::<NamedQueue>(queue, &(), None).await.map(drop)
    }

    pub(crate) fn get_tickets(&self, queue: &str) -> TicketQueue<'_, EventTicket> {
        TicketQueue::new(&self.scheduler.records, KeyRange::for_named_queue_tickets(queue))
    }

    /// Returns up to `limit` events whose sort key is after `after_sort_key`, newest first.
    pub(crate) async fn list_events(
        &self,
        queue: &str,
        after_sort_key: &str,
        limit: usize,
    ) -> Result<Vec<Event>, Error> {
        let ranges: Vec<_> = KeyRange::for_event_shards(queue)
            .map(|range| range.with_start_after(after_sort_key).with_limit(limit))
            .collect();
        let mut events: Vec<Stored<Event>> =
            try_join_all(ranges.iter().map(|range| self.scheduler.records.list(range))).await?.concat();
        events.sort_by(|left, right| left.key.sort.cmp(&right.key.sort));
        events.into_iter().take(limit).map(Event::from_stored).collect()
    }

    /// Releases the data of a processed event, which was stored with the expiry of a dead letter. Every
    /// step is idempotent, and `needs_cleanup` keeps the event in the due index until all have run.
    pub(crate) async fn clean_up_event(&self, scheduled: &mut Scheduled<Event>) -> Result<(), Error> {
        let records = &self.scheduler.records;
        let Some(arrival) = &scheduled.record.arrival else { return Ok(()) };
        if has_pending_arrival(&arrival.id) {
            self.order.delete_pending_arrival(&arrival.id).await?;
        }
        EffectLog::delete_all(records, &arrival.id).await?;
        if let Some(retained_until) = arrival.retained_until {
            arrival.delivery.expire(records, retained_until).await?;
        }
        self.scheduler.update(scheduled, |event, _| event.needs_cleanup = false).await
    }

    /// Deletes the event's record last, so that a retry after a crash still finds the other data.
    pub(crate) async fn delete_event(&self, arrival: &Arrival, has_effect_log: bool) -> Result<(), Error> {
        let records = &self.scheduler.records;
        if has_effect_log {
            EffectLog::delete_all(records, &arrival.id).await?;
        }
        arrival.delivery.delete(records).await?;
        Ok(records.store.delete(&Key::for_event(&arrival.id)).await?)
    }

    async fn store_delivery(
        &self,
        id: EventId,
        delivery: &Delivery,
        retained_until: Option<Timestamp>,
    ) -> Result<Arrival, Error> {
        let event_headers = SourceKind::iter_capabilities().filter_map(|kind| kind.event_header);
        let delivery_headers = SourceKind::iter_capabilities().flat_map(|kind| kind.delivery_headers).copied();
        let kind = find_first_header(delivery, event_headers);
        let guid = find_first_header(delivery, delivery_headers);
        Ok(Arrival {
            kind,
            guid,
            subject: EventSubject::from_delivery(delivery),
            enqueued_by: None,
            delivery: Blob::put(&self.scheduler.records, delivery, compute_latest_expiry(&id, retained_until)).await?,
            body_bytes: Some(delivery.body.len()),
            retained_until,
            id,
        })
    }

    async fn push_ticket(&self, ticket: &EventTicket) -> Result<(), Error> {
        let queue = ticket.id.queue.as_str();
        self.get_tickets(queue).push(&ticket.build_sort_key(), ticket).await?;
        self.notify_queue(queue).await?;
        // An append does not move an existing due time, which for an idle queue is its next pruning.
        let advance_poll =
            |queue: &mut NamedQueue, now| queue.poll_at = queue.poll_at.map(|time| time.min(now + POLL_INTERVAL));
        self.scheduler.load_and_update(queue, advance_poll).await
    }
}

/// The `DAYS` of a `QUEUE default` declaration, or otherwise `router.keep`.
fn get_default_retention(config: &Config) -> Duration {
    match config.rules.as_ref().and_then(|rules| rules.get_retention(DEFAULT_QUEUE)?.max_age_days) {
        Some(days) => Duration::from_hours(24 * days),
        None => config.router.as_ref().map(|router| router.default_retention).unwrap_or_default(),
    }
}
