//! Decides which commit a site may deploy. Nothing here performs I/O.
//!
//! A repo's worker builds each site's [`CandidateList`], from `commit_graph` or `tags`, with the verdicts of
//! `checks`. The site's rollout passes that list to [`decide_release`], with its approvals and the [`ConfirmationLog`] of
//! the site that it requires.

mod candidates;
mod checks;
mod commit_graph;
mod confirmations;
mod decision;
mod tags;
#[cfg(test)]
mod tests;

pub use candidates::CandidateList;
pub(crate) use candidates::{Candidate, hash_policy};
pub(crate) use checks::{CheckRule, CheckVerdict};
pub(crate) use commit_graph::CommitGraph;
pub(crate) use confirmations::{ConfirmationLog, ConfirmedCommit};
pub(crate) use decision::{Decision, PolicyInputs, decide_release, find_promotion_block, list_blocks};
pub(crate) use tags::{TAG_PREFIX, build_tag_list, is_tag_list_outdated};
