//! The routes for the notes of a merge request.

use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};

use crate::gitlab::http::{Request, respond_with_error, respond_with_page};
use crate::gitlab::state::{GitLabLimits, Project, USER_ID};

/// `route` is below `merge_requests/{number}/notes`.
pub(super) fn handle_request(
    project: &mut Project,
    limits: &GitLabLimits,
    request: &Request,
    number: &str,
    route: &[&str],
) -> Response {
    let respond_not_found = || respond_with_error(StatusCode::NOT_FOUND, "404 Not found");
    let Some(merge_request) = number.parse().ok().and_then(|number| project.find_merge_request(number)) else {
        return respond_not_found();
    };
    let body = request.parse_body();
    let body = body["body"].as_str().unwrap_or_default();
    match (request.method.as_str(), route) {
        ("GET", []) => respond_with_page(request, limits, &merge_request.notes),
        ("POST", []) => (StatusCode::CREATED, Json(merge_request.add_note(USER_ID, body))).into_response(),
        ("PUT", [id]) => match merge_request.notes.iter_mut().find(|note| note["id"].as_u64() == id.parse().ok()) {
            Some(note) => {
                note["body"] = body.into();
                Json(note.clone()).into_response()
            }
            None => respond_not_found(),
        },
        _ => respond_not_found(),
    }
}
