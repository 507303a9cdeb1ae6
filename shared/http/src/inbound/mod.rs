//! The public routes. Each authenticates its clients with its own secret.

mod call;
mod callback;
mod git_request;
mod poll_throttle;
mod protocol;
mod query;
mod router;
mod source_address;
mod state;
mod trigger;
mod webhook;

pub use router::create_inbound_router;
pub use source_address::PeerAddress;
