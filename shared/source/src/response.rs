//! The envelope of every response from a source: its result, its quota and its pagination.

use headsync_model::{QuotaSample, SourceErrorKind, SourceSample, get_duration_between};
use headsync_secrets::SecretError;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// Each has its own quota. Only a batch read counts as `Graphql`, whichever protocol the host uses for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Api {
    Rest,
    Graphql,
}

/// The primary rate limit of one API.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Quota {
    pub limit: u32,
    pub remaining: u32,
    pub resets_at: Timestamp,
}

/// A cause does not name the source: [`Self::describe`] adds that.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{}", self.describe("the source"))]
pub enum SourceError {
    /// The primary rate limit of the API that was called.
    QuotaExhausted {
        until: Timestamp,
    },
    /// A secondary rate limit, which covers both APIs.
    Throttled {
        until: Option<Timestamp>,
    },
    Unauthorized(String),
    /// The store of the credential is throttling requests or is down, so no request was sent.
    CredentialUnavailable(String),
    /// A policy of the account denies the request, such as an IP allow list or SAML enforcement.
    Forbidden(String),
    Suspended,
    Uninstalled,
    /// The source understood the request and did not carry it out.
    Rejected(String),
    Unavailable(String),
    /// The kind of source lacks this feature.
    Unsupported(&'static str),
}

impl SourceError {
    /// `None` for `Unsupported`, for which no request is sent.
    fn get_kind(&self) -> Option<SourceErrorKind> {
        match self {
            Self::QuotaExhausted { .. } | Self::Throttled { .. } => Some(SourceErrorKind::RateLimited),
            Self::Unauthorized(_) => Some(SourceErrorKind::Unauthorized),
            Self::Forbidden(_) | Self::Suspended | Self::Uninstalled => Some(SourceErrorKind::Forbidden),
            Self::Rejected(_) => Some(SourceErrorKind::Rejected),
            Self::Unavailable(_) | Self::CredentialUnavailable(_) => Some(SourceErrorKind::Unavailable),
            Self::Unsupported(_) => None,
        }
    }

    /// `label` is from [`SourceConfig::get_label`](headsync_config::SourceConfig::get_label).
    pub fn describe(&self, label: &str) -> String {
        match self {
            Self::QuotaExhausted { until } => format!("{label}'s rate limit is reached until {until}"),
            Self::Throttled { .. } => format!("{label}'s secondary rate limit is reached"),
            Self::Unauthorized(cause) => format!("{label} refused the credentials: {cause}"),
            Self::CredentialUnavailable(cause) => format!("no request was sent to {label}: {cause}"),
            Self::Forbidden(cause) => format!("{label} denies access: {cause}"),
            Self::Suspended => "the App's installation is suspended".into(),
            Self::Uninstalled => "the App's installation was removed".into(),
            Self::Rejected(cause) => format!("{label} refused: {cause}"),
            Self::Unavailable(cause) => format!("{label} is unavailable: {cause}"),
            Self::Unsupported(feature) => format!("{label} does not support {feature}"),
        }
    }
}

impl From<SecretError> for SourceError {
    fn from(error: SecretError) -> Self {
        let cause = error.to_string();
        if error.is_transient() { Self::CredentialUnavailable(cause) } else { Self::Unauthorized(cause) }
    }
}

#[derive(Debug)]
pub struct ApiResponse<T> {
    pub result: Result<T, SourceError>,
    /// `None` where rate limits are disabled, as they are by default on Enterprise Server.
    pub quota: Option<Quota>,
}

impl<T> ApiResponse<T> {
    pub(crate) fn to_sample<'a>(&self, source_name: &'a str, api: Api, now: Timestamp) -> SourceSample<'a> {
        let quota = self.quota.filter(|quota| quota.limit > 0).map(|quota| QuotaSample {
            api: match api {
                Api::Rest => "rest",
                Api::Graphql => "graphql",
            },
            remaining_ratio: (f64::from(quota.remaining) / f64::from(quota.limit)).min(1.0),
            resets_in: get_duration_between(now, quota.resets_at),
        });
        SourceSample { source_name, error: self.result.as_ref().err().and_then(SourceError::get_kind), quota }
    }
}

impl<T> From<Result<T, SourceError>> for ApiResponse<T> {
    fn from(result: Result<T, SourceError>) -> Self {
        Self { result, quota: None }
    }
}

#[derive(Clone, Debug)]
pub struct Page<T> {
    pub items: Vec<T>,
    /// The number of pages in the whole list.
    pub page_count: u32,
    /// The number of items in the whole list, if the source reports it.
    pub total_count: Option<u64>,
}
