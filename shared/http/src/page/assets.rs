//! The style sheet and the script, which are compiled into the binary.

use axum::http::header::{CACHE_CONTROL, CONTENT_TYPE};
use axum::response::{IntoResponse, Response};
use headsync_model::compute_stable_hash;

pub(super) const STYLE_SHEET: Asset =
    Asset { path: "style.css", content_type: "text/css; charset=utf-8", text: include_str!("style.css") };

pub(super) const SCRIPT: Asset =
    Asset { path: "live.js", content_type: "text/javascript; charset=utf-8", text: include_str!("live.js") };

pub(super) struct Asset {
    path: &'static str,
    content_type: &'static str,
    text: &'static str,
}

impl Asset {
    /// The URL changes with the content, so a cached copy is not used after an upgrade.
    pub fn build_url(&self) -> String {
        format!("{}?v={:x}", self.path, compute_stable_hash(self.text))
    }

    pub fn create_response(&self) -> Response {
        ([(CONTENT_TYPE, self.content_type), (CACHE_CONTROL, "max-age=3600")], self.text).into_response()
    }
}
