//! A fake of GitLab, Jenkins and the four deploy hooks, each with its documented contract.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::Result;
use axum::body::Bytes;
use axum::extract::State;
use axum::http::{HeaderMap, Method, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use axum::{Json, Router};
use base64::prelude::{BASE64_STANDARD, Engine as _};
use serde_json::{Value, json};
use tokio::task::JoinSet;

use crate::ci::jenkins;
use crate::ci::state::{CiState, Job, JobStatus};
use crate::listener::serve_on_loopback;

type SharedState = Arc<Mutex<CiState>>;

/// Serves the GitLab project `web/docs`, the Jenkins job `web/docs` under `/jenkins`, and a hook
/// at `/hooks/SERVICE/TOKEN`.
pub struct Ci {
    pub url: String,
    state: SharedState,
    _server: JoinSet<std::io::Result<()>>,
}

impl Ci {
    pub const TOKEN: &str = "fake-ci-api-token";

    pub async fn start() -> Result<Self> {
        let state = CiState { jenkins_parameters: vec!["HEADSYNC_SHA", "REF"], ..CiState::default() };
        let state = Arc::new(Mutex::new(state));
        let (url, server) =
            serve_on_loopback(|_| Router::new().fallback(handle_request).with_state(Arc::clone(&state))).await?;
        Ok(Self { url, state, _server: server })
    }

    pub fn state(&self) -> MutexGuard<'_, CiState> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

async fn handle_request(
    State(state): State<SharedState>,
    (method, uri, headers): (Method, Uri, HeaderMap),
    body: Bytes,
) -> Response {
    let state = &mut *state.lock().unwrap_or_else(PoisonError::into_inner);
    state.request_count += 1;
    let has_header = |name, value: &str| headers.get(name).is_some_and(|actual| actual == value);
    let is_jenkins_user =
        has_header("authorization", &format!("Basic {}", BASE64_STANDARD.encode(format!("deployer:{}", Ci::TOKEN))));
    let response = match (method.as_str(), &uri.path().split('/').skip(1).collect::<Vec<_>>()[..]) {
        ("POST", ["api", "v4", "projects", "web%2Fdocs", "trigger", "pipeline"]) => trigger_pipeline(state, &body),
        (_, ["api", ..]) if !has_header("private-token", Ci::TOKEN) => Some(StatusCode::UNAUTHORIZED.into_response()),
        ("GET", ["api", "v4", "projects", "web%2Fdocs", "pipelines", id]) => describe_pipeline(&state.jobs, id),
        ("GET", ["api", "v4", "projects", "web%2Fdocs"]) => {
            let role = if state.forbids_pipeline_variables { "no_one_allowed" } else { "developer" };
            Some(Json(json!({ "ci_pipeline_variables_minimum_override_role": role })).into_response())
        }
        ("POST", ["api", "v4", "projects", "web%2Fdocs", "pipelines", id, "cancel"]) => {
            cancel_pipeline(&mut state.jobs, id).and(describe_pipeline(&state.jobs, id))
        }
        (_, ["jenkins", ..]) if !is_jenkins_user => Some(StatusCode::UNAUTHORIZED.into_response()),
        (method, ["jenkins", path @ ..]) => {
            jenkins::handle_request(state, method, path, uri.query().unwrap_or_default(), &body)
        }
        ("POST", ["hooks", service, Ci::TOKEN]) => handle_deploy_hook(state, service),
        _ => None,
    };
    response.unwrap_or_else(|| StatusCode::NOT_FOUND.into_response())
}

fn cancel_pipeline(jobs: &mut [Job], id: &str) -> Option<()> {
    jobs.get_mut(id.parse::<usize>().ok()?).map(|job| job.status = JobStatus::Cancelled)
}

fn trigger_pipeline(state: &mut CiState, body: &[u8]) -> Option<Response> {
    let body = serde_json::from_slice::<Value>(body).ok().filter(|body| body["token"] == Ci::TOKEN)?;
    let reject = |status, message: &str| {
        Some((StatusCode::from_u16(status).ok()?, Json(json!({ "message": { "base": [message] } }))).into_response())
    };
    if body["ref"] != "main" {
        return reject(400, "Reference not found");
    }
    if state.forbids_pipeline_variables && body.get("variables").is_some() {
        return reject(400, "Insufficient permissions to set pipeline variables");
    }
    if let Some(status) = state.rate_limit_status {
        return reject(status, "Too many pipelines created in the last minute. Try again later.");
    }
    // A `$` starts a reference to another variable, unless it is doubled.
    let expand_variables = |text: &str| {
        text.split("$$").map(|part| part.replace("$CI_JOB_TOKEN", Ci::TOKEN)).collect::<Vec<_>>().join("$")
    };
    let variables = body["variables"].as_object().into_iter().flatten();
    let id = state.start_job(
        variables
            .map(|(name, value)| Some((name.clone(), expand_variables(value.as_str()?))))
            .collect::<Option<_>>()?,
    );
    Some((StatusCode::CREATED, describe_pipeline(&state.jobs, &id.to_string())?).into_response())
}

fn describe_pipeline(jobs: &[Job], id: &str) -> Option<Response> {
    let id: usize = id.parse().ok()?;
    let status =
        ["created", "running", "success", "failed", "canceled", "skipped"].get(jobs.get(id)?.status as usize)?;
    Some(
        Json(json!({ "id": id, "status": status, "web_url": format!("https://gitlab.example/pipelines/{id}") }))
            .into_response(),
    )
}

fn handle_deploy_hook(state: &mut CiState, service: &str) -> Option<Response> {
    let (status, body) = match service {
        "netlify" => (StatusCode::OK, String::new()),
        "vercel" => (StatusCode::CREATED, json!({ "job": { "id": "1", "state": "PENDING" } }).to_string()),
        "cloudflare" => (StatusCode::OK, json!({ "success": true, "result": { "id": "1" } }).to_string()),
        "render" => (StatusCode::ACCEPTED, String::new()),
        _ => return None,
    };
    state.start_job(BTreeMap::new());
    Some((status, body).into_response())
}
