//! Values that parse but can never select a commit or a file.
//!
//! These checks apply only to new input: a stored configuration with such a value must still load.

use crate::extended_glob::ExtendedSegment;
use crate::repo::RepoSpec;

/// Returns an error message that includes the fix.
pub(crate) fn find_selector_error(
    repo: &RepoSpec,
    branch: Option<&str>,
    mut patterns: impl Iterator<Item = String>,
) -> Option<String> {
    if let Some(error) = branch.and_then(find_branch_error) {
        return Some(error);
    }
    if let Some(name) = repo.as_str().strip_suffix(".git")
        && !repo.is_case_sensitive()
    {
        return Some(format!("no repo name ends in `.git`: write `repo = {name:?}`"));
    }
    patterns.find_map(|pattern| {
        let fix = find_pattern_error(pattern.strip_prefix('!').unwrap_or(&pattern))?;
        Some(format!("the path {pattern:?} cannot be matched: {fix}"))
    })
}

/// `origin/main` is a valid name for a branch, so it is accepted.
fn find_branch_error(branch: &str) -> Option<String> {
    let is_commit_id = branch.len() == 40 && branch.bytes().all(|byte| byte.is_ascii_hexdigit());
    let remote_branch = branch.strip_prefix("refs/remotes/").and_then(|rest| rest.split_once('/'));
    let fix = if let Some((_, name)) = remote_branch {
        format!("write `branch = {name:?}`")
    } else if let Some(tag) = branch.strip_prefix("refs/tags/") {
        format!("write `tag = {tag:?}`, or a pattern such as `tag = \"v*\"`")
    } else if branch.starts_with("refs/pull/") {
        "to deploy pull requests, set `previews = true`".into()
    } else if branch.starts_with("refs/") || is_commit_id {
        "name a branch, and use `headsync pin` to hold the site at one commit".into()
    } else if branch == "HEAD" {
        "remove `branch` to follow the default branch".into()
    } else {
        return None;
    };
    Some(format!("{branch:?} is not a branch: {fix}"))
}

fn find_pattern_error(pattern: &str) -> Option<&'static str> {
    let is_nested = |group: &str| group.split(')').next().is_some_and(|content| content.contains('('));
    let is_unsupported_group = |segment: &str| {
        let has_nested_group = segment.match_indices('(').any(|(index, _)| is_nested(&segment[index + 1..]));
        segment.contains('|') && (has_nested_group || ExtendedSegment::parse(segment).is_none())
    };
    if pattern.contains("!(") || pattern.starts_with(":!") || pattern.starts_with(":^") || pattern.starts_with(":(") {
        Some("to exclude files, add a pattern that starts with `!`")
    } else if pattern.starts_with('^') {
        Some("it is not a regular expression; write a pattern such as \"docs/**\"")
    } else if pattern.contains("*,") || pattern.split('/').any(is_unsupported_group) {
        Some("write one pattern for each choice")
    } else {
        None
    }
}
