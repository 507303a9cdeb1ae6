//! Finds a lost push within seconds, by polling the list of an installation's most recently pushed repos.
//!
//! That list may lag and may omit a push, so it only accelerates: sweeps remain the guarantee. Polls run while an
//! installation is losing webhooks or has none, and they stop by themselves.

mod handler;
mod poll;
mod state;

pub use handler::FastPoller;
