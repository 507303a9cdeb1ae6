//! Reads a commit's jobs and external statuses.
//!
//! A pipeline's own status is never used: it includes headsync's status, so a gate on it would wait on itself.

use std::collections::{BTreeMap, BTreeSet};

use headsync_forge_http::{HttpResponse, RestSession};
use headsync_model::Sha;
use headsync_source::{Check, CheckRun, CheckState, SourceError, select_latest_runs};
use serde::Deserialize;

use crate::api::{PAGE_LIMIT, build_project_url, is_missing, is_project_missing};

/// These pipelines run on whichever commit is the head at the time. They include headsync's own deploys.
const IGNORED_PIPELINE_SOURCES: [&str; 2] = ["trigger", "schedule"];

#[derive(Deserialize)]
struct Status {
    id: u64,
    name: String,
    #[serde(rename = "status")]
    state: String,
    #[serde(rename = "ref")]
    git_ref: Option<String>,
    allow_failure: Option<bool>,
    /// Older servers omit it.
    pipeline_id: Option<u64>,
}

#[derive(Deserialize)]
struct Pipeline {
    id: u64,
    source: Option<String>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Origin {
    /// A job supersedes that of an earlier pipeline for the same ref.
    Ref(Option<String>),
    /// The children of one pipeline may have jobs of the same name.
    ChildPipeline(u64),
}

impl Status {
    fn get_check_state(&self) -> CheckState {
        match self.state.as_str() {
            "success" => CheckState::Success,
            "skipped" => CheckState::Skipped,
            // A manual job allows failure unless it blocks its pipeline.
            "failed" | "canceled" | "manual" if self.allow_failure == Some(true) => CheckState::Skipped,
            "failed" | "canceled" => CheckState::Failure,
            _ => CheckState::Pending,
        }
    }
}

pub(crate) async fn list_checks(
    session: &RestSession<'_>,
    repo: &str,
    sha: &Sha,
) -> Result<Option<Vec<Check>>, SourceError> {
    let Some(mut statuses) = list_statuses(session, repo, sha, None).await? else { return Ok(None) };
    // This list omits child pipelines.
    let mut pipelines = BTreeMap::new();
    if statuses.iter().any(|status| status.pipeline_id.is_some()) {
        let url = build_project_url(session, repo, &["pipelines"], &[("sha", sha.as_str()), PAGE_LIMIT]);
        pipelines
            .extend(session.list_all_items::<Pipeline>(url).await?.into_iter().map(|entry| (entry.id, entry.source)));
    }
    let is_in_ignored_pipeline = |status: &Status| {
        let source = status.pipeline_id.and_then(|id| pipelines.get(&id)?.as_deref());
        source.is_some_and(|source| IGNORED_PIPELINE_SOURCES.contains(&source))
    };
    if statuses.iter().any(is_in_ignored_pipeline) {
        // An external status joins the commit's newest pipeline, whatever its source.
        let Some(external) = list_statuses(session, repo, sha, Some("external")).await? else { return Ok(None) };
        let external_ids: BTreeSet<_> = external.iter().map(|status| status.id).collect();
        statuses.retain(|status| !is_in_ignored_pipeline(status) || external_ids.contains(&status.id));
    }

    let runs = statuses.into_iter().map(|status| {
        let state = status.get_check_state();
        let origin = match status.pipeline_id {
            Some(id) if !pipelines.contains_key(&id) => Origin::ChildPipeline(id),
            _ => Origin::Ref(status.git_ref),
        };
        CheckRun { id: status.id, origin, check: Check { name: status.name, state } }
    });
    Ok(Some(select_latest_runs(runs.collect())))
}

/// Includes retried jobs. The list then only grows at its end, so a retry cannot move an entry to an earlier page.
async fn list_statuses(
    session: &RestSession<'_>,
    repo: &str,
    sha: &Sha,
    stage: Option<&str>,
) -> Result<Option<Vec<Status>>, SourceError> {
    let query: Vec<_> = [("all", "true"), PAGE_LIMIT].into_iter().chain(stage.map(|stage| ("stage", stage))).collect();
    let url = build_project_url(session, repo, &["repository", "commits", sha.as_str(), "statuses"], &query);
    let is_not_found = |response: &HttpResponse| is_project_missing(response) || is_missing(response, "Commit");
    session.find_all_items(url, is_not_found).await
}
