//! Reads the heads of many repos concurrently, with one request for each repo.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use futures::{StreamExt, stream};
use headsync_config::SourceConfig;
use headsync_model::compute_repo_path_id;
use headsync_source::{HeadQuery, HeadQueryResult, SourceError, TagList};
use tokio::time::{Instant, timeout_at};

use crate::error::create_timeout_error;
use crate::ls_refs::{RefListing, TAG_PREFIX, format_branch_ref};
use crate::remote::Transport;

const MAX_CONCURRENT_REQUESTS: usize = 32;

/// Shorter than `REQUEST_TIMEOUT`, so that one unresponsive repo does not fail the batch.
const BATCH_TIMEOUT: Duration = Duration::from_secs(10);

/// A query that failed or did not finish is `Unknown`. The batch fails if no repo was read or forbidden.
pub(crate) async fn query_heads(
    transport: &Transport,
    config: &SourceConfig,
    queries: &[HeadQuery<'_>],
) -> Result<Vec<HeadQueryResult>, SourceError> {
    let mut names_by_repo = BTreeMap::<_, Vec<_>>::new();
    for query in queries {
        let names = names_by_repo.entry(query.repo).or_default();
        names.extend(query.branch.map(format_branch_ref));
        names.extend(query.include_tags.then(|| TAG_PREFIX.to_owned()));
    }
    let mut requests = Vec::new();
    for (repo, names) in names_by_repo {
        requests.push(async move { (repo, transport.list_refs(config, repo, &names).await) });
    }
    let mut responses = stream::iter(requests).buffer_unordered(MAX_CONCURRENT_REQUESTS);

    let deadline = Instant::now() + BATCH_TIMEOUT;
    let mut listings = HashMap::new();
    let mut first_error = None;
    let mut has_forbidden_repo = false;
    while let Ok(Some((repo, response))) = timeout_at(deadline, responses.next()).await {
        match response {
            Ok(listing) => _ = listings.insert(repo, listing),
            Err(SourceError::Forbidden(_)) => has_forbidden_repo = true,
            // The rate limit covers the remaining repos too.
            Err(error @ SourceError::Throttled { .. }) => {
                first_error = Some(error);
                break;
            }
            Err(error) => _ = first_error.get_or_insert(error),
        }
    }
    if listings.is_empty() && !has_forbidden_repo && !queries.is_empty() {
        return Err(first_error.unwrap_or_else(|| create_timeout_error(BATCH_TIMEOUT)));
    }
    let build_result = |query: &HeadQuery| match listings.get(query.repo) {
        Some(Some(listing)) => convert_listing(query, listing),
        Some(None) => HeadQueryResult::NotFound,
        None => HeadQueryResult::Unknown,
    };
    Ok(queries.iter().map(build_result).collect())
}

fn convert_listing(query: &HeadQuery, listing: &RefListing) -> HeadQueryResult {
    match query.branch.or(listing.default_branch.as_deref()) {
        Some(branch) => HeadQueryResult::Found {
            repo: listing.to_repo(query.repo),
            head: listing.get_head(branch),
            pulls: None,
            tags: query.include_tags.then(|| TagList { tags: listing.list_tags(), is_complete: true }),
            checks: BTreeMap::new(),
        },
        None => HeadQueryResult::Empty { id: compute_repo_path_id(query.repo) },
    }
}
