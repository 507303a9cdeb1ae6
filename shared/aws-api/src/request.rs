//! The requests of the `awsJson` and `restJson` protocols.

use std::time::Duration;

use bytes::Bytes;
use http::Method;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;

use crate::config::ATTEMPT_TIMEOUT;

const DEFAULT_MAX_ATTEMPTS: u32 = 3;

/// SigV4 requires every character to be encoded except the unreserved ones of RFC 3986.
const RESERVED_CHARACTERS: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// The values are those of `metadata` in the service's API model.
#[derive(Debug)]
pub struct Service {
    pub id: &'static str,
    pub endpoint_prefix: &'static str,
    pub signing_name: &'static str,
    pub protocol: Protocol,
}

/// Both the stack's store and `headsync deploy` call it.
pub const DYNAMODB: Service = Service {
    id: "DynamoDB",
    endpoint_prefix: "dynamodb",
    signing_name: "dynamodb",
    protocol: Protocol::Json { version: "1.0", target_prefix: "DynamoDB_20120810" },
};

pub const SQS: Service = Service {
    id: "SQS",
    endpoint_prefix: "sqs",
    signing_name: "sqs",
    protocol: Protocol::Json { version: "1.0", target_prefix: "AmazonSQS" },
};

#[derive(Debug)]
pub enum Protocol {
    Json { version: &'static str, target_prefix: &'static str },
    Rest,
}

#[must_use]
pub struct AwsRequest {
    pub(crate) service: &'static Service,
    pub(crate) method: Method,
    /// Percent-encoded.
    pub(crate) path_and_query: String,
    pub(crate) headers: Vec<(&'static str, String)>,
    pub(crate) body: Bytes,
    pub(crate) region: Option<String>,
    /// For each attempt.
    pub(crate) timeout: Duration,
    pub(crate) max_attempts: u32,
    pub(crate) is_idempotent: bool,
}

impl AwsRequest {
    /// For a service with [`Protocol::Json`].
    pub fn operation(service: &'static Service, operation: &str, input: &Value) -> Self {
        let request = Self::rest(service, Method::POST, &[""]).with_body(input.to_string());
        match service.protocol {
            Protocol::Json { version, target_prefix } => request
                .with_header("content-type", format!("application/x-amz-json-{version}"))
                .with_header("x-amz-target", format!("{target_prefix}.{operation}")),
            Protocol::Rest => request,
        }
    }

    /// For a service with [`Protocol::Rest`]. Each segment is percent-encoded.
    pub fn rest(service: &'static Service, method: Method, path_segments: &[&str]) -> Self {
        Self {
            service,
            method,
            path_and_query: path_segments.iter().map(|segment| format!("/{}", encode_component(segment))).collect(),
            headers: Vec::new(),
            body: Bytes::new(),
            region: None,
            timeout: ATTEMPT_TIMEOUT,
            max_attempts: DEFAULT_MAX_ATTEMPTS,
            is_idempotent: false,
        }
    }

    pub fn with_query(mut self, name: &str, value: &str) -> Self {
        let separator = if self.path_and_query.contains('?') { '&' } else { '?' };
        self.path_and_query += &format!("{separator}{name}={}", encode_component(value));
        self
    }

    /// `name` must be in lower case.
    pub fn with_header(mut self, name: &'static str, value: impl Into<String>) -> Self {
        self.headers.push((name, value.into()));
        self
    }

    pub fn with_json(self, input: &Value) -> Self {
        self.with_header("content-type", "application/json").with_body(input.to_string())
    }

    pub fn with_body(self, body: impl Into<Bytes>) -> Self {
        Self { body: body.into(), ..self }
    }

    /// Replaces the client's region.
    pub fn with_region(self, region: impl Into<String>) -> Self {
        Self { region: Some(region.into()), ..self }
    }

    pub fn with_timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    pub fn with_max_attempts(self, max_attempts: u32) -> Self {
        Self { max_attempts, ..self }
    }

    /// Allows a retry after an attempt that the service may have performed.
    pub fn idempotent(self) -> Self {
        Self { is_idempotent: true, ..self }
    }
}

fn encode_component(text: &str) -> String {
    utf8_percent_encode(text, RESERVED_CHARACTERS).to_string()
}
