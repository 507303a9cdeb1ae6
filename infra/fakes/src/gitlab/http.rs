//! GitLab's conventions for query parameters, errors and pages.

use axum::Json;
use axum::body::Bytes;
use axum::http::{HeaderMap, Method, StatusCode, Uri};
use axum::response::{AppendHeaders, IntoResponse, Response};
use serde_json::{Value, json};

use crate::gitlab::state::GitLabLimits;

const DEFAULT_PAGE_SIZE: usize = 20;

pub(super) struct Request {
    pub method: Method,
    pub uri: Uri,
    pub headers: HeaderMap,
    pub body: Bytes,
}

impl Request {
    pub fn get_header(&self, name: &str) -> &str {
        self.headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
    }

    pub fn list_parameters(&self, name: &str) -> Vec<String> {
        self.parse_query().filter(|(key, _)| key == name).map(|(_, value)| value.into_owned()).collect()
    }

    /// Empty if the parameter is absent.
    pub fn get_parameter(&self, name: &str) -> String {
        self.list_parameters(name).pop().unwrap_or_default()
    }

    pub fn parse_body(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap_or_default()
    }

    fn parse_query(&self) -> form_urlencoded::Parse<'_> {
        form_urlencoded::parse(self.uri.query().unwrap_or_default().as_bytes())
    }

    fn format_page_link(&self, page_number: usize, relation: &str) -> String {
        let mut query = form_urlencoded::Serializer::new(String::new());
        query
            .extend_pairs(self.parse_query().filter(|(key, _)| key != "page"))
            .append_pair("page", &page_number.to_string());
        format!("<http://{}{}?{}>; rel=\"{relation}\"", self.get_header("host"), self.uri.path(), query.finish())
    }
}

pub(super) fn respond_with_error(status: StatusCode, message: &str) -> Response {
    (status, Json(json!({ "message": message }))).into_response()
}

pub(super) fn respond_not_found(resource: &str) -> Response {
    respond_with_error(StatusCode::NOT_FOUND, &format!("404 {resource} Not Found"))
}

pub(super) fn respond_unknown_route() -> Response {
    (StatusCode::NOT_FOUND, Json(json!({ "error": "404 Not Found" }))).into_response()
}

pub(super) fn respond_with_page(request: &Request, limits: &GitLabLimits, items: &[Value]) -> Response {
    let page_size =
        request.get_parameter("per_page").parse().unwrap_or(DEFAULT_PAGE_SIZE).clamp(1, limits.max_page_size);
    let page_number = request.get_parameter("page").parse::<usize>().unwrap_or(1).max(1);
    let page_count = items.len().div_ceil(page_size).max(1);
    let mut links = vec![request.format_page_link(1, "first"), request.format_page_link(page_count, "last")];
    if page_number < page_count {
        links.insert(0, request.format_page_link(page_number + 1, "next"));
    }
    let headers = AppendHeaders([("link", links.join(", ")), ("x-total", items.len().to_string())]);
    (headers, Json(items.chunks(page_size).nth(page_number - 1).unwrap_or_default())).into_response()
}
