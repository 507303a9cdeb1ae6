//! Changes Gitea as a user does: with `git push` and through the API.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use reqwest::{Method, StatusCode};
use serde_json::{Value, json};
use tokio::process::Command;

use crate::forge::Forge;
use crate::gitea::process::{GiteaProcess, run_command};
use crate::github::Git;
use crate::wait::wait_until;

const TIMEOUT: Duration = Duration::from_secs(60);

pub struct Gitea {
    process: GiteaProcess,
    token: String,
    client: reqwest::Client,
    git: Mutex<Git>,
    first_commit: String,
}

impl Gitea {
    /// Calls the API as the administrator, and fails unless the status is a success. `path` is below `/api/v1/`.
    pub async fn call_api(&self, method: Method, path: &str, body: Value) -> Result<Value> {
        let (status, response) = self.send_request(method, path, body).await?;
        ensure!(status.is_success(), "Gitea responded to {path} with {status}: {response}");
        Ok(response)
    }

    async fn send_request(&self, method: Method, path: &str, body: Value) -> Result<(StatusCode, Value)> {
        let mut request = self.client.request(method, format!("{}/api/v1/{path}", self.process.url));
        if !body.is_null() {
            request = request.json(&body);
        }
        let response = request.bearer_auth(&self.token).send().await?;
        Ok((response.status(), response.json().await.unwrap_or_default()))
    }

    /// With `None` the ref is deleted.
    async fn push_ref(&self, repo: &str, full_name: &str, object: Option<&str>) -> Result<()> {
        let mut command = Command::from(self.lock_git().create_command());
        let refspec = format!("{}:{full_name}", object.unwrap_or_default());
        command.args(["push", "--quiet", "--force", &format!("{}/{repo}.git", self.process.url), &refspec]).envs([
            ("GIT_CONFIG_COUNT", "1"),
            ("GIT_CONFIG_KEY_0", "http.extraHeader"),
            ("GIT_CONFIG_VALUE_0", &format!("Authorization: Bearer {}", self.token)),
            ("GIT_TERMINAL_PROMPT", "0"),
        ]);
        run_command(&mut command).await.map(drop)
    }

    /// Returns the number in the field `key` of the created resource.
    async fn create_resource(&self, path: &str, body: Value, key: &str) -> Result<u64> {
        let resource = self.call_api(Method::POST, path, body).await?;
        resource[key].as_u64().with_context(|| format!("the response to {path} has no `{key}`"))
    }
}

impl Forge for Gitea {
    const KIND: &str = "gitea";

    async fn start() -> Result<Self> {
        // A pooled connection would not survive a restart.
        let client = reqwest::Client::builder().no_proxy().pool_max_idle_per_host(0).timeout(TIMEOUT).build()?;
        let mut process = GiteaProcess::install().await?;
        let token = process.create_user().await?;
        process.start(&client).await?;
        let mut git = Git::init()?;
        let first_commit = git.create_first_commit()?;
        Ok(Self { process, token, client, git: Mutex::new(git), first_commit })
    }

    async fn stop(&mut self) -> Result<()> {
        self.process.stop().await
    }

    async fn restart(&mut self) -> Result<()> {
        self.process.stop().await?;
        self.process.start(&self.client).await
    }

    fn get_url(&self) -> &str {
        &self.process.url
    }

    fn get_token(&self) -> &str {
        &self.token
    }

    fn lock_git(&self) -> MutexGuard<'_, Git> {
        self.git.lock().unwrap_or_else(PoisonError::into_inner)
    }

    async fn create_repo(&self, name: &str) -> Result<u64> {
        let (owner, short_name) = name.split_once('/').context("a repo's name has the form owner/name")?;
        // This is refused if the organization exists.
        self.send_request(Method::POST, "orgs", json!({ "username": owner })).await?;
        let settings = json!({ "name": short_name, "private": true, "default_branch": "main" });
        let id = self.create_resource(&format!("orgs/{owner}/repos"), settings, "id").await?;
        self.move_branch(name, "main", Some(&self.first_commit)).await?;
        // Until a background task has marked the repo as not empty, reading its branch fails.
        wait_until("Gitea to process the first push", TIMEOUT, async || self.get_branch(name, "main").await.ok()?)
            .await?;
        Ok(id)
    }

    async fn rename_repo(&self, name: &str, new_name: &str) -> Result<()> {
        self.call_api(Method::PATCH, &format!("repos/{name}"), json!({ "name": new_name.rsplit('/').next() }))
            .await
            .map(drop)
    }

    async fn delete_repo(&self, name: &str) -> Result<()> {
        self.call_api(Method::DELETE, &format!("repos/{name}"), Value::Null).await.map(drop)
    }

    async fn get_branch(&self, repo: &str, branch: &str) -> Result<Option<String>> {
        let branch: String = form_urlencoded::byte_serialize(branch.as_bytes()).collect();
        let (status, response) =
            self.send_request(Method::GET, &format!("repos/{repo}/branches/{branch}"), Value::Null).await?;
        ensure!(matches!(status, StatusCode::OK | StatusCode::NOT_FOUND), "Gitea responded with {status} for {branch}");
        Ok(response["commit"]["id"].as_str().map(String::from))
    }

    async fn move_branch(&self, repo: &str, branch: &str, sha: Option<&str>) -> Result<()> {
        self.push_ref(repo, &format!("refs/heads/{branch}"), sha).await
    }

    async fn move_tag(&self, repo: &str, name: &str, object: Option<&str>) -> Result<()> {
        self.push_ref(repo, &format!("refs/tags/{name}"), object).await
    }

    async fn set_status(&self, repo: &str, sha: &str, context: &str, state: &str) -> Result<()> {
        let status = json!({ "context": context, "state": state });
        self.call_api(Method::POST, &format!("repos/{repo}/statuses/{sha}"), status).await.map(drop)
    }

    async fn set_draft(&self, repo: &str, number: u64, is_draft: bool) -> Result<()> {
        let title = if is_draft { "WIP: Change" } else { "Change" };
        self.call_api(Method::PATCH, &format!("repos/{repo}/pulls/{number}"), json!({ "title": title })).await.map(drop)
    }

    async fn list_comments(&self, repo: &str, number: u64) -> Result<Vec<String>> {
        let comments =
            self.call_api(Method::GET, &format!("repos/{repo}/issues/{number}/comments"), Value::Null).await?;
        let comments = comments.as_array().into_iter().flatten();
        Ok(comments.filter_map(|comment| comment["body"].as_str().map(String::from)).collect())
    }

    async fn add_foreign_comment(&self, repo: &str, number: u64, body: &str) -> Result<()> {
        let user = json!({
            "username": "reviewer", "email": "reviewer@example.com", "password": "dummy-password",
            "must_change_password": false,
        });
        // This is refused if the user exists.
        self.send_request(Method::POST, "admin/users", user).await?;
        self.call_api(Method::PUT, &format!("repos/{repo}/collaborators/reviewer"), json!({ "permission": "read" }))
            .await?;
        let path = format!("repos/{repo}/issues/{number}/comments?sudo=reviewer");
        self.call_api(Method::POST, &path, json!({ "body": body })).await.map(drop)
    }

    async fn open_pull(&self, repo: &str, branch: &str) -> Result<u64> {
        let pull = json!({ "head": branch, "base": "main", "title": branch });
        self.create_resource(&format!("repos/{repo}/pulls"), pull, "number").await
    }

    async fn close_pull(&self, repo: &str, number: u64) -> Result<()> {
        self.call_api(Method::PATCH, &format!("repos/{repo}/pulls/{number}"), json!({ "state": "closed" }))
            .await
            .map(drop)
    }

    async fn add_webhook(&self, repo: &str, url: &str, secret: &str) -> Result<u64> {
        let hook = json!({
            "type": "gitea", "active": true, "events": ["push", "delete", "pull_request", "repository", "status"],
            "config": { "url": url, "content_type": "json", "secret": secret },
        });
        self.create_resource(&format!("repos/{repo}/hooks"), hook, "id").await
    }

    async fn remove_webhook(&self, repo: &str, hook_id: u64) -> Result<()> {
        self.call_api(Method::DELETE, &format!("repos/{repo}/hooks/{hook_id}"), Value::Null).await.map(drop)
    }

    async fn get_statuses(&self, repo: &str, sha: &str) -> Result<BTreeMap<String, String>> {
        let combined = self.call_api(Method::GET, &format!("repos/{repo}/commits/{sha}/status"), Value::Null).await?;
        let parse_status =
            |status: &Value| Some((status["context"].as_str()?.into(), status["status"].as_str()?.into()));
        Ok(combined["statuses"].as_array().into_iter().flatten().filter_map(parse_status).collect())
    }
}
