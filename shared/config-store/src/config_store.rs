//! Reads, caches and writes the configuration.

use std::borrow::Cow;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};
use headsync_config::{Config, Site};
use headsync_model::{Hold, Key, KeyRange, Task};
use headsync_model::{boxed_future, keys::config_sort};
use headsync_storage::{Error, RecordStore, Scheduler, Stored};
use jiff::Timestamp;

use crate::active_config::{ActiveConfig, ConfigFiles, SiteChanges, parse_site_json};
use crate::change_lock::run_with_lock;
use crate::loader::{load_config, load_pointer, refresh_config};
use crate::pointer::{ConfigPointer, ConfigText, build_added_site_key};
use crate::precondition::{Precondition, compute_site_etag};
use crate::restore::RestoreState;
use crate::site_state::{SiteState, have_same_end};
use crate::snapshot::Snapshot;

/// Small enough that JSON escapes cannot grow a chunk beyond DynamoDB's item limit of 400 KB.
const CHUNK_BYTES: usize = 128 << 10;
const MAX_SITE_BYTES: usize = 64 << 10;
const WRITE_CONCURRENCY: usize = 32;
const FILE_RESOURCE_NAME: &str = "the configuration";

#[derive(Clone)]
struct CacheEntry {
    config: Arc<ActiveConfig>,
    /// When the store last confirmed that `config` is current.
    validated_at: Timestamp,
}

pub struct ConfigStore {
    records: RecordStore,
    scheduler: Scheduler,
    cache: Mutex<Option<CacheEntry>>,
    /// Lets only one of many concurrent tasks reload.
    reload_lock: futures::lock::Mutex<()>,
}

impl ConfigStore {
    pub fn new(scheduler: Scheduler) -> Self {
        Self { records: scheduler.records.clone(), scheduler, cache: Mutex::default(), reload_lock: Default::default() }
    }

    /// A worker calls this after it has read its record, so that the record cannot reflect a newer
    /// configuration than the worker has.
    #[boxed_future]
    pub async fn get_current(&self) -> Result<Arc<ActiveConfig>, Error> {
        self.get_current_with_parsed(None).await
    }

    /// Like [`Self::get_current`], but reuses `parsed` if its files are the stored ones.
    #[boxed_future]
    pub async fn get_current_with_parsed(
        &self,
        parsed: Option<(&ConfigFiles, &Config)>,
    ) -> Result<Arc<ActiveConfig>, Error> {
        let validated_at = self.records.now();
        let is_cached = self.lock_cache().is_some();
        let pointer = if is_cached { Some(load_pointer(&self.records).await?) } else { None };
        let _reload_guard = self.reload_lock.lock().await;
        let cached = self.lock_cache().as_ref().map(|entry| Arc::clone(&entry.config));
        let refreshed = match (cached, pointer) {
            (Some(cached), Some(pointer)) => refresh_config(&self.records, cached, pointer).await?,
            // Another task has filled the cache, with a load that may have started before this call.
            (Some(cached), None) => refresh_config(&self.records, cached, load_pointer(&self.records).await?).await?,
            (None, _) => None,
        };
        let config = match refreshed {
            Some(config) => config,
            None => Arc::new(load_config(&self.records, parsed).await?),
        };
        *self.lock_cache() = Some(CacheEntry { config: Arc::clone(&config), validated_at });
        Ok(config)
    }

    /// Returns a configuration that was current at most `max_age` ago.
    #[boxed_future]
    pub async fn get_cached(&self, max_age: Duration) -> Result<Arc<ActiveConfig>, Error> {
        let entry = self.lock_cache().clone();
        match entry {
            Some(entry) if entry.config.version > 0 && self.records.now() < entry.validated_at + max_age => {
                Ok(entry.config)
            }
            _ => self.get_current().await,
        }
    }

    /// Makes `files` the configuration, and returns its version. Applying the same files again changes
    /// nothing. Added sites stay, unless the file defines a site of the same name.
    #[boxed_future]
    pub async fn apply(&self, files: &ConfigFiles) -> Result<u64, Error> {
        self.apply_parsed(files, &files.parse()?, &Precondition::default()).await
    }

    /// Like [`Self::apply`], where `config` is the result of parsing `files`.
    #[boxed_future]
    pub async fn apply_parsed(
        &self,
        files: &ConfigFiles,
        config: &Config,
        precondition: &Precondition,
    ) -> Result<u64, Error> {
        match self.get_current().await {
            Ok(current) if current.version == 0 => {}
            Ok(current) if current.get_files() == files => {
                // The call that stored these files may have failed before this step.
                self.delete_overridden_sites(config).await?;
                self.rebuild_snapshot(&current).await?;
                return Ok(current.version);
            }
            Ok(current) => {
                let (_, changes) = current.replace_file(config, self.records.now())?;
                let state_keys = changes.keys().map(|site| SiteState::build_key(site)).collect();
                self.store_site_changes(changes).await?;
                self.get_snapshot().copy_records(state_keys).await?;
            }
            Err(error @ Error::Store(_)) => return Err(error),
            // An unreadable configuration must not prevent its replacement.
            Err(_) => {}
        }
        let new_pointer = self.store_files(files).await?;
        let replace_pointer = |pointer: &mut ConfigPointer, _| {
            if pointer.file_id != new_pointer.file_id {
                precondition.check_etag(FILE_RESOURCE_NAME, pointer.get_etag().as_deref())?;
            }
            let next =
                ConfigPointer { version: pointer.version + 1, snapshot: pointer.snapshot, ..new_pointer.clone() };
            Ok::<_, Error>(std::mem::replace(pointer, next))
        };
        let old_pointer = match self.records.load_and_update(ConfigPointer::build_key(), replace_pointer).await? {
            Ok(old_pointer) => old_pointer,
            Err(error) => {
                new_pointer.get_chunks().delete(&self.records).await?;
                self.get_snapshot().copy_records(new_pointer.get_chunks().list_keys()).await?;
                return Err(error);
            }
        };
        self.delete_overridden_sites(config).await?;
        // After a misreported conflict, the replaced pointer is the new one.
        if old_pointer.file_id != new_pointer.file_id {
            old_pointer.get_chunks().delete(&self.records).await?;
        }
        let current = self.get_current_with_parsed(Some((files, config))).await?;
        self.rebuild_snapshot(&current).await?;
        Ok(current.version)
    }

    /// Awaits `change` only if `precondition` holds for `site`, or with `None` for the file. `change` must pass the
    /// same precondition to its write, which checks it again.
    pub async fn run_conditional_change<T>(
        &self,
        site: Option<&str>,
        precondition: &Precondition,
        change: impl Future<Output = Result<T, Error>>,
    ) -> Result<T, Error> {
        self.check_precondition(site, precondition).await?;
        if !precondition.is_exclusive() {
            return change.await;
        }
        let checked_change = async {
            self.check_precondition(site, precondition).await?;
            change.await
        };
        run_with_lock(&self.records, Key::for_config_lock(site), checked_change).await
    }

    #[boxed_future]
    pub async fn check_precondition(&self, site: Option<&str>, precondition: &Precondition) -> Result<(), Error> {
        if *precondition == Precondition::default() {
            return Ok(());
        }
        let Some(name) = site else {
            return precondition
                .check_etag(FILE_RESOURCE_NAME, load_pointer(&self.records).await?.get_etag().as_deref());
        };
        let config = self.get_current().await?;
        let json = self.load_site_definition(&config, name).await?;
        let result = check_site_precondition(precondition, name, &json);
        // The request that stored `json` may have failed before it published it, and its retry ends here.
        if result.is_err()
            && let Ok(stored) = config.with_site(name, &json, self.records.now())
            && stored.sites.get(name) != config.sites.get(name)
        {
            self.publish_site_change(name).await?;
        }
        result
    }

    /// The site's keys as JSON, or the empty string if there is no such site.
    #[boxed_future]
    pub async fn load_site_definition(&self, config: &ActiveConfig, name: &str) -> Result<String, Error> {
        match config.get_file_definition(name) {
            Some(json) => Ok(json.clone()),
            None => Ok(self.records.load::<ConfigText>(build_added_site_key(name)).await?.record.0),
        }
    }

    /// Deletes what is kept about a site that has been removed. Returns whether there was anything.
    #[boxed_future]
    pub async fn delete_site_state(&self, name: &str) -> Result<bool, Error> {
        let mut is_deleted = false;
        for key in list_site_keys(name) {
            if self.records.store.get(&key).await?.is_some() && self.get_current().await?.sites.get(name).is_none() {
                self.records.store.delete(&key).await?;
                is_deleted = true;
            }
        }
        self.get_snapshot().copy_records(list_site_keys(name)).await?;
        let is_cached = self.get_current().await?.get_removal_time(name).is_some();
        let invalidate_caches = |pointer: &mut ConfigPointer, _| {
            if is_deleted || is_cached || pointer.changed_sites.iter().any(|site| site == name) {
                pointer.invalidate_caches();
            }
        };
        self.records.load_and_update(ConfigPointer::build_key(), invalidate_caches).await?;
        Ok(is_deleted)
    }

    pub fn check_site_size(json: &str) -> Result<(), Error> {
        if json.len() > MAX_SITE_BYTES {
            return Err(Error::InvalidRequest(format!("a site is at most {} KiB of JSON", MAX_SITE_BYTES >> 10)));
        }
        Ok(())
    }

    /// Validates a site that is given as JSON with the keys of a `[[site]]`.
    #[boxed_future]
    pub async fn parse_site(&self, json: &str) -> Result<Site, Error> {
        Self::check_site_size(json)?;
        let site = parse_site_json(json)?;
        let config = self.get_current().await?;
        let site = config.resolve_site(site).map_err(Error::InvalidRequest)?;
        self.load_added_site(&site.name).await?;
        let mut sites = config.sites.clone();
        sites.insert(site.clone());
        sites.check_requirements_after_change(&site.name).map_err(Error::InvalidRequest)?;
        Ok(site)
    }

    /// Adds a site, or replaces an added site of the same name. Returns the new version.
    #[boxed_future]
    pub async fn add_site(&self, json: &str) -> Result<u64, Error> {
        self.add_site_if(json, &Precondition::default()).await
    }

    #[boxed_future]
    pub async fn add_site_if(&self, json: &str, precondition: &Precondition) -> Result<u64, Error> {
        let name = self.parse_site(json).await?.name;
        let mut stored = self.load_added_site(&name).await?;
        self.store_added_site(&name, &mut stored, json, precondition).await
    }

    /// Returns the new version.
    #[boxed_future]
    pub async fn remove_site(&self, name: &str) -> Result<u64, Error> {
        self.remove_site_if(name, &Precondition::default()).await
    }

    #[boxed_future]
    pub async fn remove_site_if(&self, name: &str, precondition: &Precondition) -> Result<u64, Error> {
        let mut stored = self.load_added_site(name).await?;
        if !stored.exists() {
            return Err(Error::NotFound(format!("no site is named {name:?}")));
        }
        // The record is emptied first and deleted last, so that a retry after a failure completes the removal.
        let version = self.store_added_site(name, &mut stored, "", precondition).await?;
        self.records.store.delete(&stored.key).await?;
        self.get_snapshot().copy_records(vec![stored.key]).await?;
        Ok(version)
    }

    /// Pauses every repo that the site's pattern matches now or later. A `pause` of `None` resumes them.
    /// Returns whether the state changed.
    #[boxed_future]
    pub async fn set_site_pause(&self, site: &Site, pause: Option<Hold>) -> Result<bool, Error> {
        let is_repeat = have_same_end(self.get_current().await?.get_site_pause(&site.name), pause.as_ref());
        let set_pause = |state: &mut SiteState, now| state.set_pause(pause.clone(), now);
        self.records.load_and_update(SiteState::build_key(&site.name), set_pause).await?;
        // Also if nothing changed, because an earlier request may have failed before this step.
        self.publish_site_change(&site.name).await?;
        Ok(!is_repeat)
    }

    /// Raises the sequence floor, and prevents every site from reading `live` until it is confirmed again.
    #[boxed_future]
    pub async fn record_restore(&self) -> Result<(), Error> {
        self.update_restore_state(RestoreState::record_restore).await
    }

    /// Makes every later `sequence` higher than any that another store may have issued.
    #[boxed_future]
    pub async fn raise_sequence_floor(&self) -> Result<(), Error> {
        self.update_restore_state(RestoreState::raise_sequence_floor).await
    }

    async fn update_restore_state(&self, transition: fn(&mut RestoreState, Timestamp)) -> Result<(), Error> {
        self.records.load_and_update(RestoreState::build_key(), transition).await?;
        self.get_snapshot().copy_records(vec![RestoreState::build_key()]).await?;
        let invalidate_caches = |pointer: &mut ConfigPointer, _| pointer.invalidate_caches();
        self.records.load_and_update(ConfigPointer::build_key(), invalidate_caches).await
    }

    /// Returns the pointer to the chunks, which is not stored yet.
    async fn store_files(&self, files: &ConfigFiles) -> Result<ConfigPointer, Error> {
        let text = files.rules.as_ref().map_or(Cow::from(&files.text), |rules| (files.text.clone() + rules).into());
        let chunks = split_into_chunks(&text);
        let rules_offset = files.rules.as_ref().map(|_| files.text.len());
        let pointer = ConfigPointer::for_file(self.records.next_random(), chunks.len(), rules_offset);
        pointer.get_chunks().write(&self.records, |index| ConfigText(chunks[index].to_owned())).await?;
        self.get_snapshot().copy_records(pointer.get_chunks().list_keys()).await?;
        Ok(pointer)
    }

    async fn store_added_site(
        &self,
        name: &str,
        stored: &mut Stored<ConfigText>,
        json: &str,
        precondition: &Precondition,
    ) -> Result<u64, Error> {
        check_site_precondition(precondition, name, &stored.record.0)?;
        let (next, changes) = self.get_current().await?.replace_site(name, json, self.records.now())?;
        self.store_site_changes(changes).await?;
        let replace_text = |text: &mut ConfigText, _| {
            // After a misreported conflict, the stored text is this request's own.
            if text.0 != json {
                check_site_precondition(precondition, name, &text.0)?;
                json.clone_into(&mut text.0);
            }
            Ok::<_, Error>(())
        };
        self.records.update(stored, replace_text).await??;
        let version = self.publish_site_change(name).await?;
        // The required site's fingerprint depends on its dependents.
        if let Some(required_name) = next.sites.get(name).and_then(|site| site.require.site.as_deref()) {
            self.request_binding(required_name).await;
        }
        Ok(version)
    }

    async fn store_site_changes(&self, changes: SiteChanges) -> Result<(), Error> {
        let writes = stream::iter(changes).map(|(site, change)| async move {
            let apply_change = |state: &mut SiteState, now| state.apply_change(&change, now);
            self.records.load_and_update(SiteState::build_key(&site), apply_change).await
        });
        writes.buffer_unordered(WRITE_CONCURRENCY).boxed().try_collect().await
    }

    /// Deletes the added sites that `file` also defines.
    async fn delete_overridden_sites(&self, file: &Config) -> Result<(), Error> {
        let prefix = config_sort::ADDED_SITE_PREFIX;
        for item in self.records.store.list(&KeyRange::for_config().with_prefix(prefix)).await? {
            if file.sites.get(&item.key.sort[prefix.len()..]).is_some() {
                self.records.store.delete(&item.key).await?;
            }
        }
        Ok(())
    }

    /// Increments the version, and enqueues the lookup of the site's repo.
    async fn publish_site_change(&self, site: &str) -> Result<u64, Error> {
        self.get_snapshot().copy_records(list_site_keys(site)).await?;
        let record_change = |pointer: &mut ConfigPointer, _| pointer.record_site_change(site);
        self.records.load_and_update(ConfigPointer::build_key(), record_change).await?;
        self.request_binding(site).await;
        let current = self.get_current().await?;
        if !current.has_snapshot {
            self.rebuild_snapshot(&current).await?;
        }
        Ok(current.version)
    }

    async fn request_binding(&self, site: &str) {
        self.scheduler.try_enqueue(Task::BindSite { site: site.to_owned() }.into(), Duration::ZERO).await;
    }

    /// Fails if the file defines the site.
    async fn load_added_site(&self, name: &str) -> Result<Stored<ConfigText>, Error> {
        let stored = self.records.load(build_added_site_key(name)).await?;
        if !stored.exists() && self.get_current().await?.sites.get(name).is_some() {
            return Err(Error::InvalidRequest(format!(
                "site `{name}` comes from the configuration file; change it there"
            )));
        }
        Ok(stored)
    }

    fn get_snapshot(&self) -> Snapshot<'_> {
        Snapshot { records: &self.records }
    }

    /// Creates the snapshot of a large configuration, and repairs an existing one.
    async fn rebuild_snapshot(&self, config: &ActiveConfig) -> Result<(), Error> {
        if self.records.store.has_partition_limits() && (config.has_snapshot || config.is_large()) {
            self.get_snapshot().rebuild().await?;
        }
        Ok(())
    }

    fn lock_cache(&self) -> MutexGuard<'_, Option<CacheEntry>> {
        self.cache.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn check_site_precondition(precondition: &Precondition, name: &str, json: &str) -> Result<(), Error> {
    precondition.check_etag(&format!("site `{name}`"), compute_site_etag(json).as_deref())
}

fn list_site_keys(name: &str) -> Vec<Key> {
    vec![SiteState::build_key(name), build_added_site_key(name)]
}

fn split_into_chunks(mut text: &str) -> Vec<&str> {
    let mut chunks = Vec::new();
    while !text.is_empty() {
        let (chunk, rest) = text.split_at(text.floor_char_boundary(CHUNK_BYTES));
        chunks.push(chunk);
        text = rest;
    }
    chunks
}
