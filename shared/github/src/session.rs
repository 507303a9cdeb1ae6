//! One call of a `Source` method that may send several requests.

use std::sync::{Mutex, PoisonError};

use headsync_source::{ApiResponse, Auth, BATCH_SIZE, Quota, REQUEST_TIMEOUT, SourceError};
use reqwest::Method;
use serde_json::Value;
use url::Url;

use crate::etag_cache::EtagCache;
use crate::response::HttpResponse;
use crate::transport::{JSON_MEDIA_TYPE, Transport, build_repo_url};

pub(crate) struct Session<'a> {
    transport: &'a Transport,
    pub auth: &'a Auth,
    /// From the latest response that had one.
    quota: Mutex<Option<Quota>>,
}

impl<'a> Session<'a> {
    pub fn new(transport: &'a Transport, auth: &'a Auth) -> Self {
        Self { transport, auth, quota: Mutex::default() }
    }

    /// Runs `operation`, which uses this session. All of its requests share one timeout, as the caller's lease does.
    pub async fn run_operation<T>(&self, operation: impl Future<Output = Result<T, SourceError>>) -> ApiResponse<T> {
        let result = tokio::time::timeout(REQUEST_TIMEOUT, operation).await.unwrap_or_else(|_| {
            Err(SourceError::Unavailable(format!("no complete response within {} s", REQUEST_TIMEOUT.as_secs())))
        });
        ApiResponse { result, quota: *self.quota.lock().unwrap_or_else(PoisonError::into_inner) }
    }

    pub fn build_repo_url(&self, repo: &str, segments: &[&str], query: &[(&str, &str)]) -> Url {
        let mut url = build_repo_url(self.auth, repo, segments.iter().copied());
        if !query.is_empty() {
            url.query_pairs_mut().extend_pairs(query);
        }
        url
    }

    pub async fn send_get(&self, url: Url) -> Result<HttpResponse, SourceError> {
        let request = self.transport.create_request(Method::GET, url);
        self.record_quota(self.transport.send_request(self.auth, request, Ok).await)
    }

    pub async fn send_json(&self, method: Method, url: Url, body: &Value) -> Result<HttpResponse, SourceError> {
        let request = self.transport.create_request(method, url).json(body);
        self.record_quota(self.transport.send_request(self.auth, request, Ok).await)
    }

    /// Reads one page of the list at `url`, conditionally if `cache` has it.
    pub async fn fetch_page<T: Clone>(
        &self,
        cache: &EtagCache<T>,
        url: &Url,
        page_number: u32,
        parse: impl FnOnce(&HttpResponse) -> Result<Option<T>, SourceError>,
    ) -> Result<Option<T>, SourceError> {
        let url = build_page_url(url, page_number);
        self.record_quota(cache.fetch_conditionally(self.transport, self.auth, url, JSON_MEDIA_TYPE, parse).await)
    }

    fn record_quota<T>(&self, response: ApiResponse<T>) -> Result<T, SourceError> {
        if response.quota.is_some() {
            *self.quota.lock().unwrap_or_else(PoisonError::into_inner) = response.quota;
        }
        response.result
    }
}

pub(crate) fn build_page_url(url: &Url, page_number: u32) -> Url {
    let mut url = url.clone();
    url.query_pairs_mut()
        .append_pair("per_page", &BATCH_SIZE.to_string())
        .append_pair("page", &page_number.to_string());
    url
}
