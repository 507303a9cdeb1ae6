//! How many repos one GraphQL query of an installation may read. GitHub terminates a query after 10 seconds.

use std::time::Duration;

use headsync_model::get_duration_between;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// The maximum number of branches in one batch query, and the length of a full page of a list.
pub const BATCH_SIZE: usize = 100;

const MIN_SIZE: usize = 5;
const DOUBLING_PERIOD: Duration = Duration::from_mins(30);

/// Halves at each timeout. It grows back as a function of time, so recovery needs no write.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct BatchLimit {
    size: usize,
    set_at: Timestamp,
}

impl BatchLimit {
    /// The limit after a query for `repo_count` repos has timed out.
    pub fn from_timeout(repo_count: usize, now: Timestamp) -> Self {
        Self { size: (repo_count / 2).max(MIN_SIZE), set_at: now }
    }

    pub fn get_size(self, now: Timestamp) -> usize {
        let doubling_count = get_duration_between(self.set_at, now).as_secs() / DOUBLING_PERIOD.as_secs();
        (self.size << doubling_count.min(BATCH_SIZE.ilog2().into())).min(BATCH_SIZE)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const NOW: Timestamp = Timestamp::UNIX_EPOCH;

    #[test]
    fn timeout_halves_the_size_down_to_the_minimum() {
        assert_eq!(BatchLimit::from_timeout(100, NOW).get_size(NOW), 50);
        assert_eq!(BatchLimit::from_timeout(3, NOW).get_size(NOW), MIN_SIZE);
    }

    #[test]
    fn size_doubles_each_period_up_to_the_batch_size() {
        let limit = BatchLimit::from_timeout(20, NOW);
        let sizes = [1, 2, 4, 1000].map(|period_count| limit.get_size(NOW + DOUBLING_PERIOD * period_count));
        assert_eq!(sizes, [20, 40, BATCH_SIZE, BATCH_SIZE]);
    }
}
