//! The checks that a server adds to the apply workflow.

use std::net::SocketAddr;
use std::sync::Arc;

use anyhow::Result;
use async_trait::async_trait;
use headsync_app::{ApplyMode, ConfigCandidate, Host};
use headsync_command::CommandRuntime;
use headsync_config::{Config, Secret, Site};
use headsync_config_store::{ConfigStore, SecretStore};
use headsync_targets::CommandLogs;
use secrecy::SecretString;

use crate::config_file::ConfigFile;
use crate::local_adapters::LocalAdapters;
use crate::startup_config::StartupConfig;

pub struct ServerHost {
    pub config_store: Arc<ConfigStore>,
    pub secret_store: SecretStore,
    pub adapters: LocalAdapters,
    pub commands: Arc<CommandRuntime>,
    pub startup_config: StartupConfig,
    pub listen_address: SocketAddr,
}

impl ServerHost {
    /// Reads the secrets of the stored configuration, which includes the sites that were added through the API. An
    /// environment variable that has been read as a secret is masked, and removed from each command's environment.
    pub async fn load_secrets(&self) -> Result<()> {
        let config = self.config_store.get_current().await?;
        self.load_rule_variables(&config).await;
        for (_, secret) in config.collect_secrets() {
            if let Err(error) = self.adapters.secrets.get(secret).await {
                tracing::error!(%error, "an added site cannot deploy");
            }
        }
        Ok(())
    }

    /// Verifies a single site with its new values first, so that a rejected site changes no secret.
    async fn store_secret_values(&self, candidate: &ConfigCandidate<'_>) -> Result<(), String> {
        let new_values = self.adapters.source.select_new_values(candidate).await?;
        let Some(site) = candidate.sites.first().filter(|_| !new_values.is_empty()) else { return Ok(()) };
        let adapters = self.adapters.with_new_values(new_values.clone()).map_err(|error| error.to_string())?;
        adapters.verify_candidate(candidate).await?;
        for (secret, value) in &new_values {
            self.secret_store.save_value(&site.name, secret, value).await.map_err(|error| error.to_string())?;
        }
        Ok(())
    }

    /// A rule's variable may be unset, so errors are ignored.
    async fn load_rule_variables(&self, config: &Config) {
        for variable in config.get_rule_variables() {
            _ = self.adapters.secrets.get(&variable).await;
        }
    }

    /// Accepts a `command` target only if the server's configuration file has the same target. Otherwise the admin
    /// token would permit running arbitrary programs on this machine.
    fn check_command_targets(&self, sites: &[&Site]) -> Result<(), String> {
        let mut command_sites = sites.iter().filter(|site| site.target.is_command()).peekable();
        if command_sites.peek().is_none() {
            return Ok(());
        }
        let file = ConfigFile::read(self.startup_config.get_file_path()).map_err(|error| format!("{error:#}"))?;
        for site in command_sites {
            let has_same_target =
                |file_site: &Site| file_site.iter_variants().any(|variant| variant.target == site.target);
            if !file.config.sites.get(&site.name).is_some_and(has_same_target) {
                return Err(format!(
                    "site `{}`: a `command` target must first be written in the server's own file",
                    site.name
                ));
            }
        }
        Ok(())
    }

    /// Callback and archive URLs default to the listen address, but a builder cannot connect to one such as 0.0.0.0.
    fn check_public_url(&self, candidate: &ConfigCandidate) -> Result<(), String> {
        let config = candidate.config.or(candidate.running_config);
        if !self.listen_address.ip().is_unspecified() || config.is_some_and(|config| config.inbound.url.is_some()) {
            return Ok(());
        }
        for site in candidate.sites.iter().chain(&candidate.retained_sites) {
            let usage = if site.get_confirmation().is_callback() {
                "confirms by callback"
            } else if site.target.has_archive() {
                "has `archive = true`"
            } else {
                continue;
            };
            return Err(format!(
                "site `{}` {usage}: set `url` under [inbound] to where builders reach this server",
                site.name
            ));
        }
        Ok(())
    }
}

#[async_trait]
impl Host for ServerHost {
    async fn get_admin_token(&self) -> Result<Option<Arc<SecretString>>, String> {
        let config = self.config_store.get_current().await.map_err(|error| error.to_string())?;
        let Some(admin) = &config.admin else { return Ok(None) };
        self.adapters.secrets.get(&admin.token).await.map(Some).map_err(|error| error.to_string())
    }

    fn get_command_logs(&self) -> Option<Arc<dyn CommandLogs>> {
        Some(self.commands.get_logs())
    }

    fn get_max_download_bytes(&self) -> usize {
        128 << 20
    }

    fn accepts_secret_values(&self) -> bool {
        false
    }

    async fn admit_candidate(&self, candidate: ConfigCandidate<'_>) -> Result<(), String> {
        if candidate.config.is_some() {
            self.adapters.source.check_file_secrets(&candidate).await?;
        }
        // `Server::start` has verified the secrets and the targets, and the candidate does not come from the API.
        if candidate.mode == ApplyMode::Startup {
            return self.check_public_url(&candidate);
        }
        if candidate.config.is_some() && !candidate.secret_values.is_empty() {
            return Err(
                "this server reads a file's secrets from its own machine, and takes values only with a single site"
                    .into(),
            );
        }
        self.check_command_targets(&candidate.sites)?;
        self.check_public_url(&candidate)?;
        if let Some(config) = candidate.config {
            self.load_rule_variables(config).await;
        }
        self.store_secret_values(&candidate).await?;
        self.adapters.verify_candidate(&candidate).await
    }

    async fn delete_secret(&self, secret: &Secret) -> Result<(), String> {
        self.secret_store.delete_value(secret).await.map_err(|error| error.to_string())
    }

    async fn on_config_changed(&self) {
        if let Err(error) = self.startup_config.record_current_digest().await {
            let path = self.startup_config.get_file_path().display();
            tracing::warn!("the next start may apply {path} again: {error:#}");
        }
    }
}
