//! A commit's check runs and statuses.

mod rest;
mod selection;

pub(crate) use rest::{CheckCaches, list_checks};
pub(crate) use selection::{CommitChecks, WorkflowRun};
