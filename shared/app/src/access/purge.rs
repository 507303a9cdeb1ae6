//! Removes a purged site from the scopes of tokens, so that they do not apply to a later site of the same name.

use headsync_model::KeyRange;
use headsync_storage::{Error, Item, RecordStore};

use super::token_record::TokenRecord;

/// Returns whether `item` is a token that changed. The audit log is never changed.
pub(crate) async fn purge_access_item(
    records: &RecordStore,
    item: &Item,
    site: &str,
    is_purged_repo: &(dyn Fn(&str) -> bool + Sync),
) -> Result<bool, Error> {
    if !KeyRange::for_tokens().has_same_partition(&item.key) {
        return Ok(false);
    }
    let narrow_scope = |record: &mut TokenRecord, now| record.remove_from_scope(site, is_purged_repo, now);
    records.load_and_update(item.key.clone(), narrow_scope).await
}
