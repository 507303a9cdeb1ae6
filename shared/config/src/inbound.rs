//! The `[inbound]` table.

use ipnet::IpNet;
use serde::Deserialize;
use url::Url;

use crate::http_url::deserialize_optional_http_url;

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Inbound {
    /// The public URL at which builders reach the server, if it differs from the listen address.
    #[serde(deserialize_with = "deserialize_optional_http_url")]
    pub url: Option<Url>,
    /// `/github` accepts requests only from GitHub's published addresses.
    pub only_github: bool,
    /// The proxies whose `proxy_header` is trusted, in addition to loopback.
    pub proxies: Vec<IpNet>,
    pub proxy_header: ProxyHeader,
}

/// The header in which a proxy reports its client's address.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ProxyHeader {
    #[default]
    XForwardedFor,
    CloudfrontViewerAddress,
}
