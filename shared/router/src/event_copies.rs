//! Finds the copies that `ENQUEUE` made of events. A copy has the sort key of its original.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use futures::future::try_join_all;
use headsync_config::Config;
use headsync_model::{EventId, KeyRange};
use headsync_rules::DEFAULT_QUEUE;
use headsync_storage::{Error, RecordStore};

use crate::event::Event;
use crate::event_status::EventStatus;

/// Starts the id of every event, which is also its sort key in the dead-letter index.
pub(crate) const EVENT_ID_PREFIX: &str = "event-";

pub(crate) fn list_named_queues(config: &Config) -> impl Iterator<Item = &str> {
    config.rules.iter().flat_map(|rules| rules.get_queue_names()).filter(|queue| *queue != DEFAULT_QUEUE)
}

/// The events of other queues, by sort key and then by queue.
pub(crate) struct EventCopies(HashMap<String, BTreeMap<String, Event>>);

impl EventCopies {
    /// Reads the copies of the events from `newest` to `oldest`, which are in the same queue.
    pub async fn load(
        records: &RecordStore,
        config: &Config,
        newest: &EventId,
        oldest: &EventId,
    ) -> Result<Self, Error> {
        let (first, last) = (newest.to_sort_key(), oldest.to_sort_key());
        let mut ranges: Vec<_> = list_named_queues(config)
            .filter(|queue| *queue != newest.queue)
            .flat_map(KeyRange::for_event_shards)
            .map(|shard| KeyRange { first: first.clone(), last: last.clone(), ..shard })
            .collect();
        // A dead copy outlasts its queue's declaration in the rules.
        let dead_letters = KeyRange {
            first: format!("{EVENT_ID_PREFIX}{first}"),
            last: format!("{EVENT_ID_PREFIX}{last}~"),
            ..KeyRange::for_dead_letters()
        };
        // The group index may lag, so it comes first and the queue's own record replaces it.
        ranges.insert(0, dead_letters);

        let mut copies = HashMap::<_, BTreeMap<_, _>>::new();
        for stored in try_join_all(ranges.iter().map(|range| records.list::<Event>(range))).await?.into_iter().flatten()
        {
            let Some(arrival) = &stored.record.arrival else { continue };
            if !stored.record.is_expired(records.now()) {
                copies.entry(stored.key.sort).or_default().insert(arrival.id.queue.clone(), stored.record);
            }
        }
        Ok(Self(copies))
    }

    /// The copies that the event `id` enqueued, directly or through other queues.
    pub fn list_descendants(&self, id: &EventId) -> Vec<EventStatus> {
        let Some(copies) = self.0.get(&id.to_sort_key()) else { return Vec::new() };
        let is_descendant = |queue: &str| {
            let get_parent = |queue: &&str| copies.get(*queue)?.arrival.as_ref()?.enqueued_by.as_deref();
            let ancestors: BTreeSet<_> =
                std::iter::successors(Some(queue), get_parent).take(copies.len() + 1).collect();
            queue != id.queue && (id.queue == DEFAULT_QUEUE || ancestors.contains(id.queue.as_str()))
        };
        let descendants = copies.iter().filter(|(queue, _)| is_descendant(queue));
        descendants.filter_map(|(_, event)| EventStatus::from_event(event.clone())).collect()
    }
}
