//! Stores every webhook whole, and evaluates it against the routing rules. No event is coalesced.
//!
//! [`EventStore::add_event`] stores a webhook and enqueues `Task::RouteEvent`. [`EventHandler`] runs
//! the rules, and logs each effect's result before the next effect starts, so a retry resumes where
//! the last attempt stopped. An `ENQUEUE` copies the event to a named queue, whose events
//! [`QueueHandler`] releases one at a time.

mod arrival_order;
mod delivery;
mod effect_keys;
mod effect_log;
mod effect_runner;
mod event;
mod event_copies;
mod event_handler;
mod event_status;
mod event_store;
mod event_subject;
mod executor;
mod lookahead;
mod named_queue;
mod purge;
mod queries;
mod queue_handler;
mod rule_environment;

pub use delivery::Delivery;
pub use effect_log::EffectLogEntry;
pub use effect_runner::SiteTrigger;
pub use event::{Arrival, Event};
pub use event_handler::EventHandler;
pub use event_status::{EventDetails, EventState, EventStatus, QueueStatus, ReplayResult};
pub use event_store::EventStore;
pub use event_subject::EventSubject;
pub use executor::{EffectRunner, ExecutionOptions, RuleInput, build_rule_request, execute_rules};
pub use headsync_rules::DEFAULT_QUEUE;
pub use named_queue::{EventTicket, NamedQueue};
pub use purge::RepoReference;
pub use queries::EventQueries;
pub use queue_handler::QueueHandler;
