//! What a site's page proves about a deploy.
//!
//! A page may contain a commit id without showing that commit, for example as the previous version.
//! So the page is read before each deploy, and only a difference from that baseline confirms the deploy.

use std::time::Duration;

use headsync_model::Sha;
use headsync_targets::ProbePage;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::deployment::state::poll::get_poll_delay;

/// The delay between the two reads of a page that changed after polling had ended.
const LATE_POLL_DELAY: Duration = Duration::from_secs(2);

/// The page before a deploy.
#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Baseline {
    /// The commit to deploy, followed by the commits that the site may have shown before.
    commits: Vec<Sha>,
    /// `None` if the page could not be read.
    page: Option<ProbePage>,
    /// A page that contains the commit may come from an earlier build of that commit.
    is_rebuild: bool,
}

impl Baseline {
    pub fn new(commits: Vec<Sha>, page: Option<ProbePage>, is_rebuild: bool) -> Self {
        Self { commits, page, is_rebuild }
    }

    pub fn get_commits(&self) -> &[Sha] {
        &self.commits
    }

    pub fn get_digest(&self) -> Option<u64> {
        self.page.as_ref().map(|page| page.digest)
    }

    pub fn is_for_commit(&self, commit: &Sha) -> bool {
        self.commits.first() == Some(commit)
    }

    /// Whether the page could contain the commit in the same way after the deploy as before it.
    pub fn is_indistinguishable(&self) -> bool {
        self.is_rebuild && self.page.as_ref().is_none_or(|page| page.commits.first() == self.commits.first())
    }

    pub fn is_confirmed_by(&self, page: &ProbePage, commit: &Sha) -> bool {
        let Some(old_page) = &self.page else { return page.commits.first() == Some(commit) };
        let was_shown = old_page.commits == std::slice::from_ref(commit);
        let has_changed = page.digest != old_page.digest && page.commits != old_page.commits;
        page.commits.contains(commit) && (has_changed || was_shown)
    }

    /// Whether a `page` that does not confirm the deploy may nevertheless show it.
    pub fn is_inconclusive(&self, page: &ProbePage) -> bool {
        page.commits.first() == self.commits.first()
    }
}

/// After a rebuild of the same commit, the site is `triggered` until its page differs from the baseline.
#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct RebuildCheck {
    /// The baseline's digest. `None` if no change of the page can confirm the rebuild.
    old_digest: Option<u64>,
    /// A page that differs in each response proves nothing, so a new digest has to be read twice.
    last_digest: Option<u64>,
    poll_at: Option<Timestamp>,
}

impl RebuildCheck {
    pub(super) fn new(old_digest: Option<u64>, now: Timestamp) -> Self {
        let poll_at = old_digest.is_some().then_some(now + get_poll_delay(now, now));
        Self { old_digest, last_digest: None, poll_at }
    }

    pub(super) fn get_poll_time(&self) -> Option<Timestamp> {
        self.poll_at
    }

    /// Returns whether a poll is due, and if so schedules the next. Polling ends `timeout` after `built_at`.
    pub(super) fn try_begin_poll(&mut self, built_at: Timestamp, timeout: Duration, now: Timestamp) -> bool {
        let is_due = self.poll_at.is_some_and(|poll_at| poll_at <= now);
        if is_due {
            self.poll_at = (now < built_at + timeout).then_some(now + get_poll_delay(built_at, now));
        }
        is_due
    }

    /// Returns whether `digest` confirms the rebuild.
    pub(super) fn apply_polled_digest(&mut self, digest: u64) -> bool {
        if !self.is_new_digest(digest) {
            return false;
        }
        let is_repeated = self.last_digest.replace(digest) == Some(digest);
        if !is_repeated && self.poll_at.is_none() {
            // The page is dynamic, so no change to it will prove anything.
            self.old_digest = None;
        }
        is_repeated
    }

    /// Schedules one more poll if a sweep read a new `digest` after polling had ended.
    pub(super) fn apply_sweep_digest(&mut self, digest: u64, now: Timestamp) {
        if self.poll_at.is_none() && self.is_new_digest(digest) {
            self.last_digest = Some(digest);
            self.poll_at = Some(now + LATE_POLL_DELAY);
        }
    }

    fn is_new_digest(&self, digest: u64) -> bool {
        self.old_digest.is_some_and(|old_digest| old_digest != digest)
    }
}
