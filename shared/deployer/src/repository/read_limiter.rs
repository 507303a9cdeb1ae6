//! Limits how often events make a worker read one repo, so that a burst of webhooks cannot exhaust a quota.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use headsync_model::RepoId;
use jiff::Timestamp;
use quick_cache::unsync::Cache;
use serde::{Deserialize, Serialize};

const READ_INTERVAL: Duration = Duration::from_secs(1);
const BURST_COUNT: u32 = 10;
const MAX_CACHED_REPOS: usize = 10_000;

/// A token bucket, stored as the time at which it is full again.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct ReadLimiter {
    #[serde(with = "jiff::fmt::serde::timestamp::millisecond::required")]
    full_at: Timestamp,
    /// Events are waiting in the inbox for the next token.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    is_waiting: bool,
}

impl ReadLimiter {
    pub fn is_unused(&self) -> bool {
        *self == Self::default()
    }

    pub fn has_token(&self, now: Timestamp) -> bool {
        self.get_next_token_time() <= now
    }

    /// `None` unless events are waiting.
    pub fn get_resume_time(&self) -> Option<Timestamp> {
        self.is_waiting.then(|| self.get_next_token_time())
    }

    pub fn wait_for_token(&mut self) {
        self.is_waiting = true;
    }

    pub fn take_token(&mut self, now: Timestamp) {
        *self = Self { full_at: self.full_at.max(now) + READ_INTERVAL, is_waiting: false };
    }

    fn get_next_token_time(&self) -> Timestamp {
        self.full_at - READ_INTERVAL * (BURST_COUNT - 1)
    }
}

/// The resume times that this process has stored. Until such a time a repo's messages need not load its record,
/// because a timer will process its whole inbox.
pub(super) struct ResumeTimeCache(Mutex<Cache<RepoId, Timestamp>>);

impl ResumeTimeCache {
    pub fn new() -> Self {
        Self(Mutex::new(Cache::new(MAX_CACHED_REPOS)))
    }

    pub fn is_waiting(&self, repo: RepoId, now: Timestamp) -> bool {
        self.lock_cache().get(&repo).is_some_and(|resume_at| now < *resume_at)
    }

    pub fn save_resume_time(&self, repo: RepoId, limiter: &ReadLimiter) {
        self.lock_cache().insert(repo, limiter.get_resume_time().unwrap_or_default());
    }

    fn lock_cache(&self) -> MutexGuard<'_, Cache<RepoId, Timestamp>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
