//! The edit of a preview's comment that has not been published, and its transitions.

use std::num::NonZeroU32;
use std::time::Duration;

use headsync_config::RetryPolicy;
use headsync_model::Failure;
use headsync_storage::{Attempts, Lease, Schedule};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// Covers an edit of a deleted comment, a search and a creation, each of which may first need an access token.
const TIMEOUT: Duration = Duration::from_secs(90);

/// About one day in total. The first delay outlasts a source's read lag, so that the next search finds a comment
/// whose creation had an unknown outcome.
const RETRY: RetryPolicy = RetryPolicy {
    attempts: NonZeroU32::new(100).unwrap(),
    first_delay: Duration::from_secs(45),
    max_delay: Duration::from_mins(15),
    recovery_interval: None,
};

/// It has its own lease and retries, so that a failing comment delays no commit status.
#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct PendingComment {
    /// The version of the summary that `body` shows.
    version: u64,
    body: String,
    /// `None` until the comment has been created or found.
    comment_id: Option<u64>,
    /// `None` once `body` is published or abandoned.
    attempts: Option<Attempts>,
    /// The rate limiter has reserved a slot for the next write.
    has_slot: bool,
}

pub(super) struct CommentWrite {
    pub body: String,
    pub comment_id: Option<u64>,
    pub has_slot: bool,
    pub lease: Lease,
    version: u64,
}

pub(super) enum CommentOutcome {
    /// The rate limiter reserved a slot at this time.
    Delayed(Timestamp),
    /// The comment with this id has the body.
    Published(u64),
}

impl PendingComment {
    pub fn get_schedule(&self) -> Schedule {
        self.attempts.as_ref().map_or(Schedule::Idle, Attempts::get_schedule)
    }

    /// Returns `false` if `version` is not newer than the stored one.
    pub fn try_set_body(&mut self, version: u64, body: &str, now: Timestamp) -> bool {
        if version <= self.version {
            return false;
        }
        self.version = version;
        body.clone_into(&mut self.body);
        self.attempts.get_or_insert_with(|| Attempts::new(now));
        true
    }

    pub fn expire_lease(&mut self, now: Timestamp) {
        if let Some(attempts) = &mut self.attempts {
            attempts.expire_lease(now);
        }
    }

    /// Acquires the lease, if a write is due.
    pub fn begin_write(&mut self, holder: u64, now: Timestamp) -> Option<CommentWrite> {
        let attempts = self.attempts.as_mut()?;
        // A comment does not crash workers, and no operator would retry its dead letter.
        attempts.expired_lease_count = 0;
        let lease = attempts.acquire_lease(holder, TIMEOUT, &RETRY, now)?;
        let Self { version, comment_id, has_slot, .. } = *self;
        Some(CommentWrite { body: self.body.clone(), comment_id, has_slot, lease, version })
    }

    pub fn finish_write(&mut self, write: &CommentWrite, outcome: &Result<CommentOutcome, Failure>, now: Timestamp) {
        let holder = write.lease.holder;
        let Some(attempts) = self.attempts.as_mut().filter(|attempts| attempts.is_held_by(holder)) else { return };
        self.has_slot = matches!(outcome, Ok(CommentOutcome::Delayed(_)));
        match outcome {
            Ok(CommentOutcome::Delayed(slot)) => {
                attempts.reschedule(*slot);
                return;
            }
            Ok(CommentOutcome::Published(comment_id)) => self.comment_id = Some(*comment_id),
            Err(failure) => {
                attempts.record_failure(failure, &RETRY, holder, now);
                if !attempts.is_dead() {
                    return;
                }
            }
        }
        self.attempts = (write.version < self.version).then(|| Attempts::new(now));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const NOW: Timestamp = Timestamp::UNIX_EPOCH;

    #[test]
    fn body_that_changes_during_a_write_is_written_next_and_an_older_one_is_not() {
        let mut comment = PendingComment::default();
        comment.try_set_body(1, "deploying", NOW);
        let creation = comment.begin_write(1, NOW).unwrap();
        assert!(comment.try_set_body(3, "live", NOW));
        assert!(!comment.try_set_body(2, "failed", NOW));
        assert!(comment.begin_write(2, NOW).is_none());
        comment.finish_write(&creation, &Ok(CommentOutcome::Published(7)), NOW);

        let edit = comment.begin_write(2, NOW).unwrap();
        assert_eq!((edit.body.as_str(), edit.comment_id), ("live", Some(7)));
        comment.finish_write(&edit, &Ok(CommentOutcome::Published(7)), NOW);
        assert_eq!(comment.get_schedule(), Schedule::Idle);
    }
}
