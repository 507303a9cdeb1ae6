//! Builds the request of a `POST`, `GET` or `DELETE`, and handles its response.

use std::sync::Arc;

use percent_encoding::{AsciiSet, utf8_percent_encode};
use url::Url;

use crate::ast::{HttpAction, Path};
use crate::effect::{DestinationUrl, Effect, EffectResult, HttpEffect, Method};
use crate::eval::context::{BUILT_BYTES_PER_STEP, Context, EvalResult, TruthValue};
use crate::eval::destination::QUERY_ENCODE_SET;
use crate::eval::outcome::OutputLine;
use crate::eval::state::Message;
use crate::headers::{find_header, is_json_content_type};
use crate::json::{Json, JsonError};
use crate::text::{TrackedText, Trust};

const FORM_ENCODE_SET: &AsciiSet = &QUERY_ENCODE_SET.remove(b'/').remove(b'?');

/// The HTTP client rejects a longer URL.
const MAX_QUERY_BYTES: usize = 64 << 10;

/// Hop-by-hop headers, and those that negotiate the response to the webhook's sender.
const EXCLUDED_HEADERS: [&str; 13] = [
    "host",
    "content-length",
    "connection",
    "keep-alive",
    "proxy-authenticate",
    "proxy-authorization",
    "proxy-connection",
    "te",
    "trailer",
    "transfer-encoding",
    "upgrade",
    "expect",
    "accept-encoding",
];

pub(super) fn send_request(
    context: &mut Context,
    action: &HttpAction,
    mut destination: DestinationUrl,
    message: &Message,
) -> EvalResult {
    let method = action.method;
    if method == Method::Get {
        let Some(query) = build_query(&destination.url, &message.payload) else {
            return context.abort(&format!("the query of the GET is longer than {} KiB", MAX_QUERY_BYTES >> 10));
        };
        if !query.is_empty() {
            destination.url.set_query(Some(&query));
        }
    }
    let body = match (method, &message.original_body) {
        (Method::Post, Some(original_body)) => Arc::clone(original_body),
        (Method::Post, None) => message.payload.render().text.into(),
        _ => Arc::default(),
    };
    let built_body_length = if message.original_body.is_some() { 0 } else { body.len() };
    context.charge_steps((built_body_length + destination.url.as_str().len()) / BUILT_BYTES_PER_STEP)?;

    let label = format!("{} {}", method.as_str(), destination.url.host_str().unwrap_or_default());
    let headers = build_headers(message);
    let request =
        HttpEffect { method, destination, headers, body, is_response_captured: action.response_path.is_some() };
    let result = context.resolve_effect(Effect::Http(request))?;
    if let (Some(response_body), Some(path)) = (&result.body, &action.response_path) {
        context.charge_steps(response_body.len() / BUILT_BYTES_PER_STEP)?;
        return Ok(capture_response(context, &label, path, result));
    }
    if let Some(error) = result.error {
        return Ok(context.record_failure(&label, &error));
    }
    context.print_line(OutputLine::Response, format!("[{}] {}", method.as_str(), result.body.unwrap_or_default()))?;
    context.record_delivery();
    Ok(Some(true))
}

/// Stores the response at `path`. A JSON response is a success whatever its status, since the rules can test it.
fn capture_response(context: &mut Context, label: &str, path: &Path, result: EffectResult) -> TruthValue {
    let body = result.body.unwrap_or_default();
    let is_json = result.content_type.as_deref().is_some_and(is_json_content_type);
    let value = if is_json {
        match Json::parse(body, Trust::Untrusted) {
            Ok(value) => value,
            Err(JsonError::Syntax(_)) => {
                return context
                    .record_failure(label, "the response's Content-Type is JSON, but its body is not valid JSON");
            }
            Err(error) => return context.record_failure(label, &format!("the response {error}")),
        }
    } else {
        Json::from_text(TrackedText::new(&*body, Trust::Untrusted))
    };
    let is_stored = context.state.store_response(path, value).is_some();
    match result.error {
        Some(error) if !is_json => context.record_failure(label, &error),
        _ => Some(is_stored),
    }
}

fn build_headers(message: &Message) -> Vec<(String, String)> {
    let connection_options = find_header(&message.headers, "connection").map_or("", |value| &value.text);
    let is_excluded = |name: &str| {
        let mut excluded_names = EXCLUDED_HEADERS.into_iter().chain(connection_options.split(',').map(str::trim));
        excluded_names.any(|excluded_name| excluded_name.eq_ignore_ascii_case(name))
    };
    let forwarded_headers =
        message.headers.iter().filter(|(name, _)| !is_excluded(name) && !name.eq_ignore_ascii_case("content-type"));
    // A modified form payload is sent as JSON, so then only a Content-Type that a rule set is kept.
    let content_type = find_header(&message.headers, "content-type")
        .filter(|value| message.original_body.is_some() || value.get_trust() == Trust::Trusted);
    let content_type = ("Content-Type".into(), content_type.map_or("application/json", |value| &value.text).into());
    forwarded_headers.map(|(name, value)| (name.clone(), value.text.to_string())).chain([content_type]).collect()
}

/// Returns the query of `url` followed by the members of `payload`, or `None` if that exceeds [`MAX_QUERY_BYTES`].
fn build_query(url: &Url, payload: &Json) -> Option<String> {
    let encode = |text: &str| utf8_percent_encode(text, FORM_ENCODE_SET).to_string().replace("%20", "+");
    let mut query = url.query().unwrap_or_default().to_owned();
    for (key, member) in payload.get_members().into_iter().flatten() {
        let elements = member.iter_elements();
        let scalar = if elements.is_none() { Some(member.clone()) } else { None };
        for value in elements.into_iter().flatten().chain(scalar) {
            let separator = if query.is_empty() { "" } else { "&" };
            query.extend([separator, &encode(key), "=", &encode(&value.render().text)]);
            if query.len() > MAX_QUERY_BYTES {
                return None;
            }
        }
    }
    Some(query)
}
