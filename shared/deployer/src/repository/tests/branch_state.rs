use headsync_model::{DeployReason, RefUpdate};
use headsync_source::Head;

use super::fixtures::{LAG_WINDOW, build_head, build_ref_update, build_sha, build_time};
use crate::repository::branch_state::BranchState;
use crate::repository::branch_state::HeadConsistency::{self, Consistent, ConsistentIfAheadOf, Diverged, Suspect};

/// Returns a branch that accepted commit 1 at second 0, and has `updates` pending since second 1.
fn build_branch(updates: impl IntoIterator<Item = RefUpdate>) -> BranchState {
    let mut branch = BranchState::default();
    assert_eq!(accept_commit(&mut branch, 1, 0), Some(DeployReason::FirstSight));
    for update in updates {
        branch.record_ref_update(update, build_time(1));
    }
    branch
}

fn accept_commit(branch: &mut BranchState, commit: u32, seconds: i64) -> Option<DeployReason> {
    branch.accept_head(&build_head(commit), &Consistent, build_time(seconds))
}

fn classify_commit(branch: &BranchState, commit: u32, seconds: i64) -> HeadConsistency {
    branch.classify_head(&build_head(commit), build_time(seconds), LAG_WINDOW)
}

#[test]
fn webhooks_out_of_order_explain_a_read_without_a_comparison() {
    let mut branch = build_branch([build_ref_update(2, 3), build_ref_update(1, 2)]);
    assert_eq!(classify_commit(&branch, 3, 1), Consistent);
    assert_eq!(accept_commit(&mut branch, 3, 1), Some(DeployReason::Webhook));
    assert_eq!(branch.get_next_read_time(), None);
}

#[test]
fn push_that_two_hooks_report_causes_no_further_read() {
    let mut branch = build_branch([build_ref_update(1, 2), build_ref_update(1, 2)]);
    assert_eq!(accept_commit(&mut branch, 2, 1), Some(DeployReason::Webhook));
    assert_eq!(branch.get_next_read_time(), None);
}

#[test]
fn unexplained_read_needs_a_comparison_until_reads_have_converged() {
    let mut branch = build_branch([]);
    assert_eq!(classify_commit(&branch, 2, 119), ConsistentIfAheadOf(build_sha(1)));
    assert_eq!(classify_commit(&branch, 2, 120), Diverged);
    assert_eq!(accept_commit(&mut branch, 2, 120), Some(DeployReason::Reconciler));
}

#[test]
fn force_push_is_accepted_after_the_lag_window() {
    let mut branch = build_branch([RefUpdate { is_forced: true, ..build_ref_update(1, 2) }]);
    assert_eq!(classify_commit(&branch, 2, 1), Suspect);
    branch.defer_suspect_read(build_time(1), LAG_WINDOW);
    assert_eq!(branch.get_next_read_time(), Some(build_time(11)));
    assert_eq!(classify_commit(&branch, 2, 10), Suspect);
    assert_eq!(classify_commit(&branch, 2, 11), Diverged);
}

#[test]
fn every_change_is_suspect_for_one_lag_window_after_a_divergence() {
    let mut branch = build_branch([]);
    branch.accept_head(&build_head(2), &Diverged, build_time(200));
    branch.record_ref_update(build_ref_update(2, 3), build_time(201));
    assert_eq!(classify_commit(&branch, 3, 209), Suspect);
    assert_eq!(classify_commit(&branch, 3, 210), Consistent);
}

#[test]
fn update_that_never_appears_causes_five_more_reads_and_then_counts_as_undone() {
    let mut branch = build_branch([build_ref_update(1, 2)]);
    let mut read_times = Vec::new();
    while let Some(read_at) = branch.get_next_read_time() {
        read_times.push(read_at);
        let is_published = branch.accept_head(&build_head(1), &Consistent, read_at).is_some();
        assert_eq!(is_published, read_times.len() == 6);
    }
    assert!(branch.has_returned());
    assert_eq!(read_times, [1, 2, 4, 8, 16, 32].map(build_time));
}

#[test]
fn polling_continues_when_ref_updates_form_a_cycle() {
    let mut branch = build_branch([build_ref_update(1, 2), build_ref_update(2, 1)]);
    accept_commit(&mut branch, 1, 1);
    assert_eq!(branch.get_next_read_time(), Some(build_time(2)));
}

#[test]
fn recheck_publishes_an_unchanged_head_once() {
    let mut branch = build_branch([]);
    branch.request_recheck(build_time(1));
    assert!(accept_commit(&mut branch, 1, 1).is_some());
    assert!(accept_commit(&mut branch, 1, 2).is_none());
}

#[test]
fn deleted_branch_keeps_its_last_commit() {
    let mut branch = build_branch([]);
    branch.accept_head(&Head::NoBranch, &Consistent, build_time(1));
    assert_eq!(branch.get_head(), Some(Head::NoBranch));
    assert_eq!(branch.get_last_commit(), Some(&build_sha(1)));
}

#[test]
fn polled_head_replaces_only_the_first_read() {
    let mut new_branch = BranchState::default();
    new_branch.record_polled_head(build_head(2), build_time(1));
    assert_eq!(new_branch.get_initial_polled_head(), Some(build_head(2)));

    let mut known_branch = build_branch([]);
    known_branch.record_polled_head(build_head(2), build_time(1));
    assert_eq!(known_branch.get_initial_polled_head(), None);
}

#[test]
fn head_is_known_from_the_state_a_webhook_or_a_sweep() {
    let mut branch = build_branch([build_ref_update(1, 2)]);
    branch.record_polled_head(build_head(3), build_time(1));
    assert_eq!([1, 2, 3, 4].map(|commit| branch.is_known_head(&build_head(commit))), [true, true, true, false]);
}
