//! The record of one destination: its open window and its request in flight, with their transitions.

use std::time::Duration;

use headsync_config::RetryPolicy;
use headsync_model::{DebounceWindow, Failure, Key, KeyRange, Task};
use headsync_storage::{Attempts, Blob, Lease, Record, Schedule, ScheduledRecord};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::call_request::CallBody;

pub(crate) const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);

/// Counted from the dead letter's last incoming call.
pub(crate) const DEAD_LETTER_RETENTION: Duration = Duration::from_hours(60 * 24);
const IDLE_RETENTION: Duration = Duration::from_hours(1);

/// A URL may contain a token, so it is stored encrypted.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum StoredDestination {
    #[serde(rename = "named")]
    Named(String),
    #[serde(rename = "sealed")]
    UntrustedUrl(String),
    /// Written in the rules, so the outbound guard does not apply.
    #[serde(rename = "trusted")]
    TrustedUrl(String),
}

/// The request that a window sends when it fires.
#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PendingRequest {
    #[serde(rename = "to")]
    pub(crate) destination: StoredDestination,
    pub is_get: bool,
    pub(crate) body: Option<Blob<CallBody>>,
    /// The uncompressed size of `body`.
    pub(crate) body_bytes: Option<usize>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct OpenWindow {
    pub window: DebounceWindow,
    #[serde(rename = "wish")]
    pub request: PendingRequest,
    pub debounce: Duration,
    pub max_wait: Duration,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct InFlightRequest {
    /// The idempotency key.
    pub id: String,
    #[serde(rename = "wish")]
    pub request: PendingRequest,
    pub attempts: Attempts,
}

#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Debouncer {
    /// A MAC of the destination.
    pub(crate) id: String,
    /// The destination's name or origin, which is all that is displayed of it.
    pub label: String,
    pub(crate) open: Option<OpenWindow>,
    #[serde(rename = "firing")]
    in_flight: Option<InFlightRequest>,
    /// When the last call arrived, or when the record became idle.
    #[serde(rename = "touched_at")]
    updated_at: Timestamp,
}

impl Debouncer {
    pub fn get_in_flight(&self) -> Option<&InFlightRequest> {
        self.in_flight.as_ref()
    }

    pub(crate) fn is_idle(&self) -> bool {
        self.open.is_none() && self.in_flight.is_none()
    }

    /// The store can take days to delete an expired record.
    pub(crate) fn is_expired(&self, now: Timestamp) -> bool {
        self.get_expiry().is_some_and(|expires_at| expires_at <= now)
    }

    /// Whether the open window contains a call that arrived at `time` or later.
    pub(crate) fn has_call_since(&self, time: Timestamp) -> bool {
        self.open.is_some() && time <= self.updated_at
    }

    pub(crate) fn list_requests(&self) -> impl Iterator<Item = &PendingRequest> {
        self.open.iter().map(|open| &open.request).chain(self.in_flight.iter().map(|in_flight| &in_flight.request))
    }

    pub(crate) fn list_bodies(&self) -> impl Iterator<Item = &Blob<CallBody>> {
        self.list_requests().filter_map(|request| request.body.as_ref())
    }

    /// An upper bound for the next request's body. `None` if a body's size was not stored.
    pub(crate) fn get_max_body_bytes(&self) -> Option<usize> {
        let mut requests = self.list_requests().filter(|request| request.body.is_some());
        requests.try_fold(0, |max_bytes, request| Some(request.body_bytes?.max(max_bytes)))
    }

    /// Returns whether `call` opened a new window. If a window is already open, only the body of `call` is used.
    pub(crate) fn add_call(&mut self, call: &OpenWindow, now: Timestamp) -> bool {
        self.updated_at = now;
        if self.in_flight.as_ref().is_some_and(|in_flight| in_flight.attempts.is_dead()) {
            self.in_flight = None;
        }
        let current_window = self.open.as_ref().map(|open| open.window);
        let open = self.open.get_or_insert_with(|| call.clone());
        open.window = DebounceWindow::extend(current_window, open.debounce, open.max_wait, now);
        open.request.body.clone_from(&call.request.body);
        open.request.body_bytes = call.request.body_bytes;
        current_window.is_none()
    }

    /// Acquires the lease if a request is due. A window that is due replaces a request in backoff.
    pub(crate) fn begin_request(
        &mut self,
        holder: u64,
        retry: &RetryPolicy,
        now: Timestamp,
    ) -> Option<(InFlightRequest, Lease)> {
        if let Some(in_flight) = &mut self.in_flight {
            in_flight.attempts.reclaim_expired_lease(retry, now);
        }
        // An open window replaces a dead request, and an expired one gets no recovery attempt.
        if self.has_attempts(Attempts::is_dead) && (self.open.is_some() || self.is_expired(now)) {
            self.in_flight = None;
        }
        if !self.has_attempts(Attempts::is_calling)
            && let Some(open) = self.open.take_if(|open| open.window.fires_at <= now)
        {
            let id = format!("call-{}-{holder:016x}", self.id);
            self.in_flight = Some(InFlightRequest { id, request: open.request, attempts: Attempts::new(now) });
        }
        let in_flight = self.in_flight.as_mut()?;
        let lease = in_flight.attempts.acquire_lease(holder, REQUEST_TIMEOUT, retry, now)?;
        Some((in_flight.clone(), lease))
    }

    pub(crate) fn finish_request(
        &mut self,
        holder: u64,
        outcome: &Result<(), Failure>,
        retry: &RetryPolicy,
        now: Timestamp,
    ) {
        let Some(in_flight) = self.in_flight.as_mut().filter(|in_flight| in_flight.attempts.is_held_by(holder)) else {
            return;
        };
        match outcome {
            Ok(()) => {
                self.in_flight = None;
                if self.open.is_none() {
                    self.updated_at = now;
                }
            }
            // `updated_at` does not change, so that a dead letter expires no later than its body.
            Err(failure) => {
                in_flight.attempts.record_failure(failure, retry, holder, now);
                if in_flight.attempts.is_dead() && self.open.is_some() {
                    self.in_flight = None;
                }
            }
        }
    }

    /// Resets the attempts of the request `id`. Returns whether it was dead.
    pub(crate) fn retry_dead_request(&mut self, id: &str, now: Timestamp) -> bool {
        match &mut self.in_flight {
            Some(in_flight) if in_flight.id == id && in_flight.attempts.is_dead() => {
                in_flight.attempts = Attempts::new(now);
                true
            }
            _ => false,
        }
    }

    pub(crate) fn expire_lease(&mut self, now: Timestamp) {
        if let Some(in_flight) = &mut self.in_flight {
            in_flight.attempts.expire_lease(now);
        }
    }

    pub(crate) fn flush(&mut self, now: Timestamp) {
        match (&mut self.open, &mut self.in_flight) {
            (Some(open), _) => open.window = DebounceWindow::flush_urgently(Some(open.window), now),
            (None, Some(in_flight)) if !in_flight.attempts.is_calling() => in_flight.attempts.reschedule(now),
            _ => {}
        }
    }

    /// A request that is being sent cannot be stopped, but it is not retried.
    pub(crate) fn cancel(&mut self, now: Timestamp) {
        self.open = None;
        self.in_flight = None;
        self.updated_at = now;
    }

    fn has_attempts(&self, predicate: fn(&Attempts) -> bool) -> bool {
        self.in_flight.as_ref().is_some_and(|in_flight| predicate(&in_flight.attempts))
    }
}

impl Record for Debouncer {
    fn get_schedule(&self) -> Schedule {
        let fires_at = self.open.as_ref().map(|open| open.window.fires_at);
        match (self.in_flight.as_ref().map(|in_flight| in_flight.attempts.get_schedule()), fires_at) {
            (Some(Schedule::At(retry_at)), Some(fires_at)) => Schedule::At(retry_at.min(fires_at)),
            (Some(schedule), _) => schedule,
            (None, fires_at) => fires_at.map_or(Schedule::Idle, Schedule::At),
        }
    }

    fn get_group_key(&self) -> Option<Key> {
        let dead_letter_key =
            self.in_flight.as_ref().and_then(|in_flight| in_flight.attempts.get_dead_letter_key(&in_flight.id));
        if dead_letter_key.is_some() || self.is_idle() {
            return dead_letter_key;
        }
        Some(KeyRange::for_open_windows().build_key(&self.id))
    }

    fn get_expiry(&self) -> Option<Timestamp> {
        match (&self.open, &self.in_flight) {
            (None, None) => Some(self.updated_at + IDLE_RETENTION),
            (None, Some(in_flight)) if in_flight.attempts.is_dead_letter() => {
                Some(self.updated_at + DEAD_LETTER_RETENTION)
            }
            _ => None,
        }
    }
}

impl ScheduledRecord for Debouncer {
    type Id = str;

    fn build_key(id: &str) -> Key {
        Key::for_debouncer(id)
    }

    fn build_task(id: &str) -> Task {
        Task::SendCall { window: id.to_owned() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn to_time(second: i64) -> Timestamp {
        Timestamp::constant(second, 0)
    }

    fn add_call_at(debouncer: &mut Debouncer, second: i64) -> bool {
        let request = PendingRequest {
            destination: StoredDestination::Named("hook".into()),
            is_get: false,
            body: None,
            body_bytes: None,
        };
        let window = DebounceWindow::flush(None, to_time(second));
        let call = OpenWindow { window, request, debounce: Duration::from_secs(2), max_wait: Duration::from_secs(60) };
        debouncer.add_call(&call, to_time(second))
    }

    fn begin_request_at(debouncer: &mut Debouncer, holder: u64, second: i64) -> Option<String> {
        debouncer.begin_request(holder, &RetryPolicy::default(), to_time(second)).map(|(in_flight, _)| in_flight.id)
    }

    #[test]
    fn calls_in_one_window_send_one_request() {
        let mut debouncer = Debouncer::default();
        assert!(add_call_at(&mut debouncer, 0));
        assert!(!add_call_at(&mut debouncer, 1));
        assert_eq!(begin_request_at(&mut debouncer, 1, 2), None);
        assert!(begin_request_at(&mut debouncer, 1, 3).is_some());
        debouncer.finish_request(1, &Ok(()), &RetryPolicy::default(), to_time(3));
        assert!(debouncer.is_idle());
    }

    #[test]
    fn due_window_waits_for_a_running_request_and_replaces_one_in_backoff() {
        let mut debouncer = Debouncer::default();
        add_call_at(&mut debouncer, 0);
        let first_id = begin_request_at(&mut debouncer, 1, 2).unwrap();
        add_call_at(&mut debouncer, 3);
        assert_eq!(begin_request_at(&mut debouncer, 2, 5), None);
        debouncer.finish_request(1, &Err(Failure::refused("500")), &RetryPolicy::default(), to_time(6));
        assert_ne!(begin_request_at(&mut debouncer, 2, 6).unwrap(), first_id);
    }
}
