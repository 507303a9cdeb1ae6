//! The records that hold the configuration's version and text.

use std::collections::VecDeque;

use headsync_model::keys::config_sort;
use headsync_model::{Key, KeyRange};
use headsync_storage::{ChunkSet, Record};
use serde::{Deserialize, Serialize};

use crate::precondition::format_etag;

/// A process that is at most this many versions behind reloads only the sites that changed.
const MAX_CHANGED_SITES: usize = 24;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ConfigPointer {
    pub(crate) version: u64,
    /// Identifies the chunks that hold the file.
    #[serde(rename = "text")]
    pub(crate) file_id: u64,
    #[serde(rename = "chunks")]
    pub(crate) chunk_count: usize,
    /// The byte offset of the rules, which follow the file in the chunks.
    #[serde(rename = "rules_at")]
    pub(crate) rules_offset: Option<usize>,
    /// The site that each of the latest versions changed, newest first.
    #[serde(rename = "changes")]
    pub(crate) changed_sites: VecDeque<String>,
    /// False in format 1, whose rollouts may not have a fingerprint of this file's sites yet.
    #[serde(default)]
    pub(crate) has_fingerprints: bool,
    /// `None` until the configuration first needs a snapshot.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) snapshot: Option<SnapshotPhase>,
}

/// Writers update the snapshot in both phases. Readers use it only when it is complete.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum SnapshotPhase {
    Building,
    Complete,
}

impl Record for ConfigPointer {}

impl ConfigPointer {
    pub(crate) fn build_key() -> Key {
        KeyRange::for_config().build_key(config_sort::POINTER)
    }

    /// The pointer to a new file. Its `version` is set when it is stored.
    pub(crate) fn for_file(file_id: u64, chunk_count: usize, rules_offset: Option<usize>) -> Self {
        Self { file_id, chunk_count, rules_offset, has_fingerprints: true, ..Self::default() }
    }

    pub(crate) fn get_etag(&self) -> Option<String> {
        (self.version > 0).then(|| format_etag(self.file_id))
    }

    pub(crate) fn get_chunks(&self) -> ChunkSet {
        let sort_prefix = format!("{}{}#", config_sort::FILE_CHUNK_PREFIX, self.file_id);
        ChunkSet::new(KeyRange::for_config(), sort_prefix, self.chunk_count)
    }

    pub(crate) fn record_site_change(&mut self, site: &str) {
        self.version += 1;
        self.changed_sites.push_front(site.to_owned());
        self.changed_sites.truncate(MAX_CHANGED_SITES);
    }

    /// A new version with no list of changed sites makes every process reload everything.
    pub(crate) fn invalidate_caches(&mut self) {
        if self.version > 0 {
            self.version += 1;
        }
        self.changed_sites.clear();
    }
}

/// A chunk of the file, or one added site as JSON.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ConfigText(pub(crate) String);

impl Record for ConfigText {}

pub(crate) fn build_added_site_key(name: &str) -> Key {
    KeyRange::for_config().build_key(format!("{}{name}", config_sort::ADDED_SITE_PREFIX))
}

/// Whether `key` belongs to the applied file, as opposed to an added site or a site's state.
pub fn is_config_file_key(key: &Key) -> bool {
    KeyRange::for_config().has_same_partition(key)
        && (key.sort == config_sort::POINTER || key.sort.starts_with(config_sort::FILE_CHUNK_PREFIX))
}
