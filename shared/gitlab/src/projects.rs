//! Finds and lists projects, which are GitLab's repos.

use headsync_forge_http::{HttpResponse, RestSession};
use headsync_model::RepoId;
use headsync_source::{Page, Repo, SourceError};
use reqwest::{Method, StatusCode};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;

use crate::api::{PAGE_LIMIT, build_project_url, parse_json_if_found};

#[derive(Deserialize)]
pub(crate) struct Project {
    pub id: RepoId,
    pub path_with_namespace: String,
    /// `None` for a project without commits.
    pub default_branch: Option<String>,
    #[serde(default)]
    archived: bool,
    marked_for_deletion_on: Option<IgnoredAny>,
}

impl From<Project> for Repo {
    fn from(project: Project) -> Self {
        Self {
            id: project.id,
            name: project.path_with_namespace,
            default_branch: project.default_branch.unwrap_or_else(|| "main".into()),
            // A deleted project stays readable for a retention period.
            archived: project.archived || project.marked_for_deletion_on.is_some(),
        }
    }
}

/// `project` is an id or a path. The old path of a moved project redirects.
pub(crate) async fn find_project(session: &RestSession<'_>, project: &str) -> Result<Option<Repo>, SourceError> {
    let response = session.send_get(build_project_url(session, project, &[], &[])).await?;
    Ok(parse_json_if_found::<Project>(&response)?.map(Repo::from))
}

/// Without `membership` the list has every public project. The order by id keeps the pages stable.
pub(crate) async fn list_projects(session: &RestSession<'_>, page_number: u32) -> Result<Page<Repo>, SourceError> {
    let page = page_number.to_string();
    let query = [("membership", "true"), ("order_by", "id"), ("sort", "asc"), PAGE_LIMIT, ("page", &page)];
    let response = session.send_get(session.build_url(["projects"], &query)).await?;
    let projects: Vec<Project> = response.parse_json()?;
    Ok(response.create_page(page_number, projects.into_iter().map(Repo::from)))
}

pub(crate) async fn verify_token(session: &RestSession<'_>) -> Result<(), SourceError> {
    let url = session.build_url(["projects"], &[("membership", "true"), ("per_page", "1")]);
    session.send_get(url).await?.parse_json::<Vec<IgnoredAny>>().map(drop)
}

/// The old path of a moved project redirects only a GET, so the request is then repeated with the project's id.
pub(crate) async fn send_project_write(
    session: &RestSession<'_>,
    method: Method,
    repo: &str,
    segments: &[&str],
    body: &Value,
) -> Result<HttpResponse, SourceError> {
    let build_url = |project: &str| build_project_url(session, project, segments, &[]);
    let response = session.send_request(method.clone(), build_url(repo), Some(body)).await?;
    if response.status == StatusCode::METHOD_NOT_ALLOWED
        && let Some(project) = find_project(session, repo).await?
    {
        return session.send_request(method, build_url(&project.id.to_string()), Some(body)).await;
    }
    Ok(response)
}
