//! Limits how many installations request an access token in one sweep.

use std::time::Duration;

use headsync_model::keys::SWEEP_SHARD_COUNT;
use jiff::Timestamp;

use super::installation_index::IndexEntry;

/// Tokens are requested as the App, which GitHub allows 100 concurrent requests and 180 POST requests a minute.
const MAX_TOKEN_REQUESTS_PER_TASK: usize = 90;
const MAX_TOKEN_REQUESTS_PER_CYCLE: usize = 150;

/// The limit is raised as far as necessary to renew every token within this time.
const RENEWAL_PERIOD: Duration = Duration::from_mins(40);

/// Removes from `entries` the installations that need a token and exceed the limit of a task with `shard_count`
/// shards. That also staggers the expiry of their tokens. Returns those of them that are not disabled.
pub(super) fn defer_token_requests(
    entries: &mut Vec<IndexEntry>,
    shard_count: u64,
    interval: Duration,
    now: Timestamp,
) -> Vec<IndexEntry> {
    let task_share = MAX_TOKEN_REQUESTS_PER_CYCLE * shard_count as usize / SWEEP_SHARD_COUNT as usize;
    let required_count = (entries.len() as f64 * interval.div_duration_f64(RENEWAL_PERIOD)).ceil() as usize;
    let token_request_limit = task_share.min(MAX_TOKEN_REQUESTS_PER_TASK).max(required_count);

    // Sort disabled installations last: they request a token in every sweep and would exhaust `token_request_limit`.
    let is_disabled = |entry: &IndexEntry| entry.installation.record.disabled_reason.is_some();
    entries.sort_by_key(is_disabled);

    let mut token_request_count = 0;
    let mut deferred_entries = Vec::new();
    for entry in std::mem::take(entries) {
        if !entry.installation.record.needs_token(entry.id, now) {
            entries.push(entry);
        } else if token_request_count < token_request_limit {
            token_request_count += 1;
            entries.push(entry);
        } else if !is_disabled(&entry) {
            deferred_entries.push(entry);
        }
    }
    deferred_entries
}

#[cfg(test)]
mod tests {
    use headsync_model::ROOT_INSTALLATION;
    use headsync_source::DisabledReason;

    use super::*;

    const NOW: Timestamp = Timestamp::UNIX_EPOCH;
    const INTERVAL: Duration = Duration::from_mins(1);

    fn list_ids(entries: &[IndexEntry]) -> Vec<u64> {
        entries.iter().map(|entry| entry.id).collect()
    }

    #[test]
    fn installations_beyond_the_limit_are_deferred_and_disabled_ones_come_last() {
        let mut entries: Vec<_> = [1, 2, 3, 4, ROOT_INSTALLATION].map(IndexEntry::new).into();
        entries[0].installation.record.disabled_reason = Some(DisabledReason::Suspended);
        let deferred_entries = defer_token_requests(&mut entries, 1, INTERVAL, NOW);
        assert_eq!(list_ids(&entries), [2, 3, ROOT_INSTALLATION]);
        assert_eq!(list_ids(&deferred_entries), [4]);
    }

    #[test]
    fn limit_is_raised_to_renew_every_token_in_time() {
        let mut entries: Vec<_> = (1..=200).map(IndexEntry::new).collect();
        defer_token_requests(&mut entries, 1, RENEWAL_PERIOD / 4, NOW);
        assert_eq!(entries.len(), 50);
    }
}
