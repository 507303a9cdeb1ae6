//! A response from GitHub: its body, quota and pagination, and the errors that any request can return.

use std::time::Duration;

use headsync_model::Sha;
use headsync_source::{Page, Quota, SourceError};
use jiff::Timestamp;
use reqwest::StatusCode;
use reqwest::header::{HeaderMap, LINK, RETRY_AFTER};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use url::Url;

const MAX_MESSAGE_CHARS: usize = 300;

/// The 403s that concern one resource. The others come from a policy: an IP allow list, SAML, a token's lifetime.
const INACCESSIBLE_RESOURCE_MESSAGES: [&str; 2] = ["resource not accessible", "repository access blocked"];

pub(crate) struct HttpResponse {
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
}

/// What a response's status or body says about the rate limit that was exceeded.
#[derive(PartialEq)]
pub(crate) enum RateLimitKind {
    Primary,
    /// The headers decide.
    Unspecified,
}

impl HttpResponse {
    pub fn parse_json<T: DeserializeOwned>(&self) -> Result<T, SourceError> {
        if !self.status.is_success() {
            return Err(self.to_unavailable_error());
        }
        serde_json::from_slice(&self.body).map_err(|error| {
            // Only the position is reported: the text around it may hold a token.
            let position = format!("line {} column {}", error.line(), error.column());
            SourceError::Unavailable(format!("the response body does not match the documented schema, at {position}"))
        })
    }

    /// `None` if the resource is inaccessible. GitHub may report an unknown commit id with a 422.
    pub fn parse_json_if_found<T: DeserializeOwned>(&self) -> Result<Option<T>, SourceError> {
        if self.is_inaccessible() || self.status == StatusCode::UNPROCESSABLE_ENTITY {
            Ok(None)
        } else {
            self.parse_json().map(Some)
        }
    }

    /// Like [`Self::parse_json_if_found`], but a 403 is an error that names `permission`.
    pub fn parse_json_if_permitted<T: DeserializeOwned>(&self, permission: &str) -> Result<Option<T>, SourceError> {
        self.check_permission(permission)?;
        self.parse_json_if_found()
    }

    /// Fails for a 403. `permission` is the one that the request needs, as GitHub's settings name it.
    pub fn check_permission(&self, permission: &str) -> Result<(), SourceError> {
        if self.status == StatusCode::FORBIDDEN {
            return Err(SourceError::Rejected(format!(
                "{}; it needs the permission {permission}",
                self.describe_error()
            )));
        }
        Ok(())
    }

    pub fn parse_sha(&self) -> Result<Sha, SourceError> {
        let sha = Sha::try_from(String::from_utf8_lossy(&self.body).trim().to_owned());
        sha.map_err(|_| SourceError::Unavailable("the response body is not a commit id".into()))
    }

    /// Parses a body that is a JSON array, as page `page_number` of a list.
    pub fn parse_page<Entry: DeserializeOwned + Into<T>, T>(&self, page_number: u32) -> Result<Page<T>, SourceError> {
        Ok(self.create_page(page_number, self.parse_json::<Vec<Entry>>()?))
    }

    pub fn create_page<T>(&self, page_number: u32, entries: Vec<impl Into<T>>) -> Page<T> {
        let get_linked_page = |relation| self.get_link_parameter(relation, "page")?.parse().ok();
        // The last page has no link to itself.
        let page_count = get_linked_page("last").or_else(|| get_linked_page("next")).unwrap_or(page_number);
        Page { items: entries.into_iter().map(Into::into).collect(), page_count, total_count: None }
    }

    pub fn parse_quota(&self) -> Option<Quota> {
        let parse_header = |name| self.get_header(name)?.parse::<u32>().ok();
        let remaining = parse_header("x-ratelimit-remaining")?;
        let resets_at = Timestamp::from_second(parse_header("x-ratelimit-reset")?.into()).ok()?;
        Some(Quota { limit: parse_header("x-ratelimit-limit").unwrap_or(remaining), remaining, resets_at })
    }

    /// A query parameter of the `Link` header's URL with this `relation`.
    pub fn get_link_parameter(&self, relation: &str, parameter: &str) -> Option<String> {
        let relation = format!("rel=\"{relation}\"");
        let link = self.get_header(LINK.as_str())?.split('<').find(|link| link.contains(&relation))?;
        let url = Url::parse(link.split_once('>')?.0).ok()?;
        url.query_pairs().find(|(name, _)| name == parameter).map(|(_, value)| value.into_owned())
    }

    pub fn get_header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    /// Deleted, blocked, or outside the credential's permissions. [`Self::check_access`] has rejected any other 403.
    pub fn is_inaccessible(&self) -> bool {
        matches!(self.status.as_u16(), 403 | 404 | 410 | 451)
    }

    /// Fails for a rate limit, or for a denial that concerns the credential and not one resource.
    pub fn check_access(&self) -> Result<(), SourceError> {
        let message_contains = |phrase| self.get_message().to_lowercase().contains(phrase);
        let has_limit_header =
            || self.headers.contains_key(RETRY_AFTER) || self.get_header("x-ratelimit-remaining") == Some("0");
        match self.status {
            StatusCode::UNAUTHORIZED => Err(SourceError::Unauthorized(self.describe_error())),
            StatusCode::TOO_MANY_REQUESTS => Err(self.to_rate_limit_error(RateLimitKind::Unspecified)),
            StatusCode::FORBIDDEN if has_limit_header() || message_contains("rate limit") => {
                Err(self.to_rate_limit_error(RateLimitKind::Unspecified))
            }
            StatusCode::FORBIDDEN if message_contains("installation has been suspended") => Err(SourceError::Suspended),
            // GitHub's errors are JSON, so this is a proxy's page and says nothing about the resource.
            StatusCode::NOT_FOUND | StatusCode::GONE if self.body.trim_ascii_start().starts_with(b"<") => {
                Err(self.to_unavailable_error())
            }
            StatusCode::FORBIDDEN if !INACCESSIBLE_RESOURCE_MESSAGES.into_iter().any(message_contains) => {
                Err(SourceError::Forbidden(self.describe_error()))
            }
            _ => Ok(()),
        }
    }

    pub fn to_unavailable_error(&self) -> SourceError {
        SourceError::Unavailable(self.describe_error())
    }

    /// A 4xx is [`SourceError::Rejected`], and any other status is [`SourceError::Unavailable`].
    pub fn to_rejection_error(&self) -> SourceError {
        if self.status == StatusCode::FORBIDDEN
            && let Some(permissions) = self.get_header("x-accepted-github-permissions")
        {
            SourceError::Rejected(format!("{}; it needs {permissions}", self.describe_error()))
        } else if self.status.is_client_error() {
            SourceError::Rejected(self.describe_error())
        } else {
            self.to_unavailable_error()
        }
    }

    pub fn to_rate_limit_error(&self, kind: RateLimitKind) -> SourceError {
        if let Some(seconds) = self.get_header(RETRY_AFTER.as_str()).and_then(|seconds| seconds.parse::<u32>().ok()) {
            return SourceError::Throttled { until: Some(Timestamp::now() + Duration::from_secs(seconds.into())) };
        }
        match self.parse_quota() {
            Some(quota) if kind == RateLimitKind::Primary || quota.remaining == 0 => {
                SourceError::QuotaExhausted { until: quota.resets_at }
            }
            _ => SourceError::Throttled { until: None },
        }
    }

    fn describe_error(&self) -> String {
        format!("{} {}", self.status.as_u16(), self.get_message())
    }

    /// The body's `message` on one line, or else the status's reason phrase.
    fn get_message(&self) -> String {
        #[derive(Deserialize)]
        struct ErrorBody {
            message: String,
        }
        let message = match serde_json::from_slice::<ErrorBody>(&self.body) {
            Ok(body) => body.message.replace(char::is_control, " "),
            Err(_) => self.status.canonical_reason().unwrap_or_default().to_owned(),
        };
        message.chars().take(MAX_MESSAGE_CHARS).collect()
    }
}
