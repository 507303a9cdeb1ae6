//! The `github-workflow` target.

mod candidates;
mod client;
mod lock;
mod lock_state;
mod target;

pub use lock_state::remove_site_from_lock;
pub use target::WorkflowTarget;
