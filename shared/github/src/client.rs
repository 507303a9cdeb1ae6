//! The client's state, and the constructors of its requests.

use std::sync::Arc;

use headsync_secrets::Secrets;
use headsync_source::{Auth, BATCH_SIZE, OpenPull, Page, Repo, Tag, WorkflowFile};
use reqwest::header::CONTENT_LENGTH;
use reqwest::{Method, RequestBuilder};
use url::Url;

use crate::checks::CheckCaches;
use crate::etag_cache::EtagCache;
use crate::session::Session;
use crate::transport::Transport;

pub struct GitHubClient {
    pub(crate) transport: Transport,
    pub(crate) repo_cache: EtagCache<Repo>,
    pub(crate) pull_cache: EtagCache<Page<OpenPull>>,
    pub(crate) tag_cache: EtagCache<Page<Tag>>,
    pub(crate) check_caches: CheckCaches,
    pub(crate) workflow_file_cache: EtagCache<Option<WorkflowFile>>,
}

impl GitHubClient {
    pub fn new(secrets: Arc<Secrets>) -> reqwest::Result<Self> {
        Ok(Self {
            transport: Transport::new(secrets)?,
            repo_cache: EtagCache::new(),
            pull_cache: EtagCache::new(),
            tag_cache: EtagCache::for_large_entries(),
            check_caches: CheckCaches::new(),
            workflow_file_cache: EtagCache::new(),
        })
    }

    pub(crate) fn open_session<'a>(&'a self, auth: &'a Auth) -> Session<'a> {
        Session::new(&self.transport, auth)
    }

    pub(crate) fn create_get_request(&self, url: Url) -> RequestBuilder {
        self.transport.create_request(Method::GET, url)
    }

    pub(crate) fn create_empty_post(&self, url: Url) -> RequestBuilder {
        self.transport.create_request(Method::POST, url).header(CONTENT_LENGTH, 0)
    }

    /// `parameter` is the name and value of a query parameter.
    pub(crate) fn create_list_request(&self, mut url: Url, parameter: Option<(&str, &str)>) -> RequestBuilder {
        url.query_pairs_mut().append_pair("per_page", &BATCH_SIZE.to_string()).extend_pairs(parameter);
        self.create_get_request(url)
    }

    pub(crate) fn create_page_request(&self, url: Url, page_number: u32) -> RequestBuilder {
        self.create_list_request(url, Some(("page", &page_number.to_string())))
    }
}
