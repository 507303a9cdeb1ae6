//! Each installation's quota, and the staleness bound that its sweeps achieve.

use std::sync::Arc;
use std::time::Duration;

use headsync_config::SourceConfig;
use headsync_config_store::ConfigStore;
use headsync_model::{InstallationId, KeyRange, Task, boxed_future, get_duration_between, is_root_installation};
use headsync_source::{Api, Installation, Quota, SourceError};
use headsync_storage::{Error, Item, RecordStore, Stored};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::page::{Cursor, PAGE_SIZE, Page};
use crate::page_budget::PageBudget;

/// A page ends with the shard at which this many installations and repos have been read.
const MAX_ITEMS_READ: usize = PAGE_SIZE * 10;

/// One installation of the GitHub App, or a source's token.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct InstallationStatus {
    /// The name of the source.
    #[serde(default)]
    pub source: String,
    /// GitHub's id of the installation. Null for the configured credential itself.
    #[schema(value_type = Option<u64>)]
    pub installation: Option<InstallationId>,
    /// The login of the account that installed the App.
    pub account: Option<String>,
    /// The number of its repos that sites follow.
    pub repos: usize,
    /// The REST API's quota as of the last sweep, accurate to a tenth of the limit.
    pub rest: Option<Quota>,
    /// The GraphQL API's quota, with the same accuracy.
    pub graphql: Option<Quota>,
    /// Until when a rate limit prevents pushes from being read.
    pub limited_until: Option<Timestamp>,
    /// The longest time in seconds to detect a push whose webhook is lost, at the rate of the last sweep.
    /// Null while there is an `error`.
    pub staleness_bound_s: Option<u64>,
    /// Why sweeps cannot read from the source.
    pub error: Option<String>,
}

impl InstallationStatus {
    fn new(
        source: &SourceConfig,
        installation: &Installation,
        repo_count: usize,
        sweep_interval: Duration,
        now: Timestamp,
    ) -> Self {
        let disabled_error = installation.disabled_reason.map(|reason| SourceError::from(reason).to_string());
        let error = disabled_error.or(installation.last_error.clone());
        let limited_until = installation.get_rate_limit_end(Api::Rest, now);
        let sweeps_per_pass = installation.coverage.as_ref().map_or(1, |coverage| coverage.get_sweeps_per_pass());
        let pass_duration = sweep_interval.saturating_mul(u32::try_from(sweeps_per_pass).unwrap_or(u32::MAX));
        let staleness_bound = pass_duration + get_duration_between(now, limited_until.unwrap_or(now));
        Self {
            source: source.name.clone(),
            installation: Some(installation.id).filter(|id| !is_root_installation(*id)),
            account: installation.account.clone(),
            repos: repo_count,
            rest: installation.quotas.get(&Api::Rest).copied(),
            graphql: installation.quotas.get(&Api::Graphql).copied(),
            limited_until,
            staleness_bound_s: error.is_none().then_some(staleness_bound.as_secs()),
            error,
        }
    }
}

pub struct InstallationQueries {
    pub(crate) records: RecordStore,
    pub(crate) config_store: Arc<ConfigStore>,
}

impl InstallationQueries {
    #[boxed_future]
    pub async fn list_installations(&self, after: Option<&str>) -> Result<Page<InstallationStatus>, Error> {
        let config = self.config_store.get_current().await?;
        let mut shards = Vec::new();
        for source in config.sources.iter() {
            shards.extend(source.id.get_sweep_shards().map(|shard| (source, shard)));
        }
        let mut rows = Vec::new();
        let mut read_count = 0;
        let mut budget = PageBudget::default();
        let mut is_within_budget = true;
        for (index, (source, shard)) in (0..).zip(shards).skip(Cursor::parse(after)?.partition as usize) {
            if read_count >= MAX_ITEMS_READ || rows.len() >= PAGE_SIZE || !is_within_budget {
                return Ok(Page { items: rows, next: Some(Cursor::new(index, "").encode()) });
            }
            let items = self.records.store.list(&KeyRange::for_sweep_shard(shard)).await?;
            read_count += items.len();
            // An installation sorts just before its repos.
            for group in items.chunk_by(|_, next| decode_installation_id(next).is_none()) {
                let Some(id) = decode_installation_id(&group[0]) else { continue };
                let installation = Stored::<Installation>::decode(group[0].clone())?.record;
                // The App's own credential reads no repo, so it is listed only while it fails.
                let is_root = is_root_installation(id);
                let is_listed = if source.is_app() { !is_root || installation.last_error.is_some() } else { is_root };
                if is_listed {
                    let now = self.records.now();
                    let row =
                        InstallationStatus::new(source, &installation, group.len() - 1, config.reconcile.interval, now);
                    is_within_budget &= budget.try_add(&row);
                    rows.push(row);
                }
            }
        }
        Ok(Page { items: rows, next: None })
    }
}

fn decode_installation_id(item: &Item) -> Option<InstallationId> {
    match item.key.decode_task()? {
        Task::RefreshInstallation { installation } => Some(installation),
        _ => None,
    }
}
