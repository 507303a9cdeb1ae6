//! The counts that a sweep returns to its caller.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

const MAX_ERRORS: usize = 20;

/// What one sweep did.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct SweepReport {
    /// Overdue records whose task was enqueued.
    pub woken: usize,
    /// Branches that were compared with their source.
    pub checked: usize,
    /// Branches left for the next sweep, because of the budget or a rate limit.
    pub deferred: usize,
    /// Repos for which a read was requested.
    pub changed: usize,
    /// Webhooks that the source was asked to redeliver.
    pub redelivered: usize,
    /// Requests to sources. A batch of up to a hundred git remotes counts as one.
    pub requests: u32,
    /// Parts of the sweep that were enqueued for workers. The other counts exclude them.
    pub queued: usize,
    pub errors: Vec<String>,
}

impl SweepReport {
    pub(super) fn add_report(&mut self, other: Self) {
        self.checked += other.checked;
        self.deferred += other.deferred;
        self.changed += other.changed;
        self.redelivered += other.redelivered;
        self.requests += other.requests;
        self.queued += other.queued;
        self.errors.extend(other.errors);
        self.errors.truncate(MAX_ERRORS);
    }
}
