//! Implements [`Source`].

use async_trait::async_trait;
use headsync_model::{RepoId, Sha};
use headsync_source::{
    ApiResponse, AppApi, Archive, Auth, BATCH_SIZE, Check, CloneAccess, Comment, Commit, Comparison, Head, HeadQuery,
    HeadQueryResult, OpenPull, Page, PullRequest, RecentPush, Repo, Source, StatusReport, Tag, Tree, WorkflowApi,
};
use reqwest::header::{ACCEPT, IF_NONE_MATCH};
use reqwest::{Method, StatusCode};
use secrecy::ExposeSecret;
use url::Url;

use crate::api_types::{GitCommit, InstallationRepositories, Pull, Repository};
use crate::client::GitHubClient;
use crate::comparison::CompareResponse;
use crate::content::{ARCHIVE_ROUTE, CLONE_USERNAME, parse_archive};
use crate::credentials::get_bearer_token;
use crate::response::HttpResponse;
use crate::transport::{JSON_MEDIA_TYPE, build_api_url, build_repo_url};
use crate::{checks, comments, graphql, history, write};

const SHA_MEDIA_TYPE: &str = "application/vnd.github.sha";

/// Under SHA-1 and under SHA-256.
const EMPTY_TREE_IDS: [&str; 2] =
    ["4b825dc642cb6eb9a060e54bf8d69288fbee4904", "6ef19b41225c5369f1c104d45d8d85efa9b057b53b14b4b9b939dd74decc5321"];

impl GitHubClient {
    async fn fetch_repo(&self, auth: &Auth, url: Url) -> ApiResponse<Option<Repo>> {
        let parse = |response: &HttpResponse| response.parse_json::<Repository>().map(Repo::from);
        self.repo_cache.fetch_resource(&self.transport, auth, url, JSON_MEDIA_TYPE, parse).await
    }

    /// GitHub returns 404 for the tree of a commit without files. The commit distinguishes that from a missing tree.
    async fn find_empty_tree(&self, auth: &Auth, repo: &str, id: &Sha) -> ApiResponse<Option<Tree>> {
        let is_empty = |tree: &Sha| EMPTY_TREE_IDS.contains(&tree.as_str());
        if is_empty(id) {
            return ApiResponse { result: Ok(Some(Tree::default())), quota: None };
        }
        let request = self.create_get_request(build_repo_url(auth, repo, ["git", "commits", id.as_str()]));
        let parse = |response: HttpResponse| {
            let commit = response.parse_json_if_found::<GitCommit>()?;
            Ok(commit.filter(|commit| is_empty(&commit.tree.sha)).map(|_| Tree::default()))
        };
        self.transport.send_request(auth, request, parse).await
    }
}

#[async_trait]
impl Source for GitHubClient {
    async fn get_repo_by_name(&self, auth: Auth, name: &str) -> ApiResponse<Option<Repo>> {
        self.fetch_repo(&auth, build_repo_url(&auth, name, [])).await
    }

    /// Reads `/repositories/{id}`, to which GitHub redirects a renamed repo. Callers first look up the repo by name.
    async fn get_repo_by_id(&self, auth: Auth, id: RepoId) -> ApiResponse<Option<Repo>> {
        self.fetch_repo(&auth, build_api_url(&auth, ["repositories", &id.to_string()])).await
    }

    async fn get_head(
        &self,
        auth: Auth,
        repo: &str,
        branch: &str,
        known_sha: Option<&Sha>,
    ) -> ApiResponse<Option<Head>> {
        // `heads/` excludes a tag of the same name. The ref is one path segment, because
        // `commits/heads/status` would match the route `commits/{ref}/status`.
        let url = build_repo_url(&auth, repo, ["commits", &format!("heads/{branch}")]);
        // With this media type the ETag is the commit id, so it needs no cache and is valid for every token.
        let mut request = self.create_get_request(url).header(ACCEPT, SHA_MEDIA_TYPE);
        if let Some(sha) = known_sha {
            request = request.header(IF_NONE_MATCH, format!("\"{sha}\""));
        }
        let parse = |response: HttpResponse| {
            if response.is_inaccessible() {
                return Ok(None);
            }
            match (response.status, known_sha) {
                (StatusCode::NOT_MODIFIED, Some(sha)) => Ok(Some(Head::At(sha.clone()))),
                (StatusCode::OK, _) => Ok(Some(Head::At(response.parse_sha()?))),
                // The branch does not exist, or the repo is empty.
                (StatusCode::UNPROCESSABLE_ENTITY | StatusCode::CONFLICT, _) => Ok(Some(Head::NoBranch)),
                _ => Err(response.to_unavailable_error()),
            }
        };
        self.transport.send_request(&auth, request, parse).await
    }

    async fn query_heads(&self, auth: Auth, queries: &[HeadQuery<'_>]) -> ApiResponse<Vec<HeadQueryResult>> {
        let body = graphql::build_heads_query(&auth, queries);
        let request = self.transport.create_request(Method::POST, graphql::build_url(&auth)).json(&body);
        self.transport.send_request(&auth, request, |response| graphql::parse_heads(&response, queries)).await
    }

    async fn list_recent_pushes(&self, auth: Auth, owners: &[String]) -> ApiResponse<Vec<RecentPush>> {
        let body = graphql::build_recent_pushes_query(&auth, owners);
        let request = self.transport.create_request(Method::POST, graphql::build_url(&auth)).json(&body);
        self.transport.send_request(&auth, request, |response| graphql::parse_recent_pushes(&response)).await
    }

    async fn compare_commits(&self, auth: Auth, repo: &str, base: &Sha, head: &Sha) -> ApiResponse<Option<Comparison>> {
        let mut url = build_repo_url(&auth, repo, ["compare", &format!("{base}...{head}")]);
        // Only commits are paginated. The first page has every file that GitHub lists.
        url.set_query(Some("per_page=1"));
        let parse =
            |response: HttpResponse| Ok(response.parse_json_if_found::<CompareResponse>()?.map(Comparison::from));
        self.transport.send_request(&auth, self.create_get_request(url), parse).await
    }

    async fn get_tree(&self, auth: Auth, repo: &str, id: &Sha, is_recursive: bool) -> ApiResponse<Option<Tree>> {
        let mut url = build_repo_url(&auth, repo, ["git", "trees", id.as_str()]);
        // Any value enables `recursive`, even `false`.
        url.set_query(is_recursive.then_some("recursive=1"));
        let tree = self
            .transport
            .send_request(&auth, self.create_get_request(url), |response| response.parse_json_if_found())
            .await;
        if matches!(tree.result, Ok(None)) { self.find_empty_tree(&auth, repo, id).await } else { tree }
    }

    async fn get_pull(&self, auth: Auth, repo: &str, repo_id: RepoId, number: u64) -> ApiResponse<Option<PullRequest>> {
        let request = self.create_get_request(build_repo_url(&auth, repo, ["pulls", &number.to_string()]));
        let parse = |response: HttpResponse| {
            Ok(response.parse_json_if_found::<Pull>()?.and_then(|pull| pull.into_pull_request(repo_id)))
        };
        self.transport.send_request(&auth, request, parse).await
    }

    async fn list_pulls(
        &self,
        auth: Auth,
        repo: &str,
        base: &str,
        page_number: u32,
    ) -> ApiResponse<Option<Page<OpenPull>>> {
        let mut url = build_repo_url(&auth, repo, ["pulls"]);
        url.query_pairs_mut().extend_pairs([
            ("state", "open"),
            ("base", base),
            ("per_page", &BATCH_SIZE.to_string()),
            ("page", &page_number.to_string()),
        ]);
        let parse = |response: &HttpResponse| response.parse_page::<Pull, _>(page_number);
        self.pull_cache.fetch_resource(&self.transport, &auth, url, JSON_MEDIA_TYPE, parse).await
    }

    async fn resolve_commit(&self, auth: Auth, repo: &str, id: &str) -> ApiResponse<Option<Sha>> {
        let request =
            self.create_get_request(build_repo_url(&auth, repo, ["commits", id])).header(ACCEPT, SHA_MEDIA_TYPE);
        let parse = |response: HttpResponse| {
            if response.status == StatusCode::OK {
                response.parse_sha().map(Some)
            } else if response.is_inaccessible() {
                Ok(None)
            } else {
                Err(response.to_rejection_error())
            }
        };
        self.transport.send_request(&auth, request, parse).await
    }

    async fn list_commits(&self, auth: Auth, repo: &str, head: &Sha, limit: usize) -> ApiResponse<Option<Vec<Commit>>> {
        let session = self.open_session(&auth);
        session.run_operation(history::list_commits(&session, repo, head, limit)).await
    }

    async fn list_tags(&self, auth: Auth, repo: &str, page_number: u32) -> ApiResponse<Option<Page<Tag>>> {
        let session = self.open_session(&auth);
        session.run_operation(history::list_tags(&session, &self.tag_cache, repo, page_number)).await
    }

    async fn resolve_tag(&self, auth: Auth, repo: &str, name: &str) -> ApiResponse<Option<Sha>> {
        let session = self.open_session(&auth);
        session.run_operation(history::resolve_tag(&session, repo, name)).await
    }

    async fn list_checks(&self, auth: Auth, repo: &str, sha: &Sha) -> ApiResponse<Option<Vec<Check>>> {
        let session = self.open_session(&auth);
        session.run_operation(checks::list_checks(&session, &self.check_caches, repo, sha)).await
    }

    async fn find_comment(&self, auth: Auth, repo: &str, number: u64, marker: &str) -> ApiResponse<Option<Comment>> {
        let session = self.open_session(&auth);
        session.run_operation(comments::find_comment(&session, repo, number, marker)).await
    }

    async fn create_comment(&self, auth: Auth, repo: &str, number: u64, body: &str) -> ApiResponse<u64> {
        let session = self.open_session(&auth);
        session.run_operation(comments::create_comment(&session, repo, number, body)).await
    }

    async fn update_comment(&self, auth: Auth, repo: &str, _number: u64, comment: &Comment) -> ApiResponse<bool> {
        let session = self.open_session(&auth);
        session.run_operation(comments::update_comment(&session, repo, comment)).await
    }

    async fn list_repos(&self, auth: Auth, page_number: u32) -> ApiResponse<Page<Repo>> {
        let is_app = auth.config.is_app();
        let url = build_api_url(&auth, if is_app { ["installation", "repositories"] } else { ["user", "repos"] });
        let parse = |response: HttpResponse| {
            if !is_app {
                return response.parse_page::<Repository, _>(page_number);
            }
            let InstallationRepositories { total_count, repositories } = response.parse_json()?;
            Ok(Page {
                items: repositories.into_iter().map(Repo::from).collect(),
                page_count: u32::try_from(total_count.div_ceil(BATCH_SIZE as u64)).unwrap_or(u32::MAX),
                total_count: Some(total_count),
            })
        };
        self.transport.send_request(&auth, self.create_page_request(url, page_number), parse).await
    }

    async fn set_commit_status(
        &self,
        auth: Auth,
        repo: &str,
        sha: &Sha,
        context: &str,
        status: &StatusReport,
    ) -> ApiResponse<()> {
        let url = build_repo_url(&auth, repo, ["statuses", sha.as_str()]);
        let request =
            self.transport.create_request(Method::POST, url).json(&write::build_commit_status_body(context, status));
        let parse = |response: HttpResponse| {
            if response.status.is_success() { Ok(()) } else { Err(response.to_rejection_error()) }
        };
        self.transport.send_request(&auth, request, parse).await
    }

    async fn get_clone_access(&self, auth: Auth, repo: &str) -> ApiResponse<CloneAccess> {
        let token = get_bearer_token(&self.transport.secrets, &auth).await;
        let base_url = headsync_source::build_github_web_url(&auth.config.url);
        let path = format!("{repo}.git");
        token.map(|token| CloneAccess::new(&base_url, &path, Some((CLONE_USERNAME, token.expose_secret())))).into()
    }

    async fn get_archive(&self, auth: Auth, repo: &str, sha: &Sha, max_bytes: usize) -> ApiResponse<Option<Archive>> {
        let request = self.create_get_request(build_repo_url(&auth, repo, [ARCHIVE_ROUTE, sha.as_str()]));
        self.transport.send_request(&auth, request, |response| parse_archive(response, max_bytes)).await
    }

    fn as_app_api(&self) -> Option<&dyn AppApi> {
        Some(self)
    }

    fn as_workflow_api(&self) -> Option<&dyn WorkflowApi> {
        Some(self)
    }
}
