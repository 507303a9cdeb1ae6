//! The commits that `rollback` returns to.

use headsync_model::Sha;
use serde::{Deserialize, Serialize};

/// Keeps a rollout small. Its history has the older ones.
const MAX_STORED_COMMITS: usize = 4;

/// A stack of the commits whose deploy succeeded, oldest first. Returning to a commit removes the later ones, so
/// that a rollback never restores a commit which was itself rolled back.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub(crate) struct GoodCommits(Vec<Sha>);

impl GoodCommits {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn contains(&self, commit: &Sha) -> bool {
        self.0.contains(commit)
    }

    /// The commit before `commit`, or the newest one if `commit` never succeeded.
    pub fn find_previous_commit(&self, commit: &Sha) -> Option<&Sha> {
        self.0.iter().take_while(|good| *good != commit).last()
    }

    /// `previous` is the last good commit before this deploy, which the stack lacks while it is empty.
    pub fn record_success(&mut self, previous: Option<&Sha>, commit: &Sha) {
        if self.is_empty() {
            let Some(previous) = previous.filter(|previous| *previous != commit) else { return };
            self.push_commit(previous);
        }
        self.push_commit(commit);
        self.0.drain(..self.0.len().saturating_sub(MAX_STORED_COMMITS));
    }

    /// A `commit` that the stack lacks is older than all of its entries.
    pub fn roll_back_to(&mut self, commit: &Sha) {
        if !self.contains(commit) {
            self.0.clear();
        }
        self.push_commit(commit);
    }

    pub fn push_commit(&mut self, commit: &Sha) {
        let index = self.0.iter().position(|good| good == commit).unwrap_or(self.0.len());
        self.0.truncate(index);
        self.0.push(commit.clone());
    }
}
