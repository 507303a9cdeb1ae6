//! A parsed webhook.

use serde::{Deserialize, Serialize};

use crate::commit::{PushDetails, RawPushDetails};
use crate::ids::{InstallationId, RepoId};
use crate::sha::Sha;

/// A webhook of a type that the deployer handles.
#[derive(Clone, Debug, PartialEq)]
pub enum WebhookEvent {
    Push {
        repo: WebhookRepoInfo,
        branch: String,
        update: RefUpdate,
    },
    /// A pull request was opened, pushed to, retargeted, closed, or changed to or from a draft.
    PullRequest {
        repo: WebhookRepoInfo,
        number: u64,
        update: Option<RefUpdate>,
    },
    /// A check or a commit status of `sha` changed.
    Checks {
        repo: WebhookRepoInfo,
        sha: Sha,
    },
    /// A tag was created, moved or deleted.
    Tag(WebhookRepoInfo),
    /// The repo's metadata changed, for example by a rename, a transfer or archiving.
    Repo(WebhookRepoInfo),
    /// The installation or its repo selection changed.
    Installation(InstallationId),
}

/// The repo as the webhook describes it, which may be outdated on arrival.
#[derive(Clone, Debug, PartialEq)]
pub struct WebhookRepoInfo {
    pub id: RepoId,
    pub name: String,
    pub default_branch: Option<String>,
    pub installation: Option<InstallationId>,
}

/// The change that a push webhook reports. A commit of `None` means that the branch does not exist.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RefUpdate {
    pub before: Option<Sha>,
    pub after: Option<Sha>,
    #[serde(rename = "forced", default, skip_serializing_if = "std::ops::Not::not")]
    pub is_forced: bool,
    /// Describes `after`, if the webhook does.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub push: Option<Box<PushDetails>>,
}

impl RefUpdate {
    pub fn new(before: Option<Sha>, after: Option<Sha>) -> Self {
        Self { before, after, is_forced: false, push: None }
    }

    /// Adds what `details` says about `after`.
    pub fn with_push_details(self, details: &RawPushDetails) -> Self {
        Self { push: self.after.as_ref().and_then(|head| PushDetails::parse(details, head)).map(Box::new), ..self }
    }
}

/// Returns the JSON of a webhook that was sent as a form.
pub fn parse_form_payload(body: &[u8]) -> Option<String> {
    form_urlencoded::parse(body).find(|(name, _)| name == "payload").map(|(_, json)| json.into_owned())
}
