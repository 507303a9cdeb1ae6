//! The side effects that an evaluation requests from its caller, and their results.

use std::sync::Arc;

use strum::{IntoStaticStr, VariantArray};
use url::Url;

use crate::headers::is_json_content_type;
use crate::json::Json;
use crate::text::Trust;

#[derive(Clone, Debug, PartialEq)]
pub enum Effect {
    Http(HttpEffect),
    /// Adds the unmodified webhook to the named queue.
    Enqueue(String),
    Debounce(DestinationUrl),
    /// Debounces a destination that is named in `[call.destinations]`.
    DebounceNamed(String),
    Trigger {
        site: String,
        id: Option<String>,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub struct HttpEffect {
    pub method: Method,
    pub destination: DestinationUrl,
    pub headers: Vec<(String, String)>,
    pub body: Arc<str>,
    /// The rules read the response with `INTO`. Otherwise the response is only printed.
    pub is_response_captured: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "UPPERCASE")]
pub enum Method {
    Post,
    Get,
    Delete,
}

impl Method {
    pub fn as_str(self) -> &'static str {
        self.into()
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct DestinationUrl {
    pub url: Url,
    /// The host contains text from a webhook or a response, so it must pass the `[outbound]` check.
    pub has_untrusted_host: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct EffectResult {
    /// Why the effect failed. A failed request can still have a response, which `INTO` captures.
    pub error: Option<String>,
    pub content_type: Option<String>,
    /// `None` if there was no response.
    pub body: Option<Arc<str>>,
}

impl EffectResult {
    /// Whether `INTO` fails on this response, so that the request must be repeated.
    pub fn is_malformed_response(content_type: Option<&str>, body: &str) -> bool {
        content_type.is_some_and(is_json_content_type) && Json::parse(body.into(), Trust::Untrusted).is_err()
    }
}
