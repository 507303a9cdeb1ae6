//! Resolves and lists commits.

use headsync_forge_http::{RestSession, check_commit_id};
use headsync_model::Sha;
use headsync_source::{Head, SourceError};
use serde::Deserialize;

use crate::api::{Commit, build_project_url, is_missing, parse_json_if_found};

#[derive(Deserialize)]
struct Branch {
    commit: Commit,
}

#[derive(Deserialize)]
struct ListedCommit {
    id: Sha,
    parent_ids: Vec<Sha>,
    message: String,
    author_name: Option<String>,
}

pub(crate) async fn get_head(session: &RestSession<'_>, repo: &str, branch: &str) -> Result<Option<Head>, SourceError> {
    let response = session.send_get(build_project_url(session, repo, &["repository", "branches", branch], &[])).await?;
    if is_missing(&response, "Branch") {
        return Ok(Some(Head::NoBranch));
    }
    Ok(parse_json_if_found::<Branch>(&response)?.map(|branch| Head::At(branch.commit.id)))
}

pub(crate) async fn resolve_commit(
    session: &RestSession<'_>,
    repo: &str,
    id: &str,
) -> Result<Option<Sha>, SourceError> {
    let url = build_project_url(session, repo, &["repository", "commits", id], &[("stats", "false")]);
    let response = session.send_get(url).await?;
    if is_missing(&response, "Commit") {
        return check_commit_id(None, id).map(Some);
    }
    parse_json_if_found::<Commit>(&response)?.map(|commit| check_commit_id(Some(commit.id), id)).transpose()
}

pub(crate) async fn list_commits(
    session: &RestSession<'_>,
    repo: &str,
    head: &Sha,
    limit: usize,
) -> Result<Option<Vec<headsync_source::Commit>>, SourceError> {
    let query = [("ref_name", head.as_str()), ("first_parent", "true"), ("per_page", &limit.to_string())];
    let response = session.send_get(build_project_url(session, repo, &["repository", "commits"], &query)).await?;
    // The list of an unknown commit is empty.
    let commits = parse_json_if_found::<Vec<ListedCommit>>(&response)?.filter(|commits| !commits.is_empty());
    let convert_commit = |ListedCommit { id, parent_ids, message, author_name }| headsync_source::Commit {
        sha: id,
        parents: parent_ids,
        message,
        author: author_name,
    };
    Ok(commits.map(|commits| commits.into_iter().map(convert_commit).collect()))
}
