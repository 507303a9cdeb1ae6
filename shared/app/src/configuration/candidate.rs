//! A configuration change that has been parsed but not yet verified.

use std::collections::{BTreeMap, BTreeSet};

use headsync_config::{Audience, Config, Credentials, Secret, Site, Target};
use headsync_secrets::Secrets;
use headsync_targets::TargetAdapter;
use secrecy::ExposeSecret;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ApplyMode {
    Apply,
    /// Verifies the change and reports its effects. Stores neither the configuration nor a secret.
    DryRun,
    /// Stores the configuration that a server starts with. It reports no effects, which can take a read
    /// of every rollout, and requests no sweep, because a starting server runs its own.
    Startup,
}

/// A whole configuration, or one site, that a [`Host`](crate::Host) is asked to admit.
pub struct ConfigCandidate<'a> {
    /// `None` for a single site.
    pub config: Option<&'a Config>,
    /// The configuration that a single site is added to. `None` for a whole configuration.
    pub running_config: Option<&'a Config>,
    /// A site with a `preview` table occurs twice, as in [`Site::iter_variants`]. So it does in `retained_sites`.
    pub sites: Vec<&'a Site>,
    /// The sites that were added one at a time, and that `config` does not replace.
    pub retained_sites: Vec<&'a Site>,
    pub secrets: BTreeSet<(Audience, &'a Secret)>,
    /// The values that the client sent for `secrets`.
    pub secret_values: BTreeMap<Secret, String>,
    /// The secrets of the rest of the configuration, which a single site's `secret_values` must not change.
    pub secrets_in_use: BTreeSet<(Audience, &'a Secret)>,
    pub mode: ApplyMode,
}

impl<'a> From<&'a Config> for ConfigCandidate<'a> {
    /// A dry run of `config`.
    fn from(config: &'a Config) -> Self {
        Self {
            config: Some(config),
            running_config: None,
            sites: config.sites.iter().flat_map(Site::iter_variants).collect(),
            retained_sites: Vec::new(),
            secrets: config.collect_secrets(),
            secret_values: BTreeMap::new(),
            secrets_in_use: BTreeSet::new(),
            mode: ApplyMode::DryRun,
        }
    }
}

impl ConfigCandidate<'_> {
    /// Runs the checks that need the secrets' values or the targets. Starts no deploy.
    pub async fn verify(
        &self,
        secrets: &Secrets,
        targets: &TargetAdapter,
        check_private_key: fn(&str) -> Result<(), String>,
    ) -> Result<(), String> {
        if let Some(config) = self.config {
            verify_github(config, secrets, check_private_key).await?;
            verify_call_and_router(config, targets).await?;
            config.check_notification_sites(&self.retained_sites)?;
            for notification in &config.notifications {
                targets.check_notification(notification).await?;
            }
        }
        self.sites.iter().try_for_each(|site| site.check_selectors())?;
        let mut checked_buses = BTreeSet::new();
        for site in &self.sites {
            if let Target::Eventbridge(target) = &site.target
                && !checked_buses.insert(&target.bus)
            {
                continue;
            }
            targets.check_site(site).await.map_err(|error| format!("site `{}`: {error}", site.name))?;
        }
        Ok(())
    }
}

async fn verify_github(
    config: &Config,
    secrets: &Secrets,
    check_private_key: fn(&str) -> Result<(), String>,
) -> Result<(), String> {
    let Some(github) = &config.github else { return Ok(()) };
    if let Credentials::App { private_key, .. } = &github.credentials {
        let pem = secrets.get(private_key).await.map_err(|error| error.to_string())?;
        check_private_key(pem.expose_secret())?;
    }
    if config.inbound.only_github {
        github.check_webhook_addresses()?;
    }
    Ok(())
}

async fn verify_call_and_router(config: &Config, targets: &TargetAdapter) -> Result<(), String> {
    if let Some(call) = &config.call {
        targets.check_call(call).await?;
    }
    let signing_secrets = [
        ("call", config.call.as_ref().and_then(|call| call.secret.as_ref())),
        ("router", config.router.as_ref().and_then(|router| router.secret.as_ref())),
    ];
    for (table, secret) in signing_secrets {
        if let Some(secret) = secret {
            targets.check_signing_secret(secret).await.map_err(|error| format!("[{table}]: {error}"))?;
        }
    }
    Ok(())
}
