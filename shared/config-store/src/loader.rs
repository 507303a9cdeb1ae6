//! Loads the whole configuration, or the sites that have changed since a cached version.

use std::sync::Arc;

use headsync_config::Config;
use headsync_model::keys::config_sort;
use headsync_model::{KeyRange, StoreError};
use headsync_storage::{Error, Item, RecordStore, Stored};

use crate::active_config::{ActiveConfig, ConfigFiles};
use crate::pointer::{ConfigPointer, ConfigText, SnapshotPhase, build_added_site_key};
use crate::site_state::SiteState;
use crate::snapshot::Snapshot;

/// Exceeds the pointer, the restore state and one chunk, so that most configurations need only one query.
const FIRST_PAGE_SIZE: usize = 4;

pub(crate) async fn load_pointer(records: &RecordStore) -> Result<ConfigPointer, Error> {
    Ok(records.load(ConfigPointer::build_key()).await?.record)
}

/// Updates `cached` to the version of `pointer`. Returns `None` if that needs a full load.
pub(crate) async fn refresh_config(
    records: &RecordStore,
    cached: Arc<ActiveConfig>,
    mut pointer: ConfigPointer,
) -> Result<Option<Arc<ActiveConfig>>, Error> {
    // Either another task has loaded a newer version since `pointer` was read, or the table was emptied.
    if cached.version > pointer.version {
        pointer = load_pointer(records).await?;
    }
    let missed_count = pointer.version.saturating_sub(cached.version) as usize;
    if cached.file_id != pointer.file_id || missed_count > pointer.changed_sites.len() {
        return Ok(None);
    }
    if missed_count == 0 {
        return Ok(Some(cached));
    }
    let mut config = ActiveConfig::clone(&cached);
    config.version = pointer.version;
    config.has_snapshot = pointer.snapshot == Some(SnapshotPhase::Complete);
    for name in pointer.changed_sites.iter().take(missed_count) {
        config.set_added_site(name, &records.load::<ConfigText>(build_added_site_key(name)).await?.record.0)?;
        config.set_site_state(name, records.load(SiteState::build_key(name)).await?.record)?;
    }
    Ok(Some(Arc::new(config)))
}

/// Reuses `parsed` if its files are the stored ones.
pub(crate) async fn load_config(
    records: &RecordStore,
    parsed: Option<(&ConfigFiles, &Config)>,
) -> Result<ActiveConfig, Error> {
    let Some((pointer, items)) = read_items(records).await? else { return Ok(ActiveConfig::default()) };
    let chunk_set = pointer.get_chunks();
    let (chunks, other_items): (Vec<_>, Vec<_>) = items.into_iter().partition(|item| chunk_set.contains_key(&item.key));
    if chunks.len() != pointer.chunk_count {
        return Err(StoreError::Unavailable("the configuration changed while it was read".into()).into());
    }
    let mut text = String::with_capacity(chunks.iter().map(|chunk| chunk.body.len()).sum());
    for chunk in chunks {
        text += &Stored::<ConfigText>::decode(chunk)?.record.0;
    }
    let files = ConfigFiles { rules: pointer.rules_offset.map(|offset| text.split_off(offset)), text };
    let file = match parsed {
        Some((parsed_files, config)) if *parsed_files == files => config.clone(),
        _ => Config::parse_stored(&files.text, files.rules.as_deref())?,
    };

    let mut config = ActiveConfig::new(&pointer, files, file);
    for item in other_items {
        let sort_key = item.key.sort.clone();
        if let Some(name) = sort_key.strip_prefix(config_sort::ADDED_SITE_PREFIX) {
            config.set_added_site(name, &Stored::<ConfigText>::decode(item)?.record.0)?;
        } else if let Some(name) = sort_key.strip_prefix(config_sort::SITE_STATE_PREFIX) {
            config.set_site_state(name, Stored::decode(item)?.record)?;
        } else if sort_key == config_sort::RESTORE {
            config.restore = Stored::decode(item)?.record;
        }
    }
    Ok(config)
}

/// The pointer, and all other records in key order. Returns `None` until a configuration is applied.
async fn read_items(records: &RecordStore) -> Result<Option<(ConfigPointer, Vec<Item>)>, Error> {
    let range = KeyRange::for_config();
    let page_size = if records.store.has_partition_limits() { FIRST_PAGE_SIZE } else { usize::MAX };
    let mut items = records.store.list(&range.clone().with_limit(page_size)).await?;
    if items.first().is_none_or(|item| item.key.sort != config_sort::POINTER) {
        return Ok(None);
    }
    let remaining_range = items.get(page_size - 1).map(|item| range.with_start_after(&item.key.sort));
    let pointer = Stored::<ConfigPointer>::decode(items.remove(0))?.record;
    let Some(remaining_range) = remaining_range else { return Ok(Some((pointer, items))) };
    if pointer.snapshot == Some(SnapshotPhase::Complete) {
        match (Snapshot { records }).read_items().await? {
            Some(copies) => return Ok(Some((pointer, copies))),
            None => tracing::warn!("a bucket of the configuration's snapshot is corrupt; `headsync apply` repairs it"),
        }
    }
    items.extend(records.store.list(&remaining_range).await?);
    Ok(Some((pointer, items)))
}
