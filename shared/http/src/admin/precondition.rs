//! The headers of conditional requests.

use axum::Json;
use axum::http::HeaderMap;
use axum::http::header::{ETAG, HeaderName, IF_MATCH, IF_NONE_MATCH};
use axum::response::{AppendHeaders, IntoResponse, Response};
use headsync_config_store::{EntityTags, Precondition};
use serde::Serialize;
use utoipa::IntoParams;

use crate::error::HttpError;

#[derive(IntoParams)]
#[into_params(parameter_in = Header)]
#[expect(dead_code, reason = "only its description is used: `parse_precondition` reads the headers")]
pub(super) struct PreconditionHeaders {
    /// Make the change only if the resource has one of these ETags, or with `*` if it exists.
    #[param(rename = "If-Match", nullable = false)]
    if_match: Option<String>,
    /// With `*`, make the change only if the resource does not exist.
    #[param(rename = "If-None-Match", nullable = false)]
    if_none_match: Option<String>,
}

pub(super) fn parse_precondition(headers: &HeaderMap) -> Result<Precondition, HttpError> {
    Ok(Precondition { if_match: parse_tags(headers, &IF_MATCH)?, if_none_match: parse_tags(headers, &IF_NONE_MATCH)? })
}

/// A malformed header is refused, because ignoring it would make the change unconditional.
fn parse_tags(headers: &HeaderMap, name: &HeaderName) -> Result<Option<EntityTags>, HttpError> {
    let values: Vec<_> = headers.get_all(name).iter().map(|value| value.to_str().unwrap_or_default()).collect();
    let tags: Vec<_> = values.iter().flat_map(|value| value.split(',')).map(str::trim).collect();
    let parse_tag = |tag: &&str| {
        let strong_tag = tag.strip_prefix("W/").unwrap_or(tag);
        strong_tag.strip_prefix('"')?.strip_suffix('"')?;
        // `If-Match` compares strongly, so a weak tag never matches.
        Some(if *name == IF_MATCH { *tag } else { strong_tag }.to_owned())
    };
    match tags[..] {
        [] => Ok(None),
        ["*"] => Ok(Some(EntityTags::Any)),
        _ => match tags.iter().map(parse_tag).collect() {
            Some(tags) => Ok(Some(EntityTags::List(tags))),
            None => Err(HttpError::bad_request(format!("the header `{name}` must be `*`, or ETags with their quotes"))),
        },
    }
}

pub(super) fn respond_with_etag(etag: Option<String>, body: impl Serialize) -> Response {
    (AppendHeaders(etag.map(|etag| (ETAG, etag))), Json(body)).into_response()
}
