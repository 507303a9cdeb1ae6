//! Reads merge requests, which are GitLab's pull requests.

use headsync_forge_http::RestSession;
use headsync_model::{RepoId, Sha};
use headsync_source::{OpenPull, Page, PullRequest, SourceError};
use jiff::Timestamp;
use serde::Deserialize;

use crate::api::{PAGE_LIMIT, build_project_url, is_record_missing, parse_json_if_found};

#[derive(Deserialize)]
struct MergeRequest {
    iid: u64,
    state: String,
    #[serde(default)]
    draft: bool,
    /// `None` if the source branch had no commit.
    sha: Option<Sha>,
    source_branch: String,
    target_branch: String,
    /// `None` for a deleted fork.
    source_project_id: Option<RepoId>,
    target_project_id: RepoId,
    created_at: Timestamp,
    /// Absent from a list, and until GitLab has prepared a new merge request.
    diff_refs: Option<DiffRefs>,
}

#[derive(Deserialize)]
struct DiffRefs {
    /// The head of the target branch.
    start_sha: Option<Sha>,
}

impl MergeRequest {
    fn into_pull_request(self) -> Result<PullRequest, SourceError> {
        // It is `locked` during a merge, which may fail.
        let is_open = matches!(self.state.as_str(), "opened" | "locked");
        let base = self.diff_refs.and_then(|refs| refs.start_sha);
        let base = if is_open { base } else { base.or_else(|| self.sha.clone()) };
        let (Some(head), Some(base)) = (self.sha, base) else {
            return Err(SourceError::Unavailable(format!("merge request {} has no diff yet", self.iid)));
        };
        Ok(PullRequest {
            is_open,
            head,
            branch: self.source_branch,
            base,
            base_branch: self.target_branch,
            is_fork: self.source_project_id != Some(self.target_project_id),
            is_draft: self.draft,
            created_at: self.created_at,
        })
    }
}

pub(crate) async fn get_merge_request(
    session: &RestSession<'_>,
    repo: &str,
    repo_id: RepoId,
    number: u64,
) -> Result<Option<PullRequest>, SourceError> {
    let response =
        session.send_get(build_project_url(session, repo, &["merge_requests", &number.to_string()], &[])).await?;
    if is_record_missing(&response) {
        return Ok(None);
    }
    let request = parse_json_if_found::<MergeRequest>(&response)?;
    request.filter(|request| request.target_project_id == repo_id).map(MergeRequest::into_pull_request).transpose()
}

pub(crate) async fn list_merge_requests(
    session: &RestSession<'_>,
    repo: &str,
    base: &str,
    page_number: u32,
) -> Result<Option<Page<OpenPull>>, SourceError> {
    let query = [("state", "opened"), ("target_branch", base), PAGE_LIMIT, ("page", &page_number.to_string())];
    let response = session.send_get(build_project_url(session, repo, &["merge_requests"], &query)).await?;
    let Some(requests) = parse_json_if_found::<Vec<MergeRequest>>(&response)? else { return Ok(None) };
    let items = requests
        .into_iter()
        .filter_map(|request| Some(OpenPull { number: request.iid, head: request.sha?, is_draft: request.draft }));
    Ok(Some(response.create_page(page_number, items)))
}
