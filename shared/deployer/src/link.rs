//! Links that a builder or a template supplies.

use headsync_config::parse_http_url;
use headsync_model::MAX_TEXT_BYTES;

/// Returns `url` if it is safe to store, to display and to send to the source.
pub(crate) fn sanitize_link(url: &str) -> Option<String> {
    parse_http_url(url).ok().map(String::from).filter(|url| url.len() <= MAX_TEXT_BYTES)
}
