//! The notifications that do not come from a rollout: health events, and the sample that an operator sends.

mod findings;
mod monitor;
mod sample;

pub(crate) use monitor::HealthMonitor;
pub use sample::{NotificationTestResult, NotificationTester};
