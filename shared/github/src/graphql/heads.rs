//! Parses the response, and attributes each of its errors to a repo or to a part of one.

use std::collections::HashMap;

use headsync_model::Sha;
use headsync_source::{Head, HeadQuery, HeadQueryResult, OpenPull, Repo, SourceError};
use serde::Deserialize;
use serde_json::Value;

use super::connection::Connection;
use super::response::{QueryError, RepoIds, parse_response};
use super::{checks, tags};
use crate::response::HttpResponse;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Repository {
    #[serde(flatten)]
    ids: RepoIds,
    name_with_owner: String,
    is_archived: bool,
    default_branch_ref: Option<Ref>,
    #[serde(rename = "ref")]
    requested_ref: Option<Ref>,
    pull_requests: Option<Connection<Pull>>,
    /// The tags and the checks, by alias. They are parsed later, so that an unexpected value affects no head.
    #[serde(flatten)]
    optional_fields: HashMap<String, Value>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Pull {
    number: u64,
    head_ref_oid: Sha,
    #[serde(default)]
    is_draft: bool,
}

#[derive(Deserialize)]
struct Ref {
    name: Option<String>,
    target: Option<GitObject>,
}

#[derive(Deserialize)]
struct GitObject {
    oid: Sha,
}

pub(crate) fn parse_heads(
    response: &HttpResponse,
    queries: &[HeadQuery<'_>],
) -> Result<Vec<HeadQueryResult>, SourceError> {
    let (mut data, errors) = parse_response::<HashMap<String, Option<Repository>>>(response)?;
    // An error that names no field may be the cause of any null.
    let has_global_error = errors.iter().any(|error| error.get_field(0).is_none());

    let parse_result = |(index, query): (usize, &HeadQuery)| {
        let alias = format!("r{index}");
        let mut repo_errors = errors.iter().filter(|error| error.get_field(0) == Some(&*alias));
        let mut repository = data.remove(&alias).flatten();
        let error = match &mut repository {
            Some(repository) => repository.discard_failed_fields(repo_errors, has_global_error),
            None => repo_errors.next(),
        };
        match (repository, error) {
            (Some(repository), None) => match repository.into_result(query) {
                Some(HeadQueryResult::Found { head: Head::NoBranch, .. }) if has_global_error => {
                    HeadQueryResult::Unknown
                }
                result => result.unwrap_or(HeadQueryResult::Unknown),
            },
            (None, Some(error)) if error.kind.as_deref() == Some("NOT_FOUND") => HeadQueryResult::NotFound,
            _ => HeadQueryResult::Unknown,
        }
    };
    Ok(queries.iter().enumerate().map(parse_result).collect())
}

impl Repository {
    /// Removes each optional field that may be incomplete. Returns the first of `errors` that concerns another field.
    fn discard_failed_fields<'a>(
        &mut self,
        errors: impl Iterator<Item = &'a QueryError>,
        has_global_error: bool,
    ) -> Option<&'a QueryError> {
        if has_global_error {
            self.optional_fields.clear();
        }
        for error in errors {
            match error.get_field(1) {
                Some(field) if field == tags::ALIAS || checks::is_alias(field) => {
                    self.optional_fields.remove(field);
                }
                _ => return Some(error),
            }
        }
        None
    }

    /// `None` if a required field is null.
    fn into_result(mut self, query: &HeadQuery<'_>) -> Option<HeadQueryResult> {
        let id = self.ids.get_id()?;
        // For an empty repo `defaultBranchRef` is null, so the default branch's name is unknown.
        let Some(default_ref) = self.default_branch_ref else { return Some(HeadQueryResult::Empty { id }) };
        let repo =
            Repo { id, name: self.name_with_owner, default_branch: default_ref.name?, archived: self.is_archived };
        let head = match (query.branch, self.requested_ref) {
            (None, _) => Head::At(default_ref.target?.oid),
            (Some(_), Some(requested_ref)) => Head::At(requested_ref.target?.oid),
            (Some(_), None) => Head::NoBranch,
        };
        let convert_pull =
            |pull: Pull| OpenPull { number: pull.number, head: pull.head_ref_oid, is_draft: pull.is_draft };
        let pulls = self.pull_requests.and_then(Connection::into_complete_list);
        let pulls = pulls.map(|pulls| pulls.into_iter().map(convert_pull).collect());
        let tags = self.optional_fields.remove(tags::ALIAS).and_then(tags::parse_tags);
        let checks = query.check_commits.iter().enumerate().filter_map(|(index, sha)| {
            let commit = self.optional_fields.remove(&checks::format_alias(index))?;
            Some((sha.clone(), checks::parse_checks(commit)?))
        });
        Some(HeadQueryResult::Found { repo, head, pulls, tags, checks: checks.collect() })
    }
}
