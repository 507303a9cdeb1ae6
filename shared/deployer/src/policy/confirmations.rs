//! The commits that a site has confirmed and not rolled back, for the sites that require it.

use std::time::Duration;

use headsync_model::Sha;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

const MAX_ENTRIES: usize = 200;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct ConfirmedCommit {
    pub sha: Sha,
    #[serde(rename = "at")]
    pub confirmed_at: Timestamp,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct ConfirmationLog {
    /// Oldest first.
    entries: Vec<ConfirmedCommit>,
    /// This many of the oldest entries are revoked. They stay, so that a return to one of them counts as a rollback.
    #[serde(skip_serializing_if = "is_zero")]
    revoked_count: usize,
    /// A pin that was neither confirmed before nor the head, so the commit that follows it may be an earlier one.
    #[serde(skip_serializing_if = "Option::is_none")]
    unordered_commit: Option<Sha>,
    /// Increases with every change of `entries`.
    version: u64,
    /// The longest `soak` among the sites that require this one.
    max_soak: Duration,
}

impl ConfirmationLog {
    pub fn get_entries(&self) -> &[ConfirmedCommit] {
        &self.entries[self.revoked_count.min(self.entries.len())..]
    }

    pub fn get_version(&self) -> u64 {
        self.version
    }

    pub fn set_max_soak(&mut self, max_soak: Duration) {
        self.max_soak = max_soak;
    }

    /// The site is confirmed to show `sha`. If it has returned to `sha`, the later commits are rolled back.
    pub fn record_live_commit(&mut self, sha: &Sha, now: Timestamp) {
        let replaced = self.unordered_commit.take_if(|unordered| unordered != sha);
        if let Some(index) = replaced.and_then(|commit| self.find_index(&commit)) {
            self.truncate_entries(index);
        }
        match self.find_index(sha) {
            Some(index) if index >= self.revoked_count => return self.truncate_entries(index + 1),
            Some(index) => self.truncate_entries(index),
            None => {}
        }
        if self.entries.len() >= MAX_ENTRIES {
            // Always dropping the oldest entry could let no commit finish a long soak.
            let has_soaked_half = self.entries[MAX_ENTRIES / 2].confirmed_at + self.max_soak <= now;
            self.entries.remove(if has_soaked_half || self.revoked_count > 0 { 0 } else { self.entries.len() - 1 });
            self.revoked_count = self.revoked_count.saturating_sub(1);
        }
        self.entries.push(ConfirmedCommit { sha: sha.clone(), confirmed_at: now });
        self.version += 1;
    }

    /// Removes the commits after `sha`. A commit that the log lacks may be older than all of its entries.
    pub fn roll_back_to(&mut self, sha: &Sha) {
        if let Some(index) = self.find_index(sha) {
            return self.truncate_entries(index + 1);
        }
        self.unordered_commit = Some(sha.clone());
        if self.revoked_count < self.entries.len() {
            self.revoked_count = self.entries.len();
            self.version += 1;
        }
    }

    /// The commits that follow the branch's `head` are later ones.
    pub fn record_head(&mut self, head: &Sha) {
        self.unordered_commit.take_if(|unordered| unordered == head);
    }

    /// Removes `sha` and the commits after it.
    pub fn revoke_commit(&mut self, sha: &Sha) {
        self.truncate_entries(self.find_index(sha).unwrap_or(0));
    }

    pub fn clear_entries(&mut self) {
        self.truncate_entries(0);
    }

    fn find_index(&self, sha: &Sha) -> Option<usize> {
        self.entries.iter().rposition(|entry| entry.sha == *sha)
    }

    fn truncate_entries(&mut self, count: usize) {
        if count < self.entries.len() {
            self.entries.truncate(count);
            self.revoked_count = self.revoked_count.min(count);
            self.version += 1;
        }
    }
}

fn is_zero(count: &usize) -> bool {
    *count == 0
}
