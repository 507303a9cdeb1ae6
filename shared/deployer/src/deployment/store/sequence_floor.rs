//! Keeps a preview's sequence increasing after its rollout record has expired.

use headsync_model::{CLOSED_PREVIEW_RETENTION, Key, RolloutId};
use headsync_storage::{Error, Record, RecordStore};
use serde::{Deserialize, Serialize};

use crate::repository::PreviewOffer;

/// The highest sequence among a site's closed previews of one repo.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct PreviewSequenceFloor(u64);

impl Record for PreviewSequenceFloor {}

impl PreviewSequenceFloor {
    pub(crate) async fn save_sequence(records: &RecordStore, id: &RolloutId, sequence: u64) -> Result<(), Error> {
        let raise_floor = |floor: &mut Self, _| floor.0 = floor.0.max(sequence);
        records.load_and_update(Key::for_preview_sequence(id), raise_floor).await
    }

    /// The sequence for a preview without a record. Only an old pull request's record can have expired.
    pub(crate) async fn load_initial_sequence(
        records: &RecordStore,
        id: &RolloutId,
        pull_request: &PreviewOffer,
    ) -> Result<u64, Error> {
        if records.now() < pull_request.created_at + CLOSED_PREVIEW_RETENTION {
            return Ok(0);
        }
        Ok(records.load::<Self>(Key::for_preview_sequence(id)).await?.record.0)
    }
}
