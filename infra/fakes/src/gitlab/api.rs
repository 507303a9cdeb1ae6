//! Authenticates a request, applies the rate limit, and routes it.

use std::sync::Arc;

use anyhow::Result;
use axum::body::{Body, Bytes};
use axum::extract::State;
use axum::http::header::{CONNECTION, LOCATION, RETRY_AFTER, WWW_AUTHENTICATE};
use axum::http::{HeaderMap, Method, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use axum::{Json, Router};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use jiff::Timestamp;
use serde_json::json;

use crate::git_server::{create_backend_command, run_backend};
use crate::gitlab::http::{Request, respond_not_found, respond_unknown_route, respond_with_error, respond_with_page};
use crate::gitlab::state::{GitLabLimits, Project, Shared, TOKEN, USER_ID};
use crate::gitlab::{hooks, notes, repository, statuses};

/// GitLab.com's limit for each minute.
const RATE_LIMIT: u32 = 2000;

pub(super) fn create_router(shared: Arc<Shared>) -> Router {
    Router::new().fallback(handle_request).with_state(shared)
}

async fn handle_request(
    State(shared): State<Arc<Shared>>,
    (method, uri, headers): (Method, Uri, HeaderMap),
    body: Bytes,
) -> Response {
    let request = Request { method, uri, headers, body };
    let response = match request.uri.path().strip_prefix("/api/v4/") {
        Some(path) => handle_api_request(&shared, &request, path),
        None => handle_git_request(&shared, &request)
            .await
            .unwrap_or_else(|error| (StatusCode::NOT_FOUND, error.to_string()).into_response()),
    };
    // No connection outlives the listener, so a stopped server is unreachable at once.
    ([(CONNECTION, "close")], response).into_response()
}

fn handle_api_request(shared: &Shared, request: &Request, path: &str) -> Response {
    if request.get_header("authorization") != format!("Bearer {TOKEN}") {
        return respond_with_error(StatusCode::UNAUTHORIZED, "401 Unauthorized");
    }
    let Some(remaining_count) = shared.lock_state().limits.remaining_requests.checked_sub(1) else {
        return (StatusCode::TOO_MANY_REQUESTS, [(RETRY_AFTER, "60")], "Retry later\n").into_response();
    };
    shared.lock_state().limits.remaining_requests = remaining_count;
    let quota_headers = [
        ("ratelimit-limit", RATE_LIMIT.to_string()),
        ("ratelimit-remaining", remaining_count.min(RATE_LIMIT).to_string()),
        ("ratelimit-reset", (Timestamp::now().as_second() / 60 * 60 + 60).to_string()),
    ];
    (quota_headers, route_api_request(shared, request, path)).into_response()
}

fn route_api_request(shared: &Shared, request: &Request, path: &str) -> Response {
    let segments: Vec<_> = path.split('/').map(decode_segment).collect();
    let segments: Vec<_> = segments.iter().map(String::as_str).collect();
    let mut state = shared.lock_state();
    let limits = state.limits.clone();
    let (key, route) = match &segments[..] {
        ["projects"] => {
            return respond_with_page(request, &limits, &Vec::from_iter(state.projects.values().map(Project::to_json)));
        }
        ["user"] => return Json(json!({ "id": USER_ID })).into_response(),
        ["projects", key, route @ ..] => (*key, route),
        _ => return respond_unknown_route(),
    };
    let Ok(project) = state.find_project(key) else { return respond_not_found("Project") };
    if key.contains('/') && !key.eq_ignore_ascii_case(&project.path) {
        return respond_moved(request, project.id, path);
    }
    match (request.method.as_str(), route) {
        ("GET", []) => Json(project.to_json()).into_response(),
        ("GET", ["repository", "commits", sha, "statuses"]) => statuses::list_statuses(project, &limits, request, sha),
        ("GET", ["pipelines"]) => statuses::list_pipelines(project, &limits, request),
        (_, ["merge_requests", number, "notes", route @ ..]) => {
            notes::handle_request(project, &limits, request, number, route)
        }
        ("GET", ["repository", route @ ..]) => {
            repository::handle_request(&shared.lock_git(), project, &limits, request, route)
        }
        ("GET", ["merge_requests"]) => list_merge_requests(project, &limits, request),
        ("GET", ["merge_requests", number]) => get_merge_request(project, number),
        ("POST", ["statuses", sha]) => statuses::set_commit_status(project, sha, &request.parse_body()),
        (_, ["hooks", route @ ..]) => hooks::handle_request(project, &limits, request, route),
        _ => respond_unknown_route(),
    }
}

/// A `+` becomes a space, which is the stricter of the two possible behaviors.
fn decode_segment(segment: &str) -> String {
    let pair = format!("={}", segment.replace('&', "%26"));
    form_urlencoded::parse(pair.as_bytes()).map(|(_, value)| value).collect()
}

fn respond_moved(request: &Request, project_id: u64, path: &str) -> Response {
    if request.method != Method::GET {
        return respond_with_error(
            StatusCode::METHOD_NOT_ALLOWED,
            "Non GET methods are not allowed for moved projects",
        );
    }
    let old_key = path.split('/').nth(1).unwrap_or_default();
    let target = request.uri.to_string().replacen(old_key, &project_id.to_string(), 1);
    (StatusCode::MOVED_PERMANENTLY, [(LOCATION, format!("http://{}{target}", request.get_header("host")))])
        .into_response()
}

fn list_merge_requests(project: &Project, limits: &GitLabLimits, request: &Request) -> Response {
    let includes_closed = request.get_parameter("state") != "opened";
    let has_target = matches!(&*request.get_parameter("target_branch"), "" | "main");
    let matching = project.merge_requests.iter().filter(|entry| has_target && (entry.is_open || includes_closed));
    respond_with_page(request, limits, &Vec::from_iter(matching.map(|entry| entry.to_json(project.id))))
}

fn get_merge_request(project: &mut Project, number: &str) -> Response {
    let project_id = project.id;
    let Some(merge_request) = number.parse().ok().and_then(|number| project.find_merge_request(number)) else {
        return respond_with_error(StatusCode::NOT_FOUND, "404 Not found");
    };
    let mut body = merge_request.to_json(project_id);
    body["diff_refs"] = json!({ "start_sha": merge_request.target_head, "head_sha": merge_request.head });
    Json(body).into_response()
}

/// Serves a clone or a fetch. An error means that the project does not exist.
async fn handle_git_request(shared: &Shared, request: &Request) -> Result<Response> {
    let encoded = request.get_header("authorization").strip_prefix("Basic ").unwrap_or_default();
    if !BASE64_STANDARD.decode(encoded).is_ok_and(|credentials| credentials.ends_with(format!(":{TOKEN}").as_bytes())) {
        return Ok((StatusCode::UNAUTHORIZED, [(WWW_AUTHENTICATE, "Basic realm=\"GitLab\"")]).into_response());
    }
    let (path, route) = request.uri.path().trim_start_matches('/').split_once(".git").unwrap_or_default();
    let project_id = shared.lock_state().find_project(path)?.id;
    let directory = shared.lock_git().run(&["rev-parse", "--absolute-git-dir"], "")?;
    let mut command = create_backend_command(&directory, route, &request.method, &request.uri, &request.headers);
    command.env("GIT_NAMESPACE", project_id.to_string());
    Ok(run_backend(command, &request.body).await?.map(Body::from))
}
