//! Lists the most recently pushed repos of several owners in one query, which costs one point.

use std::collections::HashMap;
use std::fmt::Write;

use headsync_model::Sha;
use headsync_source::{Auth, Head, RECENT_PUSH_COUNT, RecentPush, Repo, SourceError};
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::query::{REPO_FIELDS, get_id_field};
use super::response::{RepoIds, parse_response};
use crate::response::HttpResponse;

/// By default the list also has the repos of other accounts in which the owner collaborates.
const LIST_ARGUMENTS: &str = "ownerAffiliations: [OWNER], orderBy: { field: PUSHED_AT, direction: DESC }";

#[derive(Deserialize)]
struct Owner {
    repositories: Repositories,
}

#[derive(Deserialize)]
struct Repositories {
    nodes: Option<Vec<Option<Repository>>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Repository {
    #[serde(flatten)]
    ids: RepoIds,
    name_with_owner: String,
    is_archived: bool,
    pushed_at: Option<Timestamp>,
    default_branch_ref: Option<DefaultRef>,
}

#[derive(Deserialize)]
struct DefaultRef {
    name: String,
    target: Option<Target>,
}

#[derive(Deserialize)]
struct Target {
    oid: Sha,
}

pub(crate) fn build_recent_pushes_query(auth: &Auth, owners: &[String]) -> Value {
    let nodes = format!("nodes {{ {} {REPO_FIELDS} pushedAt }}", get_id_field(auth));
    let mut parameters = String::new();
    let mut fields = String::new();
    let mut variables = Map::new();
    for (index, owner) in owners.iter().enumerate() {
        _ = write!(parameters, "$login{index}: String! ");
        _ = write!(fields, "owner{index}: repositoryOwner(login: $login{index}) {{ ");
        _ = write!(fields, "repositories(first: {RECENT_PUSH_COUNT}, {LIST_ARGUMENTS}) {{ {nodes} }} }} ");
        variables.insert(format!("login{index}"), owner.as_str().into());
    }
    json!({ "query": format!("query RecentPushes({parameters}) {{ {fields}}}"), "variables": variables })
}

/// Omits each owner or repo that failed.
pub(crate) fn parse_recent_pushes(response: &HttpResponse) -> Result<Vec<RecentPush>, SourceError> {
    let (owners, _) = parse_response::<HashMap<String, Option<Owner>>>(response)?;
    let repositories = owners.into_values().flatten().filter_map(|owner| owner.repositories.nodes).flatten().flatten();
    Ok(repositories.filter_map(Repository::into_recent_push).collect())
}

impl Repository {
    fn into_recent_push(self) -> Option<RecentPush> {
        let DefaultRef { name: default_branch, target } = self.default_branch_ref?;
        let id = self.ids.get_id()?;
        Some(RecentPush {
            repo: Repo { id, name: self.name_with_owner, default_branch, archived: self.is_archived },
            pushed_at: self.pushed_at?,
            default_head: target.map(|target| Head::At(target.oid)),
        })
    }
}
