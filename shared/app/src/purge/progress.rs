//! The records of a purge in progress. They are deleted last.

use std::collections::BTreeSet;

use headsync_model::{Key, RepoId};
use headsync_storage::Record;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// A record that a worker wrote during one pass is found by the next. This bounds the number of passes.
const MAX_PASSES: u32 = 4;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Phase {
    /// Reads the rollouts in `partition` whose sort key is after `after`.
    Discover {
        partition: u64,
        after: String,
    },
    Scan {
        pass_number: u32,
        after: Option<Key>,
        has_changes: bool,
    },
    /// Another purge may have deleted the rollouts that made a repo shared. Precedes the pass `pass_number`.
    Recheck {
        pass_number: u32,
        after: Option<String>,
    },
    Finish,
}

impl Default for Phase {
    fn default() -> Self {
        Self::Discover { partition: 0, after: String::new() }
    }
}

impl Phase {
    pub fn for_pass(pass_number: u32) -> Self {
        Self::Scan { pass_number, after: None, has_changes: false }
    }

    pub fn after_pass(pass_number: u32, has_changes: bool) -> Self {
        if has_changes && pass_number < MAX_PASSES {
            Self::Recheck { pass_number: pass_number + 1, after: None }
        } else {
            Self::Finish
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct PurgeProgress {
    pub phase: Phase,
    /// A later removal shows that the site was configured again in between, so the purge starts over.
    pub removed_at: Option<Timestamp>,
    pub deleted_count: u64,
}

impl Record for PurgeProgress {
    const IS_DERIVED: bool = true;
}

/// A repo that the site has followed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct PurgedRepo {
    pub id: RepoId,
    /// In lower case.
    pub names: BTreeSet<String>,
    /// Another site has a rollout on the repo or subscribes to it, so the repo's own records stay.
    pub is_shared: bool,
}

impl Record for PurgedRepo {}
