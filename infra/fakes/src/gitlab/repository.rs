//! The routes below `projects/:id/repository`, computed by git.

use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};

use crate::github::Git;
use crate::gitlab::http::{Request, respond_not_found, respond_unknown_route, respond_with_error, respond_with_page};
use crate::gitlab::state::{GitLabLimits, Project};

pub(super) fn handle_request(
    git: &Git,
    project: &Project,
    limits: &GitLabLimits,
    request: &Request,
    route: &[&str],
) -> Response {
    let (response, resource) = match route {
        ["branches", name] => {
            let branch = project.branches.get(*name).map(|sha| json!({ "name": name, "commit": { "id": sha } }));
            (branch.map(|branch| Json(branch).into_response()), "Branch")
        }
        ["commits", id] => (git.resolve_commit(id).map(|sha| respond_with_commit(&sha)), "Commit"),
        ["commits"] => (Some(list_commits(git, request)), "Commit"),
        ["tags"] => {
            let tags = project.tags.iter().map(|(name, object)| describe_tag(git, name, object));
            (Some(respond_with_page(request, limits, &Vec::from_iter(tags))), "Tag")
        }
        ["tags", name] => {
            (project.tags.get(*name).map(|object| Json(describe_tag(git, name, object)).into_response()), "Tag")
        }
        ["merge_base"] => (find_merge_base(git, request), "Merge Base"),
        ["compare"] => (compare_commits(git, limits, request), "Ref"),
        ["tree"] => (list_tree(git, limits, request), "Tree"),
        ["archive.tar.gz"] => (create_archive(git, project, request), "File"),
        _ => return respond_unknown_route(),
    };
    response.unwrap_or_else(|| respond_not_found(resource))
}

fn respond_with_commit(sha: &str) -> Response {
    Json(json!({ "id": sha })).into_response()
}

fn describe_tag(git: &Git, name: &str, object: &str) -> Value {
    json!({ "name": name, "target": object, "commit": git.resolve_commit(object).map(|sha| json!({ "id": sha })) })
}

fn list_commits(git: &Git, request: &Request) -> Response {
    let commits =
        git.list_commits(&request.get_parameter("ref_name"), request.get_parameter("per_page").parse().unwrap_or(20));
    let commits = commits.into_iter().flatten();
    let commits =
        commits.map(|commit| {
json!({ "id": commit.sha, "parent_ids": commit.parents, "message": commit.message, "author_name": commit.author })
});
    Json(Vec::from_iter(commits)).into_response()
}

fn find_merge_base(git: &Git, request: &Request) -> Option<Response> {
    let commits: Option<Vec<_>> = request.list_parameters("refs[]").iter().map(|id| git.resolve_commit(id)).collect();
    let Some([first, second]) = commits.as_deref() else {
        return Some(respond_with_error(StatusCode::BAD_REQUEST, "Could not find ref"));
    };
    Some(respond_with_commit(&git.run(&["merge-base", first, second], "").ok()?))
}

/// Compares from the merge base, with renames.
fn compare_commits(git: &Git, limits: &GitLabLimits, request: &Request) -> Option<Response> {
    let range = format!("{}...{}", request.get_parameter("from"), request.get_parameter("to"));
    let listing = git.run(&["diff", "--raw", "-z", "-M", "--end-of-options", &range], "").ok()?;
    let mut fields = listing.split_terminator('\0');
    let parse_next_diff = || {
        let [old_mode, new_mode, _, _, status] =
            Vec::from_iter(fields.next()?.strip_prefix(':')?.split(' ')).try_into().ok()?;
        let is_renamed = status.starts_with('R');
        let old_path = fields.next()?;
        let new_path = if is_renamed { fields.next()? } else { old_path };
        Some(json!({
            "old_path": old_path, "new_path": new_path, "a_mode": old_mode, "b_mode": new_mode, "diff": "",
            "new_file": status == "A", "renamed_file": is_renamed, "deleted_file": status == "D",
        }))
    };
    let mut diffs: Vec<_> = std::iter::from_fn(parse_next_diff).collect();
    let is_truncated = diffs.len() > limits.max_diff_files;
    diffs.truncate(limits.max_diff_files);
    Some(Json(json!({ "diffs": diffs, "compare_timeout": is_truncated })).into_response())
}

/// `ref` must be a commit, not a tree.
fn list_tree(git: &Git, limits: &GitLabLimits, request: &Request) -> Option<Response> {
    let commit = git.resolve_commit(&request.get_parameter("ref"))?;
    let is_recursive = request.get_parameter("recursive") == "true";
    let listing = git.run(&["ls-tree", if is_recursive { "-rtz" } else { "-z" }, &commit], "").ok()?;
    let parse_entry = |line: &str| {
        let (metadata, path) = line.split_once('\t')?;
        let [mode, kind, id] = Vec::from_iter(metadata.split(' ')).try_into().ok()?;
        Some(json!({ "id": id, "name": path.rsplit('/').next(), "type": kind, "path": path, "mode": mode }))
    };
    let entries: Vec<Value> = listing.split_terminator('\0').filter_map(parse_entry).collect();
    if is_recursive && request.get_parameter("pagination") == "none" && !limits.requires_pagination {
        return Some(Json(entries).into_response());
    }
    Some(respond_with_page(request, limits, &entries))
}

fn create_archive(git: &Git, project: &Project, request: &Request) -> Option<Response> {
    let sha = git.resolve_commit(&request.get_parameter("sha"))?;
    let prefix = format!("--prefix={}-{sha}-{sha}/", project.path.rsplit('/').next()?);
    Some(git.create_command().args(["archive", "--format=tar.gz", &prefix, &sha]).output().ok()?.stdout.into_response())
}
