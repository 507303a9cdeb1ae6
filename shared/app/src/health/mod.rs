//! Derives each status row's stall from finished work: stored updates, overdue timers and sweep outcomes.
//!
//! Health is computed when it is read, because the component that would write it may be the one that is down.

mod behind;
mod missing_rollouts;
mod snapshot;
mod stall_detector;

pub(crate) use behind::list_behind_rows;
pub(crate) use missing_rollouts::{
    add_rows_without_rollout, list_missing_sites, list_unbound_sites, load_lookup_error, select_unbound_sites,
};
pub(crate) use snapshot::{
    HealthReader, HealthSnapshot, MAX_BOUNDED_READS, MAX_INDEXED_CANDIDATES, READ_CONCURRENCY, Row,
};
