//! Parsing and checks for HTTP URLs.

use serde::Deserialize;
use serde::de::{Deserializer, Error};
use url::{Host, Url};

use crate::secret::TemplateOrSecret;
use crate::template::Escaping;

/// Checks that a plain `url` renders as an HTTP URL. A secret's value is not available here.
pub fn check_url(url: &TemplateOrSecret) -> Result<(), String> {
    if let Some(template) = url.as_template() {
        parse_http_url(&template.render_sample(Escaping::Url))?;
    }
    Ok(())
}

/// The error message omits `text`, which may be a secret.
pub fn parse_http_url(text: &str) -> Result<Url, String> {
    match Url::parse(text) {
        Ok(url) if matches!(url.scheme(), "http" | "https") => Ok(url),
        Ok(_) => Err("`url` must start with http:// or https://".into()),
        Err(error) => Err(format!("`url` is not a URL: {error}")),
    }
}

pub(crate) fn deserialize_http_url<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Url, D::Error> {
    parse_http_url(&String::deserialize(deserializer)?).map_err(D::Error::custom)
}

pub(crate) fn deserialize_optional_http_url<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Option<Url>, D::Error> {
    deserialize_http_url(deserializer).map(Some)
}

/// Returns `base` with `segments` appended to its path, each percent-encoded.
pub fn join_url_path<'a>(base: &Url, segments: impl IntoIterator<Item = &'a str>) -> Url {
    let mut url = base.clone();
    url.path_segments_mut().expect("an http URL has a path").pop_if_empty().extend(segments);
    url
}

/// Whether `url` uses TLS or a loopback host, so that a credential sent to it cannot be read on the network.
pub fn is_secure_url(url: &Url) -> bool {
    url.scheme() == "https" || url.scheme() == "http" && is_loopback_url(url)
}

pub fn is_loopback_url(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name == "localhost" || name.ends_with(".localhost"),
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    }
}
