//! A rollout's side of the limiter.

use std::time::Duration;

use headsync_config::Site;
use headsync_model::compute_stable_hash;
use headsync_storage::Attempts;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// A queued rollout repeats its request at this interval, in case the limiter's message was lost.
const POLL_INTERVAL: Duration = Duration::from_mins(5);

/// The permission for one attempt, from its request to its release.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Permit {
    #[serde(rename = "gate")]
    pub limiter_id: u64,
    #[serde(rename = "number")]
    pub(super) id: u64,
    #[serde(rename = "since")]
    pub requested_at: Timestamp,
    #[serde(rename = "stage")]
    state: PermitState,
    /// A rollback precedes every other queued permit.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    has_priority: bool,
    /// The default limit for commands counts processes, and not builds that await confirmation.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    ends_with_call: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
enum PermitState {
    #[serde(rename = "in_line")]
    Queued {
        #[serde(rename = "ask_at")]
        poll_at: Timestamp,
    },
    #[serde(rename = "through")]
    Granted { start_by: Timestamp },
    #[serde(rename = "used")]
    Used,
}

impl Permit {
    /// Returns `None` if `site` has no limit.
    pub fn get_limiter_id(site: &Site) -> Option<u64> {
        let name = match &site.get_limit()?.group {
            Some(group) => format!("group {group}"),
            None => site.target.get_builder_key(),
        };
        Some(compute_stable_hash(&name))
    }

    pub fn new(limiter_id: u64, site: &Site, holder: u64, has_priority: bool, now: Timestamp) -> Self {
        Self {
            limiter_id,
            // One worker may request two permits, and releasing the first must not release the second.
            id: holder.wrapping_add_signed(now.as_millisecond()),
            requested_at: now,
            state: PermitState::Queued { poll_at: now + POLL_INTERVAL },
            has_priority,
            ends_with_call: site.limit.is_none(),
        }
    }

    pub fn is_same(&self, other: &Self) -> bool {
        self.id == other.id
    }

    pub fn is_used(&self) -> bool {
        self.state == PermitState::Used
    }

    pub fn is_needed_by(&self, attempts: &Attempts) -> bool {
        if self.ends_with_call { attempts.is_calling() } else { attempts.is_in_flight() }
    }

    pub fn is_usable(&self, now: Timestamp) -> bool {
        matches!(self.state, PermitState::Granted { start_by } if now < start_by)
    }

    /// Returns whether a call may start at `now`. Otherwise the permit has to be requested again.
    pub fn try_use(&mut self, now: Timestamp) -> bool {
        match self.state {
            PermitState::Granted { .. } if self.is_usable(now) => self.state = PermitState::Used,
            PermitState::Queued { poll_at } if now < poll_at => {}
            _ => self.state = PermitState::Queued { poll_at: now + POLL_INTERVAL },
        }
        self.is_used()
    }

    pub fn grant(&mut self, start_by: Timestamp) {
        if !self.is_used() {
            self.state = PermitState::Granted { start_by };
        }
    }

    pub fn get_poll_time(&self) -> Timestamp {
        match self.state {
            PermitState::Queued { poll_at } => poll_at,
            _ => self.requested_at,
        }
    }

    pub fn poll_now(&mut self, now: Timestamp) {
        if let PermitState::Queued { poll_at } = &mut self.state {
            *poll_at = now;
        }
    }

    pub(super) fn build_ticket_sort_key(&self) -> String {
        // `-` sorts before every digit.
        let priority = if self.has_priority { "-" } else { "" };
        format!("{priority}{:015}#{}", self.requested_at.as_millisecond(), self.id)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn build_permit(has_priority: bool, second: i64) -> Permit {
        let site = Site::parse("name = 'a'\nrepo = 'a/a'\ntarget.kind = 'eventbridge'\nlimit.concurrency = 1").unwrap();
        Permit::new(1, &site, 7, has_priority, Timestamp::constant(second, 0))
    }

    #[test]
    fn two_requests_of_one_worker_are_distinct_permits() {
        assert!(!build_permit(false, 1).is_same(&build_permit(false, 2)));
    }

    #[test]
    fn rollback_sorts_before_earlier_requests() {
        assert!(build_permit(true, 9).build_ticket_sort_key() < build_permit(false, 1).build_ticket_sort_key());
    }

    #[test]
    fn grant_is_usable_only_before_its_deadline() {
        let mut permit = build_permit(false, 0);
        permit.grant(Timestamp::constant(15, 0));
        assert!(permit.clone().try_use(Timestamp::constant(14, 0)));
        assert!(!permit.try_use(Timestamp::constant(15, 0)));
    }
}
