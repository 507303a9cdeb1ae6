//! Handles headsync's GraphQL queries, from their variables and the fields that they select.

use std::cmp::Reverse;

use axum::Json;
use axum::response::{IntoResponse, Response};
use serde_json::{Map, Value, json};

use crate::github::commit_checks::CommitChecks;
use crate::github::http::{DENIAL_MESSAGE, Request, respond_with_error};
use crate::github::state::{Repo, State};
use crate::github::tags::describe_graphql_object;

pub(crate) fn handle_request(state: &State, request: &Request, installation: Option<u64>) -> Response {
    let Ok(body) = serde_json::from_slice::<Value>(&request.body) else {
        return respond_with_error(400, "Problems parsing JSON");
    };
    let is_selected = |field| body["query"].as_str().is_some_and(|query| query.contains(field));
    if state.enterprise_version.is_some() && is_selected("fullDatabaseId") {
        let message = "Field 'fullDatabaseId' doesn't exist on type 'Repository'";
        return Json(json!({ "errors": [{ "message": message }] })).into_response();
    }
    let describe_repo = |id: u64, repo: &Repo| {
        let default_branch_ref = describe_ref(repo, &repo.default_branch);
        let mut repository =
            json!({ "nameWithOwner": repo.name, "isArchived": repo.archived, "defaultBranchRef": default_branch_ref });
        if is_selected("fullDatabaseId") {
            repository["fullDatabaseId"] = id.to_string().into();
        } else {
            repository["databaseId"] = id.into();
        }
        repository
    };
    if is_selected("repositoryOwner") {
        return Json(json!({ "data": list_recent_pushes(state, &body, installation, describe_repo) })).into_response();
    }
    let get_variable = |prefix: char, index: usize| body["variables"][format!("{prefix}{index}")].as_str();
    let selections = Vec::from_iter(body["query"].as_str().unwrap_or_default().split("repository(").skip(1));
    let mut data = Map::new();
    let mut errors = Vec::new();
    for (index, (owner, name)) in
        (0..).map_while(|index| get_variable('o', index).zip(get_variable('n', index))).enumerate()
    {
        let alias = format!("r{index}");
        let found = state
            .find_repo_id(&format!("{owner}/{name}"))
            .and_then(|id| Some((id, state.find_visible_repo(id, installation)?)));
        let Some((id, repo)) = found.filter(|(_, repo)| !repo.breaks_graphql) else {
            let kind = if found.is_some() { "SERVICE_UNAVAILABLE" } else { "NOT_FOUND" };
            errors.push(json!({ "type": kind, "path": [alias], "message": "Could not resolve to a Repository" }));
            data.insert(alias, Value::Null);
            continue;
        };
        if let Some(message) = state.check_ip_allow_list(&repo.name) {
            errors.push(json!({ "type": "FORBIDDEN", "path": [alias], "message": message }));
            data.insert(alias, Value::Null);
            continue;
        }
        let pulls = get_variable('p', index).map(|base| {
            let open_pulls = repo.list_open_pulls(id, base);
            let nodes = open_pulls.iter().take(50).map(
                |pull| json!({ "number": pull["number"], "headRefOid": pull["head"]["sha"], "isDraft": pull["draft"] }),
            );
            json!({ "pageInfo": { "hasNextPage": open_pulls.len() > 50 }, "nodes": Vec::from_iter(nodes) })
        });
        let mut repository = describe_repo(id, repo);
        repository["pullRequests"] = pulls.into();
        repository["ref"] =
            get_variable('b', index).and_then(|name| describe_ref(repo, name.strip_prefix("refs/heads/")?)).into();
        if selections.get(index).is_some_and(|selection| selection.contains("tags: refs(")) {
            repository["tags"] = describe_tags(state, repo);
        }
        let commits = (0..).map_while(|position| body["variables"][format!("c{index}_{position}")].as_str());
        for (position, sha) in commits.enumerate() {
            let field = format!("checks{position}");
            let path = json!([alias, field, "statusCheckRollup", "contexts", "nodes"]);
            repository[field] = describe_checks(state, repo, sha, || {
                errors.push(json!({ "type": "FORBIDDEN", "path": path, "message": DENIAL_MESSAGE }));
            });
        }
        data.insert(alias, repository);
    }
    Json(if errors.is_empty() { json!({ "data": data }) } else { json!({ "data": data, "errors": errors }) })
        .into_response()
}

fn describe_ref(repo: &Repo, branch: &str) -> Option<Value> {
    repo.get_visible_head(branch).map(|sha| json!({ "name": branch, "target": { "oid": sha } }))
}

fn list_recent_pushes(
    state: &State,
    body: &Value,
    installation: Option<u64>,
    describe_repo: impl Fn(u64, &Repo) -> Value,
) -> Map<String, Value> {
    let logins = (0..).map_while(|index| body["variables"][format!("login{index}")].as_str());
    let describe_owner = |(index, login): (usize, &str)| {
        let visible_repos =
            state.repos.keys().filter_map(|id| Some((*id, state.find_visible_repo(*id, installation)?)));
        let mut repos: Vec<_> = visible_repos.filter(|(_, repo)| repo.name.split('/').next() == Some(login)).collect();
        repos.sort_by_key(|(_, repo)| Reverse(repo.pushed_at));
        let nodes = repos.into_iter().take(30).map(|(id, repo)| {
            let mut node = describe_repo(id, repo);
            node["pushedAt"] = repo.pushed_at.map(|time| format!("{time:.0}")).into();
            node
        });
        (format!("owner{index}"), json!({ "repositories": { "nodes": Vec::from_iter(nodes) } }))
    };
    logins.enumerate().map(describe_owner).collect()
}

fn describe_tags(state: &State, repo: &Repo) -> Value {
    let tags = repo.tags.iter().take(50);
    let nodes = tags.map(|tag| json!({ "name": tag.name, "target": describe_graphql_object(state, &tag.object, 2) }));
    json!({ "pageInfo": { "hasNextPage": repo.tags.len() > 50 }, "nodes": Vec::from_iter(nodes) })
}

/// A node that the credential may not read is null, and is reported through `report_denial`.
fn describe_checks(state: &State, repo: &Repo, sha: &str, mut report_denial: impl FnMut()) -> Value {
    let contexts = repo.checks.get(sha).map(CommitChecks::list_graphql_contexts).unwrap_or_default();
    if contexts.is_empty() {
        return json!({ "statusCheckRollup": null });
    }
    let has_next_page = contexts.len() > 100;
    let mut nodes = Vec::new();
    for (permission, mut node) in contexts.into_iter().take(100) {
        if state.denied_permissions.contains(permission) {
            report_denial();
            node = Value::Null;
        } else if permission == "checks" && state.denied_permissions.contains("actions") {
            report_denial();
            node["checkSuite"]["workflowRun"] = Value::Null;
        }
        nodes.push(node);
    }
    json!({ "statusCheckRollup": { "contexts": { "pageInfo": { "hasNextPage": has_next_page }, "nodes": nodes } } })
}
