//! Lists, shows and replays stored events.

use std::collections::BTreeMap;
use std::sync::Arc;

use headsync_config_store::ConfigStore;
use headsync_model::{EventId, Key, KeyRange, Task, boxed_future};
use headsync_rules::{DEFAULT_QUEUE, StopReason};
use headsync_storage::Error;
use headsync_targets::RuleSecrets;

use crate::event::Event;
use crate::event_copies::{EVENT_ID_PREFIX, EventCopies, list_named_queues};
use crate::event_status::{EventDetails, EventStatus, QueueStatus, ReplayResult};
use crate::event_store::EventStore;
use crate::rule_environment::{RuleEnvironment, list_output_lines};

/// Smaller than other pages, because an event's record contains its body if that is small.
const MAX_PAGE_SIZE: usize = 200;

const MAX_COUNTED_DEAD_EVENTS: usize = 1000;

/// For the output and for the trace of a dry run, which have to fit in a Lambda response.
const MAX_DRY_RUN_LINES: usize = 2000;
const MAX_DRY_RUN_OUTPUT_BYTES: usize = 512 << 10;

pub struct EventQueries {
    events: EventStore,
    config_store: Arc<ConfigStore>,
    environment: RuleEnvironment,
}

impl EventQueries {
    pub fn new(events: EventStore, config_store: Arc<ConfigStore>, secrets: Arc<dyn RuleSecrets>) -> Self {
        Self { events, config_store, environment: RuleEnvironment(secrets) }
    }

    /// Returns one page, newest first, and the `after_sort_key` of the next page if this one is full.
    #[boxed_future]
    pub async fn list_events(
        &self,
        queue: &str,
        after_sort_key: &str,
        limit: usize,
    ) -> Result<(Vec<EventStatus>, Option<String>), Error> {
        if !Key::is_valid_part(queue) {
            return Ok((Vec::new(), None));
        }
        let limit = limit.clamp(1, MAX_PAGE_SIZE);
        let events = self.events.list_events(queue, after_sort_key, limit).await?;
        let last_sort_key = events.get(limit - 1).and_then(|last| Some(last.arrival.as_ref()?.id.to_sort_key()));
        Ok((self.build_statuses(events).await?.into_iter().map(|(status, _)| status).collect(), last_sort_key))
    }

    /// The webhook is complete, and its secrets are not masked.
    #[boxed_future]
    pub async fn get_event(&self, id: &str) -> Result<EventDetails, Error> {
        let records = &self.events.scheduler.records;
        let build_error = || Error::NotFound(format!("no event has the id {id:?}"));
        if !Key::is_valid_part(id) {
            return Err(build_error());
        }
        let event_id = EventId::parse(id).ok_or_else(build_error)?;
        let event = Event::from_stored(records.load(Key::for_event(&event_id)).await?)?;
        let webhook = event.arrival.as_ref().ok_or_else(build_error)?.delivery.get(records).await?;
        let (status, copies) = self.build_statuses(vec![event]).await?.pop().ok_or_else(build_error)?;
        Ok(EventDetails { status, webhook: webhook.ok_or_else(build_error)?, is_truncated: false, copies })
    }

    /// Runs an event through the current rules. Unless `is_dry`, it is stored as a new event of its queue.
    #[boxed_future]
    pub async fn replay_event(&self, id: &str, is_dry: bool) -> Result<ReplayResult, Error> {
        let EventDetails { status, webhook, .. } = self.get_event(id).await?;
        let config = self.config_store.get_current().await?;
        let prepared = self
            .environment
            .prepare_event(&config, &webhook)
            .await
            .map_err(|failure| Error::InvalidRequest(failure.error))?;
        if is_dry {
            let evaluation = prepared.build_input(&status.queue).evaluate_dry();
            let lines = list_output_lines(&evaluation.output).take(MAX_DRY_RUN_LINES);
            let mut output_bytes = 0;
            let output = lines.map(|line| self.environment.mask_text(line)).take_while(|line| {
                output_bytes += line.len();
                output_bytes <= MAX_DRY_RUN_OUTPUT_BYTES
            });
            return Ok(ReplayResult::DryRun {
                is_consumed: evaluation.is_consumed,
                limit: if let StopReason::Aborted(limit) = evaluation.stop_reason { Some(limit) } else { None },
                output: output.collect(),
                trace: evaluation.trace.into_iter().take(MAX_DRY_RUN_LINES).collect(),
            });
        }
        let new_id = if status.queue == DEFAULT_QUEUE {
            self.events.add_event(&config, &webhook, None).await?.expect("only a receipt makes an event a duplicate")
        } else {
            let new_id = self.events.order.allocate_id(&status.queue).await?;
            self.events.add_to_named_queue(new_id.clone(), &webhook, None).await?;
            new_id
        };
        Ok(ReplayResult::Stored { id: new_id.to_string() })
    }

    /// The default queue, and then the named queues in alphabetical order.
    #[boxed_future]
    pub async fn list_queues(&self) -> Result<Vec<QueueStatus>, Error> {
        let config = self.config_store.get_current().await?;
        let build_status = |name: &str, is_declared| QueueStatus { name: name.into(), is_declared, dead_count: 0 };
        let names = list_named_queues(&config).chain([DEFAULT_QUEUE]);
        let mut queues: BTreeMap<_, _> = names.map(|name| (name.to_owned(), build_status(name, true))).collect();
        let range = KeyRange::for_dead_letters().with_prefix(EVENT_ID_PREFIX).with_limit(MAX_COUNTED_DEAD_EVENTS);
        for item in self.events.scheduler.records.store.list(&range).await? {
            if let Some(Task::RouteEvent(id)) = item.key.decode_task() {
                queues.entry(id.queue).or_insert_with_key(|name| build_status(name, false)).dead_count += 1;
            }
        }
        Ok(queues.remove(DEFAULT_QUEUE).into_iter().chain(queues.into_values()).collect())
    }

    /// Returns each event's status, and the statuses of its copies. `events` are of one queue, newest first.
    /// Expired events are omitted. An event is unfinished while any of its copies is.
    async fn build_statuses(&self, mut events: Vec<Event>) -> Result<Vec<(EventStatus, Vec<EventStatus>)>, Error> {
        let records = &self.events.scheduler.records;
        let now = records.now();
        events.retain(|event| event.arrival.is_some() && !event.is_expired(now));
        let ids: Vec<_> = events.iter().filter_map(|event| Some(event.arrival.as_ref()?.id.clone())).collect();
        let (Some(newest), Some(oldest)) = (ids.first(), ids.last()) else { return Ok(Vec::new()) };

        let config = self.config_store.get_current().await?;
        let copies = EventCopies::load(records, &config, newest, oldest).await?;
        let build_status = |(id, event)| {
            let mut status = EventStatus::from_event(event)?;
            let descendants = copies.list_descendants(id);
            descendants.iter().for_each(|copy| status.merge_copy(copy));
            Some((status, descendants))
        };
        Ok(ids.iter().zip(events).filter_map(build_status).collect())
    }
}
