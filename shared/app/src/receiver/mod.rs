//! Stores what arrives from outside: webhooks, calls, triggers and callbacks. It calls neither the source
//! nor a target, so the receiver's role needs no credential for them.

mod address_cache;
mod handler;
mod relevance;
mod webhook;

pub use handler::{Receiver, TriggerTiming};
#[cfg(test)]
pub(crate) use webhook::Receipt;
pub use webhook::{DeliveryId, ReceiveOutcome, WebhookContent};
