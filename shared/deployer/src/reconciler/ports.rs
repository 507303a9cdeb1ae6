//! The ports that the steps of a sweep use.

use std::sync::Arc;

use headsync_config_store::ConfigStore;
use headsync_source::ClientFactory;
use headsync_storage::RecordStore;

use crate::repository::RepositoryStore;

/// The number of store requests or messages that one sweep has in flight.
pub(super) const MAX_CONCURRENT_OPERATIONS: usize = 16;

/// Bounds the memory of the items that a sweep has listed and not yet decoded.
pub(super) const PAGE_SIZE: usize = 5000;

#[derive(Clone)]
pub(super) struct SweepPorts {
    pub records: RecordStore,
    pub repositories: RepositoryStore,
    pub config_store: Arc<ConfigStore>,
    pub factory: ClientFactory,
}
