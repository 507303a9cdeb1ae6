//! The result of one health check, as the input of [`Incidents`](crate::Incidents).

use std::collections::BTreeSet;
use std::time::Duration;

use headsync_config::NotificationType;
use jiff::Timestamp;

use crate::event::EventData;

pub struct HealthReport {
    pub checked_at: Timestamp,
    /// How long a problem, or its absence, must last before it is reported.
    pub grace_period: Duration,
    /// One for each status row that is behind.
    pub findings: Vec<Finding>,
    pub failing_sources: BTreeSet<String>,
}

pub struct Finding {
    pub condition: SiteCondition,
    /// Identifies the row. `error` is the cause of `condition`.
    pub data: EventData,
    pub behind_since: Option<Timestamp>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SiteCondition {
    /// The row is one of those that make its source a member of [`HealthReport::failing_sources`].
    SourceFailing,
    /// The row's work is overdue. All such rows have the same cause.
    WorkersStopped,
    Stale,
    Unreachable,
    Drifted,
    /// The rollout itself reports its dead letter, and the recovery.
    Dead,
    /// The row is deploying, held or blocked.
    Normal,
}

impl SiteCondition {
    /// The type of the event that reports this condition.
    pub(crate) fn get_event_type(self) -> Option<NotificationType> {
        match self {
            Self::SourceFailing => Some(NotificationType::SourceFailing),
            Self::WorkersStopped | Self::Stale => Some(NotificationType::SiteStale),
            Self::Unreachable => Some(NotificationType::SiteUnreachable),
            Self::Drifted => Some(NotificationType::SiteDrifted),
            Self::Dead | Self::Normal => None,
        }
    }
}
