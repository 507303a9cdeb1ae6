//! Implements [`Source`] with `ls-refs` and `fetch`.

use std::sync::Arc;

use async_trait::async_trait;
use gix_hash::ObjectId;
use gix_object::Kind;
use headsync_model::{RepoId, Sha};
use headsync_secrets::Secrets;
use headsync_source::{
    ApiResponse, Archive, Auth, CloneAccess, Commit, Comparison, Head, HeadQuery, HeadQueryResult, Page,
    REQUEST_TIMEOUT, Repo, Source, SourceError, Tag, Tree,
};

use crate::archive::write_archive;
use crate::batch::query_heads;
use crate::error::{DecodeError, create_timeout_error};
use crate::fetch::ObjectFilter;
use crate::history::read_commits;
use crate::ls_refs::{TAG_PREFIX, format_branch_ref};
use crate::pack::Pack;
use crate::remote::Transport;
use crate::tree::read_tree;

pub struct Client {
    transport: Transport,
}

impl Client {
    pub fn new(secrets: Arc<Secrets>) -> Self {
        Self { transport: Transport::new(secrets) }
    }

    /// Fetches the object `sha`, and calls `read` on a blocking thread. `None` if the repo or the object is missing.
    async fn read_pack<T: Send + 'static>(
        &self,
        auth: &Auth,
        repo: &str,
        sha: &Sha,
        filter: ObjectFilter,
        read: impl FnOnce(&mut Pack, ObjectId) -> Result<T, DecodeError> + Send + 'static,
    ) -> Result<Option<T>, SourceError> {
        let id = ObjectId::from_hex(sha.as_str().as_bytes()).map_err(DecodeError::from_cause)?;
        let remote = self.transport.open_remote(&auth.config, repo).await?;
        let Some(data) = remote.fetch_pack(id, filter).await? else { return Ok(None) };
        let task = tokio::task::spawn_blocking(move || read(&mut Pack::parse(data, id.kind())?, id));
        Ok(Some(task.await.map_err(DecodeError::from_cause)??))
    }

    async fn find_commit(&self, auth: &Auth, repo: &str, name: &str) -> Result<Option<Sha>, SourceError> {
        let Ok(sha) = Sha::try_from(name.to_owned()) else { return self.resolve_ref(auth, repo, name).await };
        let kind = self.read_pack(auth, repo, &sha, ObjectFilter::OmitBlobs, |pack, id| Ok(pack.get_kind(&id))).await?;
        if kind.flatten() == Some(Kind::Commit) {
            return Ok(Some(sha));
        }
        match self.transport.list_refs(&auth.config, repo, &[]).await? {
            Some(_) => Err(SourceError::Rejected(format!("{repo} has no commit {sha}"))),
            None => Ok(None),
        }
    }

    async fn fetch_commits(
        &self,
        auth: &Auth,
        repo: &str,
        head: &Sha,
        depth: usize,
    ) -> Result<Option<Vec<Commit>>, SourceError> {
        let read = move |pack: &mut Pack, id| read_commits(pack, id, depth);
        let commits = self.read_pack(auth, repo, head, ObjectFilter::OnlyCommits { depth }, read).await?;
        Ok(commits.filter(|commits| !commits.is_empty()))
    }

    async fn find_tag(&self, auth: &Auth, repo: &str, name: &str) -> Result<Option<Sha>, SourceError> {
        let names = [format!("{TAG_PREFIX}{name}")];
        let listing = self.transport.list_refs(&auth.config, repo, &names).await?;
        let Some(sha) = listing.and_then(|mut listing| listing.commits.remove(&names[0])) else { return Ok(None) };
        // Only a fetch gives the object's type. Without `filter` it would transfer every file.
        if self.transport.open_remote(&auth.config, repo).await?.has_filter().await? {
            return Ok(self.fetch_commits(auth, repo, &sha, 1).await?.map(|_| sha));
        }
        Ok(Some(sha))
    }

    async fn resolve_ref(&self, auth: &Auth, repo: &str, name: &str) -> Result<Option<Sha>, SourceError> {
        let names = [format_branch_ref(name), format!("{TAG_PREFIX}{name}")];
        let Some(mut listing) = self.transport.list_refs(&auth.config, repo, &names).await? else { return Ok(None) };
        names.iter().find_map(|name| listing.commits.remove(name)).map(Some).ok_or_else(|| {
            SourceError::Rejected(format!(
                "{repo} has no branch or tag {name:?}, and a commit id must be given in full"
            ))
        })
    }
}

#[async_trait]
impl Source for Client {
    async fn get_repo_by_name(&self, auth: Auth, name: &str) -> ApiResponse<Option<Repo>> {
        let listing = apply_timeout(self.transport.list_refs(&auth.config, name, &[])).await;
        listing.map(|listing| listing.map(|listing| listing.to_repo(name))).into()
    }

    /// The id is a hash of the path, so it cannot find a renamed repo.
    async fn get_repo_by_id(&self, _: Auth, _: RepoId) -> ApiResponse<Option<Repo>> {
        Ok(None).into()
    }

    async fn get_head(&self, auth: Auth, repo: &str, branch: &str, _: Option<&Sha>) -> ApiResponse<Option<Head>> {
        let listing = apply_timeout(self.transport.list_refs(&auth.config, repo, &[format_branch_ref(branch)])).await;
        listing.map(|listing| listing.map(|listing| listing.get_head(branch))).into()
    }

    async fn query_heads(&self, auth: Auth, queries: &[HeadQuery<'_>]) -> ApiResponse<Vec<HeadQueryResult>> {
        query_heads(&self.transport, &auth.config, queries).await.into()
    }

    /// A shallow fetch has no history. The caller compares the two trees instead.
    async fn compare_commits(&self, _: Auth, _: &str, _: &Sha, _: &Sha) -> ApiResponse<Option<Comparison>> {
        Ok(None).into()
    }

    async fn get_tree(&self, auth: Auth, repo: &str, id: &Sha, is_recursive: bool) -> ApiResponse<Option<Tree>> {
        let read = move |pack: &mut Pack, id| read_tree(pack, id, is_recursive);
        apply_timeout(self.read_pack(&auth, repo, id, ObjectFilter::OmitBlobs, read)).await.into()
    }

    /// `id` is a full commit id, a branch or a tag. The protocol cannot expand an abbreviated id.
    async fn resolve_commit(&self, auth: Auth, repo: &str, id: &str) -> ApiResponse<Option<Sha>> {
        apply_timeout(self.find_commit(&auth, repo, id)).await.into()
    }

    async fn list_commits(&self, auth: Auth, repo: &str, head: &Sha, limit: usize) -> ApiResponse<Option<Vec<Commit>>> {
        let operation = async {
            match self.fetch_commits(&auth, repo, head, limit).await {
                // The pack is over a limit, which that of the head alone may not be.
                Err(SourceError::Rejected(_)) if limit > 1 => self.fetch_commits(&auth, repo, head, 1).await,
                result => result,
            }
        };
        apply_timeout(operation).await.into()
    }

    /// The first page has every tag.
    async fn list_tags(&self, auth: Auth, repo: &str, page_number: u32) -> ApiResponse<Option<Page<Tag>>> {
        let operation = async {
            let listing = self.transport.list_refs(&auth.config, repo, &[TAG_PREFIX.to_owned()]).await?;
            Ok(listing.map(|listing| {
                let items = if page_number == 1 { listing.list_tags() } else { Vec::new() };
                Page { items, page_count: 1, total_count: None }
            }))
        };
        apply_timeout(operation).await.into()
    }

    async fn resolve_tag(&self, auth: Auth, repo: &str, name: &str) -> ApiResponse<Option<Sha>> {
        apply_timeout(self.find_tag(&auth, repo, name)).await.into()
    }

    async fn get_clone_access(&self, auth: Auth, repo: &str) -> ApiResponse<CloneAccess> {
        self.transport.open_remote(&auth.config, repo).await.map(|remote| remote.access).into()
    }

    async fn get_archive(&self, auth: Auth, repo: &str, sha: &Sha, max_bytes: usize) -> ApiResponse<Option<Archive>> {
        let name = repo.rsplit('/').next().unwrap_or(repo).trim_end_matches(".git");
        let root_directory = format!("{name}-{sha}");
        let write = move |pack: &mut Pack, id| write_archive(pack, id, &root_directory, max_bytes).map(Archive::Bytes);
        apply_timeout(self.read_pack(&auth, repo, sha, ObjectFilter::All, write)).await.into()
    }
}

/// An `operation` may send several requests, each of which has only its own timeout.
async fn apply_timeout<T>(operation: impl Future<Output = Result<T, SourceError>>) -> Result<T, SourceError> {
    tokio::time::timeout(REQUEST_TIMEOUT, operation).await.map_err(|_| create_timeout_error(REQUEST_TIMEOUT))?
}
