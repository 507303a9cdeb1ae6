//! Compares branches with the source, and appends an event to each repo that differs.

use headsync_model::{RepoId, SweepCycle};
use headsync_source::{Api, ApiCallError, Head, HeadQueryResult, SourceError};
use headsync_storage::Error;

use super::batch_query::{ReadMode, get_batch_size, query_heads};
use super::branch_check::{BranchCheck, merge_events};
use super::context::SweepContext;
use super::policy_check::{BatchInputs, PolicyCheck};
use super::pulls::check_pulls;
use crate::repository::RepoEvent;

/// The response to a conditional read does not identify the repo, so that is verified once in this many cycles.
const IDENTITY_CHECK_PERIOD: u64 = 60;

/// After this many consecutive repos have failed, the source counts as unavailable.
const MAX_CONSECUTIVE_FAILURES: u32 = 3;

/// Runs `checks` in order. Adds the number that completed to `completed_count`, also when it returns an error.
pub(super) async fn check_branches(
    context: &mut SweepContext<'_>,
    checks: &[BranchCheck<'_>],
    mode: ReadMode,
    completed_count: &mut usize,
) -> Result<(), ApiCallError> {
    for batch in checks.chunks(get_batch_size(context)) {
        check_batch(context, batch, mode, completed_count).await?;
    }
    Ok(())
}

async fn check_batch(
    context: &mut SweepContext<'_>,
    checks: &[BranchCheck<'_>],
    mode: ReadMode,
    completed_count: &mut usize,
) -> Result<(), ApiCallError> {
    let config = context.config;
    let policy_checks: Vec<_> = checks.iter().map(|check| PolicyCheck::new(check, config, context.cycle)).collect();
    let queries: Vec<_> = checks
        .iter()
        .zip(&policy_checks)
        .map(|(check, policy_check)| policy_check.extend_query(check.build_query(config)))
        .collect();
    let results = query_heads(context, &queries, mode).await?;
    let has_any_result = results.iter().any(|result| *result != HeadQueryResult::Unknown);

    let mut events: Vec<(RepoId, RepoEvent)> = Vec::new();
    let mut checked_count = 0;
    let mut batch_result = Ok(());
    for (((check, policy_check), query), result) in checks.iter().zip(&policy_checks).zip(&queries).zip(results) {
        let mut open_pulls = None;
        let mut policy_inputs = BatchInputs::default();
        let event = match result {
            HeadQueryResult::Found { repo, head, pulls, tags, checks } if repo.id == check.repo.id => {
                open_pulls = pulls;
                policy_inputs = BatchInputs { tags, checks };
                check.build_event(Some(repo), Some(head))
            }
            HeadQueryResult::Empty { id } if id == check.repo.id => {
                check.build_event(Some(check.repo.clone()), Some(Head::NoBranch))
            }
            HeadQueryResult::Found { .. } | HeadQueryResult::Empty { .. } | HeadQueryResult::NotFound => {
                check.build_not_found_event()
            }
            HeadQueryResult::Unknown => match read_or_skip_branch(context, check).await {
                Ok(event) => event,
                // The failure of one entry must not discard the batch's other results.
                Err(error) if has_any_result && !matches!(error, ApiCallError::Internal(_)) => {
                    context.repo_errors.insert(check.repo.id, error.to_string());
                    None
                }
                Err(error) => {
                    batch_result = Err(error);
                    break;
                }
            },
        };
        let is_readable = !matches!(event, Some(RepoEvent::VerifyIdentity { .. }))
            && !context.repo_errors.contains_key(&check.repo.id);
        events.extend(event.map(|event| (check.repo.id, event)));
        if is_readable {
            let (event, result) = policy_check.find_changes(&mut context.client, policy_inputs).await;
            events.extend(event.map(|event| (check.repo.id, event)));
            // The next sweep resumes at this repo, unless its reads alone exceed the budget.
            if checked_count > 0 && matches!(result, Err(ApiCallError::BudgetExhausted { .. })) {
                batch_result = result;
                break;
            }
            record_repo_result(context, check, result)?;
        }
        checked_count += 1;
        if query.include_pulls {
            let pulls_result = check_pulls(context, check, open_pulls).await;
            record_repo_result(context, check, pulls_result)?;
        }
    }
    for (_, event) in &mut events {
        if let RepoEvent::Polled(result) = event {
            result.is_reported = context.is_started_by_webhook();
        }
    }
    context.append_events(merge_events(events)).await?;
    *completed_count += checked_count;
    batch_result
}

/// Records the result of a read that follows the read of the branch.
fn record_repo_result(
    context: &mut SweepContext<'_>,
    check: &BranchCheck<'_>,
    result: Result<(), ApiCallError>,
) -> Result<(), Error> {
    if let Err(error @ ApiCallError::Source { .. }) = &result {
        context.repo_errors.insert(check.repo.id, error.to_string());
    }
    context.record_step_result(result)
}

/// Records an error that may concern only this repo, and returns any other error.
async fn read_or_skip_branch(
    context: &mut SweepContext<'_>,
    check: &BranchCheck<'_>,
) -> Result<Option<RepoEvent>, ApiCallError> {
    let error = match read_branch(context, check).await {
        Ok(event) => {
            context.consecutive_failure_count = 0;
            return Ok(event);
        }
        // Skipping the repo keeps it from blocking every sweep at the same position.
        Err(error @ ApiCallError::Source { error: SourceError::Unavailable(_), .. })
            if context.consecutive_failure_count < MAX_CONSECUTIVE_FAILURES =>
        {
            context.consecutive_failure_count += 1;
            error
        }
        // The denial may concern only this repo or its owner, unless the request for a token was denied.
        Err(error @ ApiCallError::Source { error: SourceError::Forbidden(_), .. }) if context.client.has_token() => {
            error
        }
        Err(error) => return Err(error),
    };
    context.repo_errors.insert(check.repo.id, error.to_string());
    context.report.errors.push(format!("{}: {error}", check.repo.name));
    Ok(None)
}

/// Reads one branch with one request, which is conditional if the source supports that.
async fn read_branch(
    context: &mut SweepContext<'_>,
    check: &BranchCheck<'_>,
) -> Result<Option<RepoEvent>, ApiCallError> {
    let BranchCheck { state, repo, branch, .. } = check;
    let client = &mut context.client;
    let follows_default_branch = state.list_sites(context.config).any(|site| site.branch.is_none());
    let period = if follows_default_branch { SweepCycle::MAINTENANCE_PERIOD } else { IDENTITY_CHECK_PERIOD };
    // The periodic identity check is optional, so it never uses the last request of the budget.
    let is_identity_check_due = !context.cycle.is_requested
        && context.cycle.is_due(repo.id, period)
        && client.count_remaining_requests(Api::Rest) > 1;

    let known_sha = state.get_branches().get(branch).and_then(|branch| branch.get_last_commit());
    let head =
        client.call_with_retry(Api::Rest, |source, auth| source.get_head(auth, &repo.name, branch, known_sha)).await?;

    // The identity is verified after the read, because another repo may have taken the name just before it.
    let may_be_accessible_again = !state.is_accessible() && !state.is_not_installed();
    let mut verified_repo = None;
    if is_identity_check_due || may_be_accessible_again || !state.has_subscribers() {
        let Some(found_repo) = client.find_repo(repo.id, &repo.name).await? else {
            return Ok(check.build_not_found_event());
        };
        if found_repo != **repo {
            return Ok(check.build_event(Some(found_repo), None));
        }
        verified_repo = Some(found_repo);
    }
    Ok(if head.is_some() { check.build_event(verified_repo, head) } else { check.build_not_found_event() })
}
