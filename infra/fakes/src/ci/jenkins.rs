//! The fake Jenkins. A build's number differs from its queue id, and the links in responses name another host.

use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};

use crate::ci::state::{CiState, Job, JobStatus};

const FIRST_BUILD_NUMBER: usize = 500;

pub(crate) fn handle_request(
    state: &mut CiState,
    method: &str,
    path: &[&str],
    query: &str,
    body: &[u8],
) -> Option<Response> {
    match (method, path) {
        ("POST", ["job", "web", "job", "docs", route @ ("build" | "buildWithParameters")]) => {
            Some(schedule_build(state, route, body))
        }
        ("GET", ["job", "web", "job", "docs", "api", "json"]) => {
            let builds = state.jobs.iter().enumerate().rev().filter_map(|(index, job)| describe_build(index, job));
            let definitions = Vec::from_iter(state.jenkins_parameters.iter().map(|name| json!({ "name": name })));
            let property = json!([{}, { "parameterDefinitions": definitions }]);
            Some(Json(json!({ "builds": Vec::from_iter(builds), "property": property })).into_response())
        }
        ("GET", ["queue", "item", id, "api", "json"]) => {
            let index = find_queue_item(state, id)?;
            let job = &state.jobs[index];
            let executable = describe_build(index, job).map(|build| json!({ "number": build["number"] }));
            let item = json!({
                "task": { "name": "docs" }, "inQueueSince": job.created_at.as_millisecond(),
                "executable": executable, "actions": list_actions(job),
            });
            Some(Json(item).into_response())
        }
        ("POST", ["queue", "cancelItem"]) => {
            let index = find_queue_item(state, query.strip_prefix("id=")?)?;
            state.jobs[index].status = JobStatus::Cancelled;
            Some(StatusCode::NO_CONTENT.into_response())
        }
        ("POST", ["job", "web", "job", "docs", number, "stop"]) => {
            let index = number.parse::<usize>().ok()?.checked_sub(FIRST_BUILD_NUMBER)?;
            state.jobs.get_mut(index)?.status = JobStatus::Cancelled;
            Some((StatusCode::FOUND, [("location", ".")]).into_response())
        }
        _ => None,
    }
}

/// Parameters that the job does not declare are dropped.
fn schedule_build(state: &mut CiState, route: &str, form: &[u8]) -> Response {
    let is_parameterized = !state.jenkins_parameters.is_empty();
    if route == "build" && is_parameterized {
        return (StatusCode::BAD_REQUEST, "Nothing is submitted").into_response();
    }
    if route == "buildWithParameters" && !is_parameterized {
        return (StatusCode::BAD_REQUEST, "docs is not parameterized").into_response();
    }
    let declared =
        form_urlencoded::parse(form).into_owned().filter(|(name, _)| state.jenkins_parameters.contains(&&**name));
    let index = state.start_job(declared.collect());
    let location = format!("http://jenkins.invalid/queue/item/{}/", state.jobs[index].queue_id);
    (StatusCode::CREATED, [("location", location)]).into_response()
}

fn find_queue_item(state: &CiState, id: &str) -> Option<usize> {
    let id: usize = id.parse().ok()?;
    state.jobs.iter().rposition(|job| job.queue_id == id && job.has_queue_item && job.status != JobStatus::Deleted)
}

fn describe_build(index: usize, job: &Job) -> Option<Value> {
    let result = match job.status {
        JobStatus::Queued | JobStatus::Deleted => return None,
        // Jenkins can report the result of a failing build while the build still runs.
        JobStatus::Running | JobStatus::Failed => "FAILURE",
        JobStatus::Succeeded => "SUCCESS",
        JobStatus::Cancelled => "ABORTED",
        JobStatus::Skipped => "NOT_BUILT",
    };
    let number = FIRST_BUILD_NUMBER + index;
    Some(json!({
        "number": number, "queueId": job.queue_id, "timestamp": job.created_at.as_millisecond(),
        "building": job.status == JobStatus::Running, "result": result,
        "url": format!("https://jenkins.example/{number}/"), "actions": list_actions(job),
    }))
}

fn list_actions(job: &Job) -> Value {
    let parameters = job.variables.iter().map(|(name, value)| json!({ "name": name, "value": value }));
    json!([{}, { "parameters": Vec::from_iter(parameters) }])
}
