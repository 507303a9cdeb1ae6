//! The `[router]` table.

use std::path::PathBuf;
use std::time::Duration;

use headsync_rules::{Rules, SyntaxError};
use serde::Deserialize;

use crate::duration;
use crate::error::ConfigError;
use crate::retry::RetryPolicy;
use crate::secret::Secret;

/// One pass over a queue's history reads this many events.
const MAX_RETENTION_COUNT: usize = 10_000;
/// A stored body expires after this many days.
const MAX_RETENTION_DAYS: u64 = 366;

#[derive(Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RouterConfig {
    /// Relative to the configuration file.
    pub rules: PathBuf,
    /// Signs each request.
    pub secret: Option<Secret>,
    #[serde(default)]
    pub retry: RetryPolicy,
    /// How long an event is retained in a queue that has no `RETENTION`.
    #[serde(
        rename = "keep",
        default = "duration::from_seconds::<{ 7 * 86_400 }>",
        deserialize_with = "duration::deserialize_at_least_one_second"
    )]
    pub default_retention: Duration,
}

pub(crate) type RulesParser = fn(&str) -> Result<Rules, SyntaxError>;

impl RouterConfig {
    pub(crate) fn parse_rules(&self, text: &str, parse: RulesParser) -> Result<Rules, ConfigError> {
        let create_error =
            |message| ConfigError { line: None, message: format!("{}: {message}", self.rules.display()) };
        let rules = parse(text).map_err(|error| create_error(error.to_string()))?;
        let exceeds_limits = |queue: &&str| {
            rules.get_retention(queue).is_some_and(|retention| {
                retention.max_count > Some(MAX_RETENTION_COUNT) || retention.max_age_days > Some(MAX_RETENTION_DAYS)
            })
        };
        if let Some(queue) = rules.get_queue_names().find(exceeds_limits) {
            return Err(create_error(format!(
                "the RETENTION of the queue `{queue}` exceeds the maximum of LAST {MAX_RETENTION_COUNT} or {MAX_RETENTION_DAYS} DAYS"
            )));
        }
        Ok(rules)
    }
}
