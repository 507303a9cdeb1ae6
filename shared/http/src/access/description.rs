//! Connects the access rules with the OpenAPI description.

use axum::http::Method;
use headsync_app::find_access_rule;
use utoipa::openapi::OpenApi;
use utoipa::openapi::path::{Operation, PathItem};

/// Yields each operation with its path and method.
pub(super) fn iter_operations(document: &mut OpenApi) -> impl Iterator<Item = (&str, Method, &mut Operation)> {
    document.paths.paths.iter_mut().flat_map(|(path, PathItem { get, put, post, patch, delete, .. })| {
        [(Method::GET, get), (Method::PUT, put), (Method::POST, post), (Method::PATCH, patch), (Method::DELETE, delete)]
            .into_iter()
            .filter_map(move |(method, operation)| Some((path.as_str(), method, operation.as_mut()?)))
    })
}

/// Adds `x-required-role` and `x-scope-rule` to each operation.
pub(crate) fn describe_access_rules(document: &mut OpenApi) {
    for (_, _, operation) in iter_operations(document) {
        if let Some(rule) = operation.operation_id.as_deref().and_then(find_access_rule) {
            let extensions = operation.extensions.get_or_insert_default();
            extensions.insert("x-required-role".into(), rule.role.to_string().into());
            extensions.insert("x-scope-rule".into(), rule.scope.to_string().into());
        }
    }
}
