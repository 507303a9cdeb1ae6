//! A client of the admin API.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use headsync_app::{AdminTokens, Page};
use headsync_aws_api::AwsClient;
use headsync_http::TOKEN_HEADER;
use headsync_model::describe_root_cause;
use reqwest::header::{HeaderName, HeaderValue};
use reqwest::{Method, Request, RequestBuilder};
use secrecy::{ExposeSecret, SecretString};
use serde::Serialize;
use serde::de::DeserializeOwned;
use url::Url;

use crate::sigv4::{explain_refusal, sign_request};

/// A sweep can take minutes.
const TIMEOUT: Duration = Duration::from_mins(4);

/// The query parameters of a request.
#[derive(Clone, Default)]
pub struct Query(Vec<(&'static str, String)>);

impl Query {
    pub fn new(name: &'static str, value: impl ToString) -> Self {
        Self::default().with(name, value)
    }

    pub fn with(self, name: &'static str, value: impl ToString) -> Self {
        self.with_optional(name, Some(value))
    }

    pub fn with_optional(mut self, name: &'static str, value: Option<impl ToString>) -> Self {
        self.0.extend(value.map(|value| (name, value.to_string())));
        self
    }

    pub fn with_all(mut self, other: Self) -> Self {
        self.0.extend(other.0);
        self
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

/// In every method, `path` is the list of segments after `/api`. Each segment is percent-encoded.
pub struct AdminClient {
    http: reqwest::Client,
    url: Url,
    token: SecretString,
    signer: Option<AwsClient>,
}

impl AdminClient {
    pub fn new(url: Url, token: &str) -> Result<Self> {
        ensure!(
            headsync_config::is_secure_url(&url),
            "{url} would expose the admin token: use https, or a tunnel to localhost"
        );
        let mut http = headsync_tls::create_client_builder()
            .timeout(TIMEOUT)
            .redirect(reqwest::redirect::Policy::none())
            // A repeated `rollback` would go one commit further back.
            .retry(reqwest::retry::never());
        if url.scheme() == "http" {
            http = http.no_proxy();
        }
        Ok(Self { http: http.build()?, url, token: AdminTokens(token).get_current().into(), signer: None })
    }

    /// With a `signer`, each request has an AWS signature.
    pub fn with_signer(self, signer: Option<AwsClient>) -> Self {
        Self { signer, ..self }
    }

    pub async fn call<T: DeserializeOwned>(&self, method: Method, path: &[&str]) -> Result<T> {
        self.call_with_query(method, path, &Query::default()).await
    }

    pub async fn call_with_query<T: DeserializeOwned>(
        &self,
        method: Method,
        path: &[&str],
        query: &Query,
    ) -> Result<T> {
        self.send_request(self.build_request(method, path, query)).await
    }

    pub async fn call_with_body<T: DeserializeOwned>(
        &self,
        method: Method,
        path: &[&str],
        query: &Query,
        body: &impl Serialize,
    ) -> Result<T> {
        self.send_request(self.build_request(method, path, query).json(body)).await
    }

    /// Reads every page of `collection`.
    pub async fn list_all<T: DeserializeOwned>(&self, collection: &str) -> Result<Vec<T>> {
        self.list_matching(collection, &Query::default(), usize::MAX).await
    }

    /// Reads pages of `collection` until it has `limit` items.
    pub async fn list_matching<T: DeserializeOwned>(
        &self,
        collection: &str,
        query: &Query,
        limit: usize,
    ) -> Result<Vec<T>> {
        let mut items = Vec::new();
        let mut cursor = None;
        loop {
            let page_query = query.clone().with_optional("after", cursor);
            let page: Page<T> = self.call_with_query(Method::GET, &[collection], &page_query).await?;
            items.extend(page.items);
            cursor = page.next;
            if cursor.is_none() || items.len() >= limit {
                items.truncate(limit);
                return Ok(items);
            }
        }
    }

    fn build_request(&self, method: Method, path: &[&str], query: &Query) -> RequestBuilder {
        let mut url = headsync_config::join_url_path(&self.url, ["api"].iter().chain(path).copied());
        if !query.is_empty() {
            url.query_pairs_mut().extend_pairs(&query.0);
        }
        self.http.request(method, url)
    }

    async fn authenticate_request(&self, request: RequestBuilder) -> Result<Request> {
        let token = self.token.expose_secret();
        let mut token_value = HeaderValue::from_str(token).context("the token has an invalid character")?;
        let Some(signer) = &self.signer else { return Ok(request.bearer_auth(token).build()?) };
        let mut request = request.build()?;
        sign_request(signer, &mut request).await?;
        token_value.set_sensitive(true);
        request.headers_mut().insert(HeaderName::try_from(TOKEN_HEADER)?, token_value);
        Ok(request)
    }

    async fn send_request<T: DeserializeOwned>(&self, request: RequestBuilder) -> Result<T> {
        let to_connection_error =
            |error: reqwest::Error| anyhow!("cannot reach headsync at {}: {}", self.url, describe_root_cause(&error));
        let response = self.http.execute(self.authenticate_request(request).await?).await;
        let response = response.map_err(to_connection_error)?;
        let status = response.status();
        if let Some(explanation) = explain_refusal(&self.url, status, response.headers(), self.signer.is_some()) {
            bail!(explanation);
        }
        let body = response.bytes().await.map_err(to_connection_error)?;
        if status.is_success() {
            return serde_json::from_slice(&body)
                .with_context(|| format!("the response from {} is not one of the admin API", self.url));
        }
        let error_body: serde_json::Value = serde_json::from_slice(&body).unwrap_or_default();
        match error_body["error"].as_str() {
            Some(cause) => bail!("{cause}"),
            None => bail!("{} answered {status}", self.url),
        }
    }
}
