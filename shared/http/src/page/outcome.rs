//! The result of an action. A short-lived cookie carries it across the redirect to the next screen.

use axum::http::HeaderName;
use axum::http::header::{COOKIE, SET_COOKIE};
use axum::response::{IntoResponse, Redirect, Response};
use hmac::{Hmac, KeyInit, Mac};
use maud::{Markup, html};
use sha2::Sha256;

use super::context::PageContext;
use super::message::render_message;

const COOKIE_NAME: &str = "headsync-result";
const COOKIE_ATTRIBUTES: &str = "HttpOnly; SameSite=Strict";

/// Hex encoding doubles it, and a browser drops a cookie of more than 4,096 bytes.
const MAX_MESSAGE_BYTES: usize = 1500;

/// `live.js` sends this header, so that a poll from another tab does not consume the result.
const POLL_HEADER: &str = "x-headsync-poll";

pub(super) enum ActionOutcome {
    /// `location` defaults to the screen that had the form.
    Redirect {
        notice: Notice,
        location: Option<String>,
    },
    Page(Response),
}

impl ActionOutcome {
    pub fn success(message: impl Into<String>) -> Self {
        Self::Redirect { notice: Notice { is_success: true, message: message.into() }, location: None }
    }

    pub fn failure(message: impl Into<String>) -> Self {
        Self::Redirect { notice: Notice { is_success: false, message: message.into() }, location: None }
    }

    /// For a result that must not be stored in a cookie, or does not fit in one.
    pub fn page(response: Response) -> Self {
        Self::Page(response)
    }

    pub fn with_location(mut self, url: impl Into<String>) -> Self {
        if let Self::Redirect { location, .. } = &mut self {
            *location = Some(url.into());
        }
        self
    }

    pub fn create_response(self, page: &PageContext) -> Response {
        match self {
            Self::Redirect { notice, location } => {
                let cookie = format!("{COOKIE_NAME}={}; Max-Age=30; {COOKIE_ATTRIBUTES}", notice.encode(page));
                ([(SET_COOKIE, cookie)], Redirect::to(location.as_ref().unwrap_or(&page.url))).into_response()
            }
            Self::Page(response) => response,
        }
    }
}

pub(super) struct Notice {
    is_success: bool,
    message: String,
}

impl Notice {
    /// Ignores a cookie that another session, or another server on the same host, has set.
    pub fn from_request(page: &PageContext) -> Option<Self> {
        if page.headers.contains_key(POLL_HEADER) {
            return None;
        }
        let cookies = page.headers.get_all(COOKIE).iter().flat_map(|list| list.to_str().unwrap_or_default().split(';'));
        let mut values = cookies.filter_map(|cookie| cookie.trim().strip_prefix(COOKIE_NAME)?.strip_prefix('='));
        values.find_map(|value| Self::decode(value, page))
    }

    pub fn create_removal_header() -> [(HeaderName, String); 1] {
        [(SET_COOKIE, format!("{COOKIE_NAME}=; Max-Age=0; {COOKIE_ATTRIBUTES}"))]
    }

    pub fn render(&self) -> Markup {
        let (class, role) = if self.is_success { ("notice good", "status") } else { ("notice bad", "alert") };
        html! { div #result class=(class) role=(role) { div { (render_message(&self.message)) } } }
    }

    fn encode(&self, page: &PageContext) -> String {
        let message = &self.message[..self.message.floor_char_boundary(MAX_MESSAGE_BYTES)];
        let ellipsis = if message.len() < self.message.len() { "…" } else { "" };
        let payload = format!("{}.{}", self.is_success, hex::encode(format!("{message}{ellipsis}")));
        format!("{payload}.{}", hex::encode(compute_mac(&payload, page).finalize().into_bytes()))
    }

    fn decode(value: &str, page: &PageContext) -> Option<Self> {
        let (payload, signature) = value.rsplit_once('.')?;
        compute_mac(payload, page).verify_slice(&hex::decode(signature).ok()?).ok()?;
        let (is_success, message) = payload.split_once('.')?;
        Some(Self {
            is_success: is_success.parse().ok()?,
            message: String::from_utf8(hex::decode(message).ok()?).ok()?,
        })
    }
}

fn compute_mac(payload: &str, page: &PageContext) -> Hmac<Sha256> {
    let mac = Hmac::<Sha256>::new_from_slice(page.session.csrf_token.as_bytes());
    mac.expect("HMAC takes a key of any length").chain_update(payload)
}
