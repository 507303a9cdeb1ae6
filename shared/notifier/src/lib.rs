//! Delivers events to the `[[notification]]` subscriptions.
//!
//! An [`Event`] is first stored in the outbox of the record that causes it: a rollout, or a subscription's
//! [`Incidents`]. [`DeliveryStore`] then creates one [`Delivery`] for each subscription, and
//! [`DeliveryHandler`] sends it, with a lease, retries and a dead letter.

mod backlog;
mod chat;
mod delivery;
mod event;
mod handler;
mod health_report;
mod incidents;
mod rate_limit;
mod sender;
mod store;

pub use backlog::limit_overdue_deliveries;
pub use delivery::Delivery;
pub use event::{Event, EventData};
pub use handler::DeliveryHandler;
pub use health_report::{Finding, HealthReport, SiteCondition};
pub use incidents::Incidents;
pub use sender::{NotificationSender, SendError};
pub use store::DeliveryStore;
