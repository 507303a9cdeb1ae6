//! Reads tags.

use headsync_forge_http::RestSession;
use headsync_model::Sha;
use headsync_source::{Page, SourceError, Tag};
use serde::Deserialize;

use crate::api::{Commit, PAGE_LIMIT, build_project_url, is_missing, parse_json_if_found};

#[derive(Deserialize)]
struct ListedTag {
    name: String,
    /// Null for a tag of a tree or a blob.
    commit: Option<Commit>,
}

/// The default order is the most recently updated first.
pub(crate) async fn list_tags(
    session: &RestSession<'_>,
    repo: &str,
    page_number: u32,
) -> Result<Option<Page<Tag>>, SourceError> {
    let url =
        build_project_url(session, repo, &["repository", "tags"], &[PAGE_LIMIT, ("page", &page_number.to_string())]);
    let response = session.send_get(url).await?;
    let Some(tags) = parse_json_if_found::<Vec<ListedTag>>(&response)? else { return Ok(None) };
    let tags = tags.into_iter().filter_map(|tag| Some(Tag { name: tag.name, commit: tag.commit?.id }));
    Ok(Some(response.create_page(page_number, tags)))
}

pub(crate) async fn resolve_tag(session: &RestSession<'_>, repo: &str, name: &str) -> Result<Option<Sha>, SourceError> {
    let response = session.send_get(build_project_url(session, repo, &["repository", "tags", name], &[])).await?;
    if is_missing(&response, "Tag") {
        return Ok(None);
    }
    Ok(parse_json_if_found::<ListedTag>(&response)?.and_then(|tag| tag.commit).map(|commit| commit.id))
}
