//! The `eventbridge` target.

use std::time::Duration;

use serde::Deserialize;

use crate::duration;

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct EventBridgeTarget {
    /// A name or an ARN.
    pub bus: String,
    pub source: String,
    #[serde(deserialize_with = "duration::deserialize_positive")]
    pub timeout: Duration,
}

impl Default for EventBridgeTarget {
    fn default() -> Self {
        Self { bus: "default".into(), source: "headsync".into(), timeout: Duration::from_secs(30) }
    }
}

impl EventBridgeTarget {
    pub(crate) fn check(&self) -> Result<(), String> {
        if self.bus.is_empty() {
            return Err("`bus` is empty".into());
        }
        if self.source.is_empty() || self.source.starts_with("aws.") {
            return Err("`source` must not be empty or start with `aws.`".into());
        }
        Ok(())
    }
}
