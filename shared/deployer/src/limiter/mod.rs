//! Enforces a builder's `limit` on concurrent builds and on starts, across sites and workers.
//!
//! The limiter's record has only the granted permits. Each waiting rollout has a ticket in a
//! separate partition, so a queue of any length costs one write and one message per waiter.

mod handler;
mod permit;
mod state;

pub use handler::{Limiter, PermitOwners, PermitTicket};
pub use permit::Permit;
pub use state::LimiterState;
