//! Reads a response's headers and body.

use std::time::Duration;

use headsync_model::{Failure, get_duration_between};
use http_body_util::{BodyExt, Limited};
use jiff::Timestamp;
use reqwest::header::{CONTENT_TYPE, RETRY_AFTER};
use reqwest::{Body, Response};
use serde::de::DeserializeOwned;

use super::connection::classify_transport_error;
use crate::request::OutboundResponse;

const MAX_BODY_BYTES: usize = 4 << 20;

/// Leaves `body` and `reason` empty.
pub(crate) fn parse_response_head(response: &Response) -> OutboundResponse {
    let content_type = response.headers().get(CONTENT_TYPE).and_then(|value| Some(value.to_str().ok()?.to_owned()));
    OutboundResponse {
        status: response.status().as_u16(),
        content_type,
        retry_after: parse_retry_after(response),
        ..OutboundResponse::default()
    }
}

/// The outcome is unknown, but this is no outage: the target was reachable.
pub(super) fn create_malformed_response_failure() -> Failure {
    Failure { is_outage: false, ..Failure::unknown("the target's response does not match its documented API") }
}

pub(crate) async fn read_body(response: Response) -> Result<Vec<u8>, Failure> {
    match Limited::new(Body::from(response), MAX_BODY_BYTES).collect().await {
        Ok(body) => Ok(body.to_bytes().into()),
        Err(error) => Err(match error.downcast() {
            Ok(transport_error) => classify_transport_error(*transport_error),
            Err(_) => Failure {
                error: format!("the response body is over {} MiB", MAX_BODY_BYTES >> 20),
                ..create_malformed_response_failure()
            },
        }),
    }
}

pub(super) async fn read_json<T: DeserializeOwned>(response: Response) -> Result<T, Failure> {
    serde_json::from_slice(&read_body(response).await?).map_err(|_| create_malformed_response_failure())
}

/// `Retry-After` is a number of seconds, or a date.
fn parse_retry_after(response: &Response) -> Option<Duration> {
    let value = response.headers().get(RETRY_AFTER)?.to_str().ok()?.trim();
    match value.parse() {
        Ok(seconds) => Some(Duration::from_secs(seconds)),
        Err(_) => Some(get_duration_between(Timestamp::now(), parse_http_date(value)?)),
    }
}

pub(crate) fn parse_http_date(text: &str) -> Option<Timestamp> {
    jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(text).ok()
}
