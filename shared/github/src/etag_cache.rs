//! Parsed responses with their ETags. A conditional request that returns 304 uses no quota.

use headsync_source::{ApiResponse, Auth, SourceError};
use quick_cache::sync::Cache;
use reqwest::header::{ACCEPT, ETAG, IF_NONE_MATCH};
use reqwest::{Method, StatusCode};
use url::Url;

use crate::response::HttpResponse;
use crate::transport::Transport;

const MAX_ENTRY_COUNT: usize = 10_000;
const MAX_LARGE_ENTRY_COUNT: usize = 1000;

#[derive(Clone)]
struct CacheEntry<T> {
    etag: String,
    value: T,
}

/// When full, it evicts entries that are rarely read.
pub(crate) struct EtagCache<T> {
    entries: Cache<Url, CacheEntry<T>>,
}

impl<T: Clone> EtagCache<T> {
    pub fn new() -> Self {
        Self { entries: Cache::new(MAX_ENTRY_COUNT) }
    }

    /// For pages of up to a hundred items.
    pub fn for_large_entries() -> Self {
        Self { entries: Cache::new(MAX_LARGE_ENTRY_COUNT) }
    }

    /// Like [`Self::fetch_conditionally`], with `None` if the resource is inaccessible.
    pub async fn fetch_resource(
        &self,
        transport: &Transport,
        auth: &Auth,
        url: Url,
        media_type: &'static str,
        parse: impl FnOnce(&HttpResponse) -> Result<T, SourceError>,
    ) -> ApiResponse<Option<T>> {
        let parse_if_found =
            |response: &HttpResponse| if response.is_inaccessible() { Ok(None) } else { parse(response).map(Some) };
        self.fetch_conditionally(transport, auth, url, media_type, parse_if_found).await
    }

    /// Sends a GET request, which is conditional if `url` is cached. A result of `None` is not cached.
    pub async fn fetch_conditionally(
        &self,
        transport: &Transport,
        auth: &Auth,
        url: Url,
        media_type: &'static str,
        parse: impl FnOnce(&HttpResponse) -> Result<Option<T>, SourceError>,
    ) -> ApiResponse<Option<T>> {
        let cached = self.entries.get(&url);
        let mut request = transport.create_request(Method::GET, url.clone()).header(ACCEPT, media_type);
        if let Some(entry) = &cached {
            request = request.header(IF_NONE_MATCH, &entry.etag);
        }
        transport.send_request(auth, request, |response| self.resolve_response(url, cached, &response, parse)).await
    }

    /// `cached` is the entry whose ETag was sent, which may have been evicted since.
    fn resolve_response(
        &self,
        url: Url,
        cached: Option<CacheEntry<T>>,
        response: &HttpResponse,
        parse: impl FnOnce(&HttpResponse) -> Result<Option<T>, SourceError>,
    ) -> Result<Option<T>, SourceError> {
        if response.status == StatusCode::NOT_MODIFIED
            && let Some(entry) = cached
        {
            return Ok(Some(entry.value));
        }
        let Some(value) = parse(response)? else { return Ok(None) };
        if let Some(etag) = response.get_header(ETAG.as_str()) {
            self.entries.insert(url, CacheEntry { etag: etag.to_owned(), value: value.clone() });
        }
        Ok(Some(value))
    }
}

#[cfg(test)]
mod tests {
    use reqwest::header::{HeaderMap, HeaderValue};

    use super::*;

    #[test]
    fn hot_entry_survives_an_overflow() {
        let cache = EtagCache::new();
        let build_url = |index: usize| Url::parse(&format!("http://127.0.0.1/repositories/{index}")).unwrap();
        let headers = HeaderMap::from_iter([(ETAG, HeaderValue::from_static("\"etag\""))]);
        let response = HttpResponse { status: StatusCode::OK, headers, body: Vec::new() };
        for index in 0..3 * MAX_ENTRY_COUNT {
            cache.resolve_response(build_url(index), None, &response, |_| Ok(Some(index))).unwrap();
            if index % 100 == 0 {
                assert_eq!(cache.entries.get(&build_url(0)).map(|entry| entry.value), Some(0), "index = {index}");
            }
        }
        assert!((MAX_ENTRY_COUNT * 9 / 10..=MAX_ENTRY_COUNT).contains(&cache.entries.len()));
    }
}
