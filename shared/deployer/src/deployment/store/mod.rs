//! Reads and writes rollouts, and the small records that belong to them.

pub(super) mod directory;
mod history_pages;
pub(super) mod history_queries;
pub(super) mod repo_names;
pub(super) mod rollout_store;
pub(super) mod selector;
pub(super) mod sequence_floor;
