//! The fake's REST API, with GitHub's rules on credentials, quota, ETags and redirects.

use std::collections::HashMap;

use axum::body::Bytes;
use axum::extract::{self, Path, Query};
use axum::http::{HeaderMap, Method, StatusCode, Uri};
use axum::middleware::from_fn;
use axum::response::{IntoResponse, Response};
use axum::routing::any;
use axum::{Extension, Json, Router};
use serde_json::{Value, json};

use crate::github::credentials::{TOKEN, USER_ID};
use crate::github::http::{
    Request, compute_etag, respond_conditionally, respond_with_conditional_page, respond_with_error,
    respond_with_json_or_404, respond_with_page,
};
use crate::github::recorder::{InjectedFault, record_exchange};
use crate::github::shared::SharedState;
use crate::github::state::{RecordedCall, Repo, State};
use crate::github::{actions, app, checks, comments, graphql, setup, tags, writes};

const QUOTA: u32 = 5000;

/// The routes below `commits/{ref}`.
const COMMIT_SUBRESOURCES: [&str; 7] =
    ["branches-where-head", "check-runs", "check-suites", "comments", "pulls", "status", "statuses"];

pub(crate) fn create_router(shared: SharedState) -> Router {
    Router::new().route("/{*path}", any(handle_request)).layer(from_fn(record_exchange)).with_state(shared)
}

async fn handle_request(
    extract::State(shared): extract::State<SharedState>,
    (method, uri, headers): (Method, Uri, HeaderMap),
    Path(path): Path<String>,
    Query(query): Query<HashMap<String, String>>,
    body: Bytes,
) -> Response {
    let request = Request { method, uri, headers, query, body };
    // Enterprise Server serves the API under these prefixes.
    let has_prefix = path == "api/graphql" || path.starts_with("api/v3/");
    let path = if path == "api/graphql" { "graphql" } else { path.strip_prefix("api/v3/").unwrap_or(&path) };
    let segments: Vec<_> = path.split('/').collect();
    let latency = shared.lock().latency;
    if !latency.is_zero() {
        tokio::time::sleep(latency).await;
    }
    let mut state = shared.lock();
    let mut response = match (state.faults.pop_front(), &segments[..]) {
        (Some(fault), _) => {
            let status = StatusCode::from_u16(fault.status).unwrap_or_default();
            (status, Extension(InjectedFault), axum::response::AppendHeaders(fault.headers), Json(fault.body))
                .into_response()
        }
        _ if request.get_header("user-agent").is_empty() => {
            respond_with_error(403, "Request forbidden by administrative rules")
        }
        (_, ["app-manifests", ..] | [.., "settings", "apps", "new"]) => {
            setup::handle_manifest_flow(&mut state, &request, &segments)
        }
        _ if state.enterprise_version.is_some() && !has_prefix => respond_with_error(404, "Not Found"),
        _ if state.is_older_than((3, 21)) && request.get_header("x-github-api-version") > "2026" => {
            respond_with_error(400, "The API version is not supported")
        }
        (_, ["meta"]) => Json(match state.enterprise_version {
            Some((major, minor)) => json!({ "installed_version": format!("{major}.{minor}.1") }),
            None => json!({ "hooks": ["192.0.2.0/24", "2001:db8::/32"] }),
        })
        .into_response(),
        (_, ["app", ..] | ["repos", _, _, "installation"]) => {
            app::handle_request(&shared, &mut state, &request, &segments)
        }
        _ => handle_metered_request(&mut state, &request, &segments),
    };
    if let Some(version) = state.enterprise_version.and_then(|(major, minor)| format!("{major}.{minor}.1").parse().ok())
    {
        response.headers_mut().insert("x-github-enterprise-version", version);
    }
    state.calls.push(RecordedCall { path: format!("/{path}"), status: response.status().as_u16() });
    response
}

fn handle_metered_request(state: &mut State, request: &Request, segments: &[&str]) -> Response {
    let installation = state.tokens.get(request.get_bearer_token()).copied();
    match installation.map(|id| state.installations.get(&id)) {
        None if request.get_bearer_token() == TOKEN => {}
        Some(Some(installation)) if installation.suspended => {
            return respond_with_error(403, "This installation has been suspended");
        }
        Some(Some(_)) => {}
        _ => return respond_with_error(401, "Bad credentials"),
    }
    let response = route_request(state, request, segments, installation);
    // Enterprise Server has no rate limits by default.
    if state.enterprise_version.is_some() {
        return response;
    }
    let resource = if segments == ["graphql"] { "graphql" } else { "core" };
    let request_count = state.request_counts.entry((installation, resource)).or_default();
    *request_count += u32::from(response.status() != StatusCode::NOT_MODIFIED);
    let headers = [
        ("x-ratelimit-limit", QUOTA.to_string()),
        ("x-ratelimit-remaining", QUOTA.saturating_sub(*request_count).to_string()),
        ("x-ratelimit-reset", (state.started_at.as_second() + 3600).to_string()),
        ("x-ratelimit-resource", resource.to_owned()),
    ];
    (headers, if *request_count > QUOTA { respond_with_error(403, "API rate limit exceeded") } else { response })
        .into_response()
}

fn route_request(state: &mut State, request: &Request, segments: &[&str], installation: Option<u64>) -> Response {
    let list_visible_repos =
        || state.repos.iter().filter(|(_, repo)| installation.is_none() || repo.installation == installation).collect();
    let to_json = |page: &[(&u64, &Repo)]| page.iter().map(|(id, repo)| repo.to_json(**id)).collect::<Value>();
    match (&request.method, segments) {
        (&Method::POST, ["graphql"]) => graphql::handle_request(state, request, installation),
        (&Method::GET, ["user"]) => Json(json!({ "id": USER_ID, "login": "acme" })).into_response(),
        (&Method::GET, ["user", "repos"]) if installation.is_none() => {
            let items: Vec<_> = list_visible_repos();
            respond_with_page(state, request, &items, to_json)
        }
        (&Method::GET, ["installation", "repositories"]) if installation.is_some() => {
            let items: Vec<_> = list_visible_repos();
            respond_with_page(
                state,
                request,
                &items,
                |page| json!({ "total_count": items.len(), "repositories": to_json(page) }),
            )
        }
        (_, ["repositories", id, path @ ..]) => {
            handle_repo_request(state, request, id.parse().ok(), path, installation)
        }
        (_, ["repos", owner, name, path @ ..]) => {
            let name = format!("{owner}/{name}");
            let id = state.find_repo_id(&name).filter(|id| state.find_visible_repo(*id, installation).is_some());
            match id.filter(|id| !state.repos[id].name.eq_ignore_ascii_case(&name)) {
                Some(id) => {
                    let tail =
                        request.uri.path().split_once("/repos/").and_then(|(_, tail)| tail.splitn(3, '/').nth(2));
                    let location = format!(
                        "{}/repositories/{id}{}",
                        state.get_api_url(),
                        tail.map(|tail| format!("/{tail}")).unwrap_or_default()
                    );
                    let status = if request.method == Method::GET { 301 } else { 307 };
                    ([("location", location)], respond_with_error(status, "Moved Permanently")).into_response()
                }
                None => handle_repo_request(state, request, id, path, installation),
            }
        }
        _ => respond_with_error(404, "Not Found"),
    }
}

fn handle_repo_request(
    state: &mut State,
    request: &Request,
    id: Option<u64>,
    path: &[&str],
    installation: Option<u64>,
) -> Response {
    let Some((id, repo)) = id.and_then(|id| Some((id, state.find_visible_repo(id, installation)?))) else {
        return respond_with_error(404, "Not Found");
    };
    if let Some(message) = state.check_ip_allow_list(&repo.name) {
        return respond_with_error(403, &message);
    }
    // Routes match the path before it is percent-decoded.
    let is_commit_subresource =
        request.uri.path().split_once("/commits/").is_some_and(|(_, tail)| {
            tail.rsplit_once('/').is_some_and(|(_, last)| COMMIT_SUBRESOURCES.contains(&last))
        });
    match path {
        ["commits", sha, resource @ ("check-runs" | "status")] if is_commit_subresource && *sha != "heads" => {
            checks::handle_request(state, request, id, sha, resource)
        }
        ["actions", "runs"] => {
            checks::handle_request(state, request, id, request.query.get("head_sha").map_or("", String::as_str), "runs")
        }
        ["tags"] | ["git", "tags", _] | ["git", "ref", "tags", ..] => tags::handle_request(state, request, id, path),
        ["issues", path @ ..] => comments::handle_request(state, request, id, path),
        ["commits"] => respond_with_json_or_404(list_commits(state, request)),
        ["commits", ..] if is_commit_subresource => respond_with_error(422, "No commit found for SHA"),
        [] => respond_conditionally(request, &compute_etag(request, &repo.to_json(id)), Json(repo.to_json(id))),
        ["commits", "heads", branch @ ..] if request.get_header("accept") == "application/vnd.github.sha" => {
            match repo.get_visible_head(&branch.join("/")) {
                Some(sha) => respond_conditionally(request, sha, sha.clone()),
                None if repo.branches.is_empty() => respond_with_error(409, "Git Repository is empty."),
                None => respond_with_error(422, "No commit found for SHA"),
            }
        }
        ["commits", id] => repo
            .branches
            .get(*id)
            .cloned()
            .or_else(|| state.git.resolve_commit(id))
            .map_or_else(|| respond_with_error(422, "No commit found for SHA"), IntoResponse::into_response),
        ["compare", range] => respond_with_json_or_404(
            range.split_once("...").and_then(|(base, head)| state.git.compare_commits(base, head)),
        ),
        ["git", "trees", id] => respond_with_json_or_404(state.git.list_tree(
            id,
            request.query.contains_key("recursive"),
            state.max_tree_entries,
        )),
        ["git", "commits", id] => {
            respond_with_json_or_404(state.git.find_root_tree(id).map(|sha| json!({ "tree": { "sha": sha } })))
        }
        ["contents", path @ ..] => actions::handle_contents(state, request, path),
        ["actions", path @ ..] => actions::handle_request(state, request, id, path),
        ["pulls", number] => {
            respond_with_json_or_404(number.parse().ok().and_then(|number| repo.describe_pull(id, number)))
        }
        ["pulls"] => {
            let open = repo.list_open_pulls(id, request.query.get("base").map_or("main", String::as_str));
            respond_with_conditional_page(state, request, &open, |page| json!(page))
        }
        ["hooks", path @ ..] => setup::handle_hooks(state, request, path),
        _ => writes::handle_request(state, request, id, path),
    }
}

fn list_commits(state: &State, request: &Request) -> Option<Value> {
    let commits =
        state.git.list_commits(request.query.get("sha")?, request.get_query_number("per_page").unwrap_or(30))?;
    let descriptions = commits.into_iter().map(|commit| {
        let parents = Vec::from_iter(commit.parents.iter().map(|sha| json!({ "sha": sha })));
        let details = json!({ "message": commit.message, "author": { "name": commit.author } });
        json!({ "sha": commit.sha, "parents": parents, "commit": details })
    });
    Some(descriptions.collect())
}
