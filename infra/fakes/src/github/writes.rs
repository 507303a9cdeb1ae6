//! The routes that write to a repo: dispatch events, commit statuses and Deployments.

use axum::Json;
use axum::http::{Method, StatusCode};
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};

use crate::github::http::{Request, respond_with_error};
use crate::github::state::{RecordedWrite, State};

const DEPLOYMENT_STATES: [&str; 7] = ["queued", "pending", "in_progress", "success", "failure", "error", "inactive"];

pub(crate) fn handle_request(state: &mut State, request: &Request, repo: u64, path: &[&str]) -> Response {
    let body: Value = serde_json::from_slice(&request.body).unwrap_or_default();
    let id = state.writes.len();
    let get_text = |key: &str| body[key].as_str().unwrap_or_default();
    let is_commit = |sha: &str| state.git.resolve_commit(sha).is_some();
    let is_valid_status =
        |states: &[&str]| states.contains(&get_text("state")) && get_text("description").chars().count() <= 140;
    let list_entries = |key: &str| body[key].as_object().into_iter().flatten();

    let response = match (&request.method, path) {
        (&Method::GET, ["deployments"]) => {
            let is_listed = |write: &RecordedWrite| {
                write.path == "deployments"
                    && write.body["ref"].as_str() == request.query.get("sha").map(String::as_str)
            };
            let listed = state.writes.iter().enumerate().rev().filter(|(_, write)| is_listed(write));
            return Json(Vec::from_iter(
                listed.map(|(id, write)| json!({ "id": id, "payload": write.body["payload"] })),
            ))
            .into_response();
        }
        (&Method::POST, ["dispatches"]) if list_entries("client_payload").count() > 10 => {
            respond_with_error(422, "No more than 10 properties are allowed")
        }
        (&Method::POST, ["dispatches"]) => StatusCode::NO_CONTENT.into_response(),
        (&Method::POST, ["deployments"]) if body["auto_merge"] != false => {
            return respond_with_error(202, "Auto-merged main into topic on deployment.");
        }
        (&Method::POST, ["deployments"]) if body["required_contexts"] != json!([]) => {
            respond_with_error(409, "Commit status checks failed")
        }
        (&Method::POST, ["deployments"]) if is_commit(get_text("ref")) => respond_created(id),
        (&Method::POST, ["deployments", _, "statuses"]) if is_valid_status(&DEPLOYMENT_STATES) => respond_created(id),
        (&Method::POST, ["statuses", sha])
            if is_commit(sha) && is_valid_status(&["pending", "success", "failure", "error"]) =>
        {
            respond_created(id)
        }
        (&Method::POST, ["deployments" | "statuses", ..]) => respond_with_error(422, "Validation Failed"),
        _ => respond_with_error(404, "Not Found"),
    };
    if response.status().is_success() {
        if let ["statuses", sha] = path {
            let checks = state.get_repo_mut(repo).checks.entry((*sha).into()).or_default();
            checks.statuses.insert(get_text("context").into(), get_text("state").into());
        }
        state.writes.push(RecordedWrite::new(path.join("/"), body));
    }
    response
}

fn respond_created(id: usize) -> Response {
    (StatusCode::CREATED, Json(json!({ "id": id }))).into_response()
}
