//! The routes for hooks.

use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};

use crate::gitlab::http::{Request, respond_unknown_route, respond_with_page};
use crate::gitlab::state::{GitLabLimits, Project};

pub(super) fn handle_request(
    project: &mut Project,
    limits: &GitLabLimits,
    request: &Request,
    route: &[&str],
) -> Response {
    let mut settings = request.parse_body();
    if !limits.has_signing_tokens
        && let Some(fields) = settings.as_object_mut()
    {
        fields.remove("signing_token");
    }
    let existing_id = route.first().and_then(|id| id.parse().ok()).filter(|id| project.hooks.contains_key(id));
    match (request.method.as_str(), existing_id) {
        ("GET", None) => {
            let hooks: Vec<_> = project.hooks.iter().map(|(id, settings)| describe_hook(*id, settings)).collect();
            respond_with_page(request, limits, &hooks)
        }
        ("POST", None) => {
            let id = project.add_hook(settings.clone());
            (StatusCode::CREATED, Json(describe_hook(id, &settings))).into_response()
        }
        ("PUT", Some(id)) => {
            project.hooks.insert(id, settings.clone());
            Json(describe_hook(id, &settings)).into_response()
        }
        _ => respond_unknown_route(),
    }
}

/// The tokens are never returned.
fn describe_hook(id: u64, settings: &Value) -> Value {
    json!({
        "id": id, "url": settings["url"], "push_events": settings["push_events"] != false,
        "merge_requests_events": settings["merge_requests_events"] == true, "alert_status": "executable",
        "tag_push_events": settings["tag_push_events"] == true, "job_events": settings["job_events"] == true,
        "pipeline_events": settings["pipeline_events"] == true,
        "token_present": settings["token"].is_string(), "signing_token_present": settings["signing_token"].is_string(),
    })
}
