//! The interface to one host's webhooks, and the parts of parsing that do not depend on the host.

use headsync_config::OWN_STATUS_PREFIX;
use headsync_model::{RefUpdate, RepoId, Sha, WebhookEvent, WebhookRepoInfo};
use jiff::Timestamp;
use reqwest::header::HeaderMap;
use serde::de::DeserializeOwned;

/// GitLab.com sends nothing larger.
pub const MAX_BODY_BYTES: usize = 25 << 20;

/// Far above what the hosts allow, and low enough to bound a record.
const MAX_NAME_BYTES: usize = 1024;

pub trait WebhookFormat: Send + Sync {
    /// Compares in constant time. `now` is for a format that signs a timestamp.
    fn verify_request(
        &self,
        secret: &str,
        headers: &HeaderMap,
        body: &[u8],
        now: Timestamp,
    ) -> Result<(), SignatureError>;

    /// The caller checks its length and characters.
    fn get_delivery_id<'a>(&self, headers: &'a HeaderMap) -> Option<&'a str>;

    fn get_event_name<'a>(&self, headers: &'a HeaderMap) -> Option<&'a str>;

    /// The repo id in the result is the host's own.
    fn parse_request(&self, headers: &HeaderMap, body: &[u8]) -> Result<Webhook, ParseError>;

    /// The headers that can hold a secret, which must not be stored, in lower case.
    fn list_secret_headers(&self) -> &'static [&'static str];
}

#[derive(Debug, PartialEq)]
pub enum Webhook {
    Event(WebhookEvent),
    /// With the reason, which the response states.
    Ignored(&'static str),
}

impl Webhook {
    pub const UNUSED_EVENT: Self = Self::Ignored("headsync has no use for this kind of event");
    pub const UNUSED_REF: Self = Self::Ignored("it is not a push to a branch or a tag");
    pub const UNUSED_PULL_ACTION: Self = Self::Ignored("it does not change what a preview shows");

    /// A commit that is all zeros means that the branch does not exist. `before` is `None` if it is unknown.
    pub fn for_push(
        repo: WebhookRepoInfo,
        git_ref: &str,
        before: Option<Sha>,
        after: Option<Sha>,
        payload: &[u8],
    ) -> Result<Self, ParseError> {
        if git_ref.starts_with("refs/tags/") {
            return Ok(Self::Event(WebhookEvent::Tag(repo)));
        }
        let Some(branch) = git_ref.strip_prefix("refs/heads/") else { return Ok(Self::UNUSED_REF) };
        let branch = check_name_length(branch.to_owned())?;
        let [before, after] = [before, after].map(|sha| sha.filter(|sha| !sha.is_zero()));
        // Neither host says whether a push was forced.
        Ok(Self::Event(WebhookEvent::Push {
            repo,
            branch,
            update: RefUpdate::new(before, after)
                .with_push_details(&serde_json::from_slice(payload).unwrap_or_default()),
        }))
    }

    /// `name` is that of the status or the job that changed.
    pub fn for_check(repo: WebhookRepoInfo, sha: Sha, name: &str) -> Self {
        if name.starts_with(OWN_STATUS_PREFIX) {
            return Self::Ignored("it is headsync's own status");
        }
        Self::Event(WebhookEvent::Checks { repo, sha })
    }

    pub fn for_pull(repo: WebhookRepoInfo, number: u64, change: PullChange) -> Self {
        let create_update = |after| Some(RefUpdate::new(None, after));
        let update = match change {
            PullChange::Head(sha) => create_update(Some(sha)),
            PullChange::Closed => create_update(None),
            PullChange::Edited => None,
        };
        Self::Event(WebhookEvent::PullRequest { repo, number, update })
    }
}

pub enum PullChange {
    /// It was opened, reopened or pushed to.
    Head(Sha),
    Closed,
    /// Its base branch or its draft state may have changed.
    Edited,
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum SignatureError {
    #[error("{0} is missing or empty: give the hook its secret")]
    MissingHeader(&'static str),
    #[error("{0} does not match: the hook has another secret")]
    Mismatch(&'static str),
    #[error("{0} is more than five minutes from this server's clock")]
    Expired(&'static str),
    #[error("`webhook_secret` {0}")]
    InvalidSecret(&'static str),
}

#[derive(Debug, thiserror::Error)]
pub enum ParseError {
    #[error("{0} is missing")]
    MissingHeader(&'static str),
    #[error("the form has no `payload` field")]
    MissingPayload,
    #[error("the payload is not a JSON object")]
    NotAnObject,
    #[error("the payload is malformed: {0}")]
    Json(#[from] serde_json::Error),
    #[error("a repo's or a branch's name is over {MAX_NAME_BYTES} bytes")]
    NameTooLong,
}

/// The value of the first of the headers `names` that is present and not empty.
pub fn find_header<'a>(headers: &'a HeaderMap, names: &[&str]) -> Option<&'a str> {
    names.iter().find_map(|name| headers.get(*name)?.to_str().ok().filter(|value| !value.is_empty()))
}

pub fn is_form(content_type: &str) -> bool {
    content_type.split(';').next().unwrap_or_default().trim().eq_ignore_ascii_case("application/x-www-form-urlencoded")
}

pub fn parse_object<T: DeserializeOwned>(payload: &[u8]) -> Result<T, ParseError> {
    // serde would also deserialize a struct from an array.
    if !payload.trim_ascii_start().starts_with(b"{") {
        return Err(ParseError::NotAnObject);
    }
    Ok(serde_json::from_slice(payload)?)
}

pub fn create_repo_info(
    id: RepoId,
    name: String,
    default_branch: Option<String>,
) -> Result<WebhookRepoInfo, ParseError> {
    let default_branch = default_branch.filter(|branch| !branch.is_empty()).map(check_name_length).transpose()?;
    Ok(WebhookRepoInfo { id, name: check_name_length(name)?, default_branch, installation: None })
}

fn check_name_length(name: String) -> Result<String, ParseError> {
    if name.len() <= MAX_NAME_BYTES { Ok(name) } else { Err(ParseError::NameTooLong) }
}
