//! Reads a commit's checks with conditional REST requests.

use headsync_model::Sha;
use headsync_source::{Check, SourceError};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use url::Url;

use super::selection::{CommitChecks, WorkflowRun};
use crate::etag_cache::EtagCache;
use crate::response::HttpResponse;
use crate::session::Session;

/// GitHub lists at most 1,000 workflow runs.
const MAX_PAGE_COUNT: u32 = 10;

const ACTIONS_APP_SLUG: &str = "github-actions";

pub(crate) struct CheckCaches {
    check_runs: EtagCache<CountedPage<CheckRun>>,
    statuses: EtagCache<CountedPage<Status>>,
    workflow_runs: EtagCache<CountedPage<WorkflowRun>>,
}

impl CheckCaches {
    pub fn new() -> Self {
        Self {
            check_runs: EtagCache::for_large_entries(),
            statuses: EtagCache::for_large_entries(),
            workflow_runs: EtagCache::for_large_entries(),
        }
    }
}

#[derive(Clone, Deserialize)]
struct CountedPage<T> {
    total_count: usize,
    #[serde(rename = "check_runs", alias = "statuses", alias = "workflow_runs")]
    items: Vec<T>,
}

#[derive(Clone, Deserialize)]
struct CheckRun {
    id: u64,
    name: String,
    status: String,
    conclusion: Option<String>,
    check_suite: Option<CheckSuite>,
    app: Option<App>,
}

#[derive(Clone, Deserialize)]
struct CheckSuite {
    id: u64,
}

#[derive(Clone, Deserialize)]
struct App {
    slug: Option<String>,
}

#[derive(Clone, Deserialize)]
struct Status {
    context: String,
    state: String,
}

pub(crate) async fn list_checks(
    session: &Session<'_>,
    caches: &CheckCaches,
    repo: &str,
    sha: &Sha,
) -> Result<Option<Vec<Check>>, SourceError> {
    let permission = if session.auth.config.is_app() {
        "Checks (read)"
    } else {
        "Checks (read), which a fine-grained token cannot have: use an App or a classic token"
    };
    // The default filter orders by the time of completion, which a queued rerun does not have.
    let url = session.build_repo_url(repo, &["commits", sha.as_str(), "check-runs"], &[("filter", "all")]);
    let Some(check_runs) = list_all_items(session, &caches.check_runs, &url, Some(permission)).await? else {
        return Ok(None);
    };
    let url = session.build_repo_url(repo, &["commits", sha.as_str(), "status"], &[]);
    let Some(statuses) = list_all_items(session, &caches.statuses, &url, Some("Commit statuses (read)")).await? else {
        return Ok(None);
    };

    let mut checks = CommitChecks::default();
    if check_runs.iter().any(|run| run.app.as_ref().and_then(|app| app.slug.as_deref()) == Some(ACTIONS_APP_SLUG)) {
        let query = [("head_sha", sha.as_str()), ("exclude_pull_requests", "true")];
        let url = session.build_repo_url(repo, &["actions", "runs"], &query);
        // Without the permission Actions (read), no run is known to be superseded, so the runs of every suite count.
        for run in list_all_items(session, &caches.workflow_runs, &url, None).await?.unwrap_or_default() {
            checks.add_workflow_run(run);
        }
    }
    for CheckRun { id, name, status, conclusion, check_suite, .. } in check_runs {
        checks.add_check_run(id, check_suite.map_or(0, |suite| suite.id), name, &status, conclusion.as_deref());
    }
    for Status { context, state } in statuses {
        checks.add_status(context, &state);
    }
    Ok(Some(checks.into_latest_checks()))
}

/// A 403 is an error that names `required_permission`. If that is `None`, the result is `None`.
async fn list_all_items<T: Clone + DeserializeOwned>(
    session: &Session<'_>,
    cache: &EtagCache<CountedPage<T>>,
    url: &Url,
    required_permission: Option<&str>,
) -> Result<Option<Vec<T>>, SourceError> {
    let parse = |response: &HttpResponse| match required_permission {
        Some(permission) => response.parse_json_if_permitted(permission),
        None => response.parse_json_if_found(),
    };
    let mut items = Vec::new();
    let mut expected_count = None;
    for page_number in 1..=MAX_PAGE_COUNT {
        let Some(page) = session.fetch_page(cache, url, page_number, parse).await? else { return Ok(None) };
        let is_truncated = page.items.is_empty() && items.len() < page.total_count;
        if *expected_count.get_or_insert(page.total_count) != page.total_count || is_truncated {
            return Err(SourceError::Unavailable("the list of checks changed while it was read".into()));
        }
        items.extend(page.items);
        if items.len() >= page.total_count {
            return Ok(Some(items));
        }
    }
    Err(SourceError::Rejected(format!("the commit has more than {} check runs or statuses", items.len())))
}
