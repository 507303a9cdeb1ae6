//! The stored lock of a concurrency group, and its transitions.

use std::time::Duration;

use headsync_model::get_duration_between;
use headsync_storage::{PollInterval, Record};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// A reservation outlasts its owner's next poll by this much.
const RESERVATION_MARGIN: Duration = Duration::from_secs(30);

/// A run may be waiting for an approval, so it is preempted at one of these ages.
const SHORT_HOLD_TIMEOUT: Duration = Duration::from_mins(15);
const LONG_HOLD_TIMEOUT: Duration = Duration::from_hours(1);

const RETENTION: Duration = Duration::from_hours(24);

/// One site's production deploys, or one of its previews.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Owner {
    pub site: String,
    pub repo_id: u64,
    pub pull_request: Option<u64>,
}

impl Owner {
    fn is_preview(&self) -> bool {
        self.pull_request.is_some()
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Holder {
    pub owner: Owner,
    pub acquired_at: Timestamp,
    /// `None` until the dispatch has returned. It may be only a lower bound: see `WorkflowClient::dispatch_run`.
    pub run_id: Option<u64>,
    /// Until then the run counts as unfinished without a request, so all waiters share one poll.
    pub active_until: Timestamp,
    /// An operator requested the deploy, as with `pin` or `redeploy`.
    #[serde(default)]
    pub is_manual: bool,
}

impl Holder {
    fn is_manual_production(&self) -> bool {
        self.is_manual && !self.owner.is_preview()
    }

    /// The age from which `waiter` preempts this holder. A preview never preempts production.
    fn get_hold_timeout(&self, waiter: &Self) -> Option<Duration> {
        // One command can redeploy many sites, whose runs must not cancel each other.
        if waiter.is_manual_production() {
            return Some(if self.is_manual_production() { SHORT_HOLD_TIMEOUT } else { Duration::ZERO });
        }
        match (self.owner.is_preview(), waiter.owner.is_preview()) {
            (false, true) => None,
            (true, false) => Some(SHORT_HOLD_TIMEOUT),
            _ => Some(LONG_HOLD_TIMEOUT),
        }
    }

    pub fn get_next_poll_time(&self, now: Timestamp) -> Timestamp {
        now + PollInterval::BUILD.get_delay(self.acquired_at, now)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct LockState {
    holder: Option<Holder>,
    /// The waiter that acquires the lock next, and when that expires unless it polls again.
    reservation: Option<(Owner, Timestamp)>,
    updated_at: Timestamp,
}

impl Record for LockState {
    fn get_expiry(&self) -> Option<Timestamp> {
        Some(self.updated_at + RETENTION)
    }
}

/// Removes a purged site from the lock with `key`. Returns whether the lock referred to the site.
pub async fn remove_site_from_lock(
    records: &headsync_storage::RecordStore,
    key: headsync_model::Key,
    site: &str,
) -> Result<bool, headsync_storage::Error> {
    let remove_site = |state: &mut LockState, _| {
        let holder = state.holder.take_if(|holder| holder.owner.site == site);
        let reservation = state.reservation.take_if(|(owner, _)| owner.site == site);
        holder.is_some() || reservation.is_some()
    };
    records.load_and_update(key, remove_site).await
}

impl LockState {
    pub fn get_holder(&self) -> Option<&Holder> {
        self.holder.as_ref()
    }

    /// Does nothing unless the holder is still `expected`.
    pub fn replace_holder(&mut self, expected: &Holder, replacement: Option<Holder>, now: Timestamp) {
        if self.holder.as_ref() == Some(expected) {
            self.holder = replacement;
            self.updated_at = now;
        }
    }

    /// `Err` is the time at which `candidate` should retry.
    pub fn try_acquire(&mut self, candidate: &Holder, now: Timestamp) -> Result<(), Timestamp> {
        let owner = &candidate.owner;
        let outranks = |other: &Owner| candidate.is_manual_production() || (other.is_preview() && !owner.is_preview());
        let blocker = self.holder.as_ref().filter(|holder| {
            let is_preempted = holder
                .get_hold_timeout(candidate)
                .is_some_and(|timeout| timeout <= get_duration_between(holder.acquired_at, now));
            holder.owner != *owner && !is_preempted
        });
        let is_next =
            self.reservation.as_ref().is_none_or(|(other, until)| other == owner || *until <= now || outranks(other));
        if is_next && blocker.is_none() {
            *self = Self { holder: Some(candidate.clone()), reservation: None, updated_at: now };
            return Ok(());
        }
        let retry_at = self.holder.as_ref().unwrap_or(candidate).get_next_poll_time(now);
        if is_next {
            self.reservation = Some((owner.clone(), retry_at + RESERVATION_MARGIN));
            self.updated_at = now;
        }
        Err(retry_at)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const START: Timestamp = Timestamp::constant(1_000_000, 0);

    fn create_holder(site: &str, pull_request: Option<u64>) -> Holder {
        let owner = Owner { site: site.into(), repo_id: 1, pull_request };
        Holder { owner, acquired_at: START, run_id: None, active_until: START, is_manual: false }
    }

    fn create_manual_holder(site: &str) -> Holder {
        Holder { is_manual: true, ..create_holder(site, None) }
    }

    fn create_held_lock(holder: &Holder) -> LockState {
        let mut state = LockState::default();
        state.try_acquire(holder, START).unwrap();
        state
    }

    #[test]
    fn holder_is_preempted_exactly_at_its_hold_timeout() {
        for (holder, waiter, timeout) in [
            (create_holder("a", None), create_holder("b", None), LONG_HOLD_TIMEOUT),
            (create_holder("a", Some(1)), create_holder("a", Some(2)), LONG_HOLD_TIMEOUT),
            (create_holder("a", Some(1)), create_holder("a", None), SHORT_HOLD_TIMEOUT),
            (create_manual_holder("a"), create_manual_holder("b"), SHORT_HOLD_TIMEOUT),
        ] {
            let mut state = create_held_lock(&holder);
            assert!(state.try_acquire(&waiter, START + timeout - Duration::from_secs(1)).is_err(), "{waiter:?}");
            assert_eq!(state.try_acquire(&waiter, START + timeout), Ok(()), "{waiter:?}");
            assert_eq!(state.get_holder(), Some(&waiter));
        }
    }

    #[test]
    fn preview_never_preempts_production() {
        let mut state = create_held_lock(&create_holder("a", None));
        assert!(state.try_acquire(&create_holder("a", Some(1)), START + 10 * LONG_HOLD_TIMEOUT).is_err());
    }

    #[test]
    fn manual_production_deploy_preempts_an_automatic_one_immediately() {
        let mut state = create_held_lock(&create_holder("a", None));
        assert_eq!(state.try_acquire(&create_manual_holder("b"), START), Ok(()));
    }

    #[test]
    fn reservation_blocks_other_waiters_until_it_expires() {
        let holder = create_holder("a", None);
        let mut state = create_held_lock(&holder);
        let retry_at = state.try_acquire(&create_holder("b", None), START).unwrap_err();
        state.replace_holder(&holder, None, START);

        let late_waiter = create_holder("c", None);
        assert!(state.try_acquire(&late_waiter, retry_at).is_err());
        assert_eq!(state.clone().try_acquire(&create_holder("b", None), retry_at), Ok(()));
        assert_eq!(state.try_acquire(&late_waiter, retry_at + RESERVATION_MARGIN), Ok(()));
    }

    #[test]
    fn holder_is_replaced_only_if_it_is_the_expected_one() {
        let holder = create_holder("a", None);
        let mut state = create_held_lock(&holder);
        state.replace_holder(&create_holder("b", None), None, START);
        assert_eq!(state.get_holder(), Some(&holder));
    }
}
