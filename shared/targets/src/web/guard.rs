//! Prevents server-side request forgery through an untrusted destination.
//!
//! The resolver checks the addresses that the client connects to, so a host name cannot pass the
//! check and then resolve to another address.

use std::sync::{Arc, Mutex, PoisonError};

use headsync_config::Outbound;
use reqwest::Client;
use reqwest::dns::{Addrs, Name, Resolve, Resolving};

use super::connection::create_client_builder;

/// The client for the current `[outbound]`. A change replaces the client, and so drops its pooled connections.
#[derive(Default)]
pub(super) struct GuardedClientCache(Mutex<Option<(Arc<Outbound>, Client)>>);

impl GuardedClientCache {
    pub fn get_client(&self, outbound: &Arc<Outbound>) -> reqwest::Result<Client> {
        let mut current = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, client)) = current.as_ref().filter(|(cached_outbound, _)| cached_outbound == outbound) {
            return Ok(client.clone());
        }
        // A proxy would resolve the name itself.
        let client =
            create_client_builder().no_proxy().dns_resolver(FilteringResolver(Arc::clone(outbound))).build()?;
        *current = Some((Arc::clone(outbound), client.clone()));
        Ok(client)
    }
}

struct FilteringResolver(Arc<Outbound>);

impl Resolve for FilteringResolver {
    fn resolve(&self, name: Name) -> Resolving {
        let outbound = Arc::clone(&self.0);
        Box::pin(async move {
            let resolved = tokio::net::lookup_host((name.as_str(), 0)).await?;
            let allowed: Vec<_> =
                resolved.filter(|address| outbound.is_address_allowed(name.as_str(), address.ip())).collect();
            if allowed.is_empty() {
                return Err(Outbound::format_rejection(name.as_str()).into());
            }
            Ok(Box::new(allowed.into_iter()) as Addrs)
        })
    }
}

#[cfg(test)]
mod tests {
    use headsync_config::Config;

    use super::*;

    #[tokio::test]
    async fn host_name_is_checked_by_its_resolved_addresses() {
        for (allow, is_allowed) in
            [("", false), ("'LocalHost'", true), ("'127.0.0.0/8'", true), ("'10.0.0.0/8'", false)]
        {
            let outbound = Config::parse(&format!("outbound.allow = [{allow}]")).unwrap().outbound;
            assert_eq!(
                FilteringResolver(outbound).resolve("localhost".parse().unwrap()).await.is_ok(),
                is_allowed,
                "{allow}"
            );
        }
    }
}
