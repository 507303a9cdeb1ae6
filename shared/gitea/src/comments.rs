//! Finds, creates and edits comments on pull requests. The token needs the scopes `write:issue` and `read:user`.

use headsync_forge_http::{RestSession, parse_created_comment, select_own_comment};
use headsync_source::{Comment, SourceError};
use reqwest::{Method, StatusCode};
use serde_json::json;

use crate::api::{build_repo_url, is_not_found, send_write};

pub(crate) async fn find_comment(
    session: &RestSession<'_>,
    repo: &str,
    number: u64,
    marker: &str,
) -> Result<Option<Comment>, SourceError> {
    let url = build_repo_url(session, repo, &["issues", &number.to_string(), "comments"], &[]);
    let comments = session.find_all_items(url, is_not_found).await?;
    select_own_comment(session, comments.unwrap_or_default(), marker).await
}

pub(crate) async fn create_comment(
    session: &RestSession<'_>,
    repo: &str,
    number: u64,
    body: &str,
) -> Result<u64, SourceError> {
    let url = build_repo_url(session, repo, &["issues", &number.to_string(), "comments"], &[]);
    parse_created_comment(&send_write(session, Method::POST, url, &json!({ "body": body })).await?)
}

pub(crate) async fn update_comment(
    session: &RestSession<'_>,
    repo: &str,
    comment: &Comment,
) -> Result<bool, SourceError> {
    let url = build_repo_url(session, repo, &["issues", "comments", &comment.id.to_string()], &[]);
    let response = send_write(session, Method::PATCH, url, &json!({ "body": comment.body })).await?;
    match response.status {
        StatusCode::OK => Ok(true),
        _ if is_not_found(&response) => Ok(false),
        _ => Err(response.to_rejection_error()),
    }
}
