//! Verifies a webhook over its raw bytes, then parses the fields that headsync uses.

use std::borrow::Cow;

use headsync_forge_http::webhook::{
    ParseError, PullChange, SignatureError, Webhook, WebhookFormat, create_repo_info, find_header, is_form,
    parse_object,
};
use headsync_model::{Sha, WebhookEvent, WebhookRepoInfo, parse_form_payload};
use hmac::{Hmac, KeyInit, Mac};
use jiff::Timestamp;
use reqwest::header::HeaderMap;
use serde::Deserialize;
use serde::de::IgnoredAny;
use sha2::Sha256;

use crate::pulls::Pull;
use crate::repos::Repository;

const SIGNATURE_HEADER: &str = "X-Gitea-Signature";
const EVENT_HEADER: &str = "X-Gitea-Event";

pub struct Format;

#[derive(Deserialize)]
struct PushPayload {
    #[serde(rename = "ref")]
    git_ref: String,
    before: Sha,
    after: Sha,
    repository: Repository,
}

#[derive(Deserialize)]
struct DeletePayload {
    #[serde(rename = "ref")]
    name: String,
    ref_type: String,
    repository: Repository,
}

#[derive(Deserialize)]
struct PullRequestPayload {
    action: String,
    number: u64,
    pull_request: Pull,
    repository: Repository,
}

#[derive(Deserialize)]
struct StatusPayload {
    sha: Sha,
    context: String,
    repository: Repository,
}

#[derive(Deserialize)]
struct RepositoryPayload {
    repository: Repository,
}

impl WebhookFormat for Format {
    fn verify_request(
        &self,
        secret: &str,
        headers: &HeaderMap,
        body: &[u8],
        _now: Timestamp,
    ) -> Result<(), SignatureError> {
        if secret.is_empty() {
            return Err(SignatureError::InvalidSecret("is empty"));
        }
        // A hook without a secret sends the header with an empty value.
        let signature = find_header(headers, &[SIGNATURE_HEADER, "X-Forgejo-Signature"])
            .ok_or(SignatureError::MissingHeader(SIGNATURE_HEADER))?;
        // For a form, the signature covers only its `payload` field.
        let (Ok(digest), Ok(payload)) = (hex::decode(signature), extract_payload(headers, body)) else {
            return Err(SignatureError::Mismatch(SIGNATURE_HEADER));
        };
        let mac = Hmac::<Sha256>::new_from_slice(secret.as_bytes()).expect("HMAC takes a key of any length");
        mac.chain_update(payload).verify_slice(&digest).map_err(|_| SignatureError::Mismatch(SIGNATURE_HEADER))
    }

    fn get_delivery_id<'a>(&self, headers: &'a HeaderMap) -> Option<&'a str> {
        find_header(headers, &["X-Gitea-Delivery", "X-Forgejo-Delivery"])
    }

    fn get_event_name<'a>(&self, headers: &'a HeaderMap) -> Option<&'a str> {
        find_header(headers, &[EVENT_HEADER, "X-Forgejo-Event"])
    }

    fn parse_request(&self, headers: &HeaderMap, body: &[u8]) -> Result<Webhook, ParseError> {
        let event = self.get_event_name(headers).ok_or(ParseError::MissingHeader(EVENT_HEADER))?;
        let payload = extract_payload(headers, body)?;
        match event {
            "push" => {
                let PushPayload { git_ref, before, after, repository } = parse_object(&payload)?;
                Webhook::for_push(convert_repository(repository)?, &git_ref, Some(before), Some(after), &payload)
            }
            // Deleting a branch or a tag sends no `push`.
            "delete" => {
                let DeletePayload { name, ref_type, repository } = parse_object(&payload)?;
                let git_ref = match ref_type.as_str() {
                    "branch" => format!("refs/heads/{name}"),
                    "tag" => format!("refs/tags/{name}"),
                    _ => return Ok(Webhook::UNUSED_REF),
                };
                Webhook::for_push(convert_repository(repository)?, &git_ref, None, None, &payload)
            }
            "status" => {
                let StatusPayload { sha, context, repository } = parse_object(&payload)?;
                Ok(Webhook::for_check(convert_repository(repository)?, sha, &context))
            }
            "pull_request" => {
                let PullRequestPayload { action, number, pull_request, repository } = parse_object(&payload)?;
                let change = match action.as_str() {
                    "opened" | "reopened" | "synchronized" => {
                        pull_request.head.parse_sha().map_or(PullChange::Edited, PullChange::Head)
                    }
                    "closed" => PullChange::Closed,
                    "edited" => PullChange::Edited,
                    _ => return Ok(Webhook::UNUSED_PULL_ACTION),
                };
                Ok(Webhook::for_pull(convert_repository(repository)?, number, change))
            }
            "repository" => {
                let RepositoryPayload { repository } = parse_object(&payload)?;
                Ok(Webhook::Event(WebhookEvent::Repo(convert_repository(repository)?)))
            }
            _ => parse_object(&payload).map(|IgnoredAny| Webhook::UNUSED_EVENT),
        }
    }

    fn list_secret_headers(&self) -> &'static [&'static str] {
        &["authorization"]
    }
}

fn extract_payload<'a>(headers: &HeaderMap, body: &'a [u8]) -> Result<Cow<'a, [u8]>, ParseError> {
    if !find_header(headers, &["content-type"]).is_some_and(is_form) {
        return Ok(body.into());
    }
    Ok(parse_form_payload(body).ok_or(ParseError::MissingPayload)?.into_bytes().into())
}

fn convert_repository(repository: Repository) -> Result<WebhookRepoInfo, ParseError> {
    create_repo_info(repository.id, repository.full_name, Some(repository.default_branch))
}
