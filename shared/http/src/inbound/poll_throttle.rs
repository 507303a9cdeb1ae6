//! Limits how often requests to a `git` source's route are stored, without dropping any of them.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use headsync_app::ReceiveOutcome;
use headsync_storage::Error;
use tokio::time::{Instant, sleep_until};

/// Well below the 5 seconds for which Gitea waits for a response.
const MIN_INTERVAL: Duration = Duration::from_secs(1);

/// At this size, the keys that no request is using are removed.
const MAX_IDLE_KEYS: usize = 4096;

struct StoredPoll {
    started_at: Instant,
    outcome: ReceiveOutcome,
}

type LatestPoll = Arc<tokio::sync::Mutex<Option<StoredPoll>>>;

#[derive(Default)]
pub(super) struct PollThrottle(Mutex<HashMap<u64, LatestPoll>>);

impl PollThrottle {
    /// Runs `store_poll` at least `MIN_INTERVAL` after the previous one for `key`. Callers that wait together share one
    /// run, which starts after all of them arrived, so the read that it causes finds each caller's push.
    pub async fn run_throttled(
        &self,
        key: u64,
        store_poll: impl Future<Output = Result<ReceiveOutcome, Error>>,
    ) -> Result<ReceiveOutcome, Error> {
        let arrived_at = Instant::now();
        let mut latest_poll = self.get_latest_poll(key).lock_owned().await;
        if let Some(poll) = &*latest_poll {
            if poll.started_at > arrived_at {
                return Ok(poll.outcome.clone());
            }
            sleep_until(poll.started_at + MIN_INTERVAL).await;
        }
        let started_at = Instant::now();
        let outcome = store_poll.await?;
        *latest_poll = Some(StoredPoll { started_at, outcome: outcome.clone() });
        Ok(outcome)
    }

    fn get_latest_poll(&self, key: u64) -> LatestPoll {
        let mut polls = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if polls.len() >= MAX_IDLE_KEYS {
            polls.retain(|_, poll| Arc::strong_count(poll) > 1);
        }
        Arc::clone(polls.entry(key).or_default())
    }
}
