//! Reads a commit's files, as a listing or as an archive.

use headsync_forge_http::RestSession;
use headsync_model::Sha;
use headsync_source::{Archive, SourceError, Tree, TreeEntry};
use reqwest::StatusCode;
use serde::Deserialize;

use crate::api::{build_repo_url, is_not_found, parse_json_if_found};

/// For one directory. A page has 1,000 entries by default.
const MAX_PAGE_COUNT: u32 = 30;

/// The field `truncated` is not read: older versions also set it on the last page.
#[derive(Deserialize)]
struct TreePage {
    /// `None` for the empty tree.
    tree: Option<Vec<TreeEntry>>,
    total_count: usize,
}

/// Gitea lists the whole tree again for each page, so a recursive tree of several pages is reported as truncated.
/// The caller then reads only the directories that differ.
pub(crate) async fn get_tree(
    session: &RestSession<'_>,
    repo: &str,
    id: &Sha,
    is_recursive: bool,
) -> Result<Option<Tree>, SourceError> {
    let page_limit = if is_recursive { 1 } else { MAX_PAGE_COUNT };
    let mut entries = Vec::new();
    for page_number in 1..=page_limit {
        let query = [("recursive", &*is_recursive.to_string()), ("page", &page_number.to_string())];
        let response = session.send_get(build_repo_url(session, repo, &["git", "trees", id.as_str()], &query)).await?;
        if response.status == StatusCode::BAD_REQUEST
            && response.get_message().is_some_and(|message| message.starts_with("sha not found"))
        {
            return Ok(None);
        }
        let Some(page) = parse_json_if_found::<TreePage>(&response)? else { return Ok(None) };
        entries.extend(page.tree.into_iter().flatten());
        if entries.len() >= page.total_count {
            return Ok(Some(Tree { entries, truncated: false }));
        }
    }
    Ok(Some(Tree { entries, truncated: true }))
}

pub(crate) async fn get_archive(
    session: &RestSession<'_>,
    repo: &str,
    sha: &Sha,
    max_bytes: usize,
) -> Result<Option<Archive>, SourceError> {
    let url = build_repo_url(session, repo, &["archive", &format!("{sha}.tar.gz")], &[]);
    session.fetch_archive(url, max_bytes, is_not_found).await
}
