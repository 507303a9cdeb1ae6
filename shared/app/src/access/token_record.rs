//! A named token as it is requested, stored and listed. Nothing here performs I/O.

use std::ops::RangeInclusive;
use std::time::Duration;

use headsync_storage::Record;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use strum::Display;
use utoipa::ToSchema;

use super::credential::{Credential, compute_hash};
use super::principal::Principal;
use super::role::Role;
use super::scope::{Scope, is_valid_entry};

const MAX_NAME_BYTES: usize = 64;
const LIFETIMES: RangeInclusive<Duration> = Duration::from_secs(1)..=Duration::from_hours(10 * 366 * 24);

/// How long a revoked or expired token stays listed.
const INACTIVE_RETENTION: Duration = Duration::from_hours(30 * 24);

/// The actor of the changes that headsync makes itself.
pub(crate) const SYSTEM_ACTOR: &str = "headsync";

/// A token to create.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct TokenRequest {
    /// The actor that the token's changes are recorded under.
    #[schema(pattern = "^[A-Za-z0-9][A-Za-z0-9_.@-]{0,63}$")]
    pub name: String,
    pub role: Role,
    /// Limits the token to the sites with these names.
    #[serde(default)]
    pub sites: Vec<String>,
    /// Limits the token to these repos, each `owner/name` or a pattern such as `owner/*`.
    #[serde(default)]
    pub repos: Vec<String>,
    /// The token's lifetime, such as `90d`. By default it does not expire.
    pub expires: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum TokenState {
    Active,
    Expired,
    Revoked,
}

/// A named token, without its value.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct TokenInfo {
    pub name: String,
    pub role: Role,
    pub scope: Scope,
    pub state: TokenState,
    pub created_at: Timestamp,
    pub created_by: String,
    /// Null if the token does not expire.
    pub expires_at: Option<Timestamp>,
    pub revoked_at: Option<Timestamp>,
}

/// A new token.
#[derive(Serialize, Deserialize, ToSchema)]
pub struct CreatedToken {
    /// The bearer token. Only its hash is stored, so it cannot be shown again.
    pub token: String,
    #[serde(flatten)]
    pub info: TokenInfo,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct TokenRecord {
    /// Empty if the record is absent or corrupt.
    pub hash: String,
    role: Role,
    scope: Scope,
    created_at: Timestamp,
    created_by: String,
    expires_at: Option<Timestamp>,
    revoked_at: Option<Timestamp>,
}

impl Record for TokenRecord {
    /// A corrupt record reads as absent, so its token is refused and its name can be reused.
    const IS_DERIVED: bool = true;

    fn get_expiry(&self) -> Option<Timestamp> {
        Some(self.revoked_at.or(self.expires_at)? + INACTIVE_RETENTION)
    }
}

impl TokenRecord {
    pub fn new(request: &TokenRequest, token: &str, actor: &str, now: Timestamp) -> Result<Self, String> {
        let lifetime = request.expires.as_deref().map(parse_lifetime).transpose()?;
        Ok(Self {
            hash: compute_hash(token),
            role: request.role,
            scope: Scope::parse(&request.sites, &request.repos)?,
            created_at: now,
            created_by: actor.into(),
            expires_at: lifetime.map(|lifetime| now + lifetime),
            revoked_at: None,
        })
    }

    pub fn exists(&self) -> bool {
        !self.hash.is_empty()
    }

    pub fn is_active(&self, now: Timestamp) -> bool {
        self.exists() && self.get_state(now) == TokenState::Active
    }

    fn get_state(&self, now: Timestamp) -> TokenState {
        if self.revoked_at.is_some() {
            TokenState::Revoked
        } else if self.expires_at.is_some_and(|expires_at| expires_at <= now) {
            TokenState::Expired
        } else {
            TokenState::Active
        }
    }

    /// Returns whether the record changed.
    pub fn revoke(&mut self, now: Timestamp) -> bool {
        let is_revocable = self.exists() && self.revoked_at.is_none();
        if is_revocable {
            self.revoked_at = Some(now);
        }
        is_revocable
    }

    /// Revokes the token instead of emptying a list, because an empty list sets no limit. Returns whether it changed.
    pub fn remove_from_scope(&mut self, site: &str, is_removed_repo: impl Fn(&str) -> bool, now: Timestamp) -> bool {
        let mut scope = self.scope.clone();
        scope.sites.retain(|name| name != site);
        scope.repos.retain(|name| name.contains('*') || !is_removed_repo(name));
        if scope.sites.is_empty() != self.scope.sites.is_empty()
            || scope.repos.is_empty() != self.scope.repos.is_empty()
        {
            return self.revoke(now);
        }
        std::mem::replace(&mut self.scope, scope) != self.scope
    }

    pub fn into_credential(self, name: &str) -> Credential {
        Credential {
            principal: Principal { name: name.into(), role: self.role, scope: self.scope },
            token_hash: self.hash,
        }
    }

    pub fn into_info(self, name: &str, now: Timestamp) -> TokenInfo {
        let state = self.get_state(now);
        let Self { role, scope, created_at, created_by, expires_at, revoked_at, .. } = self;
        TokenInfo { name: name.into(), role, scope, state, created_at, created_by, expires_at, revoked_at }
    }
}

/// The error does not quote `name`, which may be a token that was pasted by mistake.
pub(super) fn check_token_name(name: &str) -> Result<(), String> {
    if name.eq_ignore_ascii_case(SYSTEM_ACTOR) {
        return Err(format!("the token name `{SYSTEM_ACTOR}` is reserved"));
    }
    if is_valid_entry(name, MAX_NAME_BYTES, "-_.@") && name.starts_with(|first: char| first.is_ascii_alphanumeric()) {
        return Ok(());
    }
    Err(format!(
        "a token's name has up to {MAX_NAME_BYTES} letters, digits, `-`, `_`, `.` and `@`, and starts with a letter or digit"
    ))
}

fn parse_lifetime(text: &str) -> Result<Duration, String> {
    // Lowercased like the durations of the configuration, because humantime would read "7M" as seven months.
    let lifetime = humantime::parse_duration(&text.to_ascii_lowercase()).ok();
    lifetime.filter(|lifetime| LIFETIMES.contains(lifetime)).ok_or_else(|| {
        format!(r#"`expires` is {text:?}: expected a duration from 1 second to 10 years, such as "90d""#)
    })
}
