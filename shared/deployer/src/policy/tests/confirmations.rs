use std::time::Duration;

use super::fixtures::{build_sha, build_time};
use crate::policy::{ConfirmationLog, ConfirmedCommit};

/// Commit N is confirmed at second N.
fn build_log(commit_count: u32, max_soak: Duration) -> ConfirmationLog {
    let mut log = ConfirmationLog::default();
    log.set_max_soak(max_soak);
    for number in 1..=commit_count {
        log.record_live_commit(&build_sha(number), build_time(number.into()));
    }
    log
}

#[test]
fn return_to_a_commit_revokes_the_later_ones_and_keeps_its_time() {
    let mut log = build_log(3, Duration::ZERO);
    log.record_live_commit(&build_sha(1), build_time(9));
    assert_eq!(log.get_entries(), [ConfirmedCommit { sha: build_sha(1), confirmed_at: build_time(1) }]);
}

#[test]
fn return_from_an_unknown_pin_revokes_the_pinned_commit() {
    let mut log = build_log(2, Duration::ZERO);
    log.roll_back_to(&build_sha(3));
    assert_eq!(log.get_entries(), []);

    log.record_live_commit(&build_sha(3), build_time(8));
    log.record_live_commit(&build_sha(2), build_time(9));
    assert_eq!(log.get_entries(), [ConfirmedCommit { sha: build_sha(2), confirmed_at: build_time(9) }]);
}

#[test]
fn repeated_confirmation_changes_nothing() {
    let mut log = build_log(3, Duration::ZERO);
    log.record_live_commit(&build_sha(3), build_time(9));
    assert_eq!(log, build_log(3, Duration::ZERO));
}

#[test]
fn full_log_keeps_a_commit_that_has_finished_its_soak_and_the_newest_commit() {
    let max_soak = Duration::from_secs(1000);
    for commit_count in [1001, 2500, 5000] {
        let log = build_log(commit_count, max_soak);
        let entries = log.get_entries();
        assert_eq!(entries.len(), 200);
        assert!(entries[0].confirmed_at + max_soak <= build_time(commit_count.into()));
        assert!(entries[0].confirmed_at + 3 * max_soak >= build_time(commit_count.into()));
        assert_eq!(entries[199].sha, build_sha(commit_count));
    }
}
