//! The routes for comments on pull requests.

use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};

use crate::github::credentials::USER_ID;
use crate::github::http::{Request, deny_permission, respond_with_error, respond_with_page};
use crate::github::state::{Comment, RecordedWrite, State};

pub(crate) fn add_comment(state: &mut State, repo: u64, number: u64, mut json: Value) -> u64 {
    let comments = &mut state.get_repo_mut(repo).comments;
    let id = comments.len() as u64 + 1;
    json["id"] = id.into();
    comments.push(Comment { number: Some(number), json });
    id
}

pub(crate) fn list_comments(state: &State, repo: u64, number: u64) -> Vec<Value> {
    let comments = state.repos[&repo].comments.iter().filter(|comment| comment.number == Some(number));
    comments.map(|comment| comment.json.clone()).collect()
}

/// `path` is below `issues/`.
pub(crate) fn handle_request(state: &mut State, request: &Request, repo: u64, path: &[&str]) -> Response {
    let body: Value = serde_json::from_slice(&request.body).unwrap_or_default();
    let number = path.first().and_then(|text| text.parse().ok());
    let number = number.filter(|number| state.repos[&repo].pulls.contains_key(number));
    if request.method != "GET"
        && let Some(denial) = deny_permission(state, "pull_requests")
    {
        return denial;
    }
    let response = match (request.method.as_str(), path, number) {
        ("GET", [_, "comments"], Some(number)) => {
            return respond_with_page(state, request, &list_comments(state, repo, number), |page| json!(page));
        }
        ("POST", [_, "comments"], Some(number)) => {
            let mut comment = json!({ "body": body["body"], "user": { "id": USER_ID, "type": "User" } });
            if state.tokens.contains_key(request.get_bearer_token()) {
                comment["user"] = json!({ "id": USER_ID + 1, "type": "Bot" });
                comment["performed_via_github_app"] = match state.app_issuer.parse::<u64>() {
                    Ok(id) => json!({ "id": id }),
                    Err(_) => json!({ "id": 1, "client_id": state.app_issuer }),
                };
            }
            comment["id"] = add_comment(state, repo, number, comment.clone()).into();
            (StatusCode::CREATED, Json(comment)).into_response()
        }
        ("PATCH", ["comments", id], _) => {
            let comments = &mut state.get_repo_mut(repo).comments;
            let comment = id.parse::<usize>().ok().and_then(|id| comments.get_mut(id.checked_sub(1)?));
            let Some(comment) = comment.filter(|comment| comment.number.is_some()) else {
                return respond_with_error(404, "Not Found");
            };
            comment.json["body"] = body["body"].clone();
            Json(&comment.json).into_response()
        }
        _ => return respond_with_error(404, "Not Found"),
    };
    state.writes.push(RecordedWrite::new(format!("issues/{}", path.join("/")), body));
    response
}
