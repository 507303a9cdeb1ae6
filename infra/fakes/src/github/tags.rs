//! The routes for tags.

use axum::response::Response;
use serde_json::{Value, json};

use crate::github::http::{Request, respond_with_conditional_page, respond_with_json_or_404};
use crate::github::state::{State, Tag};

/// `path` is below the repo's URL.
pub(crate) fn handle_request(state: &State, request: &Request, id: u64, path: &[&str]) -> Response {
    let tags = &state.repos[&id].tags;
    let describe_object = |sha: &String| json!({ "type": if state.annotated_tags.contains_key(sha) { "tag" } else { "commit" }, "sha": sha });
    match path {
        ["git", "ref", "tags", name @ ..] => {
            let tag = tags.iter().find(|tag| tag.name == name.join("/"));
            respond_with_json_or_404(
                tag.map(
                    |tag| json!({ "ref": format!("refs/tags/{}", tag.name), "object": describe_object(&tag.object) }),
                ),
            )
        }
        ["git", "tags", sha] => respond_with_json_or_404(
            state.annotated_tags.get(*sha).map(|target| json!({ "sha": sha, "object": describe_object(target) })),
        ),
        _ => {
            let describe_tag =
                |tag: &Tag| json!({ "name": tag.name, "commit": { "sha": peel_tag(state, &tag.object) } });
            respond_with_conditional_page(state, request, &Vec::from_iter(tags.iter().map(describe_tag)), |page| {
                json!(page)
            })
        }
    }
}

fn peel_tag<'a>(state: &'a State, object: &'a str) -> &'a str {
    state.annotated_tags.get(object).map_or(object, |target| peel_tag(state, target))
}

/// The object as GraphQL returns it, with `depth` levels of `target`.
pub(crate) fn describe_graphql_object(state: &State, object: &str, depth: usize) -> Value {
    match state.annotated_tags.get(object) {
        None => json!({ "__typename": "Commit", "oid": object }),
        Some(_) if depth == 0 => json!({ "__typename": "Tag", "oid": object }),
        Some(target) => {
            json!({ "__typename": "Tag", "oid": object, "target": describe_graphql_object(state, target, depth - 1) })
        }
    }
}
