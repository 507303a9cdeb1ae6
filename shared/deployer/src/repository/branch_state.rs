//! The known head of one branch, and the rules for accepting a new read of it.
//!
//! A source's reads can lag behind its webhooks, and behind each other. So the commit in a webhook is never deployed:
//! it only keeps the branch being polled, and confirms a read that returns the same commit.

use std::time::Duration;

use headsync_model::{DeployReason, PushDetails, RefUpdate, Sha};
use headsync_source::Head;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// The delays between repeated reads, while a reported update has not appeared in any read.
const REREAD_DELAYS: [Duration; 5] = [
    Duration::from_secs(1),
    Duration::from_secs(2),
    Duration::from_secs(4),
    Duration::from_secs(8),
    Duration::from_secs(16),
];

const MAX_PENDING_UPDATES: usize = 32;

/// This many lag windows after a change, no read can return the state from before the change.
const CONVERGENCE_WINDOW_COUNT: u32 = 12;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct BranchState {
    /// The last accepted commit. It is kept when the branch is deleted.
    sha: Option<Sha>,
    #[serde(rename = "missing", skip_serializing_if = "std::ops::Not::not")]
    is_missing: bool,
    #[serde(rename = "believed_at")]
    accepted_at: Timestamp,
    /// The last change is not known to be a fast-forward, so a lagging read could appear to be ahead of `sha`.
    #[serde(rename = "jumped", skip_serializing_if = "std::ops::Not::not")]
    may_be_rewritten: bool,
    /// `None` while no read is pending.
    #[serde(rename = "look_at", skip_serializing_if = "Option::is_none")]
    next_read_at: Option<Timestamp>,
    #[serde(rename = "doubts", skip_serializing_if = "Option::is_none")]
    verification: Option<Box<PendingVerification>>,
    /// What a webhook said about `sha`. It is kept only until `sha` has been published.
    #[serde(skip_serializing_if = "Option::is_none")]
    push: Option<Box<PushDetails>>,
    /// The branch may have come to `sha` from a commit that was not published. Also kept until published.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    has_returned: bool,
}

/// Exists from the first event for a branch until its reads agree with its events.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct PendingVerification {
    /// The reported updates that no read has shown yet, in order of arrival.
    #[serde(rename = "hints")]
    updates: Vec<RefUpdate>,
    /// Reads since the last update arrived.
    #[serde(rename = "looks")]
    read_count: usize,
    /// The head that a sweep read, in a response that also had the repo's id.
    #[serde(rename = "sighted")]
    polled_head: Option<Head>,
    /// When a read first returned a commit that is not ahead of `sha`.
    suspect_since: Option<Timestamp>,
    /// The result of the next read is published even if nothing changed.
    #[serde(rename = "awaited")]
    must_publish: bool,
    /// A webhook reported a change without naming its commit.
    #[serde(rename = "reported", skip_serializing_if = "std::ops::Not::not")]
    is_reported: bool,
}

/// How a read relates to the accepted head.
#[derive(Debug, PartialEq)]
pub(super) enum HeadConsistency {
    /// The head is unchanged, or was fast-forwarded.
    Consistent,
    /// The head has changed, possibly by a force-push. Lag cannot explain the read.
    Diverged,
    /// Either a force-push or a lagging read. Only a read after the lag window distinguishes them.
    Suspect,
    /// `Consistent` if the read descends from this commit, and otherwise `Suspect`.
    ConsistentIfAheadOf(Sha),
}

impl BranchState {
    /// `None` until the first read.
    pub fn get_head(&self) -> Option<Head> {
        if self.is_missing { Some(Head::NoBranch) } else { self.sha.clone().map(Head::At) }
    }

    pub fn get_last_commit(&self) -> Option<&Sha> {
        self.sha.as_ref()
    }

    pub fn is_at(&self, head: &Head) -> bool {
        self.get_head().as_ref() == Some(head)
    }

    pub(super) fn get_push(&self) -> Option<&PushDetails> {
        self.push.as_deref()
    }

    pub(super) fn has_returned(&self) -> bool {
        self.has_returned
    }

    /// Records that the previous head was replaced before it was published.
    pub(super) fn record_unpublished_head(&mut self) {
        self.has_returned = true;
    }

    pub(super) fn mark_published(&mut self) {
        self.push = None;
        self.has_returned = false;
    }

    pub(super) fn get_next_read_time(&self) -> Option<Timestamp> {
        self.next_read_at
    }

    pub(super) fn needs_read(&self, now: Timestamp) -> bool {
        self.next_read_at.map_or(self.get_head().is_none(), |read_at| read_at <= now)
    }

    pub(super) fn schedule_read(&mut self, read_at: Timestamp) {
        self.next_read_at = Some(read_at);
    }

    pub(super) fn cancel_read(&mut self) {
        self.next_read_at = None;
    }

    /// Whether a recheck was requested, and its read was cancelled or gave up.
    pub(super) fn has_unscheduled_recheck(&self) -> bool {
        self.next_read_at.is_none() && self.verification.as_ref().is_some_and(|verification| verification.must_publish)
    }

    pub(super) fn record_ref_update(&mut self, update: RefUpdate, now: Timestamp) {
        let verification = self.start_verification(now);
        verification.read_count = 0;
        // Each hook of a repo reports the same push, and one read confirms only one copy.
        if verification.updates.last() != Some(&update) {
            verification.updates.push(update);
        }
        verification.updates.drain(..verification.updates.len().saturating_sub(MAX_PENDING_UPDATES));
    }

    pub(super) fn record_polled_head(&mut self, head: Head, now: Timestamp) {
        self.start_verification(now).polled_head = Some(head);
    }

    /// Requests a read for a webhook that names no commit.
    pub(super) fn record_reported_change(&mut self, now: Timestamp) {
        self.start_verification(now).is_reported = true;
    }

    /// Requests a read whose result is published even if nothing changed.
    pub(super) fn request_recheck(&mut self, now: Timestamp) {
        self.start_verification(now).must_publish = true;
    }

    /// Repeats a read that found nothing, which may also be caused by lag.
    pub(super) fn retry_read(&mut self, now: Timestamp) {
        let verification = self.start_verification(now);
        let delay = REREAD_DELAYS.get(verification.read_count);
        verification.read_count += 1;
        self.next_read_at = delay.map(|delay| now + *delay);
    }

    /// Discards a suspect read, and schedules another for when any lag has passed.
    pub(super) fn defer_suspect_read(&mut self, now: Timestamp, lag_window: Duration) {
        let suspect_since = *self.start_verification(now).suspect_since.get_or_insert(now);
        self.next_read_at = Some(suspect_since + lag_window);
    }

    /// A sweep's result can replace the very first read, since there is no earlier head that it could be older
    /// than. This lets thousands of new repos be added without a request each.
    pub(super) fn get_initial_polled_head(&self) -> Option<Head> {
        let verification = self.verification.as_ref()?;
        if verification.updates.is_empty() && self.get_head().is_none() {
            verification.polled_head.clone()
        } else {
            None
        }
    }

    /// Whether `head` is known to belong to this repo. A read addresses the repo by name, which another repo can
    /// take, whereas webhooks and polled heads come with the repo's id.
    pub(super) fn is_known_head(&self, head: &Head) -> bool {
        self.is_at(head)
            || self.get_pending_updates().iter().any(|update| update.after.as_ref() == head.as_sha())
            || self.verification.as_ref().is_some_and(|verification| verification.polled_head.as_ref() == Some(head))
    }

    /// Classifies a read that started at `requested_at` and returned `head`.
    pub(super) fn classify_head(&self, head: &Head, requested_at: Timestamp, lag_window: Duration) -> HeadConsistency {
        let (Head::At(new_sha), Some(old_sha)) = (head, &self.sha) else { return HeadConsistency::Consistent };
        let chain = self.find_update_chain(Some(new_sha));
        let updates = || chain.iter().map(|&index| &self.get_pending_updates()[index]);
        let first_position = updates().position(|update| update.before == self.sha);
        let is_explained = first_position.is_some();
        let is_forced =
            first_position.is_some_and(|position| updates().take(position + 1).any(|update| update.is_forced));
        let suspect_since = self.verification.as_ref().and_then(|verification| verification.suspect_since);
        let has_elapsed = |since: Timestamp, window_count: u32| since + lag_window * window_count <= requested_at;

        if new_sha == old_sha {
            HeadConsistency::Consistent
        } else if self.may_be_rewritten && !has_elapsed(self.accepted_at, 1) {
            HeadConsistency::Suspect
        } else if is_explained && !is_forced {
            HeadConsistency::Consistent
        } else if has_elapsed(self.accepted_at, CONVERGENCE_WINDOW_COUNT)
            || suspect_since.is_some_and(|since| has_elapsed(since, 1))
        {
            HeadConsistency::Diverged
        } else if is_forced {
            HeadConsistency::Suspect
        } else {
            HeadConsistency::ConsistentIfAheadOf(old_sha.clone())
        }
    }

    /// Makes `head` the branch's head. Returns the reason to publish it, if it must be published.
    pub(super) fn accept_head(
        &mut self,
        head: &Head,
        consistency: &HeadConsistency,
        now: Timestamp,
    ) -> Option<DeployReason> {
        let chain = self.find_update_chain(head.as_sha());
        let has_returned = self.is_at(head) && self.has_undone_update();
        self.has_returned |= has_returned;
        let PendingVerification { updates, read_count, must_publish, is_reported, .. } =
            *self.verification.take().unwrap_or_default();
        let reason = if chain.is_empty() && self.get_head().is_none() {
            DeployReason::FirstSight
        } else if chain.is_empty() && !is_reported && (updates.is_empty() || read_count > 0) {
            DeployReason::Reconciler
        } else {
            DeployReason::Webhook
        };

        let push = chain.first().and_then(|&index| updates[index].push.clone());
        let unconfirmed = updates.into_iter().enumerate().filter(|(index, _)| !chain.contains(index));
        let updates: Vec<_> = unconfirmed.map(|(_, update)| update).collect();
        self.next_read_at = None;
        if let Some(delay) = REREAD_DELAYS.get(read_count)
            && !updates.is_empty()
        {
            self.next_read_at = Some(now + *delay);
            let verification = PendingVerification { updates, read_count: read_count + 1, ..Default::default() };
            self.verification = Some(Box::new(verification));
        }

        let has_changed = !self.is_at(head);
        if has_changed {
            self.is_missing = *head == Head::NoBranch;
            if let Head::At(sha) = head {
                self.sha = Some(sha.clone());
            }
            self.accepted_at = now;
            self.push = push;
            self.may_be_rewritten = *consistency == HeadConsistency::Diverged;
        }
        (has_changed || has_returned || must_publish).then_some(reason)
    }

    fn start_verification(&mut self, now: Timestamp) -> &mut PendingVerification {
        self.next_read_at = Some(now);
        self.verification.get_or_insert_default()
    }

    /// Whether the branch, which a read has just found at `sha`, was at another commit in between. It is true at the
    /// first read after the webhook of the return or, without that webhook, at the last read.
    fn has_undone_update(&self) -> bool {
        let Some(PendingVerification { updates, read_count, .. }) = self.verification.as_deref() else { return false };
        let has_left = updates.iter().any(|update| update.before == self.sha && update.after != self.sha);
        match updates.last() {
            Some(update) if update.after == self.sha => *read_count == 0 && (has_left || update.is_forced),
            _ => has_left && *read_count >= REREAD_DELAYS.len(),
        }
    }

    /// The indexes of the pending updates that lead to `read_sha`, newest first. Past the accepted head, the chain
    /// stops at any update that a later read may still show: a force-push, a deletion, or a push on top of `read_sha`.
    fn find_update_chain(&self, read_sha: Option<&Sha>) -> Vec<usize> {
        let updates = self.get_pending_updates();
        let mut chain = Vec::new();
        let mut cursor = read_sha;
        let mut is_past_accepted_head = false;
        while let Some(index) =
            (0..updates.len()).rfind(|index| !chain.contains(index) && updates[*index].after.as_ref() == cursor)
        {
            let RefUpdate { before, is_forced, .. } = &updates[index];
            let may_be_newer = *is_forced || before.is_none() || cursor.is_none() || before.as_ref() == read_sha;
            if is_past_accepted_head && may_be_newer {
                break;
            }
            chain.push(index);
            cursor = before.as_ref();
            is_past_accepted_head |= cursor == self.sha.as_ref() || cursor.is_none() && self.is_missing;
        }
        // Updates that form a cycle do not show at which of its commits the branch has stopped.
        if cursor == read_sha && self.get_head().is_some_and(|head| head.as_sha() == read_sha) {
            chain.clear();
        }
        chain
    }

    fn get_pending_updates(&self) -> &[RefUpdate] {
        self.verification.as_ref().map_or(&[], |verification| &verification.updates)
    }
}
