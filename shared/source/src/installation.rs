//! The record of one credential: its access token, its rate limits, and the progress of its sweeps.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use headsync_model::{InstallationId, Key, RepoId, Task, is_root_installation};
use headsync_storage::{ExponentialBackoff, Record, ScheduledRecord};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::batch_limit::BatchLimit;
use crate::pager::Pager;
use crate::response::{Api, Quota, SourceError};

/// A token is replaced this long before it expires.
const TOKEN_RENEWAL_MARGIN: Duration = Duration::from_mins(3);

/// GitHub's advice for a secondary limit that gives no end time: wait a minute, then exponentially longer.
const THROTTLE_BACKOFF: ExponentialBackoff =
    ExponentialBackoff { initial_delay: Duration::from_mins(1), multiplier: 2, max_delay: Duration::from_mins(64) };

/// `throttle_count` is reset once the last rate limit has been over for this long.
const THROTTLE_RESET_PERIOD: Duration = Duration::from_mins(10);

/// The minimum prevents a busy loop when the reset time has already passed on the local clock.
const MIN_RATE_LIMIT_DURATION: Duration = Duration::from_secs(1);
const MAX_RATE_LIMIT_DURATION: Duration = Duration::from_hours(2);

/// An account on which the App is installed.
#[derive(Clone, Debug)]
pub struct Account {
    pub installation: InstallationId,
    pub login: String,
    pub is_suspended: bool,
}

/// An installation's access token. Only the adapter can decrypt it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AccessToken {
    #[serde(rename = "sealed")]
    pub encrypted: Arc<str>,
    #[serde(rename = "expires")]
    pub expires_at: Timestamp,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum DisabledReason {
    Suspended,
    Uninstalled,
}

impl DisabledReason {
    pub fn from_error(error: &SourceError) -> Option<Self> {
        match error {
            SourceError::Suspended => Some(Self::Suspended),
            SourceError::Uninstalled => Some(Self::Uninstalled),
            _ => None,
        }
    }
}

impl From<DisabledReason> for SourceError {
    fn from(reason: DisabledReason) -> Self {
        match reason {
            DisabledReason::Suspended => Self::Suspended,
            DisabledReason::Uninstalled => Self::Uninstalled,
        }
    }
}

/// Where the last sweep stopped, when one sweep cannot check every branch.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Coverage {
    /// The last branch checked in round-robin order. The next sweep resumes after it.
    pub cursor: (RepoId, String),
    #[serde(rename = "branches")]
    pub branch_count: usize,
    /// The branches checked in round-robin order by the last sweep that checked any.
    #[serde(rename = "per_sweep")]
    pub checked_count: usize,
}

impl Coverage {
    /// How many sweeps it takes to check every branch once.
    pub fn get_sweeps_per_pass(&self) -> usize {
        self.branch_count.div_ceil(self.checked_count.max(1))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Installation {
    pub id: InstallationId,
    /// Whether the record is in the index of installations, which sweeps read.
    #[serde(rename = "on_roster")]
    pub(crate) is_indexed: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub account: Option<String>,
    #[serde(rename = "lapse", skip_serializing_if = "Option::is_none")]
    pub disabled_reason: Option<DisabledReason>,
    #[serde(skip_serializing_if = "Option::is_none")]
    token: Option<AccessToken>,
    #[serde(rename = "paused", skip_serializing_if = "BTreeMap::is_empty")]
    rate_limited_until: BTreeMap<Api, Timestamp>,
    /// Consecutive secondary limits that gave no end time.
    #[serde(rename = "strikes")]
    throttle_count: u32,
    /// Updated only on a change of a tenth of the limit, so that an idle installation causes no writes.
    #[serde(rename = "quota", skip_serializing_if = "BTreeMap::is_empty")]
    pub quotas: BTreeMap<Api, Quota>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub coverage: Option<Coverage>,
    /// The position in the list of the installation's repos.
    pub inventory: Pager,
    /// Set by the latest GraphQL timeout.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub batch_limit: Option<BatchLimit>,
    /// Why the last sweep could not read from the source.
    #[serde(rename = "error", skip_serializing_if = "Option::is_none")]
    pub last_error: Option<String>,
}

impl Installation {
    /// Applies an entry of the App's list of installations.
    pub fn register_account(&mut self, account: &Account) {
        self.id = account.installation;
        self.is_indexed = true;
        self.account = Some(account.login.clone());
        if account.is_suspended {
            self.disable(DisabledReason::Suspended);
        } else {
            self.disabled_reason = None;
        }
    }

    /// Makes the next sweep list every repo and request a new token, which shows whether the installation is disabled.
    pub fn invalidate_access(&mut self, id: InstallationId) {
        self.id = id;
        self.is_indexed = true;
        self.token = None;
        self.disabled_reason = None;
        self.inventory.restart_scan();
    }

    /// Whether a request as installation `id` must be preceded by a request for a token.
    pub fn needs_token(&self, id: InstallationId, now: Timestamp) -> bool {
        !is_root_installation(id) && self.get_usable_token(now).is_none()
    }

    /// Also true for a token that is due for renewal.
    pub fn has_unexpired_token(&self, now: Timestamp) -> bool {
        self.token.as_ref().is_some_and(|token| now < token.expires_at)
    }

    /// `None` unless `api` is rate-limited at `now`.
    pub fn get_rate_limit_end(&self, api: Api, now: Timestamp) -> Option<Timestamp> {
        self.rate_limited_until.get(&api).copied().filter(|until| now < *until)
    }

    pub(crate) fn get_usable_token(&self, now: Timestamp) -> Option<&AccessToken> {
        self.token.as_ref().filter(|token| now + TOKEN_RENEWAL_MARGIN < token.expires_at)
    }

    pub(crate) fn set_token(&mut self, token: AccessToken) {
        self.token = Some(token);
        self.disabled_reason = None;
    }

    pub(crate) fn disable(&mut self, reason: DisabledReason) {
        self.token = None;
        self.disabled_reason = Some(reason);
    }

    /// Applies `error`, which is the `QuotaExhausted` or `Throttled` response to a request to `api`.
    pub(crate) fn record_rate_limit(&mut self, api: Api, error: &SourceError, now: Timestamp) {
        let last_limit_end = self.rate_limited_until.values().max().copied();
        if last_limit_end.is_none_or(|end| end + THROTTLE_RESET_PERIOD < now) {
            self.throttle_count = 0;
        }
        if let SourceError::QuotaExhausted { until } = *error {
            self.extend_rate_limit(api, until, now);
            return;
        }
        let until = if let SourceError::Throttled { until: Some(until) } = *error {
            until
        } else if self.get_rate_limit_end(api, now).is_some() {
            // Requests that were in flight together count once.
            return;
        } else {
            let delay = THROTTLE_BACKOFF.get_delay(self.throttle_count);
            self.throttle_count += 1;
            now + delay
        };
        self.extend_rate_limit(Api::Rest, until, now);
        self.extend_rate_limit(Api::Graphql, until, now);
    }

    fn extend_rate_limit(&mut self, api: Api, until: Timestamp, now: Timestamp) {
        let until = until.clamp(now + MIN_RATE_LIMIT_DURATION, now + MAX_RATE_LIMIT_DURATION);
        let end = self.rate_limited_until.entry(api).or_insert(until);
        *end = until.max(*end);
    }

    pub(crate) fn record_quota(&mut self, api: Api, quota: Quota) {
        let is_outdated = |stored: &Quota| {
            stored.limit != quota.limit || stored.remaining.abs_diff(quota.remaining) >= quota.limit / 10
        };
        if self.quotas.get(&api).is_none_or(is_outdated) {
            self.quotas.insert(api, quota);
        }
    }
}

impl Record for Installation {
    const IS_DERIVED: bool = true;

    fn get_group_key(&self) -> Option<Key> {
        self.is_indexed.then(|| Key::for_sweep_shard_entry(self.id, None))
    }
}

/// A webhook about the installation appends an event without content.
impl ScheduledRecord for Installation {
    type Id = InstallationId;

    fn build_key(id: &InstallationId) -> Key {
        Key::for_installation(*id)
    }

    fn build_task(id: &InstallationId) -> Task {
        Task::RefreshInstallation { installation: *id }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const NOW: Timestamp = Timestamp::UNIX_EPOCH;
    const MINUTE: Duration = Duration::from_mins(1);
    const THROTTLED: SourceError = SourceError::Throttled { until: None };

    fn build_token(expires_at: Timestamp) -> AccessToken {
        AccessToken { encrypted: "ciphertext".into(), expires_at }
    }

    #[test]
    fn exhausted_quota_limits_only_the_api_that_was_called() {
        let mut installation = Installation::default();
        installation.record_rate_limit(Api::Graphql, &SourceError::QuotaExhausted { until: NOW + MINUTE }, NOW);
        assert_eq!(installation.get_rate_limit_end(Api::Graphql, NOW), Some(NOW + MINUTE));
        assert_eq!(installation.get_rate_limit_end(Api::Rest, NOW), None);
    }

    #[test]
    fn rate_limit_that_ends_in_the_past_lasts_the_minimum_duration() {
        let mut installation = Installation::default();
        installation.record_rate_limit(Api::Rest, &SourceError::QuotaExhausted { until: NOW - MINUTE }, NOW);
        assert_eq!(installation.get_rate_limit_end(Api::Rest, NOW), Some(NOW + MIN_RATE_LIMIT_DURATION));
    }

    #[test]
    fn consecutive_throttles_double_the_delay_of_both_apis() {
        let mut installation = Installation::default();
        let mut now = NOW;
        for expected_minutes in [1, 2, 4, 8, 16, 32, 64, 64] {
            // The second response belongs to a concurrent request, and must not count.
            installation.record_rate_limit(Api::Rest, &THROTTLED, now);
            installation.record_rate_limit(Api::Rest, &THROTTLED, now);
            assert_eq!(installation.get_rate_limit_end(Api::Graphql, now), Some(now + MINUTE * expected_minutes));
            now += MINUTE * expected_minutes;
        }

        now += THROTTLE_RESET_PERIOD + MINUTE;
        installation.record_rate_limit(Api::Rest, &THROTTLED, now);
        assert_eq!(installation.get_rate_limit_end(Api::Rest, now), Some(now + MINUTE));
    }

    #[test]
    fn token_is_renewed_before_it_expires() {
        let mut installation = Installation::default();
        installation.set_token(build_token(NOW + 4 * MINUTE));
        assert!(!installation.needs_token(7, NOW));
        assert!(installation.needs_token(7, NOW + MINUTE));
        assert!(installation.has_unexpired_token(NOW + MINUTE));
    }

    #[test]
    fn suspended_account_discards_the_token() {
        let mut installation = Installation::default();
        installation.set_token(build_token(NOW + 60 * MINUTE));
        installation.register_account(&Account { installation: 7, login: "acme".into(), is_suspended: true });
        assert_eq!(installation.disabled_reason, Some(DisabledReason::Suspended));
        assert!(!installation.has_unexpired_token(NOW));
    }

    #[test]
    fn quota_is_updated_only_on_a_change_of_a_tenth() {
        let mut installation = Installation::default();
        for (remaining, expected) in [(5000, 5000), (4501, 5000), (4500, 4500)] {
            installation.record_quota(Api::Rest, Quota { limit: 5000, remaining, resets_at: NOW });
            assert_eq!(installation.quotas[&Api::Rest].remaining, expected);
        }
    }
}
