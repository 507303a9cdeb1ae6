//! Reads and writes commit statuses. Gitea Actions reports each job as one.

use headsync_forge_http::RestSession;
use headsync_model::Sha;
use headsync_source::{Check, CheckRun, CheckState, SourceError, StatusReport, StatusState, select_latest_runs};
use reqwest::{Method, StatusCode};
use serde::Deserialize;
use serde_json::json;

use crate::api::{PAGE_LIMIT, build_repo_url, is_not_found, send_write};

#[derive(Deserialize)]
struct Status {
    /// Counts the statuses of one commit.
    id: u64,
    context: String,
    #[serde(rename = "status")]
    state: String,
}

impl From<Status> for CheckRun<()> {
    fn from(Status { id, context, state }: Status) -> Self {
        let state = match state.as_str() {
            "success" => CheckState::Success,
            "skipped" => CheckState::Skipped,
            "failure" | "error" | "warning" => CheckState::Failure,
            _ => CheckState::Pending,
        };
        Self { id, origin: (), check: Check { name: context, state } }
    }
}

pub(crate) async fn list_checks(
    session: &RestSession<'_>,
    repo: &str,
    sha: &Sha,
) -> Result<Option<Vec<Check>>, SourceError> {
    // The default order is by the second of creation, so its ties could repeat or omit a status between pages.
    let url = build_repo_url(session, repo, &["statuses", sha.as_str()], &[("sort", "highestindex"), PAGE_LIMIT]);
    let statuses = session.find_all_items::<Status>(url, is_not_found).await?;
    Ok(statuses.map(|statuses| select_latest_runs(statuses.into_iter().map(CheckRun::from).collect())))
}

pub(crate) async fn set_commit_status(
    session: &RestSession<'_>,
    repo: &str,
    sha: &Sha,
    context: &str,
    status: &StatusReport,
) -> Result<(), SourceError> {
    let state = match status.state {
        StatusState::Pending => "pending",
        StatusState::Success => "success",
        StatusState::Failure => "failure",
        StatusState::Superseded => "error",
    };
    let body = json!({
        "state": state, "context": context, "description": status.description, "target_url": status.get_target_url(),
    });
    let url = build_repo_url(session, repo, &["statuses", sha.as_str()], &[]);
    let response = send_write(session, Method::POST, url, &body).await?;
    if response.status == StatusCode::CREATED { Ok(()) } else { Err(response.to_rejection_error()) }
}
