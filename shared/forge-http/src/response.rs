//! A response: its body, quota and pagination, and the errors that any request can return.

use std::time::Duration;

use headsync_source::{Page, Quota, SourceError};
use jiff::Timestamp;
use reqwest::StatusCode;
use reqwest::header::{CONTENT_TYPE, HeaderMap, LINK, RETRY_AFTER};
use serde::de::DeserializeOwned;
use serde_json::Value;
use url::Url;

const MAX_MESSAGE_CHARS: usize = 300;

/// Limits how long one response can pause a source.
const MAX_RETRY_DELAY: Duration = Duration::from_hours(1);

pub struct HttpResponse {
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
    /// The URL after any redirects.
    pub url: Url,
}

impl HttpResponse {
    /// Fails for a rate limit, for a refused credential, and for a page of a proxy or a login form.
    pub fn check_access(&self) -> Result<(), SourceError> {
        match self.status {
            StatusCode::TOO_MANY_REQUESTS => Err(SourceError::Throttled { until: self.get_retry_time() }),
            StatusCode::UNAUTHORIZED => Err(SourceError::Unauthorized(self.describe_error())),
            status if self.is_html() => Err(SourceError::Unavailable(format!("{status}, with an HTML page"))),
            _ => Ok(()),
        }
    }

    pub fn is_html(&self) -> bool {
        self.get_header(CONTENT_TYPE.as_str()).is_some_and(|content_type| content_type.starts_with("text/html"))
            || self.body.trim_ascii_start().starts_with(b"<")
    }

    pub fn get_header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    /// Fails unless the status is a success.
    pub fn parse_json<T: DeserializeOwned>(&self) -> Result<T, SourceError> {
        if self.status == StatusCode::FORBIDDEN {
            return Err(self.to_rejection_error());
        }
        if !self.status.is_success() {
            return Err(self.to_unavailable_error());
        }
        serde_json::from_slice(&self.body).map_err(|error| {
            // Only the position is reported: the text around it may hold a token.
            let position = format!("line {} column {}", error.line(), error.column());
            SourceError::Unavailable(format!("the response body does not match the documented schema, at {position}"))
        })
    }

    /// `items` are those of this response, which is page `page_number` of a list.
    pub fn create_page<T>(&self, page_number: u32, items: impl IntoIterator<Item = T>) -> Page<T> {
        let get_linked_page = |relation| {
            let link = self.get_link(relation)?;
            link.query_pairs().find(|(name, _)| name == "page")?.1.parse().ok()
        };
        // GitLab omits the last page and the total for a list of more than 10,000 items.
        let page_count = get_linked_page("last").or_else(|| get_linked_page("next")).unwrap_or(page_number);
        let total_count = self.get_header("x-total-count").or_else(|| self.get_header("x-total"));
        let total_count = total_count.and_then(|count| count.parse().ok());
        Page { items: items.into_iter().collect(), page_count, total_count }
    }

    /// The URL in the `Link` header with this `relation`.
    pub fn get_link(&self, relation: &str) -> Option<Url> {
        let relation = format!("rel=\"{relation}\"");
        let link = self.get_header(LINK.as_str())?.split('<').find(|link| link.contains(&relation))?;
        self.url.join(link.split_once('>')?.0).ok()
    }

    /// Reads GitLab's `RateLimit-*` headers. Gitea sends none.
    pub fn parse_quota(&self) -> Option<Quota> {
        let parse_header = |name| self.get_header(name)?.parse::<u32>().ok();
        let resets_at = Timestamp::from_second(parse_header("ratelimit-reset")?.into()).ok()?;
        Some(Quota {
            limit: parse_header("ratelimit-limit")?,
            remaining: parse_header("ratelimit-remaining")?,
            resets_at: resets_at.min(Timestamp::now() + MAX_RETRY_DELAY),
        })
    }

    /// The `message` of a JSON error body.
    pub fn get_message(&self) -> Option<String> {
        let body: Value = serde_json::from_slice(&self.body).ok()?;
        // GitLab uses the other two keys for a missing scope and an unknown route.
        let message = ["message", "error_description", "error"].into_iter().find_map(|key| body.get(key))?;
        let message = message.as_str().map_or_else(|| message.to_string(), String::from);
        Some(message.replace(char::is_control, " ").chars().take(MAX_MESSAGE_CHARS).collect())
    }

    pub fn to_unavailable_error(&self) -> SourceError {
        SourceError::Unavailable(self.describe_error())
    }

    /// A 403 is `Forbidden`, another 4xx is `Rejected`, and any other status is `Unavailable`.
    pub fn to_rejection_error(&self) -> SourceError {
        match self.status {
            StatusCode::FORBIDDEN => SourceError::Forbidden(self.describe_error()),
            status if status.is_client_error() => SourceError::Rejected(self.describe_error()),
            _ => self.to_unavailable_error(),
        }
    }

    fn get_retry_time(&self) -> Option<Timestamp> {
        let seconds = self.get_header(RETRY_AFTER.as_str())?.parse().ok()?;
        Some(Timestamp::now() + Duration::from_secs(seconds).min(MAX_RETRY_DELAY))
    }

    fn describe_error(&self) -> String {
        let code = self.status.as_str();
        match self.get_message() {
            Some(message) if message.starts_with(code) => message,
            Some(message) if !message.is_empty() => format!("{code} {message}"),
            _ => self.status.to_string(),
        }
    }
}
