//! A record that cannot be decoded becomes a dead letter, so that an operator sees it and can reset it.

use headsync_model::{Key, KeyRange, compute_stable_hash, truncate_text};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::store::Item;

const LETTER_ID_PREFIX: &str = "record-";

/// Refers to a corrupt record, which may not be in any index itself. It is stored as `Option<Corruption>`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Corruption {
    pub key: Key,
    #[serde(rename = "problem")]
    pub error: String,
    pub found_at: Timestamp,
    #[serde(rename = "fingerprint")]
    body_hash: u64,
}

impl Corruption {
    pub(crate) fn new(item: &Item, error: String, now: Timestamp) -> Self {
        Self { key: item.key.clone(), error, found_at: now, body_hash: hash_body(item) }
    }

    /// Returns `None` if `letter_id` identifies another type of dead letter.
    pub fn build_key(letter_id: &str) -> Option<Key> {
        letter_id.starts_with(LETTER_ID_PREFIX).then(|| KeyRange::for_corruptions().build_key(letter_id))
    }

    /// Whether `item` still has the body that failed to decode.
    pub fn matches_item(&self, item: &Item) -> bool {
        self.body_hash == hash_body(item)
    }
}

/// Includes the release, because another release may be able to decode the same body.
fn hash_body(item: &Item) -> u64 {
    compute_stable_hash(&item.body) ^ compute_stable_hash(env!("CARGO_PKG_VERSION"))
}

pub(crate) fn format_letter_id(key: &Key) -> String {
    format!("{LETTER_ID_PREFIX}{:016x}", compute_stable_hash(&key.to_string()))
}

/// `apply` replaces the configuration, and a reset cannot replace an encryption key.
pub(crate) fn is_resettable(key: &Key) -> bool {
    !KeyRange::for_config().has_same_partition(key) && *key != Key::for_former_keys()
}

pub(crate) fn describe_decode_error(key: &Key, error: &serde_json::Error) -> String {
    let cause = truncate_text(&error.to_string());
    if is_resettable(key) {
        format!("{cause}; to reset it, run `headsync dead retry {}`", format_letter_id(key))
    } else {
        cause
    }
}
