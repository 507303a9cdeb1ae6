//! Operator commands: pause, pin, approve, rollback, resume, redeploy and cancel.

mod command;
mod handler;
mod preconditions;
mod repo_scan;
mod revision;

pub use command::{CommandFailure, CommandResults, SiteCommand};
pub use handler::SiteCommands;
pub(crate) use revision::RevisionResolver;
