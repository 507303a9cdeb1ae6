//! The wait of a rollout that may continue a site which was renamed, or moved to another repo.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

const POLL_INTERVAL: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct PredecessorCheck {
    /// When to check whether a predecessor can still overwrite the target.
    due_at: Timestamp,
    /// The predecessor's hold and sequence have been copied, if there is a predecessor.
    has_inherited: bool,
}

impl PredecessorCheck {
    pub fn new(now: Timestamp) -> Self {
        Self { due_at: now, has_inherited: false }
    }

    /// The check that follows one which found a predecessor's deploy still open.
    pub fn for_repetition(now: Timestamp) -> Self {
        Self { due_at: now + POLL_INTERVAL, has_inherited: true }
    }

    pub fn get_due_time(&self) -> Timestamp {
        self.due_at
    }

    pub fn has_inherited(&self) -> bool {
        self.has_inherited
    }
}
