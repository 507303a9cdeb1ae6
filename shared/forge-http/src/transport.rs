//! Sends one request, and reads its whole response.

use std::sync::OnceLock;

use headsync_config::Secret;
use headsync_model::describe_root_cause;
use headsync_secrets::Secrets;
use headsync_source::{REQUEST_TIMEOUT, SourceError};
use http_body_util::{BodyExt, Limited};
use reqwest::redirect::{Action, Attempt, Policy};
use reqwest::{Body, Method, RequestBuilder};
use secrecy::{ExposeSecret, SecretString};
use url::Url;

use crate::response::HttpResponse;

pub const MAX_BODY_BYTES: usize = 32 << 20;

const MAX_REDIRECT_COUNT: usize = 3;

/// Trusts the roots of [`headsync_tls`], and follows `HTTPS_PROXY` and `NO_PROXY`.
#[derive(Default)]
pub struct HttpClient {
    /// Built at the first request, since loading the roots would add 5 ms to every cold start.
    client: OnceLock<Result<reqwest::Client, SourceError>>,
}

impl HttpClient {
    pub fn create_request(&self, method: Method, url: Url) -> Result<RequestBuilder, SourceError> {
        let client = self.client.get_or_init(build_client).as_ref().map_err(Clone::clone)?;
        Ok(client.request(method, url))
    }
}

fn build_client() -> Result<reqwest::Client, SourceError> {
    headsync_tls::create_client_builder()
        .user_agent(concat!("headsync/", env!("CARGO_PKG_VERSION")))
        .redirect(Policy::custom(follow_same_origin))
        .timeout(REQUEST_TIMEOUT)
        .build()
        .map_err(convert_transport_error)
}

/// Another origin must not get the credential, and without the credential it reports a private repo as missing.
fn follow_same_origin(attempt: Attempt) -> Action {
    let origin = attempt.url().origin();
    if attempt.previous().iter().any(|url| url.origin() != origin) {
        attempt.error(format!("the response redirects to another origin, {}", origin.ascii_serialization()))
    } else if attempt.previous().len() > MAX_REDIRECT_COUNT {
        attempt.error(format!("the request was redirected more than {MAX_REDIRECT_COUNT} times"))
    } else {
        attempt.follow()
    }
}

/// Succeeds for any status. A body that is cut off, or longer than `max_bytes`, is [`SourceError::Unavailable`].
pub async fn fetch_response(request: RequestBuilder, max_bytes: usize) -> Result<HttpResponse, SourceError> {
    let response = fetch_bounded_response(request, max_bytes).await?;
    response.ok_or_else(|| SourceError::Unavailable(format!("the response body is over {max_bytes} bytes")))
}

/// Like [`fetch_response`], but returns `None` if the body is longer than `max_bytes`.
pub async fn fetch_bounded_response(
    request: RequestBuilder,
    max_bytes: usize,
) -> Result<Option<HttpResponse>, SourceError> {
    let mut response = request.send().await.map_err(convert_transport_error)?;
    let status = response.status();
    let url = response.url().clone();
    let headers = std::mem::take(response.headers_mut());
    match Limited::new(Body::from(response), max_bytes).collect().await {
        Ok(body) => Ok(Some(HttpResponse { status, headers, body: body.to_bytes().into(), url })),
        Err(error) => match error.downcast() {
            Ok(transport_error) => Err(convert_transport_error(*transport_error)),
            Err(_) => Ok(None),
        },
    }
}

pub fn convert_transport_error(error: reqwest::Error) -> SourceError {
    SourceError::Unavailable(describe_root_cause(&error.without_url()))
}

pub async fn read_token(secrets: &Secrets, token: &Secret) -> Result<SecretString, SourceError> {
    let token = secrets.get(token).await?;
    Ok(token.expose_secret().trim().into())
}
