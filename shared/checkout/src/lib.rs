//! Provides a clean working tree of one commit, from a bounded cache. Start at [`CheckoutCache::check_out`].
//!
//! A command may have changed anything in the cache directory, so the cache's metadata exists only in memory. A file is
//! reused only if its inode and ctime, which no command can set, are as recorded. A new process starts with an empty
//! cache.

mod cache;
mod directory;
mod entry;
mod error;
mod file_stamp;
mod git;
mod listing;
mod object_store;
mod submodules;
mod working_tree;

pub use cache::{CacheKey, CacheLimits, Checkout, CheckoutCache};
pub use directory::Owner;
pub use error::CheckoutError;
pub use git::check_git_installed;
pub use listing::{Revision, SubmoduleScope};
