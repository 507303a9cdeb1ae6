//! Verifies a webhook over its raw bytes, then parses the fields that headsync uses.

use headsync_forge_http::webhook::{
    ParseError, PullChange, SignatureError, Webhook, WebhookFormat, create_repo_info, find_header, parse_object,
};
use headsync_model::{Sha, WebhookEvent, WebhookRepoInfo};
use jiff::Timestamp;
use reqwest::header::HeaderMap;
use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::api::Commit;
use crate::projects::Project;
use crate::signature;

const EVENT_HEADER: &str = "X-Gitlab-Event";

pub struct Format;

#[derive(Deserialize)]
struct PushPayload {
    #[serde(rename = "ref")]
    git_ref: String,
    before: Sha,
    after: Sha,
    project: Project,
}

#[derive(Deserialize)]
struct JobPayload {
    sha: Sha,
    build_name: String,
    /// Older servers omit it.
    project: Option<Project>,
}

#[derive(Deserialize)]
struct PipelinePayload {
    object_attributes: PipelineAttributes,
    project: Project,
}

#[derive(Deserialize)]
struct PipelineAttributes {
    sha: Sha,
}

#[derive(Deserialize)]
struct MergeRequestPayload {
    object_attributes: MergeRequestAttributes,
    /// The target project.
    project: Project,
}

#[derive(Deserialize)]
struct MergeRequestAttributes {
    iid: u64,
    /// Absent from a test delivery.
    action: Option<String>,
    last_commit: Option<Commit>,
    /// Present if an update changed the code.
    oldrev: Option<IgnoredAny>,
}

impl MergeRequestAttributes {
    fn into_change(self) -> Option<PullChange> {
        let head_change = self.last_commit.map_or(PullChange::Edited, |commit| PullChange::Head(commit.id));
        match self.action?.as_str() {
            "open" | "reopen" => Some(head_change),
            "update" if self.oldrev.is_some() => Some(head_change),
            "update" => Some(PullChange::Edited),
            "close" | "merge" => Some(PullChange::Closed),
            _ => None,
        }
    }
}

impl WebhookFormat for Format {
    fn verify_request(
        &self,
        secret: &str,
        headers: &HeaderMap,
        body: &[u8],
        now: Timestamp,
    ) -> Result<(), SignatureError> {
        signature::verify_request(secret, headers, body, now)
    }

    /// Several events can share an `X-Gitlab-Event-UUID`, so that is not a fallback.
    fn get_delivery_id<'a>(&self, headers: &'a HeaderMap) -> Option<&'a str> {
        find_header(headers, &[signature::ID_HEADER, "Idempotency-Key"])
    }

    fn get_event_name<'a>(&self, headers: &'a HeaderMap) -> Option<&'a str> {
        find_header(headers, &[EVENT_HEADER])
    }

    fn parse_request(&self, headers: &HeaderMap, body: &[u8]) -> Result<Webhook, ParseError> {
        match self.get_event_name(headers).ok_or(ParseError::MissingHeader(EVENT_HEADER))? {
            "Push Hook" | "Tag Push Hook" => {
                let PushPayload { git_ref, before, after, project } = parse_object(body)?;
                Webhook::for_push(convert_project(project)?, &git_ref, Some(before), Some(after), body)
            }
            "Job Hook" => {
                let JobPayload { sha, build_name, project } = parse_object(body)?;
                let Some(project) = project else { return Ok(Webhook::UNUSED_EVENT) };
                Ok(Webhook::for_check(convert_project(project)?, sha, &build_name))
            }
            // An external status has no event of its own.
            "Pipeline Hook" => {
                let PipelinePayload { object_attributes, project } = parse_object(body)?;
                Ok(Webhook::Event(WebhookEvent::Checks { repo: convert_project(project)?, sha: object_attributes.sha }))
            }
            "Merge Request Hook" => {
                let MergeRequestPayload { object_attributes, project } = parse_object(body)?;
                let number = object_attributes.iid;
                let Some(change) = object_attributes.into_change() else { return Ok(Webhook::UNUSED_PULL_ACTION) };
                Ok(Webhook::for_pull(convert_project(project)?, number, change))
            }
            _ => parse_object(body).map(|IgnoredAny| Webhook::UNUSED_EVENT),
        }
    }

    fn list_secret_headers(&self) -> &'static [&'static str] {
        &["x-gitlab-token"]
    }
}

fn convert_project(project: Project) -> Result<WebhookRepoInfo, ParseError> {
    create_repo_info(project.id, project.path_with_namespace, project.default_branch)
}
