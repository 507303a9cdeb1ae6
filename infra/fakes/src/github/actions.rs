//! The fake's GitHub Actions routes. Every repo has one workflow, `deploy.yml`.

use axum::Json;
use axum::http::{Method, StatusCode};
use axum::response::{IntoResponse, Response};
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::github::http::{Request, respond_with_error, respond_with_page};
use crate::github::state::{RecordedWrite, State};
use crate::github::workflow::DECLARED_INPUTS;

const WORKFLOW_ID: &str = "42";
const WORKFLOW_PATH: &str = ".github/workflows/deploy.yml";
const DISPATCH_PATH: &str = "actions/workflows/deploy.yml/dispatches";

pub(crate) fn handle_contents(state: &State, request: &Request, path: &[&str]) -> Response {
    if path.join("/") == WORKFLOW_PATH && request.get_header("accept") == "application/vnd.github.raw+json" {
        state.workflow.render_file().into_response()
    } else {
        respond_with_error(404, "Not Found")
    }
}

/// `path` is the segments after `actions/`.
pub(crate) fn handle_request(state: &mut State, request: &Request, repo_id: u64, path: &[&str]) -> Response {
    let find_run = |id: &str| id.parse::<usize>().ok().filter(|id| state.writes.get(*id).is_some_and(is_run));
    let response = match (&request.method, path) {
        (&Method::GET, ["runs", id]) => find_run(id).map(|id| Json(describe_run(state, id)).into_response()),
        (&Method::POST, ["runs", id, "cancel"]) => find_run(id).map(|id| cancel_run(&mut state.writes[id])),
        (&Method::GET, ["workflows", "deploy.yml" | WORKFLOW_ID]) => {
            Some(Json(json!({ "path": WORKFLOW_PATH, "state": "active" })).into_response())
        }
        (&Method::GET, ["workflows", "deploy.yml" | WORKFLOW_ID, "runs"]) => Some(list_runs(state, request)),
        (&Method::POST, ["workflows", "deploy.yml" | WORKFLOW_ID, "dispatches"]) => {
            Some(dispatch_workflow(state, request, repo_id))
        }
        _ => None,
    };
    response.unwrap_or_else(|| respond_with_error(404, "Not Found"))
}

fn is_run(write: &RecordedWrite) -> bool {
    write.path == DISPATCH_PATH
}

fn format_run_url(id: usize) -> String {
    format!("https://github.example/runs/{id}")
}

fn describe_run(state: &State, id: usize) -> Value {
    let run = &state.writes[id];
    let status = if run.conclusion.is_some() { "completed" } else { "in_progress" };
    let sha = if state.workflow.has_sha_in_title { run.body["inputs"]["sha"].as_str() } else { None };
    json!({
        "id": id, "status": status, "conclusion": run.conclusion, "html_url": format_run_url(id),
        "created_at": run.created_at, "display_title": format!("Deploy {}", sha.unwrap_or_default()),
    })
}

fn cancel_run(run: &mut RecordedWrite) -> Response {
    if run.conclusion.is_some() {
        return respond_with_error(409, "Cannot cancel a workflow run that is completed.");
    }
    run.conclusion = Some("cancelled");
    (StatusCode::ACCEPTED, Json(json!({}))).into_response()
}

fn list_runs(state: &State, request: &Request) -> Response {
    let parse_range = |range: &str| {
        let (start, end) = range.split_once("..")?;
        Some(start.parse::<Timestamp>().ok()?..=end.parse().ok()?)
    };
    let created = request.query.get("created").map_or(Some(Timestamp::MIN..=Timestamp::MAX), |text| parse_range(text));
    let Some(created) = created else { return respond_with_error(422, "Validation Failed") };
    let is_listed = |id: &usize| is_run(&state.writes[*id]) && created.contains(&state.writes[*id].created_at);
    let runs: Vec<_> = (0..state.writes.len()).rev().filter(is_listed).map(|id| describe_run(state, id)).collect();
    respond_with_page(state, request, &runs, |page| json!({ "total_count": runs.len(), "workflow_runs": page }))
}

fn dispatch_workflow(state: &mut State, request: &Request, repo_id: u64) -> Response {
    let body: Value = serde_json::from_slice(&request.body).unwrap_or_default();
    let inputs = body["inputs"].as_object().cloned().unwrap_or_default();
    let max_inputs = if state.is_older_than((3, 20)) { 10 } else { 25 };
    if state.is_older_than((3, 21)) && body.get("return_run_details").is_some() {
        return respond_with_error(422, "Invalid request.\n\n\"return_run_details\" is not a permitted key.");
    }
    if inputs.len() > max_inputs {
        return respond_with_error(
            422,
            &format!("Invalid request.\n\nNo more than {max_inputs} properties are allowed."),
        );
    }
    if !state.repos[&repo_id].branches.contains_key(body["ref"].as_str().unwrap_or_default()) {
        return respond_with_error(422, "No ref found");
    }
    if inputs.iter().any(|(name, value)| !DECLARED_INPUTS.contains(&name.as_str()) || !value.is_string()) {
        return respond_with_error(422, "Unexpected inputs provided");
    }

    if state.workflow.cancels_in_progress {
        for run in state.writes.iter_mut().filter(|run| is_run(run) && run.body["ref"] == body["ref"]) {
            run.conclusion.get_or_insert("cancelled");
        }
    }
    let returns_run = body["return_run_details"] == true || request.get_header("x-github-api-version") > "2026";
    let id = state.writes.len();
    state.writes.push(RecordedWrite::new(DISPATCH_PATH.into(), body));
    if returns_run {
        let url = format_run_url(id);
        Json(json!({ "workflow_run_id": id, "run_url": url, "html_url": url })).into_response()
    } else {
        StatusCode::NO_CONTENT.into_response()
    }
}
