//! Compares two commits.

use headsync_forge_http::RestSession;
use headsync_model::Sha;
use headsync_source::{Change, Comparison, SourceError};
use reqwest::StatusCode;
use serde::Deserialize;

use crate::api::{Commit, build_project_url, is_missing, parse_json_if_found};

/// The response has every patch. For a larger one the trees are cheaper.
const MAX_COMPARE_BYTES: usize = 4 << 20;

const SUBMODULE_MODE: &str = "160000";

#[derive(Deserialize)]
struct CompareResponse {
    diffs: Vec<FileDiff>,
    /// Set if `diffs` was cut at a limit of files, lines or time.
    compare_timeout: bool,
}

#[derive(Deserialize)]
struct FileDiff {
    old_path: String,
    new_path: String,
    a_mode: Option<String>,
    b_mode: Option<String>,
    renamed_file: bool,
    deleted_file: bool,
}

impl FileDiff {
    fn is_submodule(&self) -> bool {
        [&self.a_mode, &self.b_mode].into_iter().any(|mode| mode.as_deref() == Some(SUBMODULE_MODE))
    }

    fn into_changes(self) -> [Option<Change>; 2] {
        let removal = (self.deleted_file || self.renamed_file).then_some(Change::Removed(self.old_path));
        [removal, (!self.deleted_file).then_some(Change::Written(self.new_path))]
    }
}

pub(crate) async fn compare_commits(
    session: &RestSession<'_>,
    repo: &str,
    base: &Sha,
    head: &Sha,
) -> Result<Option<Comparison>, SourceError> {
    let Some(merge_base) = find_merge_base(session, repo, base, head).await? else { return Ok(None) };
    // GitLab lists the files from the merge base.
    let files = if merge_base == *base { list_exact_changes(session, repo, base, head).await? } else { None };
    Ok(Some(Comparison { is_ahead: merge_base == *base && base != head, merge_base, files }))
}

async fn find_merge_base(
    session: &RestSession<'_>,
    repo: &str,
    base: &Sha,
    head: &Sha,
) -> Result<Option<Sha>, SourceError> {
    let query = [("refs[]", base.as_str()), ("refs[]", head.as_str())];
    let response = session.send_get(build_project_url(session, repo, &["repository", "merge_base"], &query)).await?;
    // The 400 is for a commit that does not exist.
    if is_missing(&response, "Merge Base") || response.status == StatusCode::BAD_REQUEST {
        return Ok(None);
    }
    Ok(parse_json_if_found::<Commit>(&response)?.map(|commit| commit.id))
}

/// `None` if the list may be incomplete, or has a submodule.
async fn list_exact_changes(
    session: &RestSession<'_>,
    repo: &str,
    base: &Sha,
    head: &Sha,
) -> Result<Option<Vec<Change>>, SourceError> {
    let url =
        build_project_url(session, repo, &["repository", "compare"], &[("from", base.as_str()), ("to", head.as_str())]);
    let Some(response) = session.send_bounded_get(url, MAX_COMPARE_BYTES).await? else { return Ok(None) };
    let CompareResponse { diffs, compare_timeout } = response.parse_json()?;
    if compare_timeout || diffs.iter().any(FileDiff::is_submodule) {
        return Ok(None);
    }
    let mut changes: Vec<_> = diffs.into_iter().flat_map(FileDiff::into_changes).flatten().collect();
    // A path that is both removed and written keeps `Written`, which sorts first.
    changes.sort_by(|left, right| (left.get_path(), left).cmp(&(right.get_path(), right)));
    changes.dedup_by(|left, right| left.get_path() == right.get_path());
    Ok(Some(changes))
}
