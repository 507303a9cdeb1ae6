//! The whole application in the simulator, on a virtual clock. Each test acts as a user or an operator, and then
//! checks what the targets received and what the status shows.
#![cfg(test)]

mod actions;
mod apply_workflow;
mod batches;
mod commit_status;
mod conditional_changes;
mod config_snapshot;
mod configuration;
mod confirm;
mod debounce;
mod deploys;
mod directory;
mod directory_scale;
mod fast_polling;
mod fixture;
mod fleet;
mod github_limits;
mod growth;
mod health;
mod holds;
mod ledger;
mod limit;
mod notifications;
mod operator_policy;
mod paths;
mod pattern_commands;
mod policy;
mod preview_comments;
mod preview_options;
mod previews;
mod probe;
mod purge;
mod push_order;
mod receive;
mod receiver_permissions;
mod reconcile;
mod reconfiguration;
mod recovery;
mod retry;
mod route;
mod sources;
mod sync;
mod throttling;
mod trigger;
mod why;
