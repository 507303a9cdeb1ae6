//! Sends one request to GitHub, with its credentials.

use std::sync::Arc;

use headsync_model::describe_root_cause;
use headsync_secrets::Secrets;
use headsync_source::{ApiResponse, Auth, REQUEST_TIMEOUT, SourceError};
use http_body_util::{BodyExt, Limited};
use reqwest::header::{ACCEPT, HeaderMap, HeaderValue};
use reqwest::redirect::{Action, Attempt, Policy};
use reqwest::{Body, Method, RequestBuilder};
use secrecy::ExposeSecret;
use url::Url;

use crate::content::is_archive_download;
use crate::credentials::{get_bearer_token, get_settings};
use crate::response::HttpResponse;

pub(crate) const JSON_MEDIA_TYPE: &str = "application/vnd.github+json";

const MAX_BODY_BYTES: usize = 32 << 20;
const MAX_REDIRECTS: usize = 3;

pub(crate) struct Transport {
    client: reqwest::Client,
    pub secrets: Arc<Secrets>,
}

impl Transport {
    pub fn new(secrets: Arc<Secrets>) -> reqwest::Result<Self> {
        let client = headsync_tls::create_client_builder()
            .user_agent(concat!("headsync/", env!("CARGO_PKG_VERSION")))
            .default_headers(HeaderMap::from_iter([(ACCEPT, HeaderValue::from_static(JSON_MEDIA_TYPE))]))
            .redirect(Policy::custom(select_redirect_action))
            .timeout(REQUEST_TIMEOUT)
            .build()?;
        Ok(Self { client, secrets })
    }

    pub fn create_request(&self, method: Method, url: Url) -> RequestBuilder {
        self.client.request(method, url)
    }

    /// `parse` gets every response except a rate limit or a denial of the credential.
    pub async fn send_request<T>(
        &self,
        auth: &Auth,
        request: RequestBuilder,
        parse: impl FnOnce(HttpResponse) -> Result<T, SourceError>,
    ) -> ApiResponse<T> {
        match (get_settings(auth), get_bearer_token(&self.secrets, auth).await) {
            (Ok(settings), Ok(token)) => {
                let request = request.header("x-github-api-version", &settings.api_version);
                send_without_auth(request.bearer_auth(token.expose_secret()), parse).await
            }
            (Err(error), _) | (_, Err(error)) => Err(error).into(),
        }
    }
}

/// A renamed repo redirects, and the client drops the token if that leads to another host. The location of an
/// archive is returned instead, because the builder downloads it.
fn select_redirect_action(attempt: Attempt) -> Action {
    if attempt.previous().last().is_some_and(|previous| is_archive_download(previous, attempt.url())) {
        attempt.stop()
    } else {
        Policy::limited(MAX_REDIRECTS).redirect(attempt)
    }
}

/// Like [`Transport::send_request`], but adds no header to `request`.
pub(crate) async fn send_without_auth<T>(
    request: RequestBuilder,
    parse: impl FnOnce(HttpResponse) -> Result<T, SourceError>,
) -> ApiResponse<T> {
    match fetch_response(request).await {
        Ok(response) => ApiResponse {
            quota: response.parse_quota(),
            result: response.check_access().and_then(|()| parse(response)),
        },
        Err(error) => ApiResponse { quota: None, result: Err(error) },
    }
}

async fn fetch_response(request: RequestBuilder) -> Result<HttpResponse, SourceError> {
    let mut response = request.send().await.map_err(convert_transport_error)?;
    let status = response.status();
    let headers = std::mem::take(response.headers_mut());
    match Limited::new(Body::from(response), MAX_BODY_BYTES).collect().await {
        Ok(body) => Ok(HttpResponse { status, headers, body: body.to_bytes().into() }),
        Err(error) => Err(match error.downcast() {
            Ok(transport_error) => convert_transport_error(*transport_error),
            Err(_) => SourceError::Unavailable(format!("the response body is over {} MiB", MAX_BODY_BYTES >> 20)),
        }),
    }
}

fn convert_transport_error(error: reqwest::Error) -> SourceError {
    SourceError::Unavailable(describe_root_cause(&error.without_url()))
}

/// Appends `segments` to the API's base URL, each percent-encoded.
pub(crate) fn build_api_url<'a>(auth: &Auth, segments: impl IntoIterator<Item = &'a str>) -> Url {
    headsync_config::join_url_path(&auth.config.url, segments)
}

/// `repo` has the form `owner/name`.
pub(crate) fn build_repo_url<'a>(auth: &Auth, repo: &'a str, segments: impl IntoIterator<Item = &'a str>) -> Url {
    build_api_url(auth, ["repos"].into_iter().chain(repo.splitn(2, '/')).chain(segments))
}
