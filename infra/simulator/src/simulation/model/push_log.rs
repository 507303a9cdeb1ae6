//! The index from which a host lists its most recently pushed repos. It lags, and it omits some pushes.

use std::collections::BTreeSet;
use std::time::Duration;

use fastrand::Rng;
use headsync_model::RepoId;
use jiff::Timestamp;

const MAX_LAG: Duration = Duration::from_secs(3);
const DEFAULT_OMISSION_RATE: f64 = 0.02;

/// Older pushes are left out of the list, which keeps it cheap to compute. headsync ignores them too.
const MAX_AGE: Duration = Duration::from_mins(2);

struct LoggedPush {
    repo: RepoId,
    pushed_at: Timestamp,
    listed_at: Timestamp,
}

pub struct PushLog {
    /// The share of the pushes that never appear. At 1 the list is useless.
    pub omission_rate: f64,
    /// Its own generator, so that the log changes no other random value of a run.
    rng: Rng,
    pushes: Vec<LoggedPush>,
}

impl Default for PushLog {
    fn default() -> Self {
        Self { omission_rate: DEFAULT_OMISSION_RATE, rng: Rng::with_seed(0), pushes: Vec::new() }
    }
}

impl PushLog {
    pub(crate) fn record_push(&mut self, repo: RepoId, now: Timestamp) {
        let mut rng = Rng::with_seed(self.rng.u64(..) ^ now.as_millisecond().cast_unsigned());
        if rng.f64() >= self.omission_rate {
            self.pushes.push(LoggedPush { repo, pushed_at: now, listed_at: now + MAX_LAG.mul_f64(rng.f64()) });
        }
    }

    /// Each repo with the time of its latest listed push, newest first.
    pub(crate) fn iter_repos(&self, now: Timestamp) -> impl Iterator<Item = (RepoId, Timestamp)> {
        let mut seen_repos = BTreeSet::new();
        let recent_pushes = self.pushes.iter().rev().take_while(move |push| now < push.pushed_at + MAX_AGE);
        recent_pushes
            .filter(move |push| push.listed_at <= now && seen_repos.insert(push.repo))
            .map(|push| (push.repo, push.pushed_at))
    }
}
