//! Replacements for axum's extractors, whose rejections are plain text.

use axum::extract::FromRequestParts;
use axum::extract::path::ErrorKind;
use axum::extract::rejection::PathRejection;
use axum::http::request::Parts;
use serde::de::DeserializeOwned;

use crate::decode_error::describe_decode_error;
use crate::error::HttpError;

pub(crate) struct Query<T>(pub T);

pub(crate) struct Path<T>(pub T);

/// Parses a query string or the body of a form.
pub(crate) fn parse_query<T: DeserializeOwned>(query: &str) -> Result<T, HttpError> {
    let deserializer = serde_urlencoded::Deserializer::new(form_urlencoded::parse(query.as_bytes()));
    serde_path_to_error::deserialize(deserializer)
        .map_err(|error| HttpError::bad_request(describe_decode_error("parameter", &error)))
}

impl<T: DeserializeOwned, S: Sync> FromRequestParts<S> for Query<T> {
    type Rejection = HttpError;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, HttpError> {
        parse_query(parts.uri.query().unwrap_or_default()).map(Self)
    }
}

impl<T: DeserializeOwned + Send, S: Send + Sync> FromRequestParts<S> for Path<T> {
    type Rejection = HttpError;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, HttpError> {
        match axum::extract::Path::from_request_parts(parts, state).await {
            Ok(axum::extract::Path(value)) => Ok(Self(value)),
            Err(rejection) => Err(HttpError::bad_request(describe_path_rejection(&rejection))),
        }
    }
}

fn describe_path_rejection(rejection: &PathRejection) -> String {
    if let PathRejection::FailedToDeserializePathParams(error) = rejection {
        match error.kind() {
            ErrorKind::InvalidUtf8InPathParam { key } => return format!("the path parameter `{key}` is not UTF-8"),
            ErrorKind::ParseErrorAtKey { key, .. } | ErrorKind::DeserializeError { key, .. } => {
                return format!("the path parameter `{key}` is invalid");
            }
            _ => {}
        }
    }
    "the path has an invalid parameter".into()
}
