//! One entry of the cache: a working tree and its objects. Every method blocks.

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use crate::directory::{Owner, PRIVATE_MODE, remove_path};
use crate::error::CheckoutError;
use crate::file_stamp::wait_for_clock_tick;
use crate::git::GitRunner;
use crate::listing::{Listing, Revision};
use crate::object_store::ObjectStore;
use crate::working_tree::WorkingTree;

/// Other users can reach their own checkout, but cannot list the cache.
const CACHE_MODE: u32 = 0o711;

/// Dropping an entry deletes its files.
pub(crate) struct CacheEntry {
    pub tree: WorkingTree,
    store: ObjectStore,
}

impl CacheEntry {
    pub fn create(cache_directory: &Path, owner: Option<Owner>) -> io::Result<Self> {
        fs::create_dir_all(cache_directory)?;
        fs::set_permissions(cache_directory, Permissions::from_mode(CACHE_MODE))?;
        let permissions = Permissions::from_mode(PRIVATE_MODE);
        let root =
            tempfile::Builder::new().prefix("").rand_bytes(12).permissions(permissions).tempdir_in(cache_directory);
        let root = root?.keep();
        Ok(Self { store: ObjectStore::new(root.with_extension("git")), tree: WorkingTree::new(root, owner) })
    }

    pub fn compute_size(&self) -> u64 {
        self.tree.compute_size() + self.store.compute_size()
    }

    /// Makes the tree equal to `revision`, or empty, and gives it to its owner.
    pub fn check_out(&mut self, git: &GitRunner, revision: Option<&Revision>) -> Result<(), CheckoutError> {
        if let Some(revision) = revision {
            self.store.verify_or_create(git, revision.commit.as_str())?;
            let listing = Listing::fetch(git, &mut self.store, revision);
            let result = listing.and_then(|listing| self.tree.update(git, self.store.get_path(), listing));
            self.store.record_stamps()?;
            result?;
        } else {
            self.tree.update(git, self.store.get_path(), Listing::create_empty())?;
        }
        wait_for_clock_tick(self.tree.get_root())?;
        Ok(self.tree.grant_access()?)
    }
}

impl Drop for CacheEntry {
    fn drop(&mut self) {
        remove_in_background(vec![self.tree.get_root().to_owned(), self.store.get_path().to_owned()]);
    }
}

/// The next start removes whatever this leaves.
pub(crate) fn remove_in_background(paths: Vec<PathBuf>) {
    _ = std::thread::Builder::new().spawn(move || {
        for path in paths {
            if let Err(error) = remove_path(&path) {
                tracing::warn!(%error, "cannot remove the cached checkout {}", path.display());
            }
        }
    });
}
