//! Finds, creates and edits comments on pull requests.

use headsync_config::Credentials;
use headsync_source::{Comment, SourceError};
use reqwest::{Method, StatusCode};
use serde::Deserialize;
use serde_json::json;

use crate::credentials::get_settings;
use crate::session::{Session, build_page_url};
use crate::transport::build_api_url;

const PERMISSION: &str = "Pull requests (write)";

/// GitHub allows 2,500 comments on a pull request.
const MAX_PAGE_COUNT: u32 = 25;

#[derive(Deserialize)]
struct IssueComment {
    id: u64,
    #[serde(default)]
    body: String,
    user: Option<User>,
    performed_via_github_app: Option<App>,
}

#[derive(Deserialize)]
struct User {
    id: u64,
    #[serde(rename = "type")]
    kind: Option<String>,
}

#[derive(Deserialize)]
struct App {
    id: u64,
    client_id: Option<String>,
}

pub(crate) async fn find_comment(
    session: &Session<'_>,
    repo: &str,
    number: u64,
    marker: &str,
) -> Result<Option<Comment>, SourceError> {
    let url = session.build_repo_url(repo, &["issues", &number.to_string(), "comments"], &[]);
    for page_number in 1..=MAX_PAGE_COUNT {
        let response = session.send_get(build_page_url(&url, page_number)).await?;
        let Some(mut comments) = response.parse_json_if_permitted::<Vec<IssueComment>>(PERMISSION)? else { break };
        comments.retain(|comment| comment.body.contains(marker));
        if let Some(IssueComment { id, body, .. }) = select_own_comment(session, comments).await? {
            return Ok(Some(Comment { id, body }));
        }
        if response.get_link_parameter("next", "page").is_none() {
            break;
        }
    }
    Ok(None)
}

async fn select_own_comment(
    session: &Session<'_>,
    comments: Vec<IssueComment>,
) -> Result<Option<IssueComment>, SourceError> {
    if comments.is_empty() {
        return Ok(None);
    }
    if let Credentials::App { id, .. } = &get_settings(session.auth)?.credentials {
        return Ok(comments.into_iter().find(|comment| comment.is_from_app(id)));
    }
    let own_user: User = session.send_get(build_api_url(session.auth, ["user"])).await?.parse_json()?;
    Ok(comments.into_iter().find(|comment| comment.user.as_ref().is_some_and(|user| user.id == own_user.id)))
}

impl IssueComment {
    /// `app_id` is the App's id or its client id. A user can also write through an App, under the user's own name.
    fn is_from_app(&self, app_id: &str) -> bool {
        let is_same_app = |app: &App| app_id.parse() == Ok(app.id) || app.client_id.as_deref() == Some(app_id);
        self.user.as_ref().is_some_and(|user| user.kind.as_deref() == Some("Bot"))
            && self.performed_via_github_app.as_ref().is_some_and(is_same_app)
    }
}

pub(crate) async fn create_comment(
    session: &Session<'_>,
    repo: &str,
    number: u64,
    body: &str,
) -> Result<u64, SourceError> {
    let url = session.build_repo_url(repo, &["issues", &number.to_string(), "comments"], &[]);
    let response = session.send_json(Method::POST, url, &json!({ "body": body })).await?;
    response.check_permission(PERMISSION)?;
    if response.status != StatusCode::CREATED {
        return Err(response.to_rejection_error());
    }
    Ok(response.parse_json::<IssueComment>()?.id)
}

pub(crate) async fn update_comment(session: &Session<'_>, repo: &str, comment: &Comment) -> Result<bool, SourceError> {
    let url = session.build_repo_url(repo, &["issues", "comments", &comment.id.to_string()], &[]);
    let response = session.send_json(Method::PATCH, url, &json!({ "body": comment.body })).await?;
    response.check_permission(PERMISSION)?;
    match response.status {
        StatusCode::OK => Ok(true),
        StatusCode::NOT_FOUND => Ok(false),
        _ => Err(response.to_rejection_error()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn comment_is_from_the_app_only_if_its_bot_wrote_it() {
        let parse_comment = |user_type: &str| {
            let app = json!({ "id": 12, "client_id": "Iv1.abc" });
            let comment = json!({ "id": 1, "user": { "id": 5, "type": user_type }, "performed_via_github_app": app });
            serde_json::from_value::<IssueComment>(comment).unwrap()
        };
        assert_eq!(["12", "Iv1.abc", "13"].map(|id| parse_comment("Bot").is_from_app(id)), [true, true, false]);
        assert!(!parse_comment("User").is_from_app("12"));
    }
}
