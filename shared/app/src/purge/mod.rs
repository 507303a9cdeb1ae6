//! Deletes everything that is stored about a removed site.
//!
//! A purge first finds the site's repos and checks that no worker has anything left to do for it. It then scans the
//! whole store, because most records have no index by site. Its progress is stored, so each request does a bounded
//! amount of work, and the next one continues.

mod deleter;
mod discovery;
mod handler;
mod progress;

pub use handler::{PurgeResult, Purger};
