//! What the target has been sent, and what it has confirmed.

use headsync_model::Sha;
use jiff::Timestamp;

use crate::deployment::state::stored::StoredRollout;

/// What is known about a deploy that succeeded.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Confirmation {
    /// A response, run, callback or probe showed that the commit is live.
    Confirmed,
    /// The target accepted the request, and nothing more is known.
    Unconfirmed,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct AppliedState {
    /// What the target shows if every deploy that was started succeeds. `None` if that is unknown.
    expected_commit: Option<Sha>,
    /// The last commit that the target accepted.
    triggered_commit: Option<Sha>,
    /// The commit of the last deploy that succeeded, confirmed or not.
    last_good_commit: Option<Sha>,
    /// The commit that the site is known to show.
    live_commit: Option<Sha>,
    /// When the last deploy began, or the site was adopted.
    built_at: Timestamp,
    /// The link in the last confirmation.
    build_url: Option<String>,
    /// The store was restored from a backup, and nothing has confirmed the target's state since.
    is_unverified: bool,
}

impl AppliedState {
    pub fn get_expected_commit(&self) -> Option<&Sha> {
        self.expected_commit.as_ref()
    }

    pub fn get_triggered_commit(&self) -> Option<&Sha> {
        self.triggered_commit.as_ref()
    }

    pub fn get_last_good_commit(&self) -> Option<&Sha> {
        self.last_good_commit.as_ref()
    }

    pub fn get_live_commit(&self) -> Option<&Sha> {
        self.live_commit.as_ref()
    }

    pub fn get_build_time(&self) -> Timestamp {
        self.built_at
    }

    pub fn get_build_url(&self) -> Option<&str> {
        self.build_url.as_deref()
    }

    pub fn is_unverified(&self) -> bool {
        self.is_unverified
    }

    /// Without a deploy in flight: whether commits were skipped since the last successful deploy.
    pub fn has_skipped_commits(&self) -> bool {
        self.expected_commit.is_some() && self.expected_commit != self.last_good_commit
    }

    pub fn set_expected_commit(&mut self, commit: Sha) {
        self.expected_commit = Some(commit);
    }

    /// Makes the target's state unknown, so that any desired commit needs a deploy.
    pub fn clear_expected_commit(&mut self) {
        self.expected_commit = None;
    }

    pub fn clear_live_commit(&mut self) {
        self.live_commit = None;
    }

    pub fn set_triggered_commit(&mut self, commit: Option<Sha>) {
        self.triggered_commit = commit;
    }

    /// A deploy of `commit` has begun, or the target is assumed to need none.
    pub fn record_build_start(&mut self, commit: Option<Sha>, now: Timestamp) {
        self.expected_commit = commit;
        self.built_at = now;
    }

    pub fn record_success(&mut self, commit: Sha, confirmation: Confirmation, build_url: Option<String>) {
        self.triggered_commit = Some(commit.clone());
        self.last_good_commit = Some(commit.clone());
        self.live_commit = (confirmation == Confirmation::Confirmed).then_some(commit);
        self.build_url = build_url;
        self.is_unverified = false;
    }

    /// In shadow mode, `commit` counts as deployed although nothing was sent.
    pub fn record_dry_run(&mut self, commit: Option<Sha>, now: Timestamp) {
        self.record_build_start(commit, now);
        self.triggered_commit = None;
        self.is_unverified = false;
    }

    /// `head` changes nothing that the site selects compared with `base`, so it is live if `base` was.
    pub fn record_skipped_commit(&mut self, head: &Sha, base: Option<&Sha>) {
        self.expected_commit = Some(head.clone());
        if self.live_commit.is_some() || base.is_none() {
            self.confirm_expected_commit();
        }
    }

    /// The expected commit has no entity to send, so there is nothing left to verify after a restore.
    pub fn record_empty_full_sync(&mut self) {
        if std::mem::take(&mut self.is_unverified) {
            self.confirm_expected_commit();
        }
    }

    /// Returns to the commit of the last real deploy.
    pub fn undo_skipped_commits(&mut self) {
        self.expected_commit.clone_from(&self.last_good_commit);
        if self.live_commit.is_some() {
            self.confirm_expected_commit();
        }
    }

    pub fn confirm_expected_commit(&mut self) {
        self.live_commit.clone_from(&self.expected_commit);
    }

    /// Treats the expected commit as deployed and live, without a deploy.
    pub fn adopt_expected_commit(&mut self) {
        self.last_good_commit.clone_from(&self.expected_commit);
        self.confirm_expected_commit();
    }

    /// Forgets every deploy. A preview's next deploy is compared with its `base`.
    pub fn reset_commits(&mut self, base: Option<Sha>) {
        self.expected_commit.clone_from(&base);
        self.last_good_commit = base;
        self.live_commit = None;
        self.triggered_commit = None;
    }

    /// Forgets every deploy, and everything else that refers to the previous target.
    pub fn reset_for_new_target(&mut self, base: Option<Sha>) {
        self.reset_commits(base);
        self.build_url = None;
        self.is_unverified = false;
    }

    pub fn mark_unverified(&mut self) {
        self.is_unverified = true;
        self.live_commit = None;
    }

    pub(super) fn take_from(stored: &mut StoredRollout) -> Self {
        Self {
            expected_commit: stored.expected_commit.take(),
            triggered_commit: stored.triggered_commit.take(),
            last_good_commit: stored.last_good_commit.take(),
            live_commit: stored.live_commit.take(),
            built_at: stored.built_at,
            build_url: stored.build_url.take(),
            is_unverified: stored.is_unverified,
        }
    }

    pub(super) fn write_to(self, stored: &mut StoredRollout) {
        let Self {
            expected_commit,
            triggered_commit,
            last_good_commit,
            live_commit,
            built_at,
            build_url,
            is_unverified,
        } = self;
        stored.expected_commit = expected_commit;
        stored.triggered_commit = triggered_commit;
        stored.last_good_commit = last_good_commit;
        stored.live_commit = live_commit;
        stored.built_at = built_at;
        stored.build_url = build_url;
        stored.is_unverified = is_unverified;
    }
}
