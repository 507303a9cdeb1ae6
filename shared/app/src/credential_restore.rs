//! Keeps a copy of the store from reviving a token or a session that has ended since the copy was made.

use headsync_model::{Key, KeyRange, boxed_future};
use headsync_storage::{Error, RecordStore};

use crate::access::{SYSTEM_ACTOR, TokenRecord};
use crate::audit::{AuditEntry, AuditLog, AuditOutcome, Channel};

/// Whether `key` belongs to a token, a session or the audit log. These are neither exported nor imported.
pub(crate) fn is_access_key(key: &Key) -> bool {
    [KeyRange::for_tokens(), KeyRange::for_sessions(), KeyRange::for_audit_log()]
        .iter()
        .any(|range| range.has_same_partition(key))
}

/// Revokes every named token and deletes every session. Returns the number of tokens that it revoked.
#[boxed_future]
pub async fn revoke_restored_credentials(records: &RecordStore) -> Result<usize, Error> {
    for session in records.store.list(&KeyRange::for_sessions()).await? {
        records.store.delete(&session.key).await?;
    }
    let audit_log = AuditLog::new(records.clone());
    let mut revoked_count = 0;
    for mut stored in records.list::<TokenRecord>(&KeyRange::for_tokens()).await? {
        if records.update(&mut stored, TokenRecord::revoke).await? {
            revoked_count += 1;
            let parameters = [("name", stored.key.sort.as_str()), ("reason", "the data directory was restored")];
            let entry = AuditEntry::new(SYSTEM_ACTOR, Channel::System, "revoke_token", parameters);
            audit_log.try_append(entry, AuditOutcome::Succeeded, None).await;
        }
    }
    Ok(revoked_count)
}
