//! Typed records over a key-value store and a queue.
//!
//! The store is authoritative. A message only names a record, so it may be late, lost or repeated.
//! [`RecordStore`] reads and writes by compare-and-set, and cannot send. [`Scheduler`] adds the
//! messages, and keeps every record that has work left in the due index.

mod attempts;
mod backoff;
mod blob;
mod chunks;
mod corruption;
mod error;
mod former_keys;
mod lease;
mod leased_call;
mod outbox;
mod payload_budget;
mod queue;
mod record;
mod record_store;
mod retrying_store;
mod scheduler;
mod store;
mod ticket_queue;

pub use attempts::{AttemptPhase, Attempts, get_crash_delay};
pub use backoff::{ExponentialBackoff, PollInterval};
pub use blob::{Blob, BlobChunk, delete_referenced_blobs};
pub use chunks::ChunkSet;
pub use corruption::Corruption;
pub use error::Error;
pub use former_keys::FormerKeys;
pub use lease::Lease;
pub use leased_call::LeasedCall;
pub use outbox::Outbox;
pub use payload_budget::PayloadBudget;
pub use queue::{MAX_MESSAGE_DELAY, Queue, QueueError};
pub use record::{FORMAT_VERSION, Record, Schedule, Stored};
pub use record_store::{Pages, RecordStore};
pub use scheduler::{Scheduled, ScheduledRecord, Scheduler};
pub use store::{AppendOutcome, AppendRequest, Inbox, Item, Store, Version, take_scan_page};
pub use ticket_queue::TicketQueue;
