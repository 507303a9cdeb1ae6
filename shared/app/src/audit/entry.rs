//! One entry of the audit log. Nothing here performs I/O.

use std::collections::BTreeMap;
use std::time::Duration;

use headsync_model::truncate_text;
use headsync_storage::Record;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use strum::Display;
use utoipa::ToSchema;

use crate::access::redact_tokens;

const RETENTION: Duration = Duration::from_hours(366 * 24);
const MAX_PARAMETER_COUNT: usize = 12;

/// Where an operation came from. The `headsync` command uses the API.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Display, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Channel {
    #[default]
    Api,
    Page,
    System,
}

/// `started` means that the operation is in progress, or was interrupted and may have taken effect.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Display, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum AuditOutcome {
    #[default]
    Started,
    Succeeded,
    Failed,
    Refused,
}

impl AuditOutcome {
    pub fn from_status(status: u16) -> Self {
        match status {
            ..=399 => Self::Succeeded,
            401 | 403 => Self::Refused,
            _ => Self::Failed,
        }
    }
}

/// A change, or a refused attempt.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct AuditEntry {
    pub at: Timestamp,
    /// The name of the token, `admin token` or `headsync`.
    pub actor: String,
    pub via: Channel,
    /// An operation id of this API, `sign_in` or `sign_out`.
    pub operation: String,
    /// The request's path and query parameters. `by` is the client's claim, and is not verified.
    pub parameters: BTreeMap<String, String>,
    pub outcome: AuditOutcome,
    /// The HTTP status of the result.
    pub status: Option<u16>,
}

impl Record for AuditEntry {
    fn get_expiry(&self) -> Option<Timestamp> {
        Some(self.at + RETENTION)
    }
}

impl AuditEntry {
    /// The log sets `at` when it stores the entry.
    pub fn new<'a>(
        actor: &str,
        via: Channel,
        operation: &str,
        parameters: impl IntoIterator<Item = (&'a str, &'a str)>,
    ) -> Self {
        let mut entry = Self { actor: actor.into(), via, operation: operation.into(), ..Self::default() };
        entry.add_parameters(parameters);
        entry
    }

    /// Skips empty values. If a name is repeated, its first value is kept.
    pub(super) fn add_parameters<'a>(&mut self, parameters: impl IntoIterator<Item = (&'a str, &'a str)>) {
        for (name, value) in parameters {
            if !value.is_empty() && self.parameters.len() < MAX_PARAMETER_COUNT {
                self.parameters.entry(name.into()).or_insert_with(|| truncate_text(&redact_tokens(value)));
            }
        }
    }
}
