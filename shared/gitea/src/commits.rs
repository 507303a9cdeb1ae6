//! Resolves and lists commits. Gitea's 404 does not say whether the repo is missing too.

use headsync_forge_http::{RestSession, check_commit_id};
use headsync_model::{CommitAuthor, Sha};
use headsync_source::{Commit, Head, SourceError};
use reqwest::StatusCode;
use serde::Deserialize;

use crate::api::{BRIEF_COMMITS, GitObject, build_repo_url, parse_json_if_found};
use crate::repos::find_repo_by_name;

#[derive(Deserialize)]
struct Branch {
    commit: BranchCommit,
}

#[derive(Deserialize)]
struct BranchCommit {
    id: Sha,
}

#[derive(Deserialize)]
struct ListedCommit {
    sha: Sha,
    parents: Option<Vec<GitObject>>,
    commit: CommitDetails,
}

#[derive(Deserialize)]
struct CommitDetails {
    message: String,
    author: Option<CommitAuthor>,
}

/// `git/refs/heads/{branch}` would also list every branch whose name starts with `branch`.
pub(crate) async fn get_head(session: &RestSession<'_>, repo: &str, branch: &str) -> Result<Option<Head>, SourceError> {
    // The slashes stay unencoded, since some proxies refuse `%2F`.
    let segments: Vec<_> = ["branches"].into_iter().chain(branch.split('/')).collect();
    let response = session.send_get(build_repo_url(session, repo, &segments, &[])).await?;
    match parse_json_if_found::<Branch>(&response)? {
        Some(branch) => Ok(Some(Head::At(branch.commit.id))),
        None => Ok(find_repo_by_name(session, repo).await?.map(|_| Head::NoBranch)),
    }
}

pub(crate) async fn resolve_commit(
    session: &RestSession<'_>,
    repo: &str,
    id: &str,
) -> Result<Option<Sha>, SourceError> {
    let response = session.send_get(build_repo_url(session, repo, &["git", "commits", id], &BRIEF_COMMITS)).await?;
    let commit = parse_json_if_found::<GitObject>(&response)?;
    if commit.is_none() && find_repo_by_name(session, repo).await?.is_none() {
        return Ok(None);
    }
    check_commit_id(commit.map(|commit| commit.sha), id).map(Some)
}

/// The server lowers `limit` to its largest page.
pub(crate) async fn list_commits(
    session: &RestSession<'_>,
    repo: &str,
    head: &Sha,
    limit: usize,
) -> Result<Option<Vec<Commit>>, SourceError> {
    let limit = limit.to_string();
    let query: Vec<_> = [("sha", head.as_str()), ("limit", &limit)].into_iter().chain(BRIEF_COMMITS).collect();
    let response = session.send_get(build_repo_url(session, repo, &["commits"], &query)).await?;
    let is_empty_repo = response.status == StatusCode::CONFLICT;
    let is_unknown_commit = response.status == StatusCode::NOT_FOUND && response.body.trim_ascii() == b"null";
    if is_empty_repo || is_unknown_commit {
        return Ok(None);
    }
    let convert_commit = |ListedCommit { sha, parents, commit }| Commit {
        sha,
        parents: parents.into_iter().flatten().map(|parent| parent.sha).collect(),
        message: commit.message,
        author: commit.author.and_then(|author| author.name),
    };
    let commits = parse_json_if_found::<Vec<ListedCommit>>(&response)?;
    Ok(commits.map(|commits| commits.into_iter().map(convert_commit).collect()))
}
