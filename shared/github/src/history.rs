//! Reads commits and tags.

use headsync_model::{CommitAuthor, Sha};
use headsync_source::{Commit, Page, SourceError, Tag};
use reqwest::StatusCode;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::api_types::GitObject;
use crate::etag_cache::EtagCache;
use crate::response::HttpResponse;
use crate::session::Session;

/// How many annotated tags may point to each other before the commit.
const MAX_TAG_DEPTH: usize = 8;

#[derive(Deserialize)]
struct ListedCommit {
    sha: Sha,
    parents: Vec<GitObject>,
    commit: CommitDetails,
}

#[derive(Deserialize)]
struct CommitDetails {
    message: String,
    author: Option<CommitAuthor>,
}

#[derive(Deserialize)]
struct ListedTag {
    name: String,
    commit: Option<GitObject>,
}

#[derive(Deserialize)]
struct GitRef {
    #[serde(rename = "ref")]
    name: String,
    object: TypedObject,
}

#[derive(Deserialize)]
struct AnnotatedTag {
    object: TypedObject,
}

#[derive(Deserialize)]
struct TypedObject {
    #[serde(rename = "type")]
    kind: String,
    sha: Sha,
}

pub(crate) async fn list_commits(
    session: &Session<'_>,
    repo: &str,
    head: &Sha,
    limit: usize,
) -> Result<Option<Vec<Commit>>, SourceError> {
    let url = session.build_repo_url(repo, &["commits"], &[("sha", head.as_str()), ("per_page", &limit.to_string())]);
    let convert_commit = |ListedCommit { sha, parents, commit }| Commit {
        sha,
        parents: parents.into_iter().map(|parent| parent.sha).collect(),
        message: commit.message,
        author: commit.author.and_then(|author| author.name),
    };
    let commits = parse_git_data::<Vec<ListedCommit>>(&session.send_get(url).await?)?;
    Ok(commits.map(|commits| commits.into_iter().map(convert_commit).collect()))
}

pub(crate) async fn list_tags(
    session: &Session<'_>,
    cache: &EtagCache<Page<Tag>>,
    repo: &str,
    page_number: u32,
) -> Result<Option<Page<Tag>>, SourceError> {
    let parse = |response: &HttpResponse| {
        let Some(tags) = response.parse_json_if_found::<Vec<ListedTag>>()? else { return Ok(None) };
        let tags = tags.into_iter().filter_map(|tag| Some(Tag { name: tag.name, commit: tag.commit?.sha }));
        Ok(Some(response.create_page(page_number, tags.collect::<Vec<_>>())))
    };
    session.fetch_page(cache, &session.build_repo_url(repo, &["tags"], &[]), page_number, parse).await
}

/// `commits/tags/{name}` would save a request, but it could resolve to the branch `tags/{name}`.
pub(crate) async fn resolve_tag(session: &Session<'_>, repo: &str, name: &str) -> Result<Option<Sha>, SourceError> {
    let segments: Vec<_> = ["git", "ref", "tags"].into_iter().chain(name.split('/')).collect();
    let git_ref = parse_git_data::<GitRef>(&session.send_get(session.build_repo_url(repo, &segments, &[])).await?)?;
    let mut object = match git_ref {
        Some(git_ref) if git_ref.name.strip_prefix("refs/tags/") == Some(name) => git_ref.object,
        _ => return Ok(None),
    };
    for _ in 0..=MAX_TAG_DEPTH {
        if object.kind != "tag" {
            return Ok((object.kind == "commit").then_some(object.sha));
        }
        let url = session.build_repo_url(repo, &["git", "tags", object.sha.as_str()], &[]);
        object = session.send_get(url).await?.parse_json::<AnnotatedTag>()?.object;
    }
    Err(SourceError::Rejected(format!("the tag {name:?} has more than {MAX_TAG_DEPTH} levels of annotated tags")))
}

/// `None` also for the 409 of an empty repo.
fn parse_git_data<T: DeserializeOwned>(response: &HttpResponse) -> Result<Option<T>, SourceError> {
    if response.status == StatusCode::CONFLICT { Ok(None) } else { response.parse_json_if_found() }
}
