//! The routes that `init` and `doctor` use: the manifest flow, the App's settings, and webhooks.

use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Redirect, Response};
use serde_json::{Value, json};

use crate::github::credentials::WEBHOOK_SECRET;
use crate::github::http::{Request, respond_with_error};
use crate::github::state::State;

const MANIFEST_CODE: &str = "fake-manifest-code";

/// These routes require no credentials. The user's confirmation is assumed.
pub(crate) fn handle_manifest_flow(state: &mut State, request: &Request, segments: &[&str]) -> Response {
    if segments == ["app-manifests", MANIFEST_CODE, "conversions"] {
        let app = json!({ "id": 12, "pem": state.app_private_key, "webhook_secret": WEBHOOK_SECRET, "html_url": "https://github.example/apps/a" });
        return (StatusCode::CREATED, Json(app)).into_response();
    }
    let manifest = form_urlencoded::parse(&request.body).find(|(name, _)| name == "manifest");
    let manifest: Value = manifest.and_then(|(_, json)| serde_json::from_str(&json).ok()).unwrap_or_default();
    let (Some(redirect_url), true, Some(state_parameter)) =
        (manifest["redirect_url"].as_str(), manifest["url"].is_string(), request.query.get("state"))
    else {
        return respond_with_error(422, "Invalid GitHub App configuration");
    };
    state.app = json!({ "permissions": manifest["default_permissions"], "events": manifest["default_events"], "hook": manifest["hook_attributes"] });
    Redirect::to(&format!("{redirect_url}?code={MANIFEST_CODE}&state={state_parameter}")).into_response()
}

pub(crate) fn handle_app_settings(state: &mut State, request: &Request, segments: &[&str]) -> Response {
    if let Ok(config) = serde_json::from_slice(&request.body) {
        state.app["hook"] = config;
    }
    let app = json!({ "permissions": state.app["permissions"], "events": state.app["events"] });
    Json(if segments == ["app"] { &app } else { &state.app["hook"] }).into_response()
}

/// Every repo has the same hooks.
pub(crate) fn handle_hooks(state: &mut State, request: &Request, path: &[&str]) -> Response {
    let mut body: Value = serde_json::from_slice(&request.body).unwrap_or_default();
    match (request.method.as_str(), path) {
        ("GET", []) => Json(&state.hooks).into_response(),
        ("GET", [_, "deliveries"]) => Json(Vec::from_iter(
            state.deliveries.iter().rev().map(|delivery| json!({ "status_code": delivery.status })),
        ))
        .into_response(),
        ("POST", []) if state.hooks.iter().any(|hook| hook["config"]["url"] == body["config"]["url"]) => {
            respond_with_error(422, "Hook already exists on this repository")
        }
        ("POST", []) | ("PATCH", [_]) => {
            let id = path.first().and_then(|id| id.parse().ok()).unwrap_or(state.hooks.len());
            body["id"] = id.into();
            state.hooks.splice(id..state.hooks.len().min(id + 1), [body.clone()]);
            (if path.is_empty() { StatusCode::CREATED } else { StatusCode::OK }, Json(body)).into_response()
        }
        _ => respond_with_error(404, "Not Found"),
    }
}
