//! A queue's `RETENTION`.

use std::time::Duration;

const SECONDS_PER_DAY: u64 = 86_400;

/// How much of a queue's processed history is retained.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Retention {
    pub max_count: Option<usize>,
    pub max_age_days: Option<u64>,
    /// `OR`: a webhook is retained while it is within either bound. Otherwise it must be within both.
    pub is_disjunction: bool,
}

impl Retention {
    /// `newer_count` is the number of processed webhooks that arrived after the one in question.
    pub fn should_retain(self, newer_count: usize, age: Duration) -> bool {
        let is_within_count = self.max_count.map(|max_count| newer_count < max_count);
        let is_within_age = self.max_age_days.map(|max_age_days| age.as_secs() / SECONDS_PER_DAY < max_age_days);
        let results = [is_within_count, is_within_age];
        if self.is_disjunction { results.contains(&Some(true)) } else { !results.contains(&Some(false)) }
    }
}
