//! The fake GitHub's state. Tests change it directly, which sends no webhook.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::github::commit_checks::CommitChecks;
use crate::github::git::Git;
use crate::github::webhook::Webhook;
use crate::github::workflow::Workflow;

#[derive(Clone, Debug, Default)]
pub struct Repo {
    pub name: String,
    pub default_branch: String,
    pub archived: bool,
    pub branches: BTreeMap<String, String>,
    pub(crate) pushed_at: Option<Timestamp>,
    /// The stale commit that reads return instead of the head, by branch.
    pub stale_heads: BTreeMap<String, String>,
    /// The installation of the App that has access to this repo.
    pub installation: Option<u64>,
    /// Makes GraphQL fail for this repo alone.
    pub breaks_graphql: bool,
    pub pulls: BTreeMap<u64, PullRequest>,
    /// The numbers of the pull requests that are drafts.
    pub(crate) drafts: BTreeSet<u64>,
    /// Newest first.
    pub(crate) tags: Vec<Tag>,
    /// By commit.
    pub(crate) checks: BTreeMap<String, CommitChecks>,
    pub(crate) comments: Vec<Comment>,
}

#[derive(Clone, Debug)]
pub(crate) struct Tag {
    pub name: String,
    /// The id of a commit or of an annotated tag.
    pub object: String,
}

/// Its id is its index among the repo's comments, plus one.
#[derive(Clone, Debug)]
pub(crate) struct Comment {
    /// The pull request's number. `None` once the comment is deleted.
    pub number: Option<u64>,
    pub json: Value,
}

/// A pull request from a branch of the same repo to `main`.
#[derive(Clone, Debug)]
pub struct PullRequest {
    pub branch: String,
    pub is_open: bool,
}

impl Repo {
    pub(crate) fn get_visible_head(&self, branch: &str) -> Option<&String> {
        self.stale_heads.get(branch).or(self.branches.get(branch))
    }

    pub(crate) fn describe_pull(&self, id: u64, number: u64) -> Option<Value> {
        let PullRequest { branch, is_open } = self.pulls.get(&number)?;
        let describe_branch =
            |branch: &str| json!({ "ref": branch, "sha": self.branches.get(branch), "repo": self.to_json(id) });
        let state = if *is_open { "open" } else { "closed" };
        Some(
            json!({ "number": number, "state": state, "draft": self.drafts.contains(&number), "created_at": "2020-01-01T00:00:00Z", "head": describe_branch(branch), "base": describe_branch("main") }),
        )
    }

    pub(crate) fn list_open_pulls(&self, id: u64, base: &str) -> Vec<Value> {
        let open = self.pulls.iter().filter(|(_, pull)| pull.is_open && base == "main");
        open.filter_map(|(number, _)| self.describe_pull(id, *number)).collect()
    }

    pub(crate) fn to_json(&self, id: u64) -> Value {
        let (owner, name) = self.name.split_once('/').unwrap_or_default();
        json!({
            "id": id, "name": name, "full_name": self.name, "owner": { "login": owner }, "private": true,
            "default_branch": self.default_branch, "archived": self.archived,
        })
    }
}

#[derive(Clone, Debug)]
pub struct Installation {
    pub account: String,
    pub suspended: bool,
}

/// A response to send instead of the real one.
#[derive(Clone, Debug, Default)]
pub struct Fault {
    pub status: u16,
    pub headers: Vec<(&'static str, String)>,
    pub body: Value,
}

/// A request that the fake has handled.
#[derive(Clone, Debug)]
pub struct RecordedCall {
    pub path: String,
    pub status: u16,
}

/// A write that the fake accepted. Its id is its index among the recorded writes.
#[derive(Clone, Debug)]
pub struct RecordedWrite {
    /// The path relative to the repo's URL.
    pub path: String,
    pub body: Value,
    /// The conclusion of a workflow run. Tests set it to end the run.
    pub conclusion: Option<&'static str>,
    pub created_at: Timestamp,
}

impl RecordedWrite {
    pub(crate) fn new(path: String, body: Value) -> Self {
        Self { path, body, conclusion: None, created_at: Timestamp::now() }
    }
}

pub(crate) struct Delivery {
    pub webhook: Webhook,
    pub delivered_at: Timestamp,
    pub status: u16,
}

pub struct State {
    pub repos: BTreeMap<u64, Repo>,
    /// The id of the next repo to be created.
    pub next_repo_id: u64,
    pub installations: BTreeMap<u64, Installation>,
    /// The App's public key in PEM form, without which no JWT is accepted.
    pub app_public_key: Option<String>,
    /// Installation tokens. Clearing this revokes them.
    pub tokens: BTreeMap<String, u64>,
    /// Each request consumes the first fault.
    pub faults: VecDeque<Fault>,
    pub calls: Vec<RecordedCall>,
    /// The delay before every response.
    pub latency: Duration,
    /// The private key that the manifest flow returns.
    pub app_private_key: String,
    /// The App's settings, as the manifest flow received them.
    pub app: Value,
    pub hooks: Vec<Value>,
    pub writes: Vec<RecordedWrite>,
    pub workflow: Workflow,
    /// The permissions that an installation has accepted, by its id. The default is all of the App's.
    pub accepted_permissions: BTreeMap<u64, Value>,
    /// What every credential lacks: `checks`, `statuses`, `actions`, or the write level of `pull_requests`.
    pub denied_permissions: BTreeSet<&'static str>,
    /// The object that each annotated tag's object points to.
    pub(crate) annotated_tags: BTreeMap<String, String>,
    /// The App's id or client id, from its latest JWT.
    pub(crate) app_issuer: String,
    /// Accounts whose IP allow list excludes the client.
    pub ip_restricted_accounts: BTreeSet<String>,
    /// The major and minor version of Enterprise Server to behave as. `None` is github.com.
    pub(crate) enterprise_version: Option<(u32, u32)>,
    /// The URL that webhooks are delivered to.
    pub hook_url: String,
    /// Repo ids by lowercase name. A former name redirects until another repo takes it.
    pub(crate) names: BTreeMap<String, u64>,
    pub(crate) deliveries: Vec<Delivery>,
    /// Requests that counted against the quota, by installation and resource.
    pub(crate) request_counts: BTreeMap<(Option<u64>, &'static str), u32>,
    pub(crate) started_at: Timestamp,
    pub(crate) url: String,
    pub git: Git,
    /// Past this many entries, a recursive tree is truncated.
    pub max_tree_entries: usize,
}

impl State {
    pub(crate) fn new(git: Git) -> Self {
        Self {
            repos: BTreeMap::new(),
            next_repo_id: 1,
            installations: BTreeMap::new(),
            app_public_key: None,
            tokens: BTreeMap::new(),
            faults: VecDeque::new(),
            calls: Vec::new(),
            latency: Duration::ZERO,
            app_private_key: String::new(),
            app: json!({ "permissions": {}, "events": [], "hook": {} }),
            hooks: Vec::new(),
            writes: Vec::new(),
            workflow: Workflow::default(),
            accepted_permissions: BTreeMap::new(),
            denied_permissions: BTreeSet::new(),
            annotated_tags: BTreeMap::new(),
            app_issuer: String::new(),
            ip_restricted_accounts: BTreeSet::new(),
            enterprise_version: None,
            hook_url: String::new(),
            names: BTreeMap::new(),
            deliveries: Vec::new(),
            request_counts: BTreeMap::new(),
            started_at: Timestamp::now(),
            url: String::new(),
            git,
            max_tree_entries: 100_000,
        }
    }

    /// # Panics
    /// If no repo has this `id`.
    pub fn get_repo_mut(&mut self, id: u64) -> &mut Repo {
        self.repos.get_mut(&id).unwrap_or_else(|| panic!("no repo has the id {id}"))
    }

    pub fn rename_repo(&mut self, id: u64, name: &str) {
        name.clone_into(&mut self.get_repo_mut(id).name);
        self.names.insert(name.to_lowercase(), id);
    }

    /// Whether this is an Enterprise Server of a version below `version`.
    pub(crate) fn is_older_than(&self, version: (u32, u32)) -> bool {
        self.enterprise_version.is_some_and(|own_version| own_version < version)
    }

    pub(crate) fn get_api_url(&self) -> String {
        format!("{}{}", self.url, if self.enterprise_version.is_some() { "/api/v3" } else { "" })
    }

    /// The message of the 403 for an account's resources, if its IP allow list applies. `name` may be a repo's.
    pub(crate) fn check_ip_allow_list(&self, name: &str) -> Option<String> {
        let account = self.ip_restricted_accounts.get(name.split('/').next()?)?;
        Some(format!(
            "The `{account}` organization has an IP allow list enabled, and your IP address is not permitted."
        ))
    }

    /// Returns the repo whose current or former name is `name`.
    pub(crate) fn find_repo_id(&self, name: &str) -> Option<u64> {
        self.names.get(&name.to_lowercase()).copied().filter(|id| self.repos.contains_key(id))
    }

    /// Returns the repo if `installation` has access to it. `None` is a personal token, which sees every repo.
    pub(crate) fn find_visible_repo(&self, id: u64, installation: Option<u64>) -> Option<&Repo> {
        self.repos.get(&id).filter(|repo| installation.is_none() || repo.installation == installation)
    }
}
