//! Writes commit statuses, each of which GitLab shows as a job of the commit's pipeline.

use headsync_forge_http::RestSession;
use headsync_model::Sha;
use headsync_source::{SourceError, StatusReport, StatusState};
use reqwest::{Method, StatusCode};
use serde_json::json;

use crate::projects::send_project_write;

/// For the description and for the URL.
const MAX_FIELD_CHARS: usize = 255;

pub(crate) async fn set_commit_status(
    session: &RestSession<'_>,
    repo: &str,
    sha: &Sha,
    context: &str,
    status: &StatusReport,
) -> Result<(), SourceError> {
    let state = match status.state {
        StatusState::Pending => "running",
        StatusState::Success => "success",
        StatusState::Failure => "failed",
        StatusState::Superseded => "canceled",
    };
    let description: String = status.description.chars().take(MAX_FIELD_CHARS).collect();
    let mut body = json!({ "state": state, "name": context, "description": description });
    if let Some(url) = status.get_target_url().filter(|url| url.len() <= MAX_FIELD_CHARS) {
        body["target_url"] = url.into();
    }
    let response = send_project_write(session, Method::POST, repo, &["statuses", sha.as_str()], &body).await?;
    let is_already_running =
        || response.get_message().is_some_and(|message| message.contains("via :run from :running"));
    match response.status {
        StatusCode::CREATED => Ok(()),
        StatusCode::BAD_REQUEST if is_already_running() => Ok(()),
        // Another status of this commit is being written.
        StatusCode::CONFLICT => Err(response.to_unavailable_error()),
        _ => Err(response.to_rejection_error()),
    }
}
