//! Checks an installation's branches in round-robin order, resuming where the last sweep's budget ended.

use std::cmp::Reverse;
use std::time::Duration;

use headsync_source::{Api, ApiCallError, BATCH_SIZE, Coverage};
use jiff::Timestamp;

use super::batch_query::{ReadMode, select_read_mode};
use super::branch_check::BranchCheck;
use super::check::check_branches;
use super::context::SweepContext;
use super::outcome::FailureScope;
use crate::repository::RepoEvent;

/// When a sweep cannot check every branch, a batch of recently active repos follows this many round-robin batches.
const BATCHES_PER_ACTIVE_BATCH: usize = 3;

/// A repo counts as active for this long after a push.
const ACTIVITY_WINDOW: Duration = Duration::from_hours(1);

/// When more repos than this fail, the failure is recorded for the whole installation.
const MAX_REPO_FAILURES: usize = 32;

/// `checks` must be sorted by repo id and branch.
pub(super) async fn check_round_robin(
    context: &mut SweepContext<'_>,
    mut checks: Vec<BranchCheck<'_>>,
    now: Timestamp,
) -> Result<(), ApiCallError> {
    let mode = select_read_mode(context, checks.len());
    let previous_coverage = context.client.get_installation().coverage.clone();
    let mut active_checks = Vec::new();
    if let Some(Coverage { cursor: (repo, branch), .. }) = &previous_coverage {
        let resume_index = checks.partition_point(|check| (check.repo.id, &check.branch) <= (*repo, branch));
        checks.rotate_left(resume_index);
        if mode == ReadMode::Batch {
            active_checks = list_active_checks(&checks, now);
        }
    }

    let mut completed_count = 0;
    let result = run_checks(context, &checks, &active_checks, mode, &mut completed_count).await;
    let (completed, deferred) = checks.split_at(completed_count);

    let successful: Vec<_> =
        completed.iter().filter(|check| !context.repo_errors.contains_key(&check.repo.id)).collect();
    context.report.checked += successful.len();
    // The source responds again, so these repos need not wait for the end of their backoff.
    let recovered = successful.iter().filter(|check| check.state.get_read_failure().is_some());
    let events = recovered.map(|check| (check.repo.id, RepoEvent::for_refresh())).collect();
    context.append_events(events).await?;

    record_check_failures(context, &result, completed_count);
    context.failures.deferred_repos.extend(deferred.iter().map(|check| check.repo.id));
    context.report.deferred += deferred.len();

    let coverage = if deferred.is_empty() {
        None
    } else if let Some(last) = completed.last() {
        let cursor = (last.repo.id, last.branch.clone());
        Some(Coverage { cursor, branch_count: checks.len(), checked_count: completed_count })
    } else {
        previous_coverage
    };
    context.client.update_installation(|installation, _| installation.coverage.clone_from(&coverage)).await?;
    result
}

/// Most recently pushed first.
fn list_active_checks<'a>(checks: &[BranchCheck<'a>], now: Timestamp) -> Vec<BranchCheck<'a>> {
    let is_active = |check: &&BranchCheck| {
        check.state.get_last_push_time().is_some_and(|pushed_at| now < pushed_at + ACTIVITY_WINDOW)
    };
    let mut active_checks: Vec<_> = checks.iter().filter(is_active).cloned().collect();
    active_checks.sort_by_key(|check| Reverse(check.state.get_last_push_time()));
    active_checks
}

/// Interleaves `active_checks` while the budget is too small for the rest of `checks`. `completed_count` counts
/// only the latter.
async fn run_checks(
    context: &mut SweepContext<'_>,
    checks: &[BranchCheck<'_>],
    active_checks: &[BranchCheck<'_>],
    mode: ReadMode,
    completed_count: &mut usize,
) -> Result<(), ApiCallError> {
    let mut active_batches = active_checks.chunks(BATCH_SIZE);
    for batches in checks.chunks(BATCH_SIZE * BATCHES_PER_ACTIVE_BATCH) {
        check_branches(context, batches, mode, completed_count).await?;
        let remaining_batch_count = (checks.len() - *completed_count).div_ceil(BATCH_SIZE);
        let can_finish = remaining_batch_count <= context.client.count_remaining_requests(Api::Graphql) as usize;
        if !can_finish
            && !context.is_graphql_unavailable
            && let Some(active_batch) = active_batches.next()
        {
            let mut active_count = 0;
            let result = check_branches(context, active_batch, mode, &mut active_count).await;
            context.report.checked += active_count;
            result?;
        }
    }
    Ok(())
}

fn record_check_failures(context: &mut SweepContext, result: &Result<(), ApiCallError>, completed_count: usize) {
    let repo_errors = std::mem::take(&mut context.repo_errors);
    let installation_error = match result {
        // The state of each repo makes its sites `unreachable` instead.
        Err(error) if error.is_installation_disabled() => None,
        Err(error @ ApiCallError::Source { .. }) => Some(error.to_string()),
        Err(error) if completed_count == 0 => Some(error.to_string()),
        _ => repo_errors.values().nth(MAX_REPO_FAILURES).cloned(),
    };
    if let Some(error) = installation_error {
        context.record_failure(FailureScope::Installation, error);
    } else {
        for (repo, error) in repo_errors {
            context.record_failure(FailureScope::Repo(repo), error);
        }
    }
}
