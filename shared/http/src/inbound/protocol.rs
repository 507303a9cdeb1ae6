//! How each kind of source authenticates, identifies and encodes its webhooks.

use axum::http::HeaderMap;
use axum::http::header::CONTENT_TYPE;
use axum::http::request::Parts;
use headsync_app::WebhookContent;
use headsync_config::SourceKind;
use headsync_forge_http::webhook::{self as forge, WebhookFormat};
use headsync_github::webhook::{self as github, Signature};
use headsync_model::Key;
use jiff::Timestamp;
use secrecy::{ExposeSecret, SecretString};

use super::git_request;
use crate::error::HttpError;

const MAX_GUID_LENGTH: usize = 128;

#[derive(Clone, Copy)]
pub(super) enum Protocol {
    GitHub,
    Forge(&'static dyn WebhookFormat),
    Git,
}

pub(super) enum ParsedWebhook {
    Content(WebhookContent),
    Ping,
    /// Requests a read of the repo at this path, or of all of the source's repos.
    Poll(Option<String>),
}

impl Protocol {
    pub fn for_kind(kind: SourceKind) -> Self {
        match kind {
            SourceKind::GitHub => Self::GitHub,
            SourceKind::Gitea => Self::Forge(&headsync_gitea::webhook::Format),
            SourceKind::GitLab => Self::Forge(&headsync_gitlab::webhook::Format),
            SourceKind::Git => Self::Git,
        }
    }

    /// The error is the cause of a 401.
    pub fn verify_request(
        self,
        secret: &SecretString,
        request: &Parts,
        body: &[u8],
        now: Timestamp,
    ) -> Result<(), String> {
        match self {
            Self::GitHub => Ok(verify_github_signature(secret, &request.headers, body)?),
            Self::Forge(format) => format
                .verify_request(secret.expose_secret(), &request.headers, body, now)
                .map_err(|error| error.to_string()),
            Self::Git if git_request::has_secret(request, body, secret) => Ok(()),
            Self::Git => Err("the token or the signature is missing or wrong".into()),
        }
    }

    pub fn parse_request(self, request: &Parts, body: &[u8]) -> Result<ParsedWebhook, HttpError> {
        let content = match self {
            Self::GitHub => {
                let event = get_header(&request.headers, "x-github-event");
                let event = event.ok_or_else(|| HttpError::bad_request("X-GitHub-Event is missing"))?;
                let webhook = github::Webhook::parse(event, get_content_type(&request.headers), body);
                match webhook.map_err(HttpError::bad_request)? {
                    github::Webhook::Event(event) => WebhookContent::Event(event),
                    github::Webhook::Ignored(reason) => WebhookContent::Ignored(reason.into()),
                    github::Webhook::Ping => return Ok(ParsedWebhook::Ping),
                }
            }
            Self::Forge(format) => {
                match format.parse_request(&request.headers, body).map_err(HttpError::bad_request)? {
                    forge::Webhook::Event(event) => WebhookContent::Event(event),
                    forge::Webhook::Ignored(reason) => WebhookContent::Ignored(reason.into()),
                }
            }
            Self::Git => return Ok(ParsedWebhook::Poll(git_request::find_repo_path(request, body))),
        };
        Ok(ParsedWebhook::Content(content))
    }

    /// `None` also if the id cannot be part of a receipt's key.
    pub fn get_delivery_guid(self, headers: &HeaderMap) -> Option<&str> {
        let guid = match self {
            Self::GitHub => get_header(headers, "x-github-delivery"),
            Self::Forge(format) => format.get_delivery_id(headers),
            Self::Git => git_request::DELIVERY_HEADERS.into_iter().find_map(|name| get_header(headers, name)),
        };
        guid.filter(|guid| (1..=MAX_GUID_LENGTH).contains(&guid.len()) && Key::is_valid_part(guid))
    }

    pub fn get_hook_id(self, headers: &HeaderMap) -> Option<u64> {
        match self {
            Self::GitHub => get_header(headers, "x-github-hook-id")?.parse().ok(),
            Self::Forge(_) | Self::Git => None,
        }
    }

    /// The headers that may hold the webhook secret itself.
    pub fn list_secret_headers(self) -> &'static [&'static str] {
        match self {
            Self::GitHub => &[],
            Self::Forge(format) => format.list_secret_headers(),
            Self::Git => git_request::SECRET_HEADERS,
        }
    }
}

pub(super) fn get_content_type(headers: &HeaderMap) -> &str {
    get_header(headers, CONTENT_TYPE.as_str()).unwrap_or_default()
}

fn get_header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}

fn verify_github_signature(secret: &SecretString, headers: &HeaderMap, body: &[u8]) -> Result<(), &'static str> {
    let header = headers.get("x-hub-signature-256");
    let header = header.ok_or("the signature, X-Hub-Signature-256, is missing: give the hook its secret")?;
    let signature = Signature::parse(header.as_bytes()).ok_or("the signature is not `sha256=` and 64 hex digits")?;
    if !signature.is_valid_for(secret.expose_secret(), body) {
        return Err("the signature does not match: the hook has another secret");
    }
    Ok(())
}
