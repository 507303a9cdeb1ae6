//! Reads the repo, the pull request and the commit that a webhook is about.

use headsync_model::Sha;
use serde::{Deserialize, Serialize};

use crate::delivery::Delivery;

const MAX_REPO_CHARACTERS: usize = 256;

/// It is stored with the event, so that a listing reads no body.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct EventSubject {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub repo: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pull_request: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sha: Option<Sha>,
}

/// The fields of GitHub and Gitea, followed by those of GitLab.
#[derive(Default, Deserialize)]
struct WebhookFields {
    repository: Option<Repository>,
    pull_request: Option<PullRequest>,
    after: Option<String>,
    sha: Option<String>,
    #[serde(alias = "check_suite", alias = "workflow_run", alias = "workflow_job")]
    check_run: Option<CheckRun>,

    project: Option<Repository>,
    object_kind: Option<String>,
    object_attributes: Option<ObjectAttributes>,
}

#[derive(Deserialize)]
struct Repository {
    #[serde(alias = "path_with_namespace")]
    full_name: Option<String>,
}

#[derive(Deserialize)]
struct PullRequest {
    number: Option<u64>,
    head: Option<Commit>,
}

#[derive(Deserialize)]
struct Commit {
    #[serde(alias = "id")]
    sha: Option<String>,
}

#[derive(Deserialize)]
struct CheckRun {
    head_sha: Option<String>,
}

#[derive(Default, Deserialize)]
struct ObjectAttributes {
    iid: Option<u64>,
    sha: Option<String>,
    last_commit: Option<Commit>,
}

impl EventSubject {
    /// A body of an unknown format has an empty subject.
    pub(crate) fn from_delivery(delivery: &Delivery) -> Self {
        let payload = delivery.get_form_payload();
        let fields: WebhookFields =
            serde_json::from_str(payload.as_deref().unwrap_or(&delivery.body)).unwrap_or_default();
        let attributes = fields.object_attributes.unwrap_or_default();
        let is_merge_request = fields.object_kind.as_deref() == Some("merge_request");
        let (number, head) = match fields.pull_request {
            Some(pull_request) => (pull_request.number, pull_request.head),
            None => (attributes.iid.filter(|_| is_merge_request), attributes.last_commit),
        };
        let repo = [fields.repository, fields.project].into_iter().find_map(|repository| repository?.full_name);
        let commit_ids = [
            head.and_then(|head| head.sha),
            fields.check_run.and_then(|run| run.head_sha),
            fields.after,
            fields.sha,
            attributes.sha,
        ];
        Self {
            repo: repo.map(|name| name.chars().take(MAX_REPO_CHARACTERS).collect()),
            pull_request: number,
            sha: commit_ids.into_iter().find_map(|id| Sha::try_from(id?).ok().filter(|sha| !sha.is_zero())),
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}
