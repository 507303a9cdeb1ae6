//! Verifies a webhook over its raw bytes, then parses the fields that headsync uses.

use std::borrow::Cow;

use headsync_config::OWN_STATUS_PREFIX;
use headsync_model::{
    InstallationId, RawPushDetails, RefUpdate, RepoId, Sha, WebhookEvent, WebhookRepoInfo, parse_form_payload,
};
use hmac::{Hmac, KeyInit, Mac};
use serde::Deserialize;
use serde_json::value::RawValue;
use sha2::Sha256;

/// GitHub sends nothing larger.
pub const MAX_BODY_BYTES: usize = 25 << 20;

/// Far above what GitHub allows, and low enough to bound a record.
const MAX_NAME_BYTES: usize = 1024;

/// The value of `X-Hub-Signature-256`.
pub struct Signature([u8; 32]);

impl Signature {
    pub fn parse(header: &[u8]) -> Option<Self> {
        let mut digest = [0; 32];
        hex::decode_to_slice(header.strip_prefix(b"sha256=")?, &mut digest).ok()?;
        Some(Self(digest))
    }

    /// Compares in constant time.
    pub fn is_valid_for(&self, secret: &str, body: &[u8]) -> bool {
        let mac = Hmac::<Sha256>::new_from_slice(secret.as_bytes()).expect("HMAC takes a key of any length");
        mac.chain_update(body).verify_slice(&self.0).is_ok()
    }
}

#[derive(Debug, PartialEq)]
pub enum Webhook {
    Event(WebhookEvent),
    Ping,
    /// With the reason, which the response states.
    Ignored(&'static str),
}

#[derive(Debug, thiserror::Error)]
pub enum ParseError {
    #[error("the form has no `payload` field")]
    MissingPayload,
    #[error("the payload is not a JSON object")]
    NotAnObject,
    #[error("the payload is malformed: {0}")]
    Json(#[from] serde_json::Error),
    #[error("a repo's or a branch's name is over {MAX_NAME_BYTES} bytes")]
    NameTooLong,
}

#[derive(Deserialize)]
struct PushPayload<'a> {
    #[serde(rename = "ref")]
    git_ref: String,
    before: Sha,
    after: Sha,
    #[serde(default)]
    forced: bool,
    repository: Repository,
    installation: Option<Installation>,
    #[serde(borrow)]
    head_commit: Option<&'a RawValue>,
    commits: Option<&'a RawValue>,
    sender: Option<&'a RawValue>,
}

#[derive(Deserialize)]
struct PullRequestPayload {
    action: String,
    number: u64,
    pull_request: PullRequest,
    repository: Repository,
    installation: Option<Installation>,
}

#[derive(Deserialize)]
struct PullRequest {
    head: Commit,
}

#[derive(Deserialize)]
struct Commit {
    sha: Sha,
}

#[derive(Deserialize)]
struct CheckPayload {
    #[serde(rename = "check_run", alias = "check_suite")]
    check: CheckTarget,
    repository: Repository,
    installation: Option<Installation>,
}

#[derive(Deserialize)]
struct CheckTarget {
    head_sha: Sha,
}

#[derive(Deserialize)]
struct StatusPayload {
    sha: Sha,
    context: String,
    repository: Repository,
    installation: Option<Installation>,
}

#[derive(Deserialize)]
struct RepositoryPayload {
    repository: Repository,
    installation: Option<Installation>,
}

#[derive(Deserialize)]
struct InstallationPayload {
    installation: Installation,
}

#[derive(Deserialize)]
struct AnyObject {}

#[derive(Deserialize)]
struct Repository {
    id: RepoId,
    full_name: String,
    default_branch: Option<String>,
}

#[derive(Deserialize)]
struct Installation {
    id: InstallationId,
}

impl Webhook {
    /// `event` is the value of `X-GitHub-Event`.
    pub fn parse(event: &str, content_type: &str, body: &[u8]) -> Result<Self, ParseError> {
        let payload = extract_payload(content_type, body)?;
        match event {
            "push" => {
                let PushPayload {
                    git_ref,
                    before,
                    after,
                    forced,
                    repository,
                    installation,
                    head_commit,
                    commits,
                    sender,
                } = parse_object(&payload)?;
                if git_ref.starts_with("refs/tags/") {
                    return Ok(Self::Event(WebhookEvent::Tag(create_repo_info(repository, installation)?)));
                }
                let Some(branch) = git_ref.strip_prefix("refs/heads/") else {
                    return Ok(Self::Ignored("it is not a push to a branch or a tag"));
                };
                let [before, after] = [before, after].map(|sha| (!sha.is_zero()).then_some(sha));
                let repo = create_repo_info(repository, installation)?;
                let branch = check_name_length(branch.to_owned())?;
                let details = RawPushDetails { head_commit, commits, sender, user_username: None };
                Ok(Self::Event(WebhookEvent::Push {
                    repo,
                    branch,
                    update: RefUpdate { before, after, is_forced: forced, push: None }.with_push_details(&details),
                }))
            }
            "pull_request" => {
                let PullRequestPayload { action, number, pull_request, repository, installation } =
                    parse_object(&payload)?;
                // The payload does not say whether a push was forced, so `before` is left unknown.
                let create_update = |after| Some(RefUpdate::new(None, after));
                let update = match action.as_str() {
                    "opened" | "reopened" | "synchronize" => create_update(Some(pull_request.head.sha)),
                    "closed" => create_update(None),
                    "edited" | "ready_for_review" | "converted_to_draft" => None,
                    _ => return Ok(Self::Ignored("it does not change what a preview shows")),
                };
                Ok(Self::Event(WebhookEvent::PullRequest {
                    repo: create_repo_info(repository, installation)?,
                    number,
                    update,
                }))
            }
            "check_run" | "check_suite" => {
                let CheckPayload { check, repository, installation } = parse_object(&payload)?;
                let repo = create_repo_info(repository, installation)?;
                Ok(Self::Event(WebhookEvent::Checks { repo, sha: check.head_sha }))
            }
            "status" => {
                let StatusPayload { sha, context, repository, installation } = parse_object(&payload)?;
                if context.starts_with(OWN_STATUS_PREFIX) {
                    return Ok(Self::Ignored("it is headsync's own status"));
                }
                Ok(Self::Event(WebhookEvent::Checks { repo: create_repo_info(repository, installation)?, sha }))
            }
            "repository" => {
                let RepositoryPayload { repository, installation } = parse_object(&payload)?;
                Ok(Self::Event(WebhookEvent::Repo(create_repo_info(repository, installation)?)))
            }
            "installation" | "installation_repositories" | "installation_target" => Ok(Self::Event(
                WebhookEvent::Installation(parse_object::<InstallationPayload>(&payload)?.installation.id),
            )),
            "ping" => parse_object(&payload).map(|AnyObject {}| Self::Ping),
            _ => parse_object(&payload).map(|AnyObject {}| Self::Ignored("headsync has no use for this kind of event")),
        }
    }
}

/// A webhook sends a form unless its content type is set to JSON.
pub fn is_form(content_type: &str) -> bool {
    content_type.split(';').next().unwrap_or_default().trim().eq_ignore_ascii_case("application/x-www-form-urlencoded")
}

fn extract_payload<'a>(content_type: &str, body: &'a [u8]) -> Result<Cow<'a, str>, ParseError> {
    if is_form(content_type) {
        return Ok(parse_form_payload(body).ok_or(ParseError::MissingPayload)?.into());
    }
    // Invalid UTF-8 in a commit's message must not reject the push.
    Ok(String::from_utf8_lossy(body))
}

fn parse_object<'a, T: Deserialize<'a>>(payload: &'a str) -> Result<T, ParseError> {
    // serde would also deserialize a struct from an array.
    if !payload.trim_ascii_start().starts_with('{') {
        return Err(ParseError::NotAnObject);
    }
    Ok(serde_json::from_str(payload)?)
}

fn create_repo_info(
    Repository { id, full_name, default_branch }: Repository,
    installation: Option<Installation>,
) -> Result<WebhookRepoInfo, ParseError> {
    let default_branch = default_branch.map(check_name_length).transpose()?;
    Ok(WebhookRepoInfo {
        id,
        name: check_name_length(full_name)?,
        default_branch,
        installation: installation.map(|installation| installation.id),
    })
}

fn check_name_length(name: String) -> Result<String, ParseError> {
    if name.len() <= MAX_NAME_BYTES { Ok(name) } else { Err(ParseError::NameTooLong) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn push_with_invalid_utf8_in_a_message_is_accepted() {
        let sha = "a".repeat(40);
        let fields = format!(
            r#"{{"ref": "refs/heads/main", "before": "{sha}", "after": "{sha}",
                "repository": {{"id": 1, "full_name": "acme/docs"}}, "head_commit": {{"message": "caf"#
        );
        let body = [fields.as_bytes(), b"\xe9\"}}"].concat();
        let webhook = Webhook::parse("push", "application/json", &body).unwrap();
        assert!(matches!(webhook, Webhook::Event(WebhookEvent::Push { .. })), "{webhook:?}");
    }
}
