//! What a test can do to a git host that delivers its own webhooks.

use std::collections::BTreeMap;
use std::sync::MutexGuard;

use anyhow::Result;

use crate::github::{Git, format_file_change};

/// Repos are private, and are named by their path, such as `acme/docs`.
#[expect(async_fn_in_trait, reason = "tests await these methods on one thread")]
pub trait Forge: Sized {
    /// The `kind` of a `[[source]]`.
    const KIND: &str;

    async fn start() -> Result<Self>;

    async fn stop(&mut self) -> Result<()>;

    /// Serves the same repos on the same port. Stops the server first if it is running.
    async fn restart(&mut self) -> Result<()>;

    fn get_url(&self) -> &str;

    fn get_token(&self) -> &str;

    /// The repository in which the commits of every repo are created.
    fn lock_git(&self) -> MutexGuard<'_, Git>;

    /// Creates a repo with one commit on `main`, and returns its id.
    async fn create_repo(&self, name: &str) -> Result<u64>;

    /// `new_name` has the same owner as `name`.
    async fn rename_repo(&self, name: &str, new_name: &str) -> Result<()>;

    async fn delete_repo(&self, name: &str) -> Result<()>;

    async fn get_branch(&self, repo: &str, branch: &str) -> Result<Option<String>>;

    /// Force-pushes `branch`, or with `None` deletes it.
    async fn move_branch(&self, repo: &str, branch: &str, sha: Option<&str>) -> Result<()>;

    /// Force-pushes the tag `name`, or with `None` deletes it. `object` is a commit or an annotated tag's object.
    async fn move_tag(&self, repo: &str, name: &str, object: Option<&str>) -> Result<()>;

    /// Adds a commit status as another system does. `state` is `pending`, `success` or `failure`.
    async fn set_status(&self, repo: &str, sha: &str, context: &str, state: &str) -> Result<()>;

    async fn set_draft(&self, repo: &str, number: u64, is_draft: bool) -> Result<()>;

    /// The bodies of the comments on pull request `number`, oldest first.
    async fn list_comments(&self, repo: &str, number: u64) -> Result<Vec<String>>;

    /// Comments as a user other than the token's.
    async fn add_foreign_comment(&self, repo: &str, number: u64, body: &str) -> Result<()>;

    /// Opens a pull request from `branch` to `main`, and returns its number.
    async fn open_pull(&self, repo: &str, branch: &str) -> Result<u64>;

    async fn close_pull(&self, repo: &str, number: u64) -> Result<()>;

    async fn add_webhook(&self, repo: &str, url: &str, secret: &str) -> Result<u64>;

    async fn remove_webhook(&self, repo: &str, hook_id: u64) -> Result<()>;

    /// The latest state for each context.
    async fn get_statuses(&self, repo: &str, sha: &str) -> Result<BTreeMap<String, String>>;

    async fn set_annotated_tag(&self, repo: &str, name: &str, sha: &str) -> Result<()> {
        let object = self.lock_git().create_tag_object(name, sha)?;
        self.move_tag(repo, name, Some(&object)).await
    }

    /// Adds a commit that writes `message` to `index.md`, and returns its id.
    async fn push(&self, repo: &str, branch: &str, message: &str) -> Result<String> {
        self.push_changes(repo, branch, message, &format_file_change("index.md", message)).await
    }

    /// A new branch starts at `main`. `changes` has the format that [`Git::commit`] takes.
    async fn push_changes(&self, repo: &str, branch: &str, message: &str, changes: &str) -> Result<String> {
        let parent = match self.get_branch(repo, branch).await? {
            Some(head) => Some(head),
            None => self.get_branch(repo, "main").await?,
        };
        let sha = self.lock_git().commit(parent.as_deref(), message, changes)?;
        self.move_branch(repo, branch, Some(&sha)).await?;
        Ok(sha)
    }
}
