//! Sends the requests of git's smart HTTP protocol to one repo.

use std::sync::Arc;

use gix_hash::{Kind, ObjectId};
use headsync_config::{SourceConfig, join_url_path};
use headsync_forge_http::{
    HttpClient, HttpResponse, MAX_BODY_BYTES, fetch_bounded_response, fetch_response, read_token,
};
use headsync_secrets::Secrets;
use headsync_source::{CloneAccess, SourceError};
use quick_cache::sync::Cache;
use reqwest::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE, HeaderValue};
use reqwest::{Method, RequestBuilder, StatusCode};
use secrecy::ExposeSecret;
use url::Url;

use crate::advertisement::Advertisement;
use crate::fetch::{self, ObjectFilter};
use crate::ls_refs::{self, RefListing};
use crate::packet::encode_command;

/// Most hosts ignore the name that accompanies a token.
const DEFAULT_USERNAME: &str = "git";

/// About 50,000 refs from a server that ignores prefixes. A batch reads many responses at a time.
const MAX_LISTING_BYTES: usize = 4 << 20;

const MAX_CACHED_REPO_COUNT: usize = 10_000;

/// What all remotes share.
pub(crate) struct Transport {
    http: HttpClient,
    secrets: Arc<Secrets>,
    /// By repo URL, for the repos that reject [`Advertisement::ASSUMED`].
    advertisements: Cache<Url, Advertisement>,
}

impl Transport {
    pub fn new(secrets: Arc<Secrets>) -> Self {
        Self { http: HttpClient::default(), secrets, advertisements: Cache::new(MAX_CACHED_REPO_COUNT) }
    }

    /// Lists `HEAD` and the refs that `names` select, as in [`RefListing::parse`]. `None` if the server does not have `repo`.
    pub async fn list_refs(
        &self,
        config: &SourceConfig,
        repo: &str,
        names: &[String],
    ) -> Result<Option<RefListing>, SourceError> {
        self.open_remote(config, repo).await?.list_refs(names).await
    }

    pub async fn open_remote(&self, config: &SourceConfig, repo: &str) -> Result<Remote<'_>, SourceError> {
        let token = match &config.token {
            Some(token) => Some(read_token(&self.secrets, token).await?),
            None => None,
        };
        let username = config.username.as_deref().unwrap_or(DEFAULT_USERNAME);
        let basic_auth = token.as_ref().map(|token| (username, token.expose_secret()));
        Ok(Remote { transport: self, access: CloneAccess::new(&config.url, repo, basic_auth) })
    }
}

/// A result of `None` means that the server does not have the repo.
pub(crate) struct Remote<'a> {
    transport: &'a Transport,
    pub access: CloneAccess,
}

impl Remote<'_> {
    /// Takes one request, because the advertisement is read only after a failure.
    async fn list_refs(&self, names: &[String]) -> Result<Option<RefListing>, SourceError> {
        let Self { transport, access } = self;
        let assumed = transport.advertisements.get(&access.url).unwrap_or(Advertisement::ASSUMED);
        let first_error = match self.send_ls_refs(&access.url, assumed, names).await? {
            Ok(listing) => return Ok(Some(listing)),
            Err(error) => error,
        };

        // The repo may be missing, redirected, or in another object format. Only `info/refs` distinguishes these.
        let Some((url, advertisement)) = self.read_advertisement().await? else { return Ok(None) };
        if (advertisement.hash_kind, advertisement.has_unborn) != (assumed.hash_kind, assumed.has_unborn) {
            transport.advertisements.insert(access.url.clone(), advertisement);
        } else if url == access.url {
            return Err(first_error);
        }
        self.send_ls_refs(&url, advertisement, names).await?.map(Some)
    }

    pub async fn has_filter(&self) -> Result<bool, SourceError> {
        Ok(self.read_advertisement().await?.is_some_and(|(_, advertisement)| advertisement.has_filter))
    }

    /// Returns the pack of the object `id`. `None` also if the repo has no such object.
    pub async fn fetch_pack(&self, id: ObjectId, filter: ObjectFilter) -> Result<Option<Vec<u8>>, SourceError> {
        let Some((url, advertisement)) = self.read_advertisement().await? else { return Ok(None) };
        if id.kind() != advertisement.hash_kind {
            return Ok(None);
        }
        let arguments = fetch::build_arguments(id, filter, advertisement);
        let request = self.create_command(&url, "fetch", id.kind(), &arguments)?;
        let Some(response) = fetch_bounded_response(request, MAX_BODY_BYTES).await? else {
            let has_unrequested_blobs = filter != ObjectFilter::All && !advertisement.has_filter;
            let remedy = if has_unrequested_blobs { ": enable `uploadpack.allowFilter` on the server" } else { "" };
            return Err(SourceError::Rejected(format!(
                "the pack of {id} is over {} MiB{remedy}",
                MAX_BODY_BYTES >> 20
            )));
        };
        self.check_access(&response)?;
        if response.status != StatusCode::OK {
            return Err(response.to_rejection_error());
        }
        Ok(fetch::extract_pack(&response.body)?)
    }

    /// The inner error is one that the advertisement may explain.
    async fn send_ls_refs(
        &self,
        url: &Url,
        advertisement: Advertisement,
        names: &[String],
    ) -> Result<Result<RefListing, SourceError>, SourceError> {
        let arguments = ls_refs::build_arguments(names, advertisement);
        let request = self.create_command(url, "ls-refs", advertisement.hash_kind, &arguments)?;
        let response = fetch_response(request, MAX_LISTING_BYTES).await?;
        Ok(match self.check_access(&response) {
            Err(error @ SourceError::Unavailable(_)) => Err(error),
            Err(error) => return Err(error),
            Ok(()) if response.status != StatusCode::OK => Err(response.to_rejection_error()),
            Ok(()) => RefListing::parse(&response.body, names).map_err(SourceError::from),
        })
    }

    /// Also returns the repo's URL after redirects, to which git sends its commands.
    async fn read_advertisement(&self) -> Result<Option<(Url, Advertisement)>, SourceError> {
        let mut url = join_url_path(&self.access.url, ["info", "refs"]);
        url.set_query(Some("service=git-upload-pack"));
        let response = fetch_response(self.create_request(Method::GET, url)?, MAX_LISTING_BYTES).await?;
        self.check_access(&response)?;
        match response.status {
            StatusCode::OK => {}
            StatusCode::NOT_FOUND => return Ok(None),
            _ => return Err(response.to_rejection_error()),
        }
        let mut repo_url = self.access.url.clone();
        repo_url.set_path(response.url.path().trim_end_matches("/info/refs"));
        Ok(Some((repo_url, Advertisement::parse(&response.body)?)))
    }

    fn check_access(&self, response: &HttpResponse) -> Result<(), SourceError> {
        // Without a token, a 401 concerns only this repo. `Unauthorized` would end the sweep of the whole source.
        if response.status == StatusCode::UNAUTHORIZED && self.access.authorization.is_none() {
            return Err(SourceError::Forbidden("the repo is private or missing, and the source has no `token`".into()));
        }
        response.check_access()
    }

    fn create_command(
        &self,
        repo_url: &Url,
        command: &str,
        hash_kind: Kind,
        arguments: &[String],
    ) -> Result<RequestBuilder, SourceError> {
        let body = encode_command(command, hash_kind, arguments)
            .map_err(|error| SourceError::Rejected(format!("an argument of {command} is invalid: {error}")))?;
        Ok(self
            .create_request(Method::POST, join_url_path(repo_url, ["git-upload-pack"]))?
            .header(CONTENT_TYPE, "application/x-git-upload-pack-request")
            .header(ACCEPT, "application/x-git-upload-pack-result")
            .body(body))
    }

    fn create_request(&self, method: Method, url: Url) -> Result<RequestBuilder, SourceError> {
        let request = self.transport.http.create_request(method, url)?.header("git-protocol", "version=2");
        let Some(authorization) = &self.access.authorization else { return Ok(request) };
        let mut value = HeaderValue::from_str(authorization.expose_secret())
            .map_err(|_| SourceError::Unauthorized("the credentials are not a valid header value".into()))?;
        value.set_sensitive(true);
        Ok(request.header(AUTHORIZATION, value))
    }
}
