//! The `[outbound]` table: the SSRF check for every destination that a caller or a payload supplies.

use std::net::IpAddr;
use std::sync::LazyLock;

use ipnet::IpNet;
use serde::Deserialize;
use url::{Host, Url};

/// IANA's special-purpose ranges, including those that embed an IPv4 address. No IPv6 address
/// outside 2000::/3 is public.
static NON_PUBLIC_RANGES: LazyLock<Vec<IpNet>> = LazyLock::new(|| {
    let ranges = "0.0.0.0/8 10.0.0.0/8 100.64.0.0/10 127.0.0.0/8 169.254.0.0/16 172.16.0.0/12 192.0.0.0/24 \
                  192.0.2.0/24 192.88.99.0/24 192.168.0.0/16 198.18.0.0/15 198.51.100.0/24 203.0.113.0/24 \
                  224.0.0.0/3 ::/3 4000::/2 8000::/1 2001::/23 2001:db8::/32 2002::/16 3fff::/20";
    ranges.split(' ').map(|range| range.parse().expect("each literal is a range")).collect()
});

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Outbound {
    allow: Vec<AllowlistEntry>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
enum AllowlistEntry {
    Hostname(String),
    Range(IpNet),
}

impl TryFrom<String> for AllowlistEntry {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let range = text.parse().or_else(|_| text.parse::<IpAddr>().map(IpNet::from));
        match (range, Host::parse(&text)) {
            (Ok(range), _) => Ok(Self::Range(range)),
            (_, Ok(Host::Domain(hostname))) if !hostname.contains('*') => {
                Ok(Self::Hostname(hostname.trim_end_matches('.').into()))
            }
            _ => Err(format!(
                "{text:?} in `allow` is not a hostname, an IP address or a CIDR range; a port is not allowed"
            )),
        }
    }
}

impl Outbound {
    /// Whether a connection is allowed to `address`, which `hostname` resolved to.
    pub fn is_address_allowed(&self, hostname: &str, address: IpAddr) -> bool {
        let address = address.to_canonical();
        let is_listed = |entry: &AllowlistEntry| match entry {
            AllowlistEntry::Hostname(allowed_hostname) => {
                allowed_hostname.eq_ignore_ascii_case(hostname.trim_end_matches('.'))
            }
            AllowlistEntry::Range(range) => range.contains(&address),
        };
        !NON_PUBLIC_RANGES.iter().any(|range| range.contains(&address)) || self.allow.iter().any(is_listed)
    }

    /// Checks `url` without a DNS lookup. A hostname is checked again when it is resolved.
    pub fn check_url(&self, url: &Url) -> Result<(), String> {
        let is_allowed = match url.host() {
            Some(Host::Ipv4(address)) => self.is_address_allowed("", address.into()),
            Some(Host::Ipv6(address)) => self.is_address_allowed("", address.into()),
            Some(Host::Domain(hostname)) if hostname.trim_end_matches('.').rsplit('.').next() == Some("localhost") => {
                self.is_address_allowed(hostname, [127, 0, 0, 1].into())
                    || self.is_address_allowed(hostname, std::net::Ipv6Addr::LOCALHOST.into())
            }
            _ => true,
        };
        if is_allowed { Ok(()) } else { Err(Self::format_rejection(url.host_str().unwrap_or_default())) }
    }

    pub fn format_rejection(host: &str) -> String {
        format!("{host} is not a public address, and `allow` under [outbound] does not list it")
    }
}
