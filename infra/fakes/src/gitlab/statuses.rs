//! The routes for commit statuses and pipelines.

use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};

use crate::gitlab::http::{Request, respond_with_error, respond_with_page};
use crate::gitlab::pipelines::Status;
use crate::gitlab::state::{GitLabLimits, Project};

const EXTERNAL_STATES: [&str; 5] = ["pending", "running", "success", "failed", "canceled"];

/// The source of a pipeline that the list of pipelines omits.
const CHILD_SOURCE: &str = "parent_pipeline";

pub(super) fn set_commit_status(project: &mut Project, sha: &str, body: &Value) -> Response {
    let Some(state) = body["state"].as_str().filter(|state| EXTERNAL_STATES.contains(state)) else {
        return respond_with_error(StatusCode::BAD_REQUEST, "state does not have a valid value");
    };
    let name = body["name"].as_str().unwrap_or("default");
    if state == "running" && project.pipelines.get_states(sha).get(name).is_some_and(|previous| previous == state) {
        return respond_with_error(StatusCode::BAD_REQUEST, "Cannot transition status via :run from :running");
    }
    project.pipelines.add_external_status(sha, name, state);
    (StatusCode::CREATED, Json(json!({ "sha": sha, "name": name, "status": state }))).into_response()
}

/// Always behaves as with `all=true`.
pub(super) fn list_statuses(project: &Project, limits: &GitLabLimits, request: &Request, sha: &str) -> Response {
    let includes_jobs = request.get_parameter("stage") != "external";
    let statuses = project.pipelines.iter_statuses(sha).filter(|(_, status)| includes_jobs || status.is_external);
    let describe_status = |(index, status): (usize, &Status)| {
        json!({
            "id": index + 1, "sha": sha, "ref": "main", "name": status.name, "status": status.state,
            "allow_failure": status.allows_failure, "pipeline_id": status.pipeline_index + 1,
        })
    };
    respond_with_page(request, limits, &Vec::from_iter(statuses.map(describe_status)))
}

pub(super) fn list_pipelines(project: &Project, limits: &GitLabLimits, request: &Request) -> Response {
    let sha = request.get_parameter("sha");
    let pipelines = project.pipelines.pipelines.iter().enumerate().rev();
    let pipelines = pipelines.filter(|(_, pipeline)| pipeline.sha == sha && pipeline.source != CHILD_SOURCE);
    let items = pipelines.map(|(index, pipeline)| json!({ "id": index + 1, "sha": sha, "source": pipeline.source }));
    respond_with_page(request, limits, &Vec::from_iter(items))
}
