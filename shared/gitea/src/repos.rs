//! Finds and lists repos.

use headsync_forge_http::RestSession;
use headsync_model::RepoId;
use headsync_source::{Page, RECENT_PUSH_COUNT, RecentPush, Repo, SourceError};
use jiff::Timestamp;
use serde::Deserialize;
use serde::de::IgnoredAny;
use url::Url;

use crate::api::{PAGE_LIMIT, build_repo_url, parse_json_if_found};

#[derive(Deserialize)]
pub(crate) struct Repository {
    pub id: RepoId,
    pub full_name: String,
    pub default_branch: String,
    #[serde(default)]
    archived: bool,
}

#[derive(Deserialize)]
struct SearchResults {
    data: Vec<SearchResult>,
}

#[derive(Deserialize)]
struct SearchResult {
    #[serde(flatten)]
    repository: Repository,
    updated_at: Timestamp,
}

impl From<Repository> for Repo {
    fn from(Repository { id, full_name, default_branch, archived }: Repository) -> Self {
        Self { id, name: full_name, default_branch, archived }
    }
}

/// The old name of a renamed repo redirects.
pub(crate) async fn find_repo_by_name(session: &RestSession<'_>, name: &str) -> Result<Option<Repo>, SourceError> {
    fetch_repo(session, build_repo_url(session, name, &[], &[])).await
}

pub(crate) async fn find_repo_by_id(session: &RestSession<'_>, id: RepoId) -> Result<Option<Repo>, SourceError> {
    fetch_repo(session, session.build_url(["repositories", &id.to_string()], &[])).await
}

async fn fetch_repo(session: &RestSession<'_>, url: Url) -> Result<Option<Repo>, SourceError> {
    Ok(parse_json_if_found::<Repository>(&session.send_get(url).await?)?.map(Repo::from))
}

/// Needs the scope `read:user`. `repos/search` does not, but it lists every public repo of the server as well.
pub(crate) async fn list_repos(session: &RestSession<'_>, page_number: u32) -> Result<Page<Repo>, SourceError> {
    let url = session.build_url(["user", "repos"], &[PAGE_LIMIT, ("page", &page_number.to_string())]);
    let response = session.send_get(url).await?;
    let repos: Vec<Repository> = response.parse_json()?;
    Ok(response.create_page(page_number, repos.into_iter().map(Repo::from)))
}

/// A push sets `updated_at`. A search can match the name of one owner, so with several it covers the whole server.
pub(crate) async fn list_recent_pushes(
    session: &RestSession<'_>,
    owners: &[String],
) -> Result<Vec<RecentPush>, SourceError> {
    let keyword = if let [owner] = owners { format!("{owner}/") } else { String::new() };
    let query = [("q", &*keyword), ("sort", "updated"), ("order", "desc"), ("limit", &RECENT_PUSH_COUNT.to_string())];
    let results: SearchResults =
        session.send_get(session.build_url(["repos", "search"], &query)).await?.parse_json()?;
    let convert_result = |result: SearchResult| RecentPush {
        repo: result.repository.into(),
        pushed_at: result.updated_at,
        default_head: None,
    };
    Ok(results.data.into_iter().map(convert_result).collect())
}

/// Needs only the scope `read:repository`.
pub(crate) async fn verify_token(session: &RestSession<'_>) -> Result<(), SourceError> {
    let response = session.send_get(session.build_url(["repos", "search"], &[("limit", "1")])).await?;
    response.parse_json::<IgnoredAny>().map(drop)
}
