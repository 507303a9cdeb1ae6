//! Finds the merge base of two commits, for which Gitea has no route.
//!
//! Gitea's `compare` is not used. It lists files for each commit and not for the whole range, and it reports a rewind
//! as no change. A comparison therefore has no files, and the caller compares the trees.

use std::collections::BTreeSet;

use headsync_forge_http::RestSession;
use headsync_model::Sha;
use headsync_source::{Comparison, Page, SourceError};
use serde::Deserialize;

use crate::api::{BRIEF_COMMITS, GitObject, PAGE_LIMIT, build_repo_url, parse_json_if_found};

/// With more pages of commits between the merge base and the head, the merge base is left unknown.
const MAX_PAGE_COUNT: u32 = 10;

#[derive(Deserialize)]
struct Commit {
    sha: Sha,
    parents: Option<Vec<GitObject>>,
}

pub(crate) async fn compare_commits(
    session: &RestSession<'_>,
    repo: &str,
    base: &Sha,
    head: &Sha,
) -> Result<Option<Comparison>, SourceError> {
    let merge_base = find_merge_base(session, repo, base, head).await?;
    Ok(merge_base.map(|merge_base| Comparison {
        is_ahead: merge_base == *base && base != head,
        merge_base,
        files: None,
    }))
}

async fn find_merge_base(
    session: &RestSession<'_>,
    repo: &str,
    base: &Sha,
    head: &Sha,
) -> Result<Option<Sha>, SourceError> {
    let Some(commits) = list_commits_between(session, repo, base, head).await? else { return Ok(None) };
    if commits.is_empty() {
        return Ok(Some(head.clone()));
    }

    // A parent that is not in the list is an ancestor of both commits. The merge base is the latest of those.
    let listed: BTreeSet<_> = commits.iter().map(|commit| &commit.sha).collect();
    let parents = commits.iter().flat_map(|commit| commit.parents.iter().flatten());
    let mut ancestors: BTreeSet<_> = parents.map(|parent| &parent.sha).filter(|sha| !listed.contains(sha)).collect();
    if ancestors.contains(base) {
        return Ok(Some(base.clone()));
    }
    let Some(mut merge_base) = ancestors.pop_first() else { return Ok(None) };
    for ancestor in ancestors {
        let page = fetch_commit_page(session, repo, ancestor, merge_base, ("limit", "1"), 1).await?;
        let is_later = page.is_some_and(|page| page.items.is_empty());
        if is_later {
            merge_base = ancestor;
        }
    }
    Ok(Some(merge_base.clone()))
}

/// The commits of `base..head`. `None` if there are too many, or if the repo does not exist.
async fn list_commits_between(
    session: &RestSession<'_>,
    repo: &str,
    base: &Sha,
    head: &Sha,
) -> Result<Option<Vec<Commit>>, SourceError> {
    let mut commits = Vec::new();
    for page_number in 1..=MAX_PAGE_COUNT {
        let page = fetch_commit_page(session, repo, base, head, PAGE_LIMIT, page_number).await?;
        let Some(page) = page.filter(|page| page.page_count <= MAX_PAGE_COUNT) else { break };
        commits.extend(page.items);
        if page_number >= page.page_count {
            return Ok(Some(commits));
        }
    }
    Ok(None)
}

/// One page of `base..head`. Gitea responds with a 500 if `base` does not exist.
async fn fetch_commit_page(
    session: &RestSession<'_>,
    repo: &str,
    base: &Sha,
    head: &Sha,
    limit: (&str, &str),
    page_number: u32,
) -> Result<Option<Page<Commit>>, SourceError> {
    let query = [("sha", head.as_str()), ("not", base.as_str()), limit, ("page", &page_number.to_string())];
    let response =
        session.send_get(build_repo_url(session, repo, &["commits"], &[&query[..], &BRIEF_COMMITS].concat())).await?;
    Ok(parse_json_if_found::<Vec<Commit>>(&response)?.map(|commits| response.create_page(page_number, commits)))
}
