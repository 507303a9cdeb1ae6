//! Recovers from lost messages and lost webhooks: enqueues overdue records, and compares the source with the store.
//!
//! A sweep changes no repo's state. Like the receiver it appends events, so an unchanged repo costs no write and no
//! message. Only `inspect` acts on rollouts.
//!
//! A cycle runs `handler` -> `app_sweep`, then `shard_sweep` -> `installation_sweep`. Those run the steps (`accounts`,
//! `bind`, `redeliver`, `inventory`, `round_robin` -> `check` -> `policy_check`, `pulls`), which share a `context::SweepContext`.

mod accounts;
mod app_sweep;
mod batch_query;
mod bind;
mod branch_check;
mod check;
mod context;
mod fast_poll;
mod handler;
mod inspect;
mod installation_index;
mod installation_sweep;
mod inventory;
mod outcome;
mod policy_check;
mod ports;
mod progress;
mod pulls;
mod redeliver;
mod redelivery;
mod report;
mod round_robin;
mod shard_sweep;
mod status;
mod sweep_locks;
mod timing;
mod token_limit;
mod webhook_addresses;

pub use fast_poll::FastPoller;
pub use handler::Reconciler;
pub use outcome::SweepOutcome;
pub use progress::Progress;
pub use redelivery::Redelivery;
pub use report::SweepReport;
pub use status::SweepStatus;
pub use timing::{SweepTrigger, TICK, is_sweep_overdue};
pub use webhook_addresses::WebhookAddresses;
