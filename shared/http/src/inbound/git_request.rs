//! The requests to a `git` source's route. They may come from any host or script, and only select what to read.

use axum::http::request::Parts;
use headsync_github::webhook::Signature;
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;

use super::query::{get_query_value, has_token};
use crate::token::is_same_token;

/// The hex HMAC-SHA256 of the body, with or without `sha256=`: from GitHub, Bitbucket and Gitea.
const SIGNATURE_HEADERS: [&str; 3] = ["x-hub-signature-256", "x-hub-signature", "x-gitea-signature"];

const TOKEN_HEADER: &str = "x-gitlab-token";

pub(super) const SECRET_HEADERS: &[&str] = &["authorization", TOKEN_HEADER];

pub(super) const DELIVERY_HEADERS: [&str; 5] =
    ["x-request-uuid", "x-gitea-delivery", "x-github-delivery", "webhook-id", "idempotency-key"];

#[derive(Default, Deserialize)]
#[serde(default)]
struct Payload {
    repository: RepoNames,
    project: RepoNames,
}

#[derive(Default, Deserialize)]
struct RepoNames {
    full_name: Option<String>,
    path_with_namespace: Option<String>,
}

pub(super) fn has_secret(request: &Parts, body: &[u8], secret: &SecretString) -> bool {
    let get_header = |name: &str| request.headers.get(name)?.to_str().ok();
    let parse_signature =
        |value: &str| Signature::parse(format!("sha256={}", value.trim_start_matches("sha256=")).as_bytes());
    let signature = SIGNATURE_HEADERS.into_iter().filter_map(get_header).find_map(parse_signature);
    has_token(request, secret)
        || get_header(TOKEN_HEADER).is_some_and(|token| is_same_token(token, secret))
        || signature.is_some_and(|signature| signature.is_valid_for(secret.expose_secret(), body))
}

/// `None` selects all of the source's repos.
pub(super) fn find_repo_path(request: &Parts, body: &[u8]) -> Option<String> {
    get_query_value(request, "repo").or_else(|| {
        let Payload { repository, project } = serde_json::from_slice(body).ok()?;
        repository.full_name.or(project.path_with_namespace)
    })
}
