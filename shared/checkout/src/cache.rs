//! The pool of entries. Each is used by one command at a time, so concurrent commands get separate trees.

use std::collections::VecDeque;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use tokio::task::spawn_blocking;

use crate::directory::Owner;
use crate::entry::{CacheEntry, remove_in_background};
use crate::error::CheckoutError;
use crate::git::GitRunner;
use crate::listing::Revision;

/// An entry is reused only for an equal key.
#[derive(Clone, PartialEq, Eq)]
pub struct CacheKey {
    pub name: String,
    /// `None` is the server's own user.
    pub owner: Option<Owner>,
}

/// Limits on the entries that no command is using.
#[derive(Clone, Copy)]
pub struct CacheLimits {
    pub max_bytes: u64,
    pub max_entry_count: usize,
}

impl Default for CacheLimits {
    fn default() -> Self {
        Self { max_bytes: 5 << 30, max_entry_count: 128 }
    }
}

struct IdleEntry {
    key: CacheKey,
    entry: CacheEntry,
    size: u64,
}

pub struct CheckoutCache {
    directory: PathBuf,
    limits: CacheLimits,
    /// The least recently used entry is first.
    idle_entries: Mutex<VecDeque<IdleEntry>>,
}

/// A tree that is in use. Dropping it without [`Self::release`] deletes it.
pub struct Checkout {
    cache: Arc<CheckoutCache>,
    key: CacheKey,
    entry: CacheEntry,
}

struct CancelOnDrop(Arc<GitRunner>);

impl Drop for CancelOnDrop {
    fn drop(&mut self) {
        self.0.cancel();
    }
}

impl CheckoutCache {
    /// `directory` must be absolute. It is created by the first checkout.
    pub fn new(directory: &Path, limits: CacheLimits) -> Arc<Self> {
        Arc::new(Self { directory: directory.to_owned(), limits, idle_entries: Mutex::default() })
    }

    /// Starts to delete the entries of earlier processes. Call it before the first checkout.
    pub fn remove_previous_entries(&self) -> io::Result<()> {
        match self.directory.read_dir() {
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            entries => remove_in_background(entries?.map(|entry| Ok(entry?.path())).collect::<io::Result<_>>()?),
        }
        Ok(())
    }

    /// Returns a tree with exactly the files of `revision`, or an empty one for `None`. Dropping the future kills git.
    pub async fn check_out(
        self: &Arc<Self>,
        key: CacheKey,
        revision: Option<Revision>,
    ) -> Result<Checkout, CheckoutError> {
        let (cache, git) = (Arc::clone(self), Arc::new(GitRunner::default()));
        let _cancellation = CancelOnDrop(Arc::clone(&git));
        let task = spawn_blocking(move || {
            let entry = cache.prepare_entry(&git, &key, revision.as_ref())?;
            Ok(Checkout { cache, key, entry })
        });
        task.await.map_err(io::Error::other)?
    }

    fn prepare_entry(
        &self,
        git: &GitRunner,
        key: &CacheKey,
        revision: Option<&Revision>,
    ) -> Result<CacheEntry, CheckoutError> {
        if let Some(mut entry) = self.take_idle_entry(key) {
            match entry.check_out(git, revision) {
                Ok(()) => return Ok(entry),
                Err(error @ CheckoutError::Unavailable(_)) => {
                    self.add_idle_entry(key.clone(), entry);
                    return Err(error);
                }
                // The entry may be corrupt. If the cause is another, the new entry reports it.
                Err(_) => {}
            }
        }
        let mut entry = CacheEntry::create(&self.directory, key.owner)?;
        entry.check_out(git, revision)?;
        Ok(entry)
    }

    fn take_idle_entry(&self, key: &CacheKey) -> Option<CacheEntry> {
        let mut entries = self.lock_idle_entries();
        let index = entries.iter().rposition(|idle| idle.key == *key)?;
        entries.remove(index).map(|idle| idle.entry)
    }

    fn add_idle_entry(&self, key: CacheKey, entry: CacheEntry) {
        let size = entry.compute_size();
        // Such an entry would evict all others, and then itself.
        if size > self.limits.max_bytes {
            return;
        }
        let mut entries = self.lock_idle_entries();
        entries.push_back(IdleEntry { key, entry, size });
        while entries.len() > self.limits.max_entry_count
            || entries.iter().map(|idle| idle.size).sum::<u64>() > self.limits.max_bytes
        {
            entries.pop_front();
        }
    }

    fn lock_idle_entries(&self) -> MutexGuard<'_, VecDeque<IdleEntry>> {
        self.idle_entries.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Checkout {
    pub fn get_path(&self) -> PathBuf {
        self.entry.tree.get_path()
    }

    /// Removes what the command wrote, and returns the tree to the cache. No process of the command may be alive.
    pub async fn release(self) {
        let Self { cache, key, mut entry } = self;
        let task = spawn_blocking(move || {
            if entry.tree.remove_unrecorded_entries().is_ok() {
                cache.add_idle_entry(key, entry);
            }
        });
        _ = task.await;
    }
}
