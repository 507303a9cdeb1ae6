//! The fake GitHub's interface for tests: create a repo, push, and deliver or drop a webhook.

use std::collections::BTreeMap;
use std::sync::MutexGuard;

use anyhow::Result;
use serde_json::{Value, json};
use tokio::task::JoinSet;

use crate::github::git::{Git, format_file_change};
use crate::github::shared::SharedState;
use crate::github::state::{PullRequest, Repo, State};
use crate::github::webhook::Webhook;
use crate::github::{api, credentials};
use crate::listener::serve_on_loopback;

pub struct GitHub {
    pub url: String,
    shared: SharedState,
    /// Every repo starts at this commit.
    pub first_commit: String,
    _server: JoinSet<std::io::Result<()>>,
}

impl GitHub {
    pub const TOKEN: &str = credentials::TOKEN;
    pub const WEBHOOK_SECRET: &str = credentials::WEBHOOK_SECRET;

    /// The Enterprise Server versions that `@octokit/openapi` describes, and the two that changed workflow dispatch.
    pub const ENTERPRISE_VERSIONS: [(u32, u32); 5] = [(3, 17), (3, 18), (3, 19), (3, 20), (3, 21)];

    pub async fn start() -> Result<Self> {
        let mut git = Git::init()?;
        let first_commit = git.create_first_commit()?;
        let shared = SharedState::new(State::new(git))?;
        let (url, server) = serve_on_loopback(|url| {
            url.clone_into(&mut shared.lock().url);
            api::create_router(shared.clone())
        })
        .await?;
        Ok(Self { url, shared, first_commit, _server: server })
    }

    /// Behaves as this major and minor version of Enterprise Server from now on, and appends `/api/v3` to `url`.
    pub fn enable_enterprise_server(&mut self, version: (u32, u32)) {
        let mut state = self.shared.lock();
        state.enterprise_version = Some(version);
        self.url = state.get_api_url();
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.shared.lock()
    }

    /// Creates a repo with one commit on `main`, and returns its id.
    pub fn create_repo(&self, name: &str) -> u64 {
        let mut state = self.state();
        let id = state.next_repo_id;
        state.next_repo_id += 1;
        let owner = name.split('/').next();
        let installation = state.installations.iter().find(|(_, installation)| Some(&*installation.account) == owner);
        let repo = Repo {
            name: name.to_owned(),
            default_branch: "main".into(),
            branches: BTreeMap::from([("main".into(), self.first_commit.clone())]),
            installation: installation.map(|(id, _)| *id),
            ..Repo::default()
        };
        state.repos.insert(id, repo);
        state.names.insert(name.to_lowercase(), id);
        id
    }

    /// Commits to `branch`, and returns the webhook, which is sent only by [`Self::deliver`].
    pub fn push(&self, repo: u64, branch: &str, message: &str) -> Result<Webhook> {
        self.push_changes(repo, branch, message, &format_file_change("index.md", message))
    }

    /// `changes` has the format that [`Git::commit`] takes.
    pub fn push_changes(&self, repo: u64, branch: &str, message: &str, changes: &str) -> Result<Webhook> {
        let parent = self.state().get_repo_mut(repo).branches.get(branch).cloned();
        let sha = self.state().git.commit(Some(parent.as_ref().unwrap_or(&self.first_commit)), message, changes)?;
        let mut webhook = self.move_branch(repo, branch, Some(&sha));
        webhook.payload["forced"] = false.into();
        webhook.payload["head_commit"] = json!({ "id": sha, "message": message, "author": { "name": "headsync" } });
        webhook.payload["sender"] = json!({ "login": "octocat" });
        Ok(webhook)
    }

    /// Force-pushes a branch, or with `None` deletes it.
    pub fn move_branch(&self, id: u64, branch: &str, new_head: Option<&str>) -> Webhook {
        self.state().get_repo_mut(id).pushed_at = Some(jiff::Timestamp::now());
        let before = match new_head {
            Some(sha) => self.state().get_repo_mut(id).branches.insert(branch.to_owned(), sha.to_owned()),
            None => self.state().get_repo_mut(id).branches.remove(branch),
        };
        self.create_push_webhook(id, &format!("refs/heads/{branch}"), before.as_deref(), new_head)
    }

    /// Opens or closes the pull request from a branch to `main`.
    pub fn set_pull_request(&self, id: u64, number: u64, branch: &str, is_open: bool) -> Webhook {
        self.state().get_repo_mut(id).pulls.insert(number, PullRequest { branch: branch.into(), is_open });
        self.create_pull_webhook(id, number, if is_open { "opened" } else { "closed" })
    }

    pub fn set_draft(&self, id: u64, number: u64, is_draft: bool) -> Webhook {
        if is_draft {
            self.state().get_repo_mut(id).drafts.insert(number);
        } else {
            self.state().get_repo_mut(id).drafts.remove(&number);
        }
        self.create_pull_webhook(id, number, if is_draft { "converted_to_draft" } else { "ready_for_review" })
    }

    fn create_pull_webhook(&self, id: u64, number: u64, action: &str) -> Webhook {
        let mut state = self.state();
        let repo = state.get_repo_mut(id);
        let payload = json!({ "action": action, "number": number, "pull_request": repo.describe_pull(id, number), "repository": repo.to_json(id) });
        Webhook::new("pull_request", payload)
    }

    pub(super) fn create_push_webhook(
        &self,
        id: u64,
        git_ref: &str,
        before: Option<&str>,
        after: Option<&str>,
    ) -> Webhook {
        let zero_sha = "0".repeat(40);
        let payload = json!({
            "ref": git_ref, "before": before.unwrap_or(&zero_sha), "after": after.unwrap_or(&zero_sha),
            "created": before.is_none(), "deleted": after.is_none(), "forced": true, "commits": [], "head_commit": null,
        });
        self.create_webhook(id, "push", payload)
    }

    /// Adds the repo `id` and its installation to `payload`.
    pub(super) fn create_webhook(&self, id: u64, event: &'static str, mut payload: Value) -> Webhook {
        let mut state = self.state();
        let repo = state.get_repo_mut(id);
        payload["repository"] = repo.to_json(id);
        payload["installation"] = repo.installation.map(|id| json!({ "id": id })).into();
        Webhook::new(event, payload)
    }

    /// Sends a signed webhook, and returns the response's status, or 0 if there was no response.
    pub async fn deliver(&self, webhook: &Webhook) -> u16 {
        self.shared.deliver(webhook).await
    }

    /// Records a delivery that timed out.
    pub fn fail_to_deliver(&self, webhook: &Webhook) {
        self.shared.record_delivery(webhook, 0);
    }
}
