//! The workflow of every configuration change: check the limits, compute the effects, have the host admit
//! the change, and store it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use futures::future::try_join_all;
use headsync_config::{Config, Secret, Site};
use headsync_config_store::{ActiveConfig, ConfigFiles, ConfigStore, Precondition, compute_site_etag};
use headsync_deployer::deployment::RolloutStore;
use headsync_deployer::reconciler::Reconciler;
use headsync_model::{Key, boxed_future};
use headsync_storage::{Error, RecordStore};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use utoipa::ToSchema;

use super::candidate::{ApplyMode, ConfigCandidate};
use super::changes::{ConfigChanges, ConfigTransition};
use super::host::Host;
use super::impact::add_effects_on_rollouts;
use super::secret_references::{drops_secret, save_secret_references};

const CONCURRENT_WRITES: usize = 32;

pub struct ApplyRequest<'a> {
    pub files: &'a ConfigFiles,
    /// What `files` parse to, if the caller already has it.
    pub parsed: Option<&'a Config>,
    pub secret_values: BTreeMap<Secret, String>,
    pub mode: ApplyMode,
    pub precondition: &'a Precondition,
}

/// The result of a change of configuration.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct ApplyResult {
    /// The version of the configuration that is now running.
    pub config_version: u64,
    /// Absent if the previous configuration could not be read.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub changes: Option<ConfigChanges>,
    /// The ETag of the stored site or file. Absent after a removal or a dry run.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub etag: Option<String>,
}

pub struct Configuration {
    pub(crate) records: RecordStore,
    pub(crate) config_store: Arc<ConfigStore>,
    pub(crate) rollouts: RolloutStore,
    pub(crate) reconciler: Arc<Reconciler>,
}

impl Configuration {
    /// Replaces the configuration file. Added sites stay, unless the file has a site of the same name.
    #[boxed_future]
    pub async fn apply_config<'a>(&'a self, host: &dyn Host, request: ApplyRequest<'a>) -> Result<ApplyResult, Error> {
        let precondition = request.precondition;
        if request.mode == ApplyMode::DryRun {
            self.config_store.check_precondition(None, precondition).await?;
            return self.replace_file(host, request).await;
        }
        self.config_store.run_conditional_change(None, precondition, Box::pin(self.replace_file(host, request))).await
    }

    async fn replace_file(&self, host: &dyn Host, request: ApplyRequest<'_>) -> Result<ApplyResult, Error> {
        let ApplyRequest { files, parsed, secret_values, mode, precondition } = request;
        let limits = host.get_capacity_limits();
        limits.check_file_size(files.text.len())?;
        // A running configuration that cannot be read must not prevent a valid one from being applied.
        let running = self.config_store.get_current_with_parsed(parsed.map(|config| (files, config))).await;
        let running = running.unwrap_or_default();
        let config = match parsed {
            Some(config) => config,
            None => &files.parse_update(&running.file_sites)?,
        };
        running.check_added_sites(config)?;
        let retained_sites: Vec<_> = running.list_added_sites(config).collect();
        limits.check_site_count(config.sites.iter().len() + retained_sites.len())?;
        let changes = match mode {
            ApplyMode::Apply | ApplyMode::DryRun => self.preview_config_changes(files, config).await.ok(),
            ApplyMode::Startup => None,
        };

        let retained_sites = retained_sites.into_iter().flat_map(Site::iter_variants).collect();
        let candidate = ConfigCandidate { retained_sites, secret_values, mode, ..ConfigCandidate::from(config) };
        host.admit_candidate(candidate).await.map_err(Error::InvalidRequest)?;
        if mode == ApplyMode::DryRun {
            return Ok(ApplyResult {
                config_version: self.config_store.get_current().await?.version,
                changes,
                etag: None,
            });
        }
        if host.accepts_secret_values() {
            self.save_dropped_secrets(&running, config).await?;
        }
        let config_version = self.config_store.apply_parsed(files, config, precondition).await?;
        if mode == ApplyMode::Apply {
            if running.get_files() != files {
                host.on_config_changed().await;
            }
            self.reconciler.request_cycle().await;
        }
        // `apply_parsed` has just filled the cache.
        let stored = self.config_store.get_cached(Duration::from_mins(1)).await?;
        Ok(ApplyResult {
            config_version,
            changes,
            etag: stored.get_file_etag().filter(|_| stored.get_files() == files),
        })
    }

    /// Records the secrets of each site of the running file that stops using one in `file`.
    async fn save_dropped_secrets(&self, running: &ActiveConfig, file: &Config) -> Result<(), Error> {
        let sites = running.file_sites.iter().filter(|site| drops_secret(site, file.sites.get(&site.name)));
        for batch in sites.collect::<Vec<_>>().chunks(CONCURRENT_WRITES) {
            let writes: Vec<_> = batch.iter().map(|site| save_secret_references(&self.records, site)).collect();
            try_join_all(writes).await?;
        }
        Ok(())
    }

    /// Adds the site `name`, or replaces one that was added this way. `keys` are those of a `[[site]]`.
    #[boxed_future]
    pub async fn put_site(
        &self,
        host: &dyn Host,
        name: &str,
        mut keys: Map<String, Value>,
        secret_values: BTreeMap<Secret, String>,
        precondition: &Precondition,
    ) -> Result<ApplyResult, Error> {
        if *keys.entry("name").or_insert_with(|| name.into()) != *name {
            return Err(Error::InvalidRequest("the site's `name` differs from the one in the URL".into()));
        }
        let json = Value::from(keys).to_string();
        check_site_name(name)?;
        let change = Box::pin(self.store_site(host, name, &json, secret_values, precondition));
        self.config_store.run_conditional_change(Some(name), precondition, change).await
    }

    async fn store_site(
        &self,
        host: &dyn Host,
        name: &str,
        json: &str,
        secret_values: BTreeMap<Secret, String>,
        precondition: &Precondition,
    ) -> Result<ApplyResult, Error> {
        let site = self.config_store.parse_site(json).await?;
        let running = self.config_store.get_current().await?;
        match running.sites.get(name) {
            Some(old_site) => save_secret_references(&self.records, old_site).await?,
            None => check_no_purge_in_progress(&self.records, name).await?,
        }
        let mut other_config = Config::clone(&running);
        other_config.sites.remove(name);
        host.get_capacity_limits().check_site_count(other_config.sites.iter().len() + 1)?;

        let candidate = ConfigCandidate {
            config: None,
            running_config: Some(&other_config),
            sites: site.iter_variants().collect(),
            retained_sites: Vec::new(),
            secrets: site.iter_secrets().collect(),
            secrets_in_use: if secret_values.is_empty() { BTreeSet::new() } else { other_config.collect_secrets() },
            secret_values,
            mode: ApplyMode::Apply,
        };
        host.admit_candidate(candidate).await.map_err(Error::InvalidRequest)?;
        save_secret_references(&self.records, &site).await?;
        let changes = Some(self.preview_site_changes(name, json).await?);
        let config_version = self.config_store.add_site_if(json, precondition).await?;
        Ok(ApplyResult { config_version, changes, etag: compute_site_etag(json) })
    }

    /// Removes a site that [`put_site`](Self::put_site) added.
    #[boxed_future]
    pub async fn remove_site(&self, name: &str, precondition: &Precondition) -> Result<ApplyResult, Error> {
        if check_site_name(name).is_err() {
            return Err(Error::NotFound(format!("no site is named {name:?}")));
        }
        let change = async {
            let changes = Some(self.preview_site_changes(name, "").await?);
            if let Some(site) = self.config_store.get_current().await?.sites.get(name) {
                save_secret_references(&self.records, site).await?;
            }
            let config_version = self.config_store.remove_site_if(name, precondition).await?;
            Ok(ApplyResult { config_version, changes, etag: None })
        };
        self.config_store.run_conditional_change(Some(name), precondition, Box::pin(change)).await
    }

    /// What applying `files` would do. `config` is what they parse to.
    pub async fn preview_config_changes(&self, files: &ConfigFiles, config: &Config) -> Result<ConfigChanges, Error> {
        let running = self.config_store.get_current().await?;
        let next = running.with_file(config, self.records.now())?;
        let transition = ConfigTransition { running: &running, next: &next };
        let mut changes = ConfigChanges::for_files(&running, files, config);
        add_effects_on_rollouts(&self.records, &self.rollouts, transition, &mut changes).await?;
        Ok(changes)
    }

    /// What replacing the added site `name` with `json` would do. An empty `json` removes the site.
    pub async fn preview_site_changes(&self, name: &str, json: &str) -> Result<ConfigChanges, Error> {
        let running = self.config_store.get_current().await?;
        let next = running.with_site(name, json, self.records.now())?;
        let transition = ConfigTransition { running: &running, next: &next };
        let mut changes = ConfigChanges::for_site(transition, name);
        add_effects_on_rollouts(&self.records, &self.rollouts, transition, &mut changes).await?;
        Ok(changes)
    }
}

/// Fails if `name`, which comes from a request, cannot be used in a site's keys.
pub(crate) fn check_site_name(name: &str) -> Result<(), Error> {
    if name.is_empty() || name.contains('#') || !Key::is_valid_part(name) {
        return Err(Error::InvalidRequest("`name` is not a valid site name".into()));
    }
    Ok(())
}

/// A site that is added during a purge would inherit the records that remain.
async fn check_no_purge_in_progress(records: &RecordStore, site: &str) -> Result<(), Error> {
    if records.store.get(&Key::for_purge(site)).await?.is_none() {
        return Ok(());
    }
    Err(Error::InvalidState(format!("site `{site}` is partly purged: finish that with `headsync site purge {site}`")))
}
