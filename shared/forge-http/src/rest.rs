//! Calls a JSON API with a bearer token. One call of a `Source` method is one session, which may send several requests.

use std::sync::{Arc, Mutex, PoisonError};

use headsync_config::join_url_path;
use headsync_model::Sha;
use headsync_secrets::Secrets;
use headsync_source::{ApiResponse, Archive, Auth, CloneAccess, Quota, REQUEST_TIMEOUT, SourceError};
use reqwest::{Method, RequestBuilder};
use secrecy::{ExposeSecret, SecretString};
use serde::de::DeserializeOwned;
use serde_json::Value;
use url::Url;

use crate::response::HttpResponse;
use crate::transport::{HttpClient, MAX_BODY_BYTES, fetch_bounded_response, fetch_response, read_token};

const GZIP_MAGIC_NUMBER: [u8; 2] = [0x1f, 0x8b];

/// Limits [`RestSession::find_all_items`].
const MAX_PAGE_COUNT: usize = 100;

pub struct RestClient {
    http: HttpClient,
    secrets: Arc<Secrets>,
    api_version: &'static str,
}

impl RestClient {
    /// The API is at `api/{api_version}` below a source's `url`.
    pub fn new(secrets: Arc<Secrets>, api_version: &'static str) -> Self {
        Self { http: HttpClient::default(), secrets, api_version }
    }

    pub fn open_session<'a>(&'a self, auth: &'a Auth) -> RestSession<'a> {
        RestSession { client: self, auth, quota: Mutex::default() }
    }
}

pub struct RestSession<'a> {
    client: &'a RestClient,
    auth: &'a Auth,
    /// From the latest response that had one.
    quota: Mutex<Option<Quota>>,
}

impl RestSession<'_> {
    /// Runs `operation`, which uses this session. All of its requests share one timeout, as the caller's lease does.
    pub async fn run_operation<T>(&self, operation: impl Future<Output = Result<T, SourceError>>) -> ApiResponse<T> {
        let result = tokio::time::timeout(REQUEST_TIMEOUT, operation).await.unwrap_or_else(|_| {
            Err(SourceError::Unavailable(format!("no complete response within {} s", REQUEST_TIMEOUT.as_secs())))
        });
        ApiResponse { result, quota: *self.quota.lock().unwrap_or_else(PoisonError::into_inner) }
    }

    /// Percent-encodes each of `segments`, so a `/` in one does not separate it.
    pub fn build_url<'s>(&self, segments: impl IntoIterator<Item = &'s str>, query: &[(&str, &str)]) -> Url {
        let mut url =
            join_url_path(&self.auth.config.url, ["api", self.client.api_version].into_iter().chain(segments));
        // Some routers decode a `+` in a path as a space.
        url.set_path(&url.path().replace('+', "%2B"));
        if !query.is_empty() {
            url.query_pairs_mut().extend_pairs(query);
        }
        url
    }

    pub async fn send_get(&self, url: Url) -> Result<HttpResponse, SourceError> {
        self.send_request(Method::GET, url, None).await
    }

    /// Fails as [`HttpResponse::check_access`] does, and returns a response of any other status.
    pub async fn send_request(
        &self,
        method: Method,
        url: Url,
        body: Option<&Value>,
    ) -> Result<HttpResponse, SourceError> {
        let mut request = self.create_request(method, url).await?;
        if let Some(body) = body {
            request = request.json(body);
        }
        self.check_response(fetch_response(request, MAX_BODY_BYTES).await?)
    }

    /// Like [`Self::send_get`], but returns `None` if the body is longer than `max_bytes`.
    pub async fn send_bounded_get(&self, url: Url, max_bytes: usize) -> Result<Option<HttpResponse>, SourceError> {
        let request = self.create_request(Method::GET, url).await?;
        fetch_bounded_response(request, max_bytes).await?.map(|response| self.check_response(response)).transpose()
    }

    /// Reads every page of the list at `url`. A 4xx is a rejection.
    pub async fn list_all_items<T: DeserializeOwned>(&self, url: Url) -> Result<Vec<T>, SourceError> {
        Ok(self.find_all_items(url, |_| false).await?.unwrap_or_default())
    }

    /// Like [`Self::list_all_items`], but returns `None` if `is_not_found` is true of a response.
    pub async fn find_all_items<T: DeserializeOwned>(
        &self,
        mut url: Url,
        is_not_found: fn(&HttpResponse) -> bool,
    ) -> Result<Option<Vec<T>>, SourceError> {
        let mut items = Vec::new();
        for _ in 0..MAX_PAGE_COUNT {
            let response = self.send_get(url.clone()).await?;
            if is_not_found(&response) {
                return Ok(None);
            }
            if !response.status.is_success() {
                return Err(response.to_rejection_error());
            }
            items.extend(response.parse_json::<Vec<T>>()?);
            // Only the query is taken from the link, so that the token goes to no other host.
            let Some(next_url) = response.get_link("next") else { return Ok(Some(items)) };
            url.set_query(next_url.query());
        }
        Err(SourceError::Unavailable(format!("the list has more than {MAX_PAGE_COUNT} pages")))
    }

    /// Downloads the `tar.gz` at `url`. Returns `None` if `is_not_found` is true of the response.
    pub async fn fetch_archive(
        &self,
        url: Url,
        max_bytes: usize,
        is_not_found: fn(&HttpResponse) -> bool,
    ) -> Result<Option<Archive>, SourceError> {
        let Some(response) = self.send_bounded_get(url, max_bytes).await? else {
            return Err(SourceError::Rejected(format!("the archive is over {max_bytes} bytes")));
        };
        if is_not_found(&response) {
            Ok(None)
        } else if !response.status.is_success() {
            Err(response.to_unavailable_error())
        } else if response.body.starts_with(&GZIP_MAGIC_NUMBER) {
            Ok(Some(Archive::Bytes(response.body)))
        } else {
            Err(SourceError::Unavailable("the archive is not in the gzip format".into()))
        }
    }

    /// Gitea and GitLab take the token as the password, and ignore the user name.
    pub async fn get_clone_access(&self, repo: &str) -> Result<CloneAccess, SourceError> {
        let token = self.read_token().await?;
        Ok(CloneAccess::new(&self.auth.config.url, &format!("{repo}.git"), Some(("oauth2", token.expose_secret()))))
    }

    async fn create_request(&self, method: Method, url: Url) -> Result<RequestBuilder, SourceError> {
        let token = self.read_token().await?;
        Ok(self.client.http.create_request(method, url)?.bearer_auth(token.expose_secret()))
    }

    async fn read_token(&self) -> Result<SecretString, SourceError> {
        match &self.auth.config.token {
            Some(token) => read_token(&self.client.secrets, token).await,
            None => Err(SourceError::Unauthorized("the source has no `token`".into())),
        }
    }

    fn check_response(&self, response: HttpResponse) -> Result<HttpResponse, SourceError> {
        if let Some(quota) = response.parse_quota() {
            *self.quota.lock().unwrap_or_else(PoisonError::into_inner) = Some(quota);
        }
        response.check_access().map(|()| response)
    }
}

/// Checks that `commit`, the host's result for the full or abbreviated `id`, exists and is not a ref of that name.
pub fn check_commit_id(commit: Option<Sha>, id: &str) -> Result<Sha, SourceError> {
    let commit = commit.filter(|sha| sha.as_str().starts_with(&id.to_ascii_lowercase()));
    commit.ok_or_else(|| SourceError::Rejected(format!("no commit has the id {id:?}")))
}
