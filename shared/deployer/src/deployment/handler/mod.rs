//! The I/O of deploys. `deployment_handler` has the entry points, and `step_runner` performs one step.

mod commit_summary;
pub(super) mod deployment_handler;
mod outbox;
mod policy;
pub(super) mod ports;
mod preview_comment;
mod running_commands;
mod step_runner;
mod succession;
mod sync_slice;
mod target_client;
