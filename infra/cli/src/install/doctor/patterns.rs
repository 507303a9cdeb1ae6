//! Checks a site's path patterns against the files of its branch.

use anyhow::{Context, Result};
use headsync_config::Site;
use headsync_source::{Auth, Head, Source};

use crate::install::findings::{Findings, describe_names};

/// `authenticate` is called only if `site` has patterns to check, because an App creates a token for it.
pub async fn check_patterns(
    findings: &mut Findings,
    site: &Site,
    client: &dyn Source,
    authenticate: impl AsyncFnOnce() -> Result<Auth>,
) {
    let has_path_patterns = !site.paths.selects_all_paths() || !site.entities.is_empty();
    if site.repo.is_pattern() || !has_path_patterns {
        return;
    }
    let error = match async { find_unmatched_patterns(client, authenticate().await?, site).await }.await {
        Ok(None) => return,
        Ok(Some(patterns)) => describe_names("no file matches", patterns),
        Err(error) => Some(error.to_string()),
    };
    findings.record(
        format!("the paths of `{}`", site.name),
        error,
        "A pattern starts at the repo's root and is case-sensitive; start it with `**/` to match in any directory.",
    );
}

/// Returns the patterns of `site` that match no file, or `None` if the branch's files cannot all be listed.
/// A pattern that starts with `!` is not checked: it may exclude files that do not exist yet.
async fn find_unmatched_patterns(client: &dyn Source, auth: Auth, site: &Site) -> Result<Option<Vec<String>>> {
    let repo_name = site.repo.as_str();
    let repo = client.get_repo_by_name(auth.clone(), repo_name).await.result?;
    let repo = repo.with_context(|| format!("{repo_name} was not found"))?;
    let branch = site.branch.as_ref().unwrap_or(&repo.default_branch);
    let Some(Head::At(head)) = client.get_head(auth.clone(), &repo.name, branch, None).await.result? else {
        return Ok(None);
    };
    let Some(tree) = client.get_tree(auth, &repo.name, &head, true).await.result?.filter(|tree| !tree.truncated) else {
        return Ok(None);
    };
    let files = tree.entries.iter().filter(|entry| !entry.is_directory());
    let paths: Vec<Vec<_>> =
        files.map(|entry| entry.path.split('/').chain(entry.is_submodule().then_some("")).collect()).collect();

    let inclusions = site.paths.get_inclusions().filter(|pattern| !paths.iter().any(|path| pattern.matches_path(path)));
    let entity_globs = site.entities.iter().flat_map(|rule| &rule.paths);
    let entity_globs = entity_globs.filter(|glob| !paths.iter().any(|path| glob.match_captures(path).is_some()));
    let texts = inclusions.map(|pattern| pattern.get_text()).chain(entity_globs.map(|glob| glob.text.as_str()));
    Ok(Some(texts.map(|text| format!("{text:?}")).collect()))
}
