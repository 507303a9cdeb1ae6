//! `GET` or `POST /call`, compatible with the webhook-debouncer service.

use std::time::Duration;

use axum::Json;
use axum::extract::{Request, State};
use axum::http::Method;
use axum::http::header::{CACHE_CONTROL, CONTENT_TYPE};
use axum::http::request::Parts;
use axum::response::IntoResponse;
use headsync_app::{CallBody, CallRequest, MAX_WAIT};
use serde_json::json;

use super::query::get_query_value;
use super::state::Inbound;
use crate::body::LazyBody;
use crate::error::HttpError;

const MAX_BODY_BYTES: usize = 1 << 20;

pub(super) async fn receive_call(State(inbound): Inbound, request: Request) -> Result<impl IntoResponse, HttpError> {
    let (request, body) = request.into_parts();
    let mut body = LazyBody::new(body);
    let config = inbound.get_config().await?;
    let Some(call_config) = &config.call else {
        return Err(HttpError::not_found("/call is disabled, because there is no [call] table"));
    };
    inbound.verify_token(&request, &call_config.token).await?;

    let mut call = CallRequest {
        destination: get_query_value(&request, "webhook")
            .ok_or_else(|| HttpError::bad_request("`webhook` is missing"))?,
        debounce: parse_seconds(&request, "debounce")?,
        timeout: parse_seconds(&request, "timeout")?,
        is_get: get_query_value(&request, "method").is_some_and(|method| method.eq_ignore_ascii_case("get")),
        ..CallRequest::default()
    };
    if call_config.last_body {
        let content_type = request.headers.get(CONTENT_TYPE).and_then(|value| Some(value.to_str().ok()?.to_owned()));
        call.body = Some(CallBody { content_type, bytes: body.read(MAX_BODY_BYTES).await?.bytes.into() });
    }
    // Link checkers and previews send HEAD, so it only validates the destination.
    let result = match request.method {
        Method::HEAD => call.get_label(&config).map(|_| false),
        _ => inbound.receiver.receive_call(&config, call).await,
    };
    let is_new_window = result.map_err(|error| HttpError::for_public_client("the call was not stored", error))?;
    let response = if is_new_window {
        json!({ "status": 250, "message": "A new window is open." })
    } else {
        json!({ "status": 251, "message": "The open window has been extended." })
    };
    Ok(([(CACHE_CONTROL, "no-store")], Json(response)))
}

fn parse_seconds(request: &Parts, name: &str) -> Result<Option<Duration>, HttpError> {
    let Some(text) = get_query_value(request, name) else { return Ok(None) };
    match text.trim().parse().map(Duration::try_from_secs_f64) {
        Ok(Ok(duration)) if duration <= MAX_WAIT => Ok(Some(duration)),
        _ => Err(HttpError::bad_request(format!("`{name}` is a number of seconds from 0 to {}", MAX_WAIT.as_secs()))),
    }
}
