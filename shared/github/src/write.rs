//! The POST requests that change a repo.

use headsync_source::{Auth, CreatedResource, SourceError, StatusReport, StatusState, WriteRequest};
use reqwest::StatusCode;
use serde::Deserialize;
use serde_json::{Value, json};
use url::Url;

use crate::response::HttpResponse;
use crate::transport::build_repo_url;

/// The API version that has `return_run_details`. Later versions always return the run.
const VERSION_WITH_OPTIONAL_RUN: &str = "2022-11-28";

pub(crate) fn build_url(auth: &Auth, repo: &str, write: &WriteRequest) -> Url {
    let join_path = |segments: &[&str]| build_repo_url(auth, repo, segments.iter().copied());
    match write {
        WriteRequest::DispatchWorkflow { workflow, .. } => join_path(&["actions", "workflows", workflow, "dispatches"]),
        WriteRequest::DispatchEvent { .. } => join_path(&["dispatches"]),
        WriteRequest::CancelRun(run_id) => join_path(&["actions", "runs", &run_id.to_string(), "cancel"]),
        WriteRequest::Deployment { .. } => join_path(&["deployments"]),
        WriteRequest::DeploymentStatus { deployment, .. } => {
            join_path(&["deployments", &deployment.to_string(), "statuses"])
        }
    }
}

pub(crate) fn build_body(write: &WriteRequest, api_version: &str) -> Value {
    let body = match write {
        WriteRequest::DispatchWorkflow { git_ref, inputs, returns_run, .. } => {
            let return_run_details = (*returns_run && api_version == VERSION_WITH_OPTIONAL_RUN).then_some(true);
            json!({ "ref": git_ref, "inputs": inputs, "return_run_details": return_run_details })
        }
        // `client_payload` may have at most ten keys, so the complete payload is nested under `deploy`.
        WriteRequest::DispatchEvent { event_type, payload } => json!({ "event_type": event_type, "client_payload": {
            "id": payload.id, "site": payload.site, "repo": payload.repo, "ref": payload.git_ref, "sha": payload.sha,
            "sequence": payload.sequence, "callback_url": payload.callback_url, "deploy": payload,
        } }),
        WriteRequest::CancelRun(_) => json!({}),
        // By default GitHub would merge the default branch into the ref, and require every check to pass.
        WriteRequest::Deployment { sha, environment, deploy, is_transient } => json!({
            "ref": sha, "auto_merge": false, "required_contexts": [], "environment": environment,
            "transient_environment": is_transient, "payload": { "headsync": deploy },
        }),
        WriteRequest::DeploymentStatus { status, .. } => build_deployment_status_body(status),
    };
    remove_null_fields(body)
}

/// Affects only the top level.
fn remove_null_fields(mut body: Value) -> Value {
    if let Some(fields) = body.as_object_mut() {
        fields.retain(|_, value| !value.is_null());
    }
    body
}

pub(crate) fn build_commit_status_body(context: &str, status: &StatusReport) -> Value {
    let state = match status.state {
        StatusState::Pending => "pending",
        StatusState::Success => "success",
        StatusState::Failure => "failure",
        StatusState::Superseded => "error",
    };
    remove_null_fields(json!({
        "state": state, "context": context, "description": status.description, "target_url": status.get_target_url(),
    }))
}

fn build_deployment_status_body(status: &StatusReport) -> Value {
    let state = match status.state {
        StatusState::Pending => "in_progress",
        StatusState::Success => "success",
        StatusState::Failure => "failure",
        StatusState::Superseded => "inactive",
    };
    json!({
        "state": state, "description": status.description, "log_url": status.build_url,
        "environment_url": status.get_target_url().filter(|_| status.state == StatusState::Success),
    })
}

pub(crate) fn parse_response(
    write: &WriteRequest,
    response: &HttpResponse,
) -> Result<Option<CreatedResource>, SourceError> {
    #[derive(Deserialize)]
    struct ResponseBody {
        #[serde(alias = "workflow_run_id")]
        id: u64,
        html_url: Option<String>,
    }
    match (write, response.status) {
        (WriteRequest::DispatchWorkflow { .. }, StatusCode::OK)
        | (WriteRequest::Deployment { .. }, StatusCode::CREATED) => {
            response.parse_json().map(|ResponseBody { id, html_url }| Some(CreatedResource { id, url: html_url }))
        }
        // The run has already finished.
        (WriteRequest::CancelRun(_), StatusCode::CONFLICT) => Ok(None),
        (_, status) if status.is_success() => Ok(None),
        _ => Err(response.to_rejection_error()),
    }
}
