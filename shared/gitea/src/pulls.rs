//! Reads pull requests.

use headsync_forge_http::RestSession;
use headsync_model::{RepoId, Sha};
use headsync_source::{OpenPull, Page, PullRequest, SourceError};
use jiff::Timestamp;
use serde::Deserialize;

use crate::api::{PAGE_LIMIT, build_repo_url, parse_json_if_found};

#[derive(Deserialize)]
pub(crate) struct Pull {
    number: u64,
    state: String,
    /// Whether the title starts with a prefix such as `WIP:`.
    #[serde(default)]
    draft: bool,
    pub head: PullBranch,
    base: PullBranch,
    created_at: Timestamp,
}

#[derive(Deserialize)]
pub(crate) struct PullBranch {
    /// `refs/pull/{number}/head` if there is no branch.
    #[serde(rename = "ref")]
    git_ref: String,
    /// The branch's name, also after its deletion. Empty for a pull request that never had a branch.
    label: String,
    /// Empty if the ref is missing.
    sha: String,
    /// Negative for a deleted fork.
    repo_id: i64,
}

impl PullBranch {
    pub fn parse_sha(&self) -> Option<Sha> {
        self.sha.clone().try_into().ok()
    }
}

impl Pull {
    fn into_pull_request(self) -> Result<PullRequest, SourceError> {
        let Some(head) = self.head.parse_sha() else {
            return Err(SourceError::Unavailable(format!("pull request {} has no head commit", self.number)));
        };
        // Any reader of a repo can open a pull request without a branch, by a push to `refs/for/` (the AGit flow).
        let is_fork = self.head.repo_id != self.base.repo_id || self.head.label.is_empty();
        let is_branch_deleted = self.head.git_ref.starts_with("refs/pull/") && !self.head.label.is_empty();
        Ok(PullRequest {
            is_open: self.state == "open",
            base: self.base.parse_sha().unwrap_or_else(|| head.clone()),
            head,
            branch: if is_branch_deleted { self.head.label } else { self.head.git_ref },
            base_branch: self.base.git_ref,
            is_fork,
            is_draft: self.draft,
            created_at: self.created_at,
        })
    }
}

pub(crate) async fn get_pull(
    session: &RestSession<'_>,
    repo: &str,
    repo_id: RepoId,
    number: u64,
) -> Result<Option<PullRequest>, SourceError> {
    let response = session.send_get(build_repo_url(session, repo, &["pulls", &number.to_string()], &[])).await?;
    let pull = parse_json_if_found::<Pull>(&response)?;
    pull.filter(|pull| u64::try_from(pull.base.repo_id) == Ok(repo_id)).map(Pull::into_pull_request).transpose()
}

pub(crate) async fn list_pulls(
    session: &RestSession<'_>,
    repo: &str,
    base: &str,
    page_number: u32,
) -> Result<Option<Page<OpenPull>>, SourceError> {
    let query = [("state", "open"), ("base_branch", base), PAGE_LIMIT, ("page", &page_number.to_string())];
    let response = session.send_get(build_repo_url(session, repo, &["pulls"], &query)).await?;
    let Some(pulls) = parse_json_if_found::<Vec<Pull>>(&response)? else { return Ok(None) };
    // A server that does not know `base_branch` ignores it.
    let pulls = pulls.iter().filter(|pull| pull.base.git_ref == base);
    let items = pulls
        .filter_map(|pull| Some(OpenPull { number: pull.number, head: pull.head.parse_sha()?, is_draft: pull.draft }));
    Ok(Some(response.create_page(page_number, items)))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn parse_pull(git_ref: &str, label: &str, repo_id: i64) -> PullRequest {
        let sha = "a".repeat(40);
        let pull = json!({
            "number": 3, "state": "open", "created_at": "2020-01-01T00:00:00Z",
            "head": { "ref": git_ref, "label": label, "sha": sha, "repo_id": repo_id },
            "base": { "ref": "main", "label": "main", "sha": sha, "repo_id": 1 },
        });
        serde_json::from_value::<Pull>(pull).unwrap().into_pull_request().unwrap()
    }

    #[test]
    fn pull_request_is_a_fork_unless_it_comes_from_a_branch_of_the_repo() {
        assert!(!parse_pull("topic", "topic", 1).is_fork);
        assert!(parse_pull("topic", "topic", 2).is_fork);
        assert!(parse_pull("refs/pull/3/head", "topic", -1).is_fork);
        assert!(parse_pull("refs/pull/3/head", "", 1).is_fork);
    }

    #[test]
    fn deleted_branch_keeps_its_name() {
        assert_eq!(parse_pull("refs/pull/3/head", "topic", 1).branch, "topic");
    }
}
