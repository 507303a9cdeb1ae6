//! The events that the receiver, sweeps and rollouts append to the inbox of a repo or a pull request.

use headsync_model::{InstallationId, RefUpdate, Release, Sha, WebhookRepoInfo};
use headsync_source::{DisabledReason, Head, Repo};
use headsync_storage::Inbox;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RepoEvent {
    Push {
        #[serde(rename = "lead")]
        locator: RepoLocator,
        branch: String,
        #[serde(rename = "hint")]
        update: RefUpdate,
        /// For the logs and the history.
        #[serde(rename = "delivery")]
        delivery_guid: String,
    },
    /// A webhook that names no branch and no commit reported a change of the repo with the path `name`.
    #[serde(rename = "reported")]
    ChangeReported { name: String },
    /// The repo's name, default branch or installation may have changed.
    #[serde(rename = "doubt")]
    VerifyIdentity {
        #[serde(rename = "lead")]
        locator: Option<RepoLocator>,
    },
    /// A sweep read something that differs from the stored state.
    #[serde(rename = "seen")]
    Polled(PollResult),
    #[serde(rename = "lapsed")]
    InstallationDisabled(DisabledReason),
    /// A check of the commit `sha` may have changed.
    ChecksChanged { sha: Sha },
    /// A tag may have been created, moved or deleted.
    TagsChanged,
    /// The rollout of `site` needs the candidates that are newer than `base`.
    BaseReported { site: String, base: Option<Release> },
    /// Reads every branch, and publishes the result to every site.
    Recheck,
}

impl RepoEvent {
    pub fn for_push(repo: WebhookRepoInfo, branch: String, update: RefUpdate, delivery_guid: &str) -> Self {
        Self::Push { locator: repo.into(), branch, update, delivery_guid: delivery_guid.into() }
    }

    pub fn for_repo_change(repo: WebhookRepoInfo) -> Self {
        Self::VerifyIdentity { locator: Some(repo.into()) }
    }

    /// Requests no read. Like every event, it ends a backoff and has the subscribers compared with the configuration.
    pub(crate) fn for_refresh() -> Self {
        Self::Polled(PollResult::default())
    }

    pub(super) fn into_repo_name(self) -> Option<String> {
        match self {
            Self::Push { locator, .. } | Self::VerifyIdentity { locator: Some(locator) } => Some(locator.name),
            Self::ChangeReported { name } => Some(name),
            Self::Polled(result) => result.repo.map(|repo| repo.name),
            _ => None,
        }
    }
}

/// Where to look up a repo. It may be stale, so only the result of the lookup is trusted.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RepoLocator {
    pub name: String,
    pub default_branch: Option<String>,
    pub installation: Option<InstallationId>,
}

impl From<WebhookRepoInfo> for RepoLocator {
    fn from(repo: WebhookRepoInfo) -> Self {
        Self { name: repo.name, default_branch: repo.default_branch, installation: repo.installation }
    }
}

/// What a sweep read about one repo.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct PollResult {
    pub installation: InstallationId,
    /// `None` after a conditional read, whose response does not identify the repo.
    pub repo: Option<Repo>,
    /// By branch name.
    pub heads: Vec<(String, Head)>,
    /// A configured name that resolved to this repo.
    pub alias: Option<String>,
    /// The repo is older than the patterns that match it.
    pub adopt: bool,
    /// A webhook started the sweep, so a change in `heads` does not show that a webhook was lost.
    #[serde(rename = "reported", default, skip_serializing_if = "std::ops::Not::not")]
    pub is_reported: bool,
    #[serde(default, skip_serializing_if = "PolicyChanges::is_empty")]
    pub policy_changes: PolicyChanges,
}

/// The inputs of policies that a sweep found to differ from the stored candidates.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct PolicyChanges {
    /// The commits whose checks have another verdict.
    pub commits: Vec<Sha>,
    pub tags: bool,
}

impl PolicyChanges {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

/// Requests a read of a pull request.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct PullEvent {
    /// Without one, the result of the read is published even if nothing changed.
    #[serde(rename = "hint")]
    pub update: Option<RefUpdate>,
}

/// Yields `None` for a corrupt event. Events only select what to read, so a full read replaces a corrupt one.
pub(super) fn decode_events<E: DeserializeOwned>(inbox: &Inbox) -> impl Iterator<Item = Option<E>> {
    inbox.events.iter().map(|event| serde_json::from_str(event).ok())
}
