//! The stored result of each effect of one event.

use std::collections::BTreeMap;

use headsync_model::{EventId, Failure, KeyRange};
use headsync_rules::EffectResult;
use headsync_storage::{Blob, Error, FormerKeys, Record, RecordStore};
use headsync_targets::OutboundResponse;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::event::{Arrival, compute_latest_expiry};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct EffectOutcome {
    pub failure: Option<Failure>,
    pub response: Option<OutboundResponse>,
}

impl EffectOutcome {
    pub fn to_effect_result(&self) -> EffectResult {
        EffectResult {
            error: self.failure.as_ref().map(|failure| failure.error.clone()),
            content_type: self.response.as_ref().and_then(|response| response.content_type.clone()),
            body: self.response.as_ref().map(|response| response.body.as_str().into()),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct EffectLogEntry {
    /// A failure is replayed only within the same attempt.
    #[serde(rename = "round")]
    attempt_index: u32,
    /// An [`EffectOutcome`] as encrypted JSON, because a response may contain a token.
    #[serde(rename = "performed")]
    result: Option<Blob<String>>,
    #[serde(rename = "expires")]
    expires_at: Timestamp,
}

impl Record for EffectLogEntry {
    fn get_expiry(&self) -> Option<Timestamp> {
        Some(self.expires_at)
    }
}

impl EffectLogEntry {
    async fn decrypt_result(&self, records: &RecordStore) -> Result<Option<EffectOutcome>, Error> {
        let Some(blob) = &self.result else { return Ok(None) };
        let Some(ciphertext) = blob.get(records).await? else { return Ok(None) };
        Ok(FormerKeys::decrypt(records, &ciphertext).await?.and_then(|json| serde_json::from_str(&json).ok()))
    }
}

pub(crate) struct EffectLog {
    range: KeyRange,
    attempt_index: u32,
    expires_at: Timestamp,
    /// By effect key: every success, and the failures of this attempt.
    results: BTreeMap<String, EffectOutcome>,
}

impl EffectLog {
    pub async fn load(records: &RecordStore, arrival: &Arrival, attempt_index: u32) -> Result<Self, Error> {
        let range = KeyRange::for_effect_log(&arrival.id);
        let mut results = BTreeMap::new();
        for stored in records.list::<EffectLogEntry>(&range).await? {
            if let Some(result) = stored.record.decrypt_result(records).await?
                && (result.failure.is_none() || stored.record.attempt_index == attempt_index)
            {
                results.insert(stored.key.sort, result);
            }
        }
        let expires_at = compute_latest_expiry(&arrival.id, arrival.retained_until);
        Ok(Self { range, attempt_index, expires_at, results })
    }

    pub async fn delete_all(records: &RecordStore, id: &EventId) -> Result<(), Error> {
        for stored in records.list::<EffectLogEntry>(&KeyRange::for_effect_log(id)).await? {
            if let Some(blob) = &stored.record.result {
                blob.delete(records).await?;
            }
            records.store.delete(&stored.key).await?;
        }
        Ok(())
    }

    pub fn get_outcome(&self, key: &str) -> Option<&EffectOutcome> {
        self.results.get(key)
    }

    /// The result of an effect that no later attempt repeats.
    pub fn get_successful_result(&self, key: &str) -> Option<EffectResult> {
        self.get_outcome(key).filter(|result| result.failure.is_none()).map(EffectOutcome::to_effect_result)
    }

    pub async fn append_result(
        &mut self,
        records: &RecordStore,
        key: String,
        result: EffectOutcome,
    ) -> Result<(), Error> {
        let ciphertext = records.keyring.encrypt(&serde_json::json!(result).to_string()).await?;
        let blob = Blob::put(records, &ciphertext, self.expires_at).await?;
        let entry =
            EffectLogEntry { attempt_index: self.attempt_index, result: Some(blob), expires_at: self.expires_at };
        let replace_entry = |stored: &mut EffectLogEntry, _| std::mem::replace(stored, entry.clone()).result;
        let replaced_blob = records.load_and_update(self.range.build_key(&key), replace_entry).await?;
        // After a misreported conflict, the replaced blob is the new one.
        if let Some(blob) = replaced_blob.filter(|blob| Some(blob) != entry.result.as_ref()) {
            blob.delete(records).await?;
        }
        self.results.insert(key, result);
        Ok(())
    }
}
