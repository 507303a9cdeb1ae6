//! The errors of a request, and what they mean for a retry.

use std::ops::Range;
use std::time::Duration;

use bytes::Bytes;
use headsync_model::Failure;
use headsync_secrets::ReadError;
use http::StatusCode;
use jiff::Timestamp;

/// Most services report throttling with status 400.
const THROTTLING_CODES: [&str; 8] = [
    "ProvisionedThroughputExceededException",
    "RequestLimitExceeded",
    "RequestThrottled",
    "RequestThrottledException",
    "ThrottledException",
    "Throttling",
    "ThrottlingException",
    "TooManyRequestsException",
];

/// The delay is random, so that workers that were throttled together do not retry together.
const THROTTLING_DELAY_MILLISECONDS: Range<u64> = 2_000..20_000;

#[derive(Clone, Debug, thiserror::Error)]
pub enum AwsError {
    #[error("no AWS credentials: {0}")]
    Credentials(String),
    #[error("no AWS region: set AWS_REGION, or `region` in the AWS profile")]
    Region,
    #[error("the request to AWS is invalid: {0}")]
    InvalidRequest(String),
    /// The request was not sent.
    #[error("cannot connect to AWS: {0}")]
    Connection(String),
    /// The service may have performed the request.
    #[error("no response from AWS: {0}")]
    NoResponse(String),
    #[error("{code}{}{message}", if message.is_empty() { "" } else { ": " })]
    Service { status: StatusCode, code: String, message: String, body: Bytes },
    #[error("the response from AWS is invalid: {0}")]
    InvalidResponse(String),
}

impl AwsError {
    pub fn get_code(&self) -> Option<&str> {
        if let Self::Service { code, .. } = self { Some(code) } else { None }
    }

    pub fn is_throttling(&self) -> bool {
        matches!(self, Self::Service { status, code, .. }
            if *status == StatusCode::TOO_MANY_REQUESTS || THROTTLING_CODES.contains(&code.as_str()))
    }

    /// Whether the same request may succeed later.
    pub fn is_transient(&self) -> bool {
        match self {
            Self::Connection(_) | Self::NoResponse(_) => true,
            Self::Service { status, .. } => status.is_server_error() || self.is_throttling(),
            _ => false,
        }
    }

    /// Whether the service may have performed the request.
    pub(crate) fn is_outcome_unknown(&self) -> bool {
        match self {
            Self::NoResponse(_) | Self::InvalidResponse(_) => true,
            Self::Service { status, .. } => status.is_server_error() && !self.is_throttling(),
            _ => false,
        }
    }

    /// Throttling is a deferral, which uses no attempt.
    pub fn into_failure(self, now: Timestamp) -> Failure {
        if self.is_throttling() {
            let delay = Duration::from_millis(fastrand::u64(THROTTLING_DELAY_MILLISECONDS));
            Failure::deferred(format!("waiting for AWS's rate limit: {self}"), now + delay)
        } else if self.is_outcome_unknown() {
            Failure::unknown(self)
        } else {
            Failure { is_outage: self.is_transient(), ..Failure::refused(self) }
        }
    }
}

impl From<AwsError> for ReadError {
    fn from(error: AwsError) -> Self {
        if error.is_transient() { Self::Unavailable(error.to_string()) } else { Self::Unreadable(error.to_string()) }
    }
}
