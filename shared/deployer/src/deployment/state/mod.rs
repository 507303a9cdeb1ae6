//! A rollout's state. Each part has private fields, and the transitions that concern only that part.

pub(super) mod applied;
pub(super) mod baseline;
pub(super) mod config_state;
pub(super) mod content;
pub(super) mod deploy;
pub(super) mod deploy_annotation;
pub(super) mod desired;
pub(super) mod good_commits;
pub(super) mod history;
pub(super) mod in_flight;
pub(super) mod orphaned_builds;
pub(super) mod outbox_entry;
pub(super) mod phase;
pub(super) mod planning;
pub(super) mod policy;
pub(super) mod poll;
pub(super) mod predecessor_check;
pub(super) mod preview;
pub(super) mod probe;
pub(super) mod rollout;
mod rollout_policy;
mod rollout_record;
mod stored;
pub(super) mod subscription;
pub(super) mod succession;
pub(super) mod superseded_failures;
#[cfg(test)]
mod tests;
