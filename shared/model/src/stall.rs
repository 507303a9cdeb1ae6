//! Why a site is not converging. Status rows, `why`, the page and the gauges all report this value.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::text::truncate_text;

/// What prevents a site from converging.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Stall {
    pub kind: StallKind,
    pub since: Timestamp,
    pub cause: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum StallKind {
    /// Reads of the repo fail.
    Source,
    /// Sweeps do not finish, so a lost webhook would not be recovered.
    Sweeps,
    /// Work is overdue: the workers or the queue are down or saturated.
    Workers,
    /// The deploy has failed and is being retried.
    Target,
    /// The probe no longer finds the deployed commit.
    Drift,
    /// The pinned commit is not deployed yet.
    Rollback,
    /// A stored record is corrupt.
    Record,
}

impl Stall {
    pub fn new(kind: StallKind, since: Timestamp, cause: impl ToString) -> Self {
        Self { kind, since, cause: truncate_text(&cause.to_string()) }
    }

    /// A failed read of the source. It keeps the `since` of the `previous` consecutive failure.
    pub fn from_source_error(error: impl ToString, previous: Option<&Self>, now: Timestamp) -> Self {
        Self::new(StallKind::Source, previous.map_or(now, |previous| previous.since), error)
    }
}
