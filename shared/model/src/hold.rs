//! An operator's pause or pin.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::sha::Sha;
use crate::text::truncate_text;

/// A pause or a pin. Pushes are not deployed while it lasts.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Hold {
    /// The commit that the site is pinned to. It is null for a pause.
    pub pin: Option<Sha>,
    pub since: Timestamp,
    /// Who requested the hold.
    #[serde(rename = "by")]
    pub actor: Option<String>,
    #[serde(default)]
    pub reason: Option<String>,
    /// When a pause expires. Absent if the hold lasts until `resume`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub until: Option<Timestamp>,
}

impl Hold {
    pub fn new(pin: Option<Sha>, origin: &CommandOrigin, now: Timestamp) -> Self {
        let actor = origin.actor.as_deref().map(truncate_text);
        Self { pin, since: now, actor, reason: origin.reason.as_deref().map(truncate_text), until: None }
    }

    pub fn with_expiry(self, until: Option<Timestamp>) -> Self {
        Self { until, ..self }
    }

    pub fn is_expired(&self, now: Timestamp) -> bool {
        self.until.is_some_and(|until| until <= now)
    }

    /// Formats the hold as "held by ACTOR: REASON".
    pub fn describe(&self) -> String {
        let actor = self.actor.as_ref().map(|actor| format!(" by {actor}")).unwrap_or_default();
        let reason = self.reason.as_ref().map(|reason| format!(": {reason}")).unwrap_or_default();
        format!("held{actor}{reason}")
    }

    pub fn get_origin(&self) -> CommandOrigin {
        CommandOrigin { actor: self.actor.clone(), reason: self.reason.clone() }
    }
}

/// Who issued a site command, and why.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, ToSchema)]
pub struct CommandOrigin {
    #[serde(rename = "by")]
    pub actor: Option<String>,
    pub reason: Option<String>,
}

impl CommandOrigin {
    pub fn from_actor(actor: &str) -> Self {
        Self { actor: Some(actor.into()), reason: None }
    }

    /// For a command that headsync issues itself.
    pub fn from_reason(reason: &str) -> Self {
        Self { actor: Some("headsync".into()), reason: Some(reason.into()) }
    }

    /// Formats the origin as "ACTOR: REASON". Returns `None` if it has neither.
    pub fn describe(&self) -> Option<String> {
        let parts: Vec<_> = [self.actor.as_deref(), self.reason.as_deref()].into_iter().flatten().collect();
        if parts.is_empty() { None } else { Some(parts.join(": ")) }
    }
}
