//! Implements `Source` and `Setup`. Most methods run one operation of another module in a session.

use std::sync::Arc;

use async_trait::async_trait;
use headsync_forge_http::{Hook, HookOwner, OptionalEvents, RestClient, Setup};
use headsync_model::{RepoId, Sha};
use headsync_secrets::Secrets;
use headsync_source::{
    ApiResponse, Archive, Auth, Check, CloneAccess, Comment, Commit, Comparison, Head, OpenPull, Page, PullRequest,
    RecentPush, Repo, Source, SourceError, StatusReport, Tag, Tree,
};
use url::Url;

use crate::{comments, commits, comparison, hooks, pulls, repos, statuses, trees};

pub struct Client {
    rest: RestClient,
    /// For tags. The REST API peels only one level of annotated tags, and fails if a repo has a tag of a tree.
    git: headsync_git::Client,
}

impl Client {
    pub fn new(secrets: Arc<Secrets>) -> Self {
        Self { rest: RestClient::new(Arc::clone(&secrets), "v1"), git: headsync_git::Client::new(secrets) }
    }
}

#[async_trait]
impl Source for Client {
    async fn get_repo_by_name(&self, auth: Auth, name: &str) -> ApiResponse<Option<Repo>> {
        let session = self.rest.open_session(&auth);
        session.run_operation(repos::find_repo_by_name(&session, name)).await
    }

    async fn get_repo_by_id(&self, auth: Auth, id: RepoId) -> ApiResponse<Option<Repo>> {
        let session = self.rest.open_session(&auth);
        session.run_operation(repos::find_repo_by_id(&session, id)).await
    }

    async fn list_repos(&self, auth: Auth, page_number: u32) -> ApiResponse<Page<Repo>> {
        let session = self.rest.open_session(&auth);
        session.run_operation(repos::list_repos(&session, page_number)).await
    }

    async fn list_recent_pushes(&self, auth: Auth, owners: &[String]) -> ApiResponse<Vec<RecentPush>> {
        let session = self.rest.open_session(&auth);
        session.run_operation(repos::list_recent_pushes(&session, owners)).await
    }

    async fn get_head(
        &self,
        auth: Auth,
        repo: &str,
        branch: &str,
        _known_sha: Option<&Sha>,
    ) -> ApiResponse<Option<Head>> {
        let session = self.rest.open_session(&auth);
        session.run_operation(commits::get_head(&session, repo, branch)).await
    }

    async fn resolve_commit(&self, auth: Auth, repo: &str, id: &str) -> ApiResponse<Option<Sha>> {
        let session = self.rest.open_session(&auth);
        session.run_operation(commits::resolve_commit(&session, repo, id)).await
    }

    async fn compare_commits(&self, auth: Auth, repo: &str, base: &Sha, head: &Sha) -> ApiResponse<Option<Comparison>> {
        let session = self.rest.open_session(&auth);
        session.run_operation(comparison::compare_commits(&session, repo, base, head)).await
    }

    async fn get_tree(&self, auth: Auth, repo: &str, id: &Sha, is_recursive: bool) -> ApiResponse<Option<Tree>> {
        let session = self.rest.open_session(&auth);
        session.run_operation(trees::get_tree(&session, repo, id, is_recursive)).await
    }

    async fn get_pull(&self, auth: Auth, repo: &str, id: RepoId, number: u64) -> ApiResponse<Option<PullRequest>> {
        let session = self.rest.open_session(&auth);
        session.run_operation(pulls::get_pull(&session, repo, id, number)).await
    }

    async fn list_pulls(
        &self,
        auth: Auth,
        repo: &str,
        base: &str,
        page_number: u32,
    ) -> ApiResponse<Option<Page<OpenPull>>> {
        let session = self.rest.open_session(&auth);
        session.run_operation(pulls::list_pulls(&session, repo, base, page_number)).await
    }

    async fn list_commits(&self, auth: Auth, repo: &str, head: &Sha, limit: usize) -> ApiResponse<Option<Vec<Commit>>> {
        let session = self.rest.open_session(&auth);
        session.run_operation(commits::list_commits(&session, repo, head, limit)).await
    }

    async fn list_tags(&self, auth: Auth, repo: &str, page_number: u32) -> ApiResponse<Option<Page<Tag>>> {
        self.git.list_tags(auth, repo, page_number).await
    }

    async fn resolve_tag(&self, auth: Auth, repo: &str, name: &str) -> ApiResponse<Option<Sha>> {
        self.git.resolve_tag(auth, repo, name).await
    }

    async fn list_checks(&self, auth: Auth, repo: &str, sha: &Sha) -> ApiResponse<Option<Vec<Check>>> {
        let session = self.rest.open_session(&auth);
        session.run_operation(statuses::list_checks(&session, repo, sha)).await
    }

    async fn find_comment(&self, auth: Auth, repo: &str, number: u64, marker: &str) -> ApiResponse<Option<Comment>> {
        let session = self.rest.open_session(&auth);
        session.run_operation(comments::find_comment(&session, repo, number, marker)).await
    }

    async fn create_comment(&self, auth: Auth, repo: &str, number: u64, body: &str) -> ApiResponse<u64> {
        let session = self.rest.open_session(&auth);
        session.run_operation(comments::create_comment(&session, repo, number, body)).await
    }

    async fn update_comment(&self, auth: Auth, repo: &str, _number: u64, comment: &Comment) -> ApiResponse<bool> {
        let session = self.rest.open_session(&auth);
        session.run_operation(comments::update_comment(&session, repo, comment)).await
    }

    async fn set_commit_status(
        &self,
        auth: Auth,
        repo: &str,
        sha: &Sha,
        context: &str,
        status: &StatusReport,
    ) -> ApiResponse<()> {
        let session = self.rest.open_session(&auth);
        session.run_operation(statuses::set_commit_status(&session, repo, sha, context, status)).await
    }

    async fn get_archive(&self, auth: Auth, repo: &str, sha: &Sha, max_bytes: usize) -> ApiResponse<Option<Archive>> {
        let session = self.rest.open_session(&auth);
        session.run_operation(trees::get_archive(&session, repo, sha, max_bytes)).await
    }

    async fn get_clone_access(&self, auth: Auth, repo: &str) -> ApiResponse<CloneAccess> {
        let session = self.rest.open_session(&auth);
        session.run_operation(session.get_clone_access(repo)).await
    }
}

#[async_trait]
impl Setup for Client {
    async fn verify_token(&self, auth: &Auth) -> Result<(), SourceError> {
        repos::verify_token(&self.rest.open_session(auth)).await
    }

    async fn list_hooks(&self, auth: &Auth, owner: HookOwner<'_>) -> Result<Vec<Hook>, SourceError> {
        hooks::list_hooks(&self.rest.open_session(auth), owner).await
    }

    async fn save_hook(
        &self,
        auth: &Auth,
        owner: HookOwner<'_>,
        url: &Url,
        secret: &str,
        events: OptionalEvents,
    ) -> Result<(), SourceError> {
        hooks::save_hook(&self.rest.open_session(auth), owner, url, secret, events).await
    }
}
