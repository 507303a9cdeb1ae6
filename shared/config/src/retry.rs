//! The `retry` table of a site, of `[call]` or of `[router]`.

use std::num::NonZeroU32;
use std::time::Duration;

use serde::Deserialize;

use crate::duration;

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct RetryPolicy {
    pub attempts: NonZeroU32,
    #[serde(deserialize_with = "duration::deserialize_positive")]
    pub first_delay: Duration,
    #[serde(deserialize_with = "duration::deserialize_positive")]
    pub max_delay: Duration,
    /// How often a dead letter is retried if its last failure was an outage.
    #[serde(deserialize_with = "duration::deserialize_or_off")]
    pub recovery_interval: Option<Duration>,
}

impl Default for RetryPolicy {
    fn default() -> Self {
        let attempts = const { NonZeroU32::new(5).unwrap() };
        Self {
            attempts,
            first_delay: Duration::from_secs(10),
            max_delay: Duration::from_hours(1),
            recovery_interval: Some(Duration::from_hours(1)),
        }
    }
}
