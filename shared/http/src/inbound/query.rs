//! Query parameters, which may be repeated. An empty value counts as absent.

use axum::http::request::Parts;
use secrecy::SecretString;

use crate::token::{has_bearer_token, is_same_token};

pub(super) fn list_query_values<'a>(request: &'a Parts, name: &'a str) -> impl Iterator<Item = String> {
    let pairs = form_urlencoded::parse(request.uri.query().unwrap_or_default().as_bytes());
    pairs.filter(move |(key, value)| key == name && !value.is_empty()).map(|(_, value)| value.into_owned())
}

pub(super) fn get_query_value(request: &Parts, name: &str) -> Option<String> {
    list_query_values(request, name).next()
}

/// Accepts a bearer token, or `?token=` for clients that can be configured with a URL only.
pub(super) fn has_token(request: &Parts, expected: &SecretString) -> bool {
    has_bearer_token(&request.headers, expected)
        || get_query_value(request, "token").is_some_and(|received| is_same_token(&received, expected))
}
