//! The port for an HTTP request that is not a deploy: a debounced call, or a rule's request.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use headsync_config::{Config, Outbound, Secret, TemplateOrSecret};
use headsync_model::{Failure, FailureKind};
use reqwest::{Method, StatusCode};
use serde::{Deserialize, Serialize};
use url::Url;

#[async_trait]
pub trait RequestSender: Send + Sync {
    /// Returns within `request.timeout`. A response of any status is `Ok`.
    async fn send_request(&self, request: OutboundRequest) -> Result<OutboundResponse, Failure>;
}

#[derive(Clone, Debug)]
pub struct OutboundRequest {
    pub idempotency_key: String,
    pub method: Method,
    pub destination: Destination,
    pub headers: Vec<(String, String)>,
    pub body: Vec<u8>,
    /// Adds the same signature headers as a deploy has.
    pub signing_secret: Option<Secret>,
    pub timeout: Duration,
    /// If false, [`OutboundResponse::body`] is empty.
    pub reads_response_body: bool,
}

#[derive(Clone, Debug)]
pub enum Destination {
    /// Written in the configuration, and so trusted.
    Configured(TemplateOrSecret),
    /// Written in the rules.
    Trusted(Url),
    /// Supplied by a caller or a payload, and so connected to only if `[outbound]` allows its address.
    Untrusted(Url, Arc<Outbound>),
}

impl Destination {
    pub fn from_url(url: Url, is_untrusted: bool, config: &Config) -> Self {
        if is_untrusted { Self::Untrusted(url, Arc::clone(&config.outbound)) } else { Self::Trusted(url) }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct OutboundResponse {
    pub status: u16,
    pub content_type: Option<String>,
    pub retry_after: Option<Duration>,
    pub body: String,
    /// The start of an error response's body, on one line and with secrets masked.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
}

impl OutboundResponse {
    /// Returns `None` for a 2xx. The failure quotes `reason` and never `body`, because an error
    /// page may echo the secret URL of the request.
    pub fn to_failure(&self) -> Option<Failure> {
        let status = StatusCode::from_u16(self.status).unwrap_or(StatusCode::BAD_GATEWAY);
        if status.is_success() {
            return None;
        }
        let kind = match status {
            StatusCode::GONE => FailureKind::Permanent,
            // A proxy timed out, but its upstream server may still be handling the request.
            StatusCode::GATEWAY_TIMEOUT => FailureKind::Unknown,
            _ => FailureKind::Refused { retry_after: self.retry_after },
        };
        let hint = if status.is_redirection() { "; redirects are not followed" } else { "" };
        let reason = self.reason.as_ref().map(|reason| format!(": {reason}")).unwrap_or_default();
        let is_outage = matches!(status.as_u16(), 429 | 502..=504);
        Some(Failure { error: format!("the target answered {status}{hint}{reason}"), kind, is_outage })
    }
}
