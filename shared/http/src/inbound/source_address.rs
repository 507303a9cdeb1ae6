//! Determines a client's IP address behind trusted proxies.

use std::net::IpAddr;

use axum::http::request::Parts;
use headsync_config::{Inbound, ProxyHeader};

/// The address of the connection's other end. The HTTP server adds it to each request as an extension.
#[derive(Clone, Copy)]
pub struct PeerAddress(pub IpAddr);

/// Each proxy appends its own peer's address to the header, so the list is read from the end until an address is not a
/// trusted proxy. The client controls all earlier entries. `None` if the address is missing or malformed.
pub(super) fn get_client_address(request: &Parts, inbound: &Inbound) -> Option<IpAddr> {
    let is_proxy =
        |address: IpAddr| address.is_loopback() || inbound.proxies.iter().any(|range| range.contains(&address));
    let (header_name, has_port) = match inbound.proxy_header {
        ProxyHeader::XForwardedFor => ("x-forwarded-for", false),
        ProxyHeader::CloudfrontViewerAddress => ("cloudfront-viewer-address", true),
    };
    let header_values = request.headers.get_all(header_name).iter();
    let entries = header_values.flat_map(|list| list.to_str().unwrap_or_default().split(','));

    let mut address = request.extensions.get::<PeerAddress>()?.0.to_canonical();
    for entry in entries.rev() {
        if !is_proxy(address) {
            break;
        }
        // CloudFront puts no brackets around an IPv6 address.
        let entry = if has_port { entry.rsplit_once(':')?.0 } else { entry };
        address = entry.trim().parse().ok()?;
    }
    Some(address)
}

#[cfg(test)]
mod tests {
    use axum::http::Request;

    use super::*;

    fn resolve_address(peer: &str, forwarded_for: &[&str]) -> Option<String> {
        let mut request = Request::builder().extension(PeerAddress(peer.parse().unwrap()));
        for value in forwarded_for {
            request = request.header("x-forwarded-for", *value);
        }
        let (parts, ()) = request.body(()).unwrap().into_parts();
        get_client_address(&parts, &create_inbound(ProxyHeader::XForwardedFor)).map(|address| address.to_string())
    }

    fn create_inbound(proxy_header: ProxyHeader) -> Inbound {
        Inbound { proxies: vec!["198.51.100.0/24".parse().unwrap()], proxy_header, ..Inbound::default() }
    }

    #[test]
    fn viewer_address_replaces_the_forwarded_header() {
        for client in ["203.0.113.1", "2001:db8::7"] {
            let request = Request::builder()
                .extension(PeerAddress("198.51.100.7".parse().unwrap()))
                .header("x-forwarded-for", "192.0.2.1")
                .header("cloudfront-viewer-address", format!("{client}:4283"));
            let (parts, ()) = request.body(()).unwrap().into_parts();
            let address = get_client_address(&parts, &create_inbound(ProxyHeader::CloudfrontViewerAddress));
            assert_eq!(address, client.parse().ok());
        }
    }

    #[test]
    fn forwarded_header_of_an_untrusted_peer_is_ignored() {
        assert_eq!(resolve_address("203.0.113.1", &["192.0.2.1"]).unwrap(), "203.0.113.1");
    }

    #[test]
    fn client_is_the_last_address_that_is_not_a_trusted_proxy() {
        let forwarded_for = ["192.0.2.1, 203.0.113.1", "198.51.100.7"];
        assert_eq!(resolve_address("::ffff:127.0.0.1", &forwarded_for).unwrap(), "203.0.113.1");
    }

    #[test]
    fn malformed_entry_from_a_trusted_proxy_gives_no_address() {
        assert_eq!(resolve_address("127.0.0.1", &["192.0.2.1, unknown"]), None);
    }
}
