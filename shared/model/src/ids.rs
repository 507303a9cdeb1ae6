//! The ids of sources, repos and installations.
//!
//! Hosts number their repos independently, so every stored id is *scoped*: its high bits identify the source, and
//! its low bits are the host's own, *native* id. GitHub has no prefix, so its scoped and native ids are equal.

use std::fmt;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::text::compute_stable_hash;

/// Stays the same across renames and transfers, unlike the repo's name.
pub type RepoId = u64;

pub type InstallationId = u64;

/// Represents GitHub's configured credential itself: the personal token, or the App.
pub const ROOT_INSTALLATION: InstallationId = 0;

/// The name of the source that the `[github]` table configures.
pub const GITHUB_SOURCE_NAME: &str = "github";

/// GitHub's installations and their repos are distributed over this many partitions of the group index.
pub const SWEEP_SHARD_COUNT: u64 = 64;

/// Set in every id that is not GitHub's.
const PREFIX_FLAG: u64 = 1 << 63;
const NATIVE_ID_BITS: u32 = 44;
const NATIVE_ID_MASK: u64 = (1 << NATIVE_ID_BITS) - 1;

/// The prefix of a source's scoped ids. It is part of the stored format.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct SourceId(u64);

impl SourceId {
    pub const GITHUB: Self = Self(0);

    /// `identity` describes a source other than GitHub.
    pub fn from_identity(identity: &str) -> Self {
        // The last bytes of the input barely affect the high bits of this hash, so its low bits are mixed in.
        let hash = compute_stable_hash(identity);
        Self::from_scoped_id(PREFIX_FLAG | (hash ^ (hash << NATIVE_ID_BITS)))
    }

    /// The source of a stored repo id or installation id.
    pub fn from_scoped_id(id: u64) -> Self {
        if id & PREFIX_FLAG == 0 { Self::GITHUB } else { Self(id & !NATIVE_ID_MASK) }
    }

    pub fn is_github(&self) -> bool {
        *self == Self::GITHUB
    }

    /// `None` if `native_id` is so large that the result would belong to another source.
    pub fn scope_id(self, native_id: u64) -> Option<u64> {
        let max_id = if self.is_github() { PREFIX_FLAG - 1 } else { NATIVE_ID_MASK };
        (native_id <= max_id).then_some(self.0 | native_id)
    }

    /// The installation that represents the source's configured credential.
    pub fn get_root_installation(self) -> InstallationId {
        self.0
    }

    /// A source other than GitHub has one shard of its own, so that its sweep is a separate task.
    pub fn get_sweep_shards(self) -> Range<u64> {
        if self.is_github() { 0..SWEEP_SHARD_COUNT } else { self.0..self.0 + 1 }
    }
}

impl fmt::Display for SourceId {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{:05x}", self.0 >> NATIVE_ID_BITS)
    }
}

/// The host's own id of the repo or the installation with the scoped `id`.
pub fn to_native_id(id: u64) -> u64 {
    id ^ SourceId::from_scoped_id(id).0
}

/// The native id of a repo on a host that assigns none.
pub fn compute_repo_path_id(path: &str) -> RepoId {
    let hash = compute_stable_hash(path);
    (hash ^ (hash >> NATIVE_ID_BITS)) & NATIVE_ID_MASK
}

pub fn is_root_installation(id: InstallationId) -> bool {
    to_native_id(id) == ROOT_INSTALLATION
}

pub fn get_sweep_shard(installation: InstallationId) -> u64 {
    let source = SourceId::from_scoped_id(installation);
    if source.is_github() { installation % SWEEP_SHARD_COUNT } else { source.get_sweep_shards().start }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn github_ids_are_unchanged() {
        assert_eq!(SourceId::GITHUB.scope_id(1 << 50), Some(1 << 50));
        assert_eq!(to_native_id(1 << 50), 1 << 50);
        assert_eq!(SourceId::from_scoped_id(1 << 50), SourceId::GITHUB);
        assert_eq!(SourceId::GITHUB.get_root_installation(), ROOT_INSTALLATION);
        assert_eq!(get_sweep_shard(65), 1);
    }

    #[test]
    fn equal_native_ids_of_different_sources_stay_distinct() {
        let sources = [SourceId::GITHUB, SourceId::from_identity("a"), SourceId::from_identity("b")];
        let ids = sources.map(|source| source.scope_id(1).expect("1 is in range"));
        assert_eq!(BTreeSet::from(ids).len(), 3);
        assert_eq!(ids.map(SourceId::from_scoped_id), sources);
        assert_eq!(ids.map(to_native_id), [1; 3]);
    }

    #[test]
    fn native_id_cannot_reach_another_source() {
        let source = SourceId::from_identity("a");
        assert_eq!(source.scope_id(NATIVE_ID_MASK + 1), None);
        assert_eq!(SourceId::GITHUB.scope_id(source.get_root_installation()), None);
    }

    #[test]
    fn other_source_has_its_own_shard() {
        let source = SourceId::from_identity("a");
        let root = source.get_root_installation();
        assert!(is_root_installation(root));
        assert_eq!(source.get_sweep_shards().collect::<Vec<_>>(), [get_sweep_shard(root)]);
        assert!(get_sweep_shard(root) >= SWEEP_SHARD_COUNT);
    }

    #[test]
    fn similar_paths_have_distinct_ids_in_range() {
        let ids: BTreeSet<_> = (0..10_000).map(|index| compute_repo_path_id(&format!("acme/site-{index}"))).collect();
        assert_eq!(ids.len(), 10_000);
        assert!(ids.last() <= Some(&NATIVE_ID_MASK));
    }
}
