//! Translates between the scoped repo ids that headsync stores and the native ids that an adapter uses.

use std::sync::Arc;

use async_trait::async_trait;
use headsync_model::{RepoId, Sha, SourceId, to_native_id};

use crate::app_api::AppApi;
use crate::auth::Auth;
use crate::check::Check;
use crate::comment::Comment;
use crate::content::{Archive, CloneAccess};
use crate::history::{Commit, Tag};
use crate::repo::{Comparison, Head, HeadQuery, HeadQueryResult, OpenPull, PullRequest, RecentPush, Repo, Tree};
use crate::response::{ApiResponse, Page, SourceError};
use crate::source::Source;
use crate::workflow_api::WorkflowApi;
use crate::write::StatusReport;

pub(crate) struct ScopedSource(pub Arc<dyn Source>);

/// Scopes the ids that `list_ids` finds in a successful `response`.
fn scope_ids<T>(
    source: SourceId,
    response: ApiResponse<T>,
    list_ids: fn(&mut T) -> Vec<&mut RepoId>,
) -> ApiResponse<T> {
    let result = response.result.and_then(|mut value| {
        for id in list_ids(&mut value) {
            let native_id = *id;
            let create_error = || SourceError::Unavailable(format!("the repo id {native_id} is out of range"));
            *id = source.scope_id(native_id).ok_or_else(create_error)?;
        }
        Ok(value)
    });
    ApiResponse { result, quota: response.quota }
}

fn list_repo_id(repo: &mut Option<Repo>) -> Vec<&mut RepoId> {
    repo.iter_mut().map(|repo| &mut repo.id).collect()
}

fn get_result_id(result: &mut HeadQueryResult) -> Option<&mut RepoId> {
    match result {
        HeadQueryResult::Found { repo: Repo { id, .. }, .. } | HeadQueryResult::Empty { id } => Some(id),
        HeadQueryResult::NotFound | HeadQueryResult::Unknown => None,
    }
}

#[async_trait]
impl Source for ScopedSource {
    async fn get_repo_by_name(&self, auth: Auth, name: &str) -> ApiResponse<Option<Repo>> {
        let source = auth.config.id;
        scope_ids(source, self.0.get_repo_by_name(auth, name).await, list_repo_id)
    }

    async fn get_repo_by_id(&self, auth: Auth, id: RepoId) -> ApiResponse<Option<Repo>> {
        let source = auth.config.id;
        scope_ids(source, self.0.get_repo_by_id(auth, to_native_id(id)).await, list_repo_id)
    }

    async fn get_head(
        &self,
        auth: Auth,
        repo: &str,
        branch: &str,
        known_sha: Option<&Sha>,
    ) -> ApiResponse<Option<Head>> {
        self.0.get_head(auth, repo, branch, known_sha).await
    }

    async fn query_heads(&self, auth: Auth, queries: &[HeadQuery<'_>]) -> ApiResponse<Vec<HeadQueryResult>> {
        let source = auth.config.id;
        let response = self.0.query_heads(auth, queries).await;
        scope_ids(source, response, |results| results.iter_mut().filter_map(get_result_id).collect())
    }

    async fn list_recent_pushes(&self, auth: Auth, owners: &[String]) -> ApiResponse<Vec<RecentPush>> {
        let source = auth.config.id;
        let response = self.0.list_recent_pushes(auth, owners).await;
        scope_ids(source, response, |pushes| pushes.iter_mut().map(|push| &mut push.repo.id).collect())
    }

    async fn compare_commits(&self, auth: Auth, repo: &str, base: &Sha, head: &Sha) -> ApiResponse<Option<Comparison>> {
        self.0.compare_commits(auth, repo, base, head).await
    }

    async fn get_tree(&self, auth: Auth, repo: &str, id: &Sha, is_recursive: bool) -> ApiResponse<Option<Tree>> {
        self.0.get_tree(auth, repo, id, is_recursive).await
    }

    async fn get_pull(&self, auth: Auth, repo: &str, id: RepoId, number: u64) -> ApiResponse<Option<PullRequest>> {
        self.0.get_pull(auth, repo, to_native_id(id), number).await
    }

    async fn list_pulls(&self, auth: Auth, repo: &str, base: &str, page: u32) -> ApiResponse<Option<Page<OpenPull>>> {
        self.0.list_pulls(auth, repo, base, page).await
    }

    async fn resolve_commit(&self, auth: Auth, repo: &str, id: &str) -> ApiResponse<Option<Sha>> {
        self.0.resolve_commit(auth, repo, id).await
    }

    async fn list_commits(&self, auth: Auth, repo: &str, head: &Sha, limit: usize) -> ApiResponse<Option<Vec<Commit>>> {
        self.0.list_commits(auth, repo, head, limit).await
    }

    async fn list_tags(&self, auth: Auth, repo: &str, page: u32) -> ApiResponse<Option<Page<Tag>>> {
        self.0.list_tags(auth, repo, page).await
    }

    async fn resolve_tag(&self, auth: Auth, repo: &str, name: &str) -> ApiResponse<Option<Sha>> {
        self.0.resolve_tag(auth, repo, name).await
    }

    async fn list_checks(&self, auth: Auth, repo: &str, sha: &Sha) -> ApiResponse<Option<Vec<Check>>> {
        self.0.list_checks(auth, repo, sha).await
    }

    async fn find_comment(&self, auth: Auth, repo: &str, number: u64, marker: &str) -> ApiResponse<Option<Comment>> {
        self.0.find_comment(auth, repo, number, marker).await
    }

    async fn create_comment(&self, auth: Auth, repo: &str, number: u64, body: &str) -> ApiResponse<u64> {
        self.0.create_comment(auth, repo, number, body).await
    }

    async fn update_comment(&self, auth: Auth, repo: &str, number: u64, comment: &Comment) -> ApiResponse<bool> {
        self.0.update_comment(auth, repo, number, comment).await
    }

    async fn list_repos(&self, auth: Auth, page: u32) -> ApiResponse<Page<Repo>> {
        let source = auth.config.id;
        let response = self.0.list_repos(auth, page).await;
        scope_ids(source, response, |page| page.items.iter_mut().map(|repo| &mut repo.id).collect())
    }

    async fn set_commit_status(
        &self,
        auth: Auth,
        repo: &str,
        sha: &Sha,
        context: &str,
        status: &StatusReport,
    ) -> ApiResponse<()> {
        self.0.set_commit_status(auth, repo, sha, context, status).await
    }

    async fn get_clone_access(&self, auth: Auth, repo: &str) -> ApiResponse<CloneAccess> {
        self.0.get_clone_access(auth, repo).await
    }

    async fn get_archive(&self, auth: Auth, repo: &str, sha: &Sha, max_bytes: usize) -> ApiResponse<Option<Archive>> {
        self.0.get_archive(auth, repo, sha, max_bytes).await
    }

    fn as_app_api(&self) -> Option<&dyn AppApi> {
        self.0.as_app_api()
    }

    fn as_workflow_api(&self) -> Option<&dyn WorkflowApi> {
        self.0.as_workflow_api()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn scope_repo_id(source: SourceId, id: RepoId) -> Result<Option<RepoId>, SourceError> {
        let repo = Repo { id, name: "acme/docs".into(), default_branch: "main".into(), archived: false };
        let response = scope_ids(source, ApiResponse::from(Ok(Some(repo))), list_repo_id);
        response.result.map(|repo| repo.map(|repo| repo.id))
    }

    #[test]
    fn repo_id_is_scoped_or_refused() {
        let source = SourceId::from_identity("forge");
        assert_eq!(scope_repo_id(source, 1), Ok(source.scope_id(1)));
        assert_eq!(scope_repo_id(SourceId::GITHUB, 1), Ok(Some(1)));
        assert!(matches!(scope_repo_id(source, 1 << 50), Err(SourceError::Unavailable(_))));
    }
}
