//! Every acknowledged debounced call is sent, and every acknowledged trigger is built.

use std::collections::BTreeMap;

use headsync_model::ChangedIds;
use jiff::Timestamp;

use crate::checker::violation::{Invariant, Violation};
use crate::simulation::Simulation;

pub struct AcknowledgedCall {
    pub url: String,
    pub sent_at: Timestamp,
}

pub struct AcknowledgedTrigger {
    pub site: String,
    pub id: String,
    pub sent_at: Timestamp,
}

/// Requests to one URL never overlap, and each of `calls` is followed by an accepted request.
pub fn check_debounced_calls(sim: &Simulation, calls: &[AcknowledgedCall]) -> Option<Violation> {
    let sent = &sim.lock_state().targets.requests;
    let mut last_response_times = BTreeMap::new();
    let overlapping = sent.iter().filter(|sent| sent.request.idempotency_key.starts_with("call-")).find(|sent| {
        last_response_times
            .insert(&sent.url, sent.responded_at)
            .is_some_and(|responded_at| sent.started_at < responded_at)
    });
    if let Some(overlapping) = overlapping {
        return Some(Violation::new(
            Invariant::OneAtATime,
            format!("{} was called at {} while a call was open", overlapping.url, overlapping.started_at),
        ));
    }
    let is_covered = |AcknowledgedCall { url, sent_at }: &&AcknowledgedCall| {
        sent.iter().any(|sent| sent.url == *url && sent.is_accepted && *sent_at <= sent.started_at)
    };
    let AcknowledgedCall { url, sent_at } = calls.iter().find(|call| !is_covered(call))?;
    Some(Violation::new(Invariant::Durable, format!("{url} was not called after {sent_at}")))
}

/// The id of each of `triggers` was in the `changed_ids` of a successful build.
pub fn check_triggers_built(sim: &Simulation, triggers: &[AcknowledgedTrigger]) -> Option<Violation> {
    let calls = &sim.lock_state().targets.calls;
    let is_built = |AcknowledgedTrigger { site, id, sent_at }: &&AcknowledgedTrigger| {
        let mut builds = calls.iter().filter(|call| call.payload.site == *site && call.built_commit.is_some());
        builds.any(|call| match &call.payload.changed_ids {
            Some(ChangedIds::Only(ids)) => ids.contains(id),
            Some(ChangedIds::Everything) => *sent_at <= call.started_at,
            None => false,
        })
    };
    let AcknowledgedTrigger { site, id, .. } = triggers.iter().find(|trigger| !is_built(trigger))?;
    Some(Violation::new(Invariant::Durable, format!("no build of {site} received the changed id {id}")))
}
