//! The conventions that Gitea's routes share.

use headsync_forge_http::{HttpResponse, RestSession};
use headsync_model::Sha;
use headsync_source::SourceError;
use reqwest::{Method, StatusCode};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use url::Url;

/// The query parameter for the largest page of a server with the default `MAX_RESPONSE_ITEMS`.
pub(crate) const PAGE_LIMIT: (&str, &str) = ("limit", "50");

/// The query parameters that omit the parts of a commit that are expensive to compute.
pub(crate) const BRIEF_COMMITS: [(&str, &str); 3] = [("stat", "false"), ("verification", "false"), ("files", "false")];

#[derive(Deserialize)]
pub(crate) struct GitObject {
    pub sha: Sha,
}

/// `repo` has the form `owner/name`.
pub(crate) fn build_repo_url(session: &RestSession<'_>, repo: &str, segments: &[&str], query: &[(&str, &str)]) -> Url {
    session.build_url(["repos"].into_iter().chain(repo.splitn(2, '/')).chain(segments.iter().copied()), query)
}

/// Whether this is Gitea's own 404. Unlike a proxy's, it has a link to the API's documentation.
pub(crate) fn is_not_found(response: &HttpResponse) -> bool {
    #[derive(Deserialize)]
    struct ErrorBody {
        url: String,
    }
    response.status == StatusCode::NOT_FOUND
        && serde_json::from_slice::<ErrorBody>(&response.body).is_ok_and(|body| body.url.ends_with("/swagger"))
}

pub(crate) fn parse_json_if_found<T: DeserializeOwned>(response: &HttpResponse) -> Result<Option<T>, SourceError> {
    if is_not_found(response) { Ok(None) } else { response.parse_json().map(Some) }
}

/// A renamed repo responds with a 301, which turns the request into a GET. It is then repeated at the new URL.
pub(crate) async fn send_write(
    session: &RestSession<'_>,
    method: Method,
    url: Url,
    body: &Value,
) -> Result<HttpResponse, SourceError> {
    let response = session.send_request(method.clone(), url.clone(), Some(body)).await?;
    if response.status != StatusCode::CREATED && response.url != url {
        return session.send_request(method, response.url, Some(body)).await;
    }
    Ok(response)
}
