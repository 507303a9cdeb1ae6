//! Finds headsync's own comment. Gitea and GitLab describe comments and users alike.

use headsync_source::{Comment, SourceError};
use reqwest::StatusCode;
use serde::Deserialize;

use crate::response::HttpResponse;
use crate::rest::RestSession;

#[derive(Deserialize)]
pub struct ListedComment {
    id: u64,
    body: String,
    #[serde(alias = "author")]
    user: Option<User>,
}

#[derive(PartialEq, Deserialize)]
struct User {
    /// Negative for Gitea's built-in users.
    id: i64,
}

/// The oldest of `comments` that contains `marker` and was written by the token's user.
pub async fn select_own_comment(
    session: &RestSession<'_>,
    mut comments: Vec<ListedComment>,
    marker: &str,
) -> Result<Option<Comment>, SourceError> {
    comments.retain(|comment| comment.body.contains(marker));
    if comments.is_empty() {
        return Ok(None);
    }
    let own_user: User = session.send_get(session.build_url(["user"], &[])).await?.parse_json()?;
    let own_comments = comments.into_iter().filter(|comment| comment.user.as_ref() == Some(&own_user));
    Ok(own_comments.min_by_key(|comment| comment.id).map(|ListedComment { id, body, .. }| Comment { id, body }))
}

/// The id in the response to a request that creates a comment.
pub fn parse_created_comment(response: &HttpResponse) -> Result<u64, SourceError> {
    if response.status != StatusCode::CREATED {
        return Err(response.to_rejection_error());
    }
    Ok(response.parse_json::<ListedComment>()?.id)
}
