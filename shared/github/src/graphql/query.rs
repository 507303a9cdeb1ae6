//! Builds the query.

use std::fmt::Write;

use headsync_source::{Auth, BATCH_TAG_COUNT, HeadQuery};
use serde_json::{Map, Value, json};
use url::Url;

use super::{checks, tags};
use crate::transport::build_api_url;

pub(super) const REPO_FIELDS: &str = "nameWithOwner isArchived defaultBranchRef { name target { oid } }";
const PULL_FIELDS: &str = "pageInfo { hasNextPage } nodes { number headRefOid isDraft }";
const TAG_ARGUMENTS: &str = r#"refPrefix: "refs/tags/", orderBy: { field: TAG_COMMIT_DATE, direction: DESC }"#;

/// For each repo. It keeps a full batch below GitHub's limit of 500,000 nodes.
const MAX_CHECK_COMMIT_COUNT: usize = 40;

/// Enterprise Server has REST under `/api/v3` and GraphQL at `/api/graphql`.
pub(crate) fn build_url(auth: &Auth) -> Url {
    let mut url = build_api_url(auth, ["graphql"]);
    if let Some(prefix) = url.path().strip_suffix("/api/v3/graphql") {
        url.set_path(&format!("{prefix}/api/graphql"));
    }
    url
}

/// Enterprise Server has only `databaseId`, a 32-bit `Int` that github.com's ids will outgrow.
pub(super) fn get_id_field(auth: &Auth) -> &'static str {
    if auth.config.is_enterprise_server() { "databaseId" } else { "fullDatabaseId" }
}

/// Repo and branch names are passed as variables, so they cannot inject GraphQL.
pub(crate) fn build_heads_query(auth: &Auth, queries: &[HeadQuery<'_>]) -> Value {
    let id_field = get_id_field(auth);
    let mut parameters = String::new();
    let mut fields = String::new();
    let mut variables = Map::new();
    for (index, query) in queries.iter().enumerate() {
        let (owner, name) = query.repo.split_once('/').unwrap_or_default();
        let git_ref = query.branch.map(|branch| format!("refs/heads/{branch}"));
        let pull_base = if query.include_pulls { query.branch } else { None };
        for (prefix, value) in [('o', Some(owner)), ('n', Some(name)), ('b', git_ref.as_deref()), ('p', pull_base)] {
            if let Some(value) = value {
                _ = write!(parameters, "${prefix}{index}: String! ");
                variables.insert(format!("{prefix}{index}"), value.into());
            }
        }
        _ = write!(fields, "r{index}: repository(owner: $o{index}, name: $n{index}) {{ {id_field} {REPO_FIELDS} ");
        if git_ref.is_some() {
            _ = write!(fields, "ref(qualifiedName: $b{index}) {{ target {{ oid }} }} ");
        }
        if pull_base.is_some() {
            _ = write!(fields, "pullRequests(states: OPEN, baseRefName: $p{index}, first: 50) {{ {PULL_FIELDS} }} ");
        }
        if query.include_tags {
            _ = write!(fields, "{}: refs({TAG_ARGUMENTS}, first: {BATCH_TAG_COUNT}) {{ ...Tags }} ", tags::ALIAS);
        }
        for (commit_index, sha) in query.check_commits.iter().take(MAX_CHECK_COMMIT_COUNT).enumerate() {
            let variable = format!("c{index}_{commit_index}");
            _ = write!(parameters, "${variable}: GitObjectID! ");
            _ = write!(fields, "{}: object(oid: ${variable}) {{ ...Checks }} ", checks::format_alias(commit_index));
            variables.insert(variable, sha.as_str().into());
        }
        fields.push_str("} ");
    }
    let mut document = format!("query Heads({parameters}) {{ {fields}}}");
    // An unused fragment is an error.
    if queries.iter().any(|query| query.include_tags) {
        document.push_str(tags::FRAGMENT);
    }
    if queries.iter().any(|query| !query.check_commits.is_empty()) {
        document.push_str(checks::FRAGMENT);
    }
    json!({ "query": document, "variables": variables })
}
