//! A request and its response. If the target refuses, the start of the body goes into the error, masked.

use std::time::Duration;

use headsync_model::{Failure, Payload};
use headsync_secrets::Secrets;
use reqwest::header::AUTHORIZATION;
use reqwest::{RequestBuilder, Response, StatusCode};
use serde::de::DeserializeOwned;

use super::connection::send_request;
use super::response::{create_malformed_response_failure, parse_response_head, read_body, read_json};
use crate::request::OutboundResponse;

/// How much of an error response's body is read, and for how long. The status alone decides the outcome.
const MAX_READ_BYTES: usize = 16 << 10;
const READ_TIMEOUT: Duration = Duration::from_millis(500);

const MAX_REASON_CHARS: usize = 300;

#[derive(PartialEq)]
enum BodyExtent {
    Complete,
    Truncated,
}

pub(crate) struct Exchange<'a> {
    pub response: Response,
    secrets: &'a Secrets,
    /// Parts of the request that an error page may echo, and that `secrets` may not know.
    private_values: Vec<String>,
}

impl<'a> Exchange<'a> {
    /// Sends `request`, and returns once the response's headers have arrived.
    pub(super) async fn start(
        secrets: &'a Secrets,
        request: RequestBuilder,
        payload: Option<&Payload>,
    ) -> Result<Self, Failure> {
        let (client, request) = request.build_split();
        let request = request.map_err(|error| Failure::refused(error.without_url()))?;
        let url = request.url();
        let private_values = [
            url.query(),
            Some(url.path()).filter(|path| *path != "/"),
            request.headers().get(AUTHORIZATION).and_then(|value| value.to_str().ok()),
            // AWS quotes the signed headers when it rejects a signature.
            request.headers().get("x-amz-security-token").and_then(|value| value.to_str().ok()),
            payload.and_then(|payload| payload.callback_url.as_deref()),
            payload.and_then(|payload| payload.archive_url.as_deref()),
        ];
        let private_values = private_values.into_iter().flatten().map(String::from).collect();
        let response = send_request(RequestBuilder::from_parts(client, request)).await?;
        Ok(Self { response, secrets, private_values })
    }

    pub fn get_status(&self) -> StatusCode {
        self.response.status()
    }

    pub async fn require_success(self) -> Result<Response, Failure> {
        if self.get_status().is_success() { Ok(self.response) } else { Err(self.into_failure().await) }
    }

    pub async fn parse_json<T: DeserializeOwned>(self) -> Result<T, Failure> {
        read_json(self.require_success().await?).await
    }

    /// `None` for a 404.
    pub async fn parse_json_if_found<T: DeserializeOwned>(self) -> Result<Option<T>, Failure> {
        if self.get_status() == StatusCode::NOT_FOUND { Ok(None) } else { self.parse_json().await.map(Some) }
    }

    pub async fn into_failure(mut self) -> Failure {
        let reason = self.read_reason().await;
        OutboundResponse { reason, ..parse_response_head(&self.response) }
            .to_failure()
            .unwrap_or_else(create_malformed_response_failure)
    }

    /// For the requests of the debouncer and the rules.
    pub(super) async fn into_outbound_response(mut self, reads_body: bool) -> Result<OutboundResponse, Failure> {
        // A caller or a rule supplied the URL, so any of its parts may be a secret.
        self.private_values.push(self.response.url().to_string());
        let mut result = parse_response_head(&self.response);
        let is_success = self.get_status().is_success();
        if reads_body {
            let body = read_body(self.response).await?;
            if !is_success {
                result.reason = format_reason(self.secrets, &self.private_values, &body, BodyExtent::Complete);
            }
            result.body = String::from_utf8_lossy(&body).into_owned();
        } else if !is_success {
            result.reason = self.read_reason().await;
        }
        Ok(result)
    }

    async fn read_reason(&mut self) -> Option<String> {
        let mut body = Vec::new();
        let read_to_end = async {
            while body.len() <= MAX_READ_BYTES {
                match self.response.chunk().await {
                    Ok(Some(chunk)) => body.extend_from_slice(&chunk),
                    Ok(None) => return BodyExtent::Complete,
                    Err(_) => break,
                }
            }
            BodyExtent::Truncated
        };
        let extent = tokio::time::timeout(READ_TIMEOUT, read_to_end).await.unwrap_or(BodyExtent::Truncated);
        format_reason(self.secrets, &self.private_values, &body, extent)
    }
}

/// The start of a builder's `text` on one line, without secrets or the callback URL of `payload`.
pub fn format_error_text(secrets: &Secrets, payload: Option<&Payload>, text: &str) -> String {
    let private_values = Vec::from_iter(payload.and_then(|payload| payload.callback_url.clone()));
    format_reason(secrets, &private_values, text.as_bytes(), BodyExtent::Complete).unwrap_or_default()
}

/// The start of `body` on one line. It is masked before it is truncated, so that no part of a secret is left.
fn format_reason(secrets: &Secrets, private_values: &[String], body: &[u8], extent: BodyExtent) -> Option<String> {
    let text = String::from_utf8_lossy(&body[..body.len().min(MAX_READ_BYTES)]);
    let mut text = &*text;
    if extent == BodyExtent::Truncated || body.len() > MAX_READ_BYTES {
        // The last word may be the start of a secret, which masking would not recognise.
        text = text.trim_end_matches(|character: char| !character.is_whitespace() && !"\"<>".contains(character));
    }
    let masked = secrets.mask_with_values(text, &Vec::from_iter(private_values.iter().map(String::as_str)));
    let words = masked.split(is_separator).filter(|word| !word.is_empty());
    let line = Vec::from_iter(words).join(" ");
    let mut reason: String = line.chars().take(MAX_REASON_CHARS).collect();
    if reason.len() < line.len() {
        reason.push('…');
    }
    (!reason.is_empty()).then_some(reason)
}

/// White space, control characters, bidirectional overrides, and the replacement for invalid UTF-8.
fn is_separator(character: char) -> bool {
    character.is_whitespace()
        || character.is_control()
        || matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{feff}' | '\u{fffd}')
}
