//! Reads a commit's files, as a listing or as an archive.

use headsync_forge_http::{HttpResponse, MAX_BODY_BYTES, RestSession};
use headsync_model::Sha;
use headsync_source::{Archive, SourceError, Tree, TreeEntry};
use serde::Deserialize;

use crate::api::{PAGE_LIMIT, build_project_url, is_missing, is_project_missing, parse_json_if_found};

#[derive(Deserialize)]
struct Entry {
    id: Sha,
    path: String,
    mode: String,
}

/// GitLab finds a tree only by its commit, so the caller could not descend into a truncated tree. The whole tree is
/// therefore always read, and one that is over [`MAX_BODY_BYTES`] is truncated for either value of `is_recursive`.
pub(crate) async fn get_tree(
    session: &RestSession<'_>,
    repo: &str,
    commit: &Sha,
    is_recursive: bool,
) -> Result<Option<Tree>, SourceError> {
    // `pagination=none` replaces a request for each 100 entries. A server that ignores it links to the next page.
    let query = [("ref", commit.as_str()), ("recursive", "true"), ("pagination", "none"), PAGE_LIMIT];
    let mut url = build_project_url(session, repo, &["repository", "tree"], &query);
    let mut entries = Vec::new();
    let mut remaining_bytes = MAX_BODY_BYTES;
    loop {
        let Some(response) = session.send_bounded_get(url.clone(), remaining_bytes).await? else {
            return Ok(Some(Tree { entries, truncated: true }));
        };
        if is_missing(&response, "Tree") {
            return Ok(None);
        }
        let Some(page) = parse_json_if_found::<Vec<Entry>>(&response)? else { return Ok(None) };
        let page = page.into_iter().filter(|entry| is_recursive || !entry.path.contains('/'));
        entries.extend(page.map(|Entry { id, path, mode }| TreeEntry { path, mode, sha: id }));
        let Some(next_url) = response.get_link("next") else { return Ok(Some(Tree { entries, truncated: false })) };
        url.set_query(next_url.query());
        remaining_bytes -= response.body.len();
    }
}

pub(crate) async fn get_archive(
    session: &RestSession<'_>,
    repo: &str,
    sha: &Sha,
    max_bytes: usize,
) -> Result<Option<Archive>, SourceError> {
    let url = build_project_url(session, repo, &["repository", "archive.tar.gz"], &[("sha", sha.as_str())]);
    let is_not_found = |response: &HttpResponse| is_project_missing(response) || is_missing(response, "File");
    session.fetch_archive(url, max_bytes, is_not_found).await.map_err(|error| match error {
        // Archives have a limit of their own, five a minute on GitLab.com, which must not pause the other requests.
        SourceError::Throttled { .. } => SourceError::Unavailable("the rate limit for archives is reached".into()),
        error => error,
    })
}
