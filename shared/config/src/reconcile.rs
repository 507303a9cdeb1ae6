//! The `[reconcile]` table.

use std::num::NonZeroU32;
use std::time::Duration;

use serde::Deserialize;

use crate::duration;

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Reconcile {
    #[serde(deserialize_with = "duration::deserialize_at_least_one_second")]
    pub interval: Duration,
    /// The maximum number of requests per sweep and installation.
    pub budget: NonZeroU32,
    pub strategy: SweepStrategy,
    /// Polls the most recently pushed repos while webhooks are being lost.
    pub fast_polling: bool,
}

impl Default for Reconcile {
    fn default() -> Self {
        let budget = const { NonZeroU32::new(200).unwrap() };
        Self { interval: Duration::from_secs(60), budget, strategy: SweepStrategy::Auto, fast_polling: true }
    }
}

/// How a sweep reads HEADs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SweepStrategy {
    /// `Etag` for an installation with one branch or a personal token with up to eight, and otherwise `Batch`.
    Auto,
    /// One conditional REST request for each branch.
    Etag,
    /// One GraphQL request for each hundred branches.
    Batch,
}
