//! One period of the system's health, for the charts on the status page.

use std::time::Duration;

use headsync_storage::Record;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// The system's health during 15 minutes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct HealthSample {
    pub start: Timestamp,
    /// The longest time, in seconds, that any site had been behind or stalled.
    pub stale_s: u64,
    /// The number of pushes that a sweep found and no webhook reported.
    pub found: u64,
}

impl HealthSample {
    pub const PERIOD: Duration = Duration::from_mins(15);
    pub(super) const RETENTION: Duration = Duration::from_hours(24);

    pub(super) fn get_period_start(time: Timestamp) -> Timestamp {
        let offset_seconds = time.as_second() % Self::PERIOD.as_secs().cast_signed();
        Timestamp::from_second(time.as_second() - offset_seconds).unwrap_or(time)
    }
}

impl Record for HealthSample {
    const IS_DERIVED: bool = true;

    fn get_expiry(&self) -> Option<Timestamp> {
        Some(self.start + Self::RETENTION)
    }
}
