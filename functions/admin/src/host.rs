//! The checks that a stack adds to the apply workflow.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use headsync_app::{ApplyMode, CapacityLimits, ConfigCandidate, Host, TICK};
use headsync_aws::{Stack, StartError};
use headsync_aws_targets::Grants;
use headsync_config::{Audience, ProxyHeader, Secret};
use headsync_config_store::{ConfigStore, SecretStore};
use headsync_secrets::Secrets;
use secrecy::SecretString;

use crate::secret_change::SecretChange;

/// Fits in the worker's `Timeout` in `template.yaml`, with a margin for the worker's writes.
const MAX_TARGET_TIMEOUT: Duration = Duration::from_mins(5);

/// Exceeds the age of the receiver's cached configuration, plus the receiver's `Timeout`.
const CONFIG_PROPAGATION_DELAY: Duration = Duration::from_secs(21);

pub struct StackHost {
    capacity_limits: CapacityLimits,
    grants: Grants,
    stack: Stack,
    config_store: Arc<ConfigStore>,
    admin_token: Arc<Secrets>,
}

impl StackHost {
    pub fn new(stack: Stack, config_store: Arc<ConfigStore>) -> Result<Self, StartError> {
        let capacity_limits = CapacityLimits { max_sites: std::env::var("HEADSYNC_MOST_SITES")?.parse()? };
        let admin_token = Secrets::new(stack.get_admin_token()?);
        Ok(Self { capacity_limits, grants: Grants::from_env()?, admin_token, stack, config_store })
    }

    fn check_grants(&self, candidate: &ConfigCandidate) -> Result<(), String> {
        candidate.sites.iter().try_for_each(|site| self.grants.check_site(site))?;
        let mut notifications = candidate.config.iter().flat_map(|config| &config.notifications);
        notifications.try_for_each(|notification| self.grants.check_notification(notification))
    }

    async fn verify_candidate(&self, candidate: &ConfigCandidate<'_>, change: &SecretChange) -> Result<(), String> {
        let secrets = Secrets::new(change.to_source());
        let targets = self.stack.create_target_adapter(Arc::clone(&secrets)).map_err(|error| error.to_string())?;
        candidate.verify(&secrets, &targets, headsync_github::check_private_key).await
    }

    /// Moves the values that were imported from a server into Parameter Store. An existing parameter is kept.
    async fn move_imported_secrets(&self) -> Result<(), String> {
        let store = SecretStore::new(self.stack.scheduler.records.clone());
        for secret in store.list_secrets().await.map_err(|error| error.to_string())? {
            let Some(value) = store.load_value(&secret).await.map_err(|error| error.to_string())? else { continue };
            let config = self.config_store.get_current().await.map_err(|error| error.to_string())?;
            let is_trigger_token = config.sites.iter().any(|site| site.trigger_token.as_deref() == Some(&secret));
            for audience in [Audience::Worker].into_iter().chain(is_trigger_token.then_some(Audience::Receiver)) {
                let change = SecretChange::prepare_insert(self.stack.get_secrets(audience), &secret, value.clone());
                change.await?.store_values().await?;
            }
            store.delete_value(&secret).await.map_err(|error| error.to_string())?;
        }
        Ok(())
    }
}

#[async_trait]
impl Host for StackHost {
    async fn get_admin_token(&self) -> Result<Option<Arc<SecretString>>, String> {
        let token = self.admin_token.get(&Secret::Env("HEADSYNC_ADMIN_TOKEN".into())).await;
        token.map(Some).map_err(|error| error.to_string())
    }

    fn accepts_secret_values(&self) -> bool {
        true
    }

    fn get_capacity_limits(&self) -> CapacityLimits {
        self.capacity_limits
    }

    async fn admit_candidate(&self, mut candidate: ConfigCandidate<'_>) -> Result<(), String> {
        check_durations(&candidate)?;
        self.check_grants(&candidate)?;
        check_proxy_header(&candidate)?;
        // The stack's generated token replaces the [admin] token of the file.
        candidate.secrets.retain(|(audience, _)| *audience != Audience::Admin);
        let receiver_change = SecretChange::prepare(&self.stack, &candidate, Audience::Receiver).await?;
        let worker_change = SecretChange::prepare(&self.stack, &candidate, Audience::Worker).await?;
        self.verify_candidate(&candidate, &worker_change).await?;
        // Stored last, so that a rejected candidate changes no secret of the running configuration.
        if candidate.mode != ApplyMode::DryRun {
            receiver_change.store_values().await?;
            worker_change.store_values().await?;
        }
        Ok(())
    }

    async fn delete_secret(&self, secret: &Secret) -> Result<(), String> {
        self.stack.get_secrets(Audience::Worker).delete_secret(secret).await?;
        self.stack.get_secrets(Audience::Receiver).delete_secret(secret).await
    }

    fn get_config_propagation_delay(&self) -> Duration {
        CONFIG_PROPAGATION_DELAY
    }

    /// An imported store shows its added sites only once a file has been applied.
    async fn on_config_changed(&self) {
        if let Err(error) = self.move_imported_secrets().await {
            tracing::error!(%error, "an imported secret was not moved; add its site again with the value");
        }
    }
}

fn check_proxy_header(candidate: &ConfigCandidate) -> Result<(), String> {
    let Some(inbound) = candidate.config.map(|config| &config.inbound) else { return Ok(()) };
    if !inbound.proxies.is_empty() && inbound.proxy_header == ProxyHeader::XForwardedFor {
        return Err("on AWS, `proxies` needs `proxy_header = \"cloudfront-viewer-address\"`: a function URL keeps \
                    only the first entry of X-Forwarded-For, which the sender writes"
            .into());
    }
    Ok(())
}

fn check_durations(candidate: &ConfigCandidate) -> Result<(), String> {
    if candidate.config.is_some_and(|config| config.reconcile.interval < TICK) {
        return Err("on AWS, `interval` is at least a minute: the schedule fires no more often".into());
    }
    // A `command` target is rejected later, with a more specific error.
    match candidate
        .sites
        .iter()
        .find(|site| site.target.get_timeout() > MAX_TARGET_TIMEOUT && !site.target.is_command())
    {
        Some(site) => Err(format!("site `{}`: on AWS, a target's `timeout` is at most five minutes", site.name)),
        None => Ok(()),
    }
}
