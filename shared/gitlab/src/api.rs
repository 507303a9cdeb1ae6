//! The conventions that GitLab's routes share.

use headsync_forge_http::{HttpResponse, RestSession};
use headsync_model::Sha;
use headsync_source::SourceError;
use reqwest::StatusCode;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use url::Url;

/// The query parameter for the largest page.
pub(crate) const PAGE_LIMIT: (&str, &str) = ("per_page", "100");

#[derive(Deserialize)]
pub(crate) struct Commit {
    pub id: Sha,
}

/// `project` is an id, or a path with its namespaces, which becomes one segment.
pub(crate) fn build_project_url(
    session: &RestSession<'_>,
    project: &str,
    segments: &[&str],
    query: &[(&str, &str)],
) -> Url {
    session.build_url(["projects", project].into_iter().chain(segments.iter().copied()), query)
}

/// Whether the response says that this kind of `resource` is missing. The 404 of a proxy, or of an unknown route,
/// names no resource.
pub(crate) fn is_missing(response: &HttpResponse, resource: &str) -> bool {
    response.status == StatusCode::NOT_FOUND
        && response
            .get_message()
            .is_some_and(|message| message.eq_ignore_ascii_case(&format!("404 {resource} Not Found")))
}

/// The 404 for a merge request or a note, which names no resource.
pub(crate) fn is_record_missing(response: &HttpResponse) -> bool {
    response.status == StatusCode::NOT_FOUND && response.get_message().as_deref() == Some("404 Not found")
}

pub(crate) fn is_project_missing(response: &HttpResponse) -> bool {
    is_missing(response, "Project")
}

/// `None` if the project is missing.
pub(crate) fn parse_json_if_found<T: DeserializeOwned>(response: &HttpResponse) -> Result<Option<T>, SourceError> {
    if is_project_missing(response) { Ok(None) } else { response.parse_json().map(Some) }
}
