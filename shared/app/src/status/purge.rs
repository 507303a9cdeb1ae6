//! Removes a purged site from the records that listings are read from.

use headsync_deployer::deployment::DirectoryEntry;
use headsync_model::keys::DirectoryTerm;
use headsync_model::{Key, KeyRange};
use headsync_storage::{Error, Item, RecordStore, Stored};

/// Deletes `item` if it may name `site`. Returns whether it was one of the site's directory entries.
pub(crate) async fn purge_directory_item(records: &RecordStore, item: &Item, site: &str) -> Result<bool, Error> {
    // The next tick writes these again if there is a backlog. A reader trusts the repos only while the summary exists.
    let backlog_keys = [Key::for_behind_summary(), Key::for_behind_repos()];
    if backlog_keys.contains(&item.key) {
        for key in &backlog_keys {
            records.store.delete(key).await?;
        }
        return Ok(false);
    }
    let is_entry =
        DirectoryTerm::ALL.iter().any(|term| KeyRange::for_directory(*term, &[]).has_same_partition(&item.key));
    if !is_entry || Stored::<DirectoryEntry>::decode(item.clone())?.record.site != site {
        return Ok(false);
    }
    records.store.delete(&item.key).await?;
    Ok(true)
}
