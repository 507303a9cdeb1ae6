//! The fields of GitHub's REST responses that the client reads, and their conversions.

use headsync_model::{InstallationId, RepoId, Sha};
use headsync_source::{Account, LoggedDelivery, OpenPull, PullRequest, Repo};
use jiff::Timestamp;
use serde::Deserialize;
use serde::de::IgnoredAny;

#[derive(Deserialize)]
pub(crate) struct Repository {
    id: RepoId,
    full_name: String,
    default_branch: String,
    #[serde(default)]
    archived: bool,
}

impl From<Repository> for Repo {
    fn from(Repository { id, full_name, default_branch, archived }: Repository) -> Self {
        Self { id, name: full_name, default_branch, archived }
    }
}

#[derive(Deserialize)]
pub(crate) struct InstallationRepositories {
    pub total_count: u64,
    pub repositories: Vec<Repository>,
}

#[derive(Deserialize)]
pub(crate) struct Installation {
    pub id: InstallationId,
    account: Option<Owner>,
    suspended_at: Option<IgnoredAny>,
}

#[derive(Deserialize)]
struct Owner {
    /// `None` for an enterprise.
    login: Option<String>,
}

impl From<Installation> for Account {
    fn from(Installation { id, account, suspended_at }: Installation) -> Self {
        let login = account.and_then(|owner| owner.login).unwrap_or_default();
        Self { installation: id, login, is_suspended: suspended_at.is_some() }
    }
}

#[derive(Deserialize)]
pub(crate) struct InstallationToken {
    pub token: String,
    pub expires_at: Timestamp,
}

#[derive(Deserialize)]
pub(crate) struct GitObject {
    pub sha: Sha,
}

#[derive(Deserialize)]
pub(crate) struct GitCommit {
    pub tree: GitObject,
}

#[derive(Deserialize)]
pub(crate) struct Pull {
    number: u64,
    state: String,
    #[serde(default)]
    draft: bool,
    created_at: Timestamp,
    head: PullRef,
    base: PullRef,
}

#[derive(Deserialize)]
struct PullRef {
    #[serde(rename = "ref")]
    branch: String,
    sha: Sha,
    /// Null once a fork has been deleted.
    repo: Option<RepositoryIdentity>,
}

#[derive(PartialEq, Deserialize)]
struct RepositoryIdentity {
    id: RepoId,
}

impl Pull {
    /// `None` unless the base repo has the id `repo_id`.
    pub fn into_pull_request(self, repo_id: RepoId) -> Option<PullRequest> {
        let Self { state, draft, created_at, head, base, .. } = self;
        if base.repo != Some(RepositoryIdentity { id: repo_id }) {
            return None;
        }
        Some(PullRequest {
            is_open: state == "open",
            is_fork: head.repo != base.repo,
            is_draft: draft,
            head: head.sha,
            branch: head.branch,
            base: base.sha,
            base_branch: base.branch,
            created_at,
        })
    }
}

impl From<Pull> for OpenPull {
    fn from(pull: Pull) -> Self {
        Self { number: pull.number, head: pull.head.sha, is_draft: pull.draft }
    }
}

#[derive(Deserialize)]
pub(crate) struct Deployment {
    pub id: u64,
    pub payload: serde_json::Value,
}

#[derive(Deserialize)]
pub(crate) struct Delivery {
    id: u64,
    guid: String,
    delivered_at: Timestamp,
    status_code: u16,
    event: String,
    repository_id: Option<RepoId>,
}

impl From<Delivery> for LoggedDelivery {
    fn from(Delivery { id, guid, delivered_at, status_code, event, repository_id }: Delivery) -> Self {
        Self { id, guid, delivered_at, status_code, is_push: event == "push", repo: repository_id }
    }
}

/// The version in `GET /meta`, which only Enterprise Server has.
#[derive(Deserialize)]
pub(crate) struct VersionMetadata {
    #[serde(default)]
    pub installed_version: String,
}

/// The source addresses of webhooks in `GET /meta`.
#[derive(Deserialize)]
pub(crate) struct AddressMetadata {
    #[serde(default)]
    pub hooks: Vec<ipnet::IpNet>,
}
