//! One incoming call.

use std::time::Duration;

use headsync_config::{Config, parse_http_url};
use headsync_storage::Error;
use serde::{Deserialize, Serialize};

/// The limit on a call's `debounce` and `timeout`.
pub const MAX_WAIT: Duration = Duration::from_hours(7 * 24);

const MAX_URL_BYTES: usize = 8 << 10;

#[derive(Clone, Debug, Default)]
pub struct CallRequest {
    /// A URL, or the name of a configured destination.
    pub destination: String,
    pub debounce: Option<Duration>,
    /// The longest time for which further calls can extend the window.
    pub timeout: Option<Duration>,
    pub is_get: bool,
    pub body: Option<CallBody>,
    /// The operator wrote the URL, so the outbound guard does not apply.
    pub is_trusted: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CallBody {
    pub content_type: Option<String>,
    #[serde(with = "hex")]
    pub bytes: Vec<u8>,
}

impl CallRequest {
    /// Validates the destination, and returns the part that is safe to display: its name or its origin.
    pub fn get_label(&self, config: &Config) -> Result<String, Error> {
        if self.is_named(config) {
            return Ok(self.destination.clone());
        }
        if self.destination.len() > MAX_URL_BYTES {
            return Err(Error::InvalidRequest(format!("`webhook` is over {MAX_URL_BYTES} bytes")));
        }
        let url = parse_http_url(&self.destination).map_err(|_| {
            Error::InvalidRequest("`webhook` is neither an http(s) URL nor a destination's name".into())
        })?;
        if !self.is_trusted {
            config.outbound.check_url(&url).map_err(Error::InvalidRequest)?;
        }
        Ok(url.origin().ascii_serialization())
    }

    pub(crate) fn is_named(&self, config: &Config) -> bool {
        config.call.as_ref().is_some_and(|call| call.destinations.contains_key(&self.destination))
    }
}
