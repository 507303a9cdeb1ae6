//! The check results of a repo's commits.

use std::collections::BTreeMap;

use headsync_model::Sha;
use headsync_source::{Check, CheckState};
use jiff::Timestamp;

/// Every result of every check, by commit, oldest first. A repeated name is a rerun.
#[derive(Default)]
pub struct CheckHistory {
    results: BTreeMap<Sha, Vec<(Timestamp, Check)>>,
}

impl CheckHistory {
    pub(super) fn record_result(&mut self, sha: &Sha, check: Check, now: Timestamp) {
        self.results.entry(sha.clone()).or_default().push((now, check));
    }

    /// The latest state of each check of `sha` at the time `at`.
    pub fn get_states_at(&self, sha: &Sha, at: Timestamp) -> BTreeMap<&str, CheckState> {
        let results = self.results.get(sha).into_iter().flatten().filter(|(reported_at, _)| *reported_at <= at);
        results.map(|(_, check)| (check.name.as_str(), check.state)).collect()
    }

    pub fn iter_change_times(&self, sha: &Sha) -> impl Iterator<Item = Timestamp> {
        self.results.get(sha).into_iter().flatten().map(|(reported_at, _)| *reported_at)
    }
}
