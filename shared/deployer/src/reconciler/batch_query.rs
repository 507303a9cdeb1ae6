//! Reads up to a hundred heads in one call: a GraphQL query, or concurrent requests to git remotes.

use headsync_config::SweepStrategy;
use headsync_source::{
    Api, ApiCallError, BATCH_SIZE, BatchLimit, HeadQuery, HeadQueryResult, REQUEST_TIMEOUT, SourceError,
};

use super::context::SweepContext;

/// Up to this many branches, `auto` uses conditional requests, which preserve the quota of a personal token.
/// An installation's quota is not shared with a person, so there one query is better than two requests.
const MAX_CONDITIONAL_BRANCHES: usize = 8;

/// A failed query is repeated, because the fallback to REST costs a hundred requests.
const MAX_QUERY_ATTEMPTS: usize = 3;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum ReadMode {
    Batch,
    /// One REST request for each branch.
    Individual,
}

pub(super) fn select_read_mode(context: &SweepContext, branch_count: usize) -> ReadMode {
    let capabilities = context.client.get_config().get_capabilities();
    if !capabilities.batch_reads {
        return ReadMode::Individual;
    }
    // An individual read saves nothing unless it is conditional, and it does not identify the repo.
    if !capabilities.conditional_reads {
        return ReadMode::Batch;
    }
    let reconcile = &context.config.reconcile;
    let is_batched = match reconcile.strategy {
        SweepStrategy::Auto if context.client.is_app() => branch_count > 1,
        SweepStrategy::Auto => branch_count > MAX_CONDITIONAL_BRANCHES.min(reconcile.budget.get() as usize),
        strategy => strategy == SweepStrategy::Batch,
    };
    if is_batched { ReadMode::Batch } else { ReadMode::Individual }
}

pub(super) fn get_batch_size(context: &SweepContext) -> usize {
    let now = context.client.now();
    context.client.get_installation().batch_limit.map_or(BATCH_SIZE, |limit| limit.get_size(now))
}

/// Returns one result for each query. The caller reads those that are `Unknown` through REST, which is all of them
/// in `ReadMode::Individual` and while GraphQL is unavailable.
pub(super) async fn query_heads(
    context: &mut SweepContext<'_>,
    queries: &[HeadQuery<'_>],
    mode: ReadMode,
) -> Result<Vec<HeadQueryResult>, ApiCallError> {
    if mode == ReadMode::Individual {
        return Ok(vec![HeadQueryResult::Unknown; queries.len()]);
    }
    let mut results = Vec::new();
    for batch in queries.chunks(get_batch_size(context)) {
        results.extend(query_batch(context, batch).await?);
    }
    Ok(results)
}

async fn query_batch(
    context: &mut SweepContext<'_>,
    queries: &[HeadQuery<'_>],
) -> Result<Vec<HeadQueryResult>, ApiCallError> {
    let client = &mut context.client;
    for _ in 0..MAX_QUERY_ATTEMPTS {
        if context.is_graphql_unavailable {
            break;
        }
        let requested_at = client.now();
        let error = match client.call(Api::Graphql, |source, auth| source.query_heads(auth, queries)).await {
            Err(
                error @ (ApiCallError::RateLimited { .. }
                | ApiCallError::Source { error: SourceError::Unavailable(_), .. }),
            ) => error,
            result => return result,
        };
        tracing::warn!(installation = client.get_installation_id(), %error, "a batch query failed");
        // Further timeouts would use the time that the fallback to REST needs.
        let has_timed_out = requested_at + REQUEST_TIMEOUT / 2 < client.now();
        context.is_graphql_unavailable = has_timed_out || matches!(error, ApiCallError::RateLimited { .. });
        if has_timed_out && client.get_config().get_capabilities().single_query_batches {
            let limit = BatchLimit::from_timeout(queries.len(), client.now());
            client.update_installation(|installation, _| installation.batch_limit = Some(limit)).await?;
        }
    }
    Ok(vec![HeadQueryResult::Unknown; queries.len()])
}
