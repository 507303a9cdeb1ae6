//! The parsed request, and the response helpers that all routes share.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};

use axum::Json;
use axum::body::Bytes;
use axum::http::{HeaderMap, Method, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};

use crate::github::state::State;

pub(crate) const DENIAL_MESSAGE: &str = "Resource not accessible by integration";

pub(crate) struct Request {
    pub method: Method,
    pub uri: Uri,
    pub headers: HeaderMap,
    pub query: HashMap<String, String>,
    pub body: Bytes,
}

impl Request {
    pub fn get_header(&self, name: &str) -> &str {
        self.headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
    }

    pub fn get_bearer_token(&self) -> &str {
        self.get_header("authorization").strip_prefix("Bearer ").unwrap_or_default()
    }

    pub fn get_query_number(&self, name: &str) -> Option<usize> {
        self.query.get(name)?.parse().ok()
    }
}

pub(crate) fn respond_with_page<T>(
    state: &State,
    request: &Request,
    items: &[T],
    build_body: impl Fn(&[T]) -> Value,
) -> Response {
    let page_size = request.get_query_number("per_page").unwrap_or(30).clamp(1, 100);
    let page_number = request.get_query_number("page").unwrap_or(1).max(1);
    let last_page = items.len().div_ceil(page_size);
    let format_link = |page, relation| {
        format!("<{}{}?per_page={page_size}&page={page}>; rel=\"{relation}\"", state.url, request.uri.path())
    };
    let header = format!("{}, {}", format_link(page_number + 1, "next"), format_link(last_page, "last"));
    let links = (page_number < last_page).then_some([("link", header)]);
    (links, Json(build_body(items.chunks(page_size).nth(page_number - 1).unwrap_or_default()))).into_response()
}

pub(crate) fn respond_with_error(status: u16, message: &str) -> Response {
    (StatusCode::from_u16(status).unwrap_or_default(), Json(json!({ "message": message }))).into_response()
}

pub(crate) fn respond_with_json_or_404(body: Option<Value>) -> Response {
    body.map_or_else(|| respond_with_error(404, "Not Found"), |body| Json(body).into_response())
}

/// An ETag other than a commit id is valid only for the token that received it.
pub(crate) fn compute_etag(request: &Request, body: &Value) -> String {
    let mut hasher = DefaultHasher::new();
    (body.to_string(), request.get_bearer_token()).hash(&mut hasher);
    format!("{:x}", hasher.finish())
}

pub(crate) fn respond_conditionally(request: &Request, tag: &str, body: impl IntoResponse) -> Response {
    let etag = format!("\"{tag}\"");
    if request.get_header("if-none-match") == etag {
        StatusCode::NOT_MODIFIED.into_response()
    } else {
        ([("etag", etag)], body).into_response()
    }
}

/// Like [`respond_with_page`], with an ETag that changes with any of `items`.
pub(crate) fn respond_with_conditional_page(
    state: &State,
    request: &Request,
    items: &[Value],
    build_body: impl Fn(&[Value]) -> Value,
) -> Response {
    respond_conditionally(
        request,
        &compute_etag(request, &json!(items)),
        respond_with_page(state, request, items, build_body),
    )
}

/// The 403 for a request that needs `permission`, if the credential lacks it.
pub(crate) fn deny_permission(state: &State, permission: &str) -> Option<Response> {
    state.denied_permissions.contains(permission).then(|| respond_with_error(403, DENIAL_MESSAGE))
}
