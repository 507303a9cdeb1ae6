//! The trait that the adapter for a git host implements.

use std::time::Duration;

use async_trait::async_trait;
use headsync_model::{RepoId, Sha};

use crate::app_api::AppApi;
use crate::auth::Auth;
use crate::check::Check;
use crate::comment::Comment;
use crate::content::{Archive, CloneAccess};
use crate::history::{Commit, Tag};
use crate::repo::{Comparison, Head, HeadQuery, HeadQueryResult, OpenPull, PullRequest, RecentPush, Repo, Tree};
use crate::response::{ApiResponse, Page, SourceError};
use crate::workflow_api::WorkflowApi;
use crate::write::StatusReport;

/// Slightly longer than the 10 seconds after which GitHub terminates a request.
pub const REQUEST_TIMEOUT: Duration = Duration::from_secs(12);

/// What a git host can do. Each method returns within [`REQUEST_TIMEOUT`], and counts as one request of a budget.
///
/// An adapter sees only the host's own ids. A result of `None` means that the repo is deleted or inaccessible, which
/// hosts do not distinguish. Page numbers start at 1. A method with a default is called only if the kind's
/// [`Capabilities`](headsync_config::Capabilities) include it.
#[async_trait]
pub trait Source: Send + Sync {
    /// Follows a rename, unless another repo has taken `name`.
    async fn get_repo_by_name(&self, auth: Auth, name: &str) -> ApiResponse<Option<Repo>>;

    async fn get_repo_by_id(&self, auth: Auth, id: RepoId) -> ApiResponse<Option<Repo>>;

    /// With `conditional_reads`, uses no primary quota if the branch is still at `known_sha`.
    async fn get_head(
        &self,
        auth: Auth,
        repo: &str,
        branch: &str,
        known_sha: Option<&Sha>,
    ) -> ApiResponse<Option<Head>>;

    /// Returns the results in the order of `queries`. Uses the quota of [`Api::Graphql`](crate::Api::Graphql).
    async fn query_heads(&self, _auth: Auth, _queries: &[HeadQuery<'_>]) -> ApiResponse<Vec<HeadQueryResult>> {
        refuse_feature("batch reads")
    }

    /// The most recently pushed repos of `owners`, and possibly of others. The list may lag or omit a push. Uses the
    /// quota of [`Api::Graphql`](crate::Api::Graphql).
    async fn list_recent_pushes(&self, _auth: Auth, _owners: &[String]) -> ApiResponse<Vec<RecentPush>> {
        refuse_feature("lists of recent pushes")
    }

    /// `None` also for unrelated histories, and for a commit that no longer exists.
    async fn compare_commits(&self, auth: Auth, repo: &str, base: &Sha, head: &Sha) -> ApiResponse<Option<Comparison>>;

    /// `id` is that of a tree or a commit.
    async fn get_tree(&self, auth: Auth, repo: &str, id: &Sha, is_recursive: bool) -> ApiResponse<Option<Tree>>;

    /// `None` also if the name `repo` belongs to a repo whose id is not `id`.
    async fn get_pull(&self, _auth: Auth, _repo: &str, _id: RepoId, _number: u64) -> ApiResponse<Option<PullRequest>> {
        refuse_feature("pull requests")
    }

    /// The open pull requests against the branch `base`.
    async fn list_pulls(
        &self,
        _auth: Auth,
        _repo: &str,
        _base: &str,
        _page: u32,
    ) -> ApiResponse<Option<Page<OpenPull>>> {
        refuse_feature("pull requests")
    }

    /// The commit with the full or abbreviated `id`. Fails with `Rejected` if there is none.
    async fn resolve_commit(&self, auth: Auth, repo: &str, id: &str) -> ApiResponse<Option<Sha>>;

    /// `head` and then its ancestors, at most `limit` (up to 100) in all. May return fewer although more exist, and
    /// may include the commits of merged branches. `None` also if `head` does not exist.
    async fn list_commits(&self, auth: Auth, repo: &str, head: &Sha, limit: usize) -> ApiResponse<Option<Vec<Commit>>>;

    /// Newest first, where the host can sort them.
    async fn list_tags(&self, auth: Auth, repo: &str, page: u32) -> ApiResponse<Option<Page<Tag>>>;

    /// The commit of the tag `name`. `None` also if there is no such tag, or if it is not a tag of a commit.
    async fn resolve_tag(&self, auth: Auth, repo: &str, name: &str) -> ApiResponse<Option<Sha>>;

    /// Every check of the commit, sorted, including headsync's own statuses. Fails rather than return a part.
    async fn list_checks(&self, _auth: Auth, _repo: &str, _sha: &Sha) -> ApiResponse<Option<Vec<Check>>> {
        refuse_feature("checks")
    }

    /// The oldest comment on pull request `number` that `auth` wrote and whose body contains `marker`.
    async fn find_comment(
        &self,
        _auth: Auth,
        _repo: &str,
        _number: u64,
        _marker: &str,
    ) -> ApiResponse<Option<Comment>> {
        refuse_feature("comments")
    }

    /// Returns the id of the comment.
    async fn create_comment(&self, _auth: Auth, _repo: &str, _number: u64, _body: &str) -> ApiResponse<u64> {
        refuse_feature("comments")
    }

    /// Replaces the body of `comment`. Returns `false` if the comment no longer exists.
    async fn update_comment(&self, _auth: Auth, _repo: &str, _number: u64, _comment: &Comment) -> ApiResponse<bool> {
        refuse_feature("comments")
    }

    /// The repos that `auth` has access to.
    async fn list_repos(&self, _auth: Auth, _page: u32) -> ApiResponse<Page<Repo>> {
        refuse_feature("lists of repos")
    }

    /// Creates or replaces the status that `context` names.
    async fn set_commit_status(
        &self,
        _auth: Auth,
        _repo: &str,
        _sha: &Sha,
        _context: &str,
        _status: &StatusReport,
    ) -> ApiResponse<()> {
        refuse_feature("commit statuses")
    }

    /// Sends no request.
    async fn get_clone_access(&self, auth: Auth, repo: &str) -> ApiResponse<CloneAccess>;

    /// Fails with `Rejected` if the archive would be returned as more than `max_bytes` bytes.
    async fn get_archive(
        &self,
        _auth: Auth,
        _repo: &str,
        _sha: &Sha,
        _max_bytes: usize,
    ) -> ApiResponse<Option<Archive>> {
        refuse_feature("archives")
    }

    fn as_app_api(&self) -> Option<&dyn AppApi> {
        None
    }

    fn as_workflow_api(&self) -> Option<&dyn WorkflowApi> {
        None
    }
}

fn refuse_feature<T>(feature: &'static str) -> ApiResponse<T> {
    Err(SourceError::Unsupported(feature)).into()
}
