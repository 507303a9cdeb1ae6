//! A typed record, and its encoding as a store item. Nothing here performs I/O.

use headsync_model::{Key, KeyRange, get_duration_between};
use jiff::Timestamp;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};

use crate::corruption::{Corruption, describe_decode_error, format_letter_id};
use crate::error::Error;
use crate::queue::MAX_MESSAGE_DELAY;
use crate::store::{Inbox, Item, Version};

/// Increases when a release writes something that an older one would misread.
pub const FORMAT_VERSION: u32 = 2;

/// A record that does not exist reads as its `Default`.
pub trait Record: Serialize + DeserializeOwned + Default + Clone + PartialEq + Send + Sync {
    /// Whether the content can be recomputed. If so, a corrupt record also reads as its `Default`.
    const IS_DERIVED: bool = false;

    /// A type that overrides this also implements `ScheduledRecord`, and is written through `Scheduler`.
    fn get_schedule(&self) -> Schedule {
        Schedule::Idle
    }

    fn get_group_key(&self) -> Option<Key> {
        None
    }

    fn get_expiry(&self) -> Option<Timestamp> {
        None
    }
}

impl Record for Option<Corruption> {
    const IS_DERIVED: bool = true;

    fn get_group_key(&self) -> Option<Key> {
        Some(KeyRange::for_dead_letters().build_key(format_letter_id(&self.as_ref()?.key)))
    }
}

/// When a record's task has to run next.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Schedule {
    Idle,
    /// A timer message runs the task at this time.
    At(Timestamp),
    /// A worker holds a lease until this time, after which a sweep runs the task. Most leases end
    /// before any sweep, so an earlier entry in the due index is not moved.
    LeaseExpiry(Timestamp),
    /// The writer continues immediately. If it crashes, the next sweep runs the task.
    InProgress,
}

impl Schedule {
    /// Sends a message now, whichever process is the writer.
    pub const IMMEDIATELY: Self = Self::At(Timestamp::UNIX_EPOCH);
}

#[derive(Serialize, Deserialize)]
struct Envelope<T> {
    format: u32,
    #[serde(rename = "armed", skip_serializing_if = "Option::is_none")]
    pending_timer: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    record: Option<T>,
}

pub(crate) fn encode_json(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("records have only string keys")
}

/// The body of an item that has an inbox and no record yet.
pub(crate) fn encode_empty_body() -> String {
    encode_json(&Envelope::<()> { format: FORMAT_VERSION, pending_timer: None, record: None })
}

/// An item with an empty inbox, outside the due index.
#[inline(never)]
pub(crate) fn encode_item<T: Record>(
    key: &Key,
    record: &T,
    pending_timer: Option<Timestamp>,
    version: Version,
) -> Item {
    Item {
        key: key.clone(),
        version,
        body: encode_json(&Envelope { format: FORMAT_VERSION, pending_timer, record: Some(record) }),
        inbox: Inbox::default(),
        due_at: None,
        group_key: record.get_group_key(),
        expires_at: record.get_expiry(),
    }
}

/// A record as it was last read or written.
#[derive(Clone, Debug)]
pub struct Stored<T> {
    pub key: Key,
    pub record: T,
    pub inbox: Inbox,
    pub(crate) version: Option<Version>,
    due_at: Option<Timestamp>,
    /// The deadline of the timer message in flight, so that a duplicate message sets no second timer.
    pub(crate) pending_timer: Option<Timestamp>,
}

/// The result of comparing an updated record with the stored one.
#[derive(Debug, PartialEq)]
pub(crate) enum WritePlan {
    Skip,
    /// `timer` is the deadline of the message to send after the write.
    Write {
        timer: Option<Timestamp>,
    },
}

impl<T: Record> Stored<T> {
    pub fn absent(key: Key) -> Self {
        Self { key, record: T::default(), inbox: Inbox::default(), version: None, due_at: None, pending_timer: None }
    }

    // Lets a crate reuse the instances of the crates below it.
    #[inline(never)]
    pub fn decode(item: Item) -> Result<Self, Error> {
        let Item { key, body, inbox, version, due_at, .. } = item;
        let error = match serde_json::from_str::<Envelope<T>>(&body) {
            Ok(envelope) if envelope.format > FORMAT_VERSION => return Err(Error::NewerFormat { key }),
            Ok(Envelope { pending_timer, record, .. }) => {
                let record = record.unwrap_or_default();
                return Ok(Self { key, record, inbox, version: Some(version), due_at, pending_timer });
            }
            Err(error) => error,
        };
        if serde_json::from_str::<Envelope<IgnoredAny>>(&body).is_ok_and(|envelope| envelope.format > FORMAT_VERSION) {
            return Err(Error::NewerFormat { key });
        }
        if T::IS_DERIVED {
            return Ok(Self { inbox, version: Some(version), ..Self::absent(key) });
        }
        Err(Error::CorruptRecord { cause: describe_decode_error(&key, &error), key })
    }

    pub fn exists(&self) -> bool {
        self.version.is_some()
    }

    pub fn decode_events<E: DeserializeOwned>(&self) -> Result<Vec<E>, Error> {
        let events = self.inbox.events.iter().map(|event| serde_json::from_str(event)).collect::<Result<_, _>>();
        events.map_err(|error| Error::CorruptRecord { key: self.key.clone(), cause: error.to_string() })
    }

    pub(crate) fn to_item(&self, version: Version) -> Item {
        let item = encode_item(&self.key, &self.record, self.pending_timer, version);
        Item { inbox: self.inbox.clone(), due_at: self.due_at, ..item }
    }

    /// Decides whether this update of `previous` is written, and sets its due time and pending timer.
    pub(crate) fn plan_write(&mut self, previous: &Self, now: Timestamp) -> WritePlan {
        let is_changed = self.record != previous.record || self.inbox != previous.inbox;
        let schedule = match self.record.get_schedule() {
            // An earlier entry in the due index ran the task before the lease expired.
            Schedule::LeaseExpiry(time) if !is_changed && previous.due_at != Some(time) => Schedule::At(time),
            schedule => schedule,
        };
        let timer = match schedule {
            Schedule::At(time) if self.needs_timer(time, is_changed, now) => Some(time),
            _ => None,
        };
        if !is_changed && timer.is_none() {
            return WritePlan::Skip;
        }
        self.pending_timer = timer.or(self.pending_timer).filter(|deadline| now < *deadline);
        self.due_at = self.compute_due_time(schedule, now);
        WritePlan::Write { timer }
    }

    fn needs_timer(&self, time: Timestamp, is_changed: bool, now: Timestamp) -> bool {
        if time <= now {
            return is_changed;
        }
        let has_earlier_timer = self.pending_timer.is_some_and(|deadline| now < deadline && deadline <= time);
        !has_earlier_timer && get_duration_between(now, time) <= MAX_MESSAGE_DELAY
    }

    fn compute_due_time(&self, schedule: Schedule, now: Timestamp) -> Option<Timestamp> {
        // Moving an index entry costs two writes, so an entry that is early enough is not moved.
        let no_later_than = |time: Timestamp| Some(self.due_at.map_or(time, |due_at| due_at.min(time)));
        // The message for an unprocessed event may have been lost.
        if !self.inbox.events.is_empty() {
            return no_later_than(now);
        }
        match schedule {
            Schedule::Idle => None,
            Schedule::At(time) if now < time => Some(time),
            Schedule::At(_) | Schedule::InProgress => no_later_than(now),
            Schedule::LeaseExpiry(time) => no_later_than(time),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const NOW: Timestamp = Timestamp::constant(1000, 0);

    #[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
    struct Alarm(Option<i64>);

    impl Record for Alarm {
        fn get_schedule(&self) -> Schedule {
            self.0.map_or(Schedule::Idle, |second| Schedule::At(Timestamp::constant(second, 0)))
        }
    }

    fn set_alarm(stored: &mut Stored<Alarm>, second: i64) -> WritePlan {
        let previous = stored.clone();
        stored.record = Alarm(Some(second));
        stored.plan_write(&previous, NOW)
    }

    fn build_absent() -> Stored<Alarm> {
        Stored::absent(Key::new("alarm", "-"))
    }

    #[test]
    fn postponed_record_reuses_its_earlier_timer() {
        let mut stored = build_absent();
        assert_eq!(set_alarm(&mut stored, 1010), WritePlan::Write { timer: Some(Timestamp::constant(1010, 0)) });
        assert_eq!(set_alarm(&mut stored, 1020), WritePlan::Write { timer: None });
        assert_eq!(stored.due_at, Some(Timestamp::constant(1020, 0)));
        assert_eq!(set_alarm(&mut stored, 1020), WritePlan::Skip);
    }

    #[test]
    fn delay_beyond_the_queue_limit_uses_only_the_due_index() {
        let mut stored = build_absent();
        assert_eq!(set_alarm(&mut stored, 1901), WritePlan::Write { timer: None });
        assert_eq!(stored.due_at, Some(Timestamp::constant(1901, 0)));
    }

    #[test]
    fn unprocessed_event_keeps_the_record_due() {
        let mut stored = build_absent();
        stored.inbox.push("{}".into());
        set_alarm(&mut stored, 1010);
        assert_eq!(stored.due_at, Some(NOW));
    }

    #[test]
    fn newer_format_is_not_reported_as_corrupt() {
        let decode_body = |body: &str| Stored::<Alarm>::decode(Item { body: body.into(), ..build_absent().to_item(1) });
        assert!(matches!(decode_body(r#"{"format":99,"record":"x"}"#), Err(Error::NewerFormat { .. })));
        assert!(matches!(decode_body(r#"{"format":1,"record":"x"}"#), Err(Error::CorruptRecord { .. })));
    }
}
