//! Finds, creates and edits notes, which are GitLab's comments on merge requests.

use headsync_forge_http::{HttpResponse, RestSession, parse_created_comment, select_own_comment};
use headsync_source::{Comment, SourceError};
use reqwest::{Method, StatusCode};
use serde_json::json;

use crate::api::{PAGE_LIMIT, build_project_url, is_missing, is_project_missing, is_record_missing};
use crate::projects::send_project_write;

pub(crate) async fn find_note(
    session: &RestSession<'_>,
    repo: &str,
    number: u64,
    marker: &str,
) -> Result<Option<Comment>, SourceError> {
    let segments = ["merge_requests", &number.to_string(), "notes"];
    let url = build_project_url(session, repo, &segments, &[("sort", "asc"), PAGE_LIMIT]);
    let notes = session.find_all_items(url, is_not_found).await?;
    select_own_comment(session, notes.unwrap_or_default(), marker).await
}

pub(crate) async fn create_note(
    session: &RestSession<'_>,
    repo: &str,
    number: u64,
    body: &str,
) -> Result<u64, SourceError> {
    let segments = ["merge_requests", &number.to_string(), "notes"];
    parse_created_comment(&send_project_write(session, Method::POST, repo, &segments, &json!({ "body": body })).await?)
}

pub(crate) async fn update_note(
    session: &RestSession<'_>,
    repo: &str,
    number: u64,
    note: &Comment,
) -> Result<bool, SourceError> {
    let segments = ["merge_requests", &number.to_string(), "notes", &note.id.to_string()];
    let response = send_project_write(session, Method::PUT, repo, &segments, &json!({ "body": note.body })).await?;
    match response.status {
        StatusCode::OK => Ok(true),
        _ if is_not_found(&response) => Ok(false),
        _ => Err(response.to_rejection_error()),
    }
}

fn is_not_found(response: &HttpResponse) -> bool {
    is_project_missing(response)
        || is_record_missing(response)
        || ["Merge Request", "Note"].into_iter().any(|resource| is_missing(response, resource))
}
