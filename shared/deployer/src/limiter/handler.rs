//! Requests, grants and releases permits.

use std::time::Duration;

use async_trait::async_trait;
use headsync_config::Site;
use headsync_model::{KeyRange, RolloutId, Task};
use headsync_storage::{Error, Record, Scheduler, Stored, TicketQueue};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::permit::Permit;
use super::state::{LimiterState, START_TIMEOUT};

/// Tells the limiter whether a rollout still waits for its ticket.
#[async_trait]
pub trait PermitOwners: Sync {
    async fn get_permit(&self, rollout: &RolloutId) -> Result<Option<Permit>, Error>;
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct PermitTicket {
    #[serde(rename = "number")]
    permit_id: u64,
    pub rollout: RolloutId,
}

impl Record for PermitTicket {}

#[derive(Clone)]
pub struct Limiter {
    scheduler: Scheduler,
}

impl Limiter {
    pub fn new(scheduler: Scheduler) -> Self {
        Self { scheduler }
    }

    /// Returns the deadline for starting the call, or `None` if the permit was queued.
    pub async fn request_permit(
        &self,
        rollout: &RolloutId,
        site: &Site,
        permit: &Permit,
    ) -> Result<Option<Timestamp>, Error> {
        let Some(limit) = site.get_limit() else { return Ok(None) };
        // The call, the wait after an unknown outcome, and the build.
        let max_duration =
            2 * site.target.get_timeout() + START_TIMEOUT + site.get_confirmation().get_timeout().unwrap_or_default();
        let claim_slot = |state: &mut LimiterState, now| state.claim_slot(permit.id, limit, max_duration, now);
        match self.scheduler.load_and_update(&permit.limiter_id, claim_slot).await {
            Ok(None) => {}
            // Heavy contention on the record is also a reason to queue.
            Err(error) if error.is_conflict() => {}
            result => return result,
        }
        let ticket = PermitTicket { permit_id: permit.id, rollout: rollout.clone() };
        self.get_tickets(permit.limiter_id).push(&permit.build_ticket_sort_key(), &ticket).await?;
        self.scheduler.load_and_update(&permit.limiter_id, LimiterState::add_waiter).await?;
        Ok(None)
    }

    /// Frees the slot at `release_at`, or immediately if that is `None`.
    pub async fn release_permit(&self, permit: &Permit, release_at: Option<Timestamp>) -> Result<(), Error> {
        if !permit.is_used() {
            self.get_tickets(permit.limiter_id).remove(&permit.build_ticket_sort_key()).await?;
        }
        let release_slot =
            |state: &mut LimiterState, now| state.release_slot(permit.id, release_at.unwrap_or(now), now);
        self.scheduler.load_and_update(&permit.limiter_id, release_slot).await
    }

    /// Handles [`Task::GrantPermits`]: reserves the free slots for the oldest tickets, and enqueues their rollouts.
    pub async fn grant_permits(
        &self,
        id: u64,
        timer: Option<Timestamp>,
        owners: &impl PermitOwners,
    ) -> Result<(), Error> {
        let mut scheduled = self.scheduler.load_for_message::<LimiterState>(&id, timer).await?;
        let capacity = scheduled.record.clone().refresh_capacity(self.scheduler.records.now());
        let queue = self.get_tickets(id);
        let tickets = queue.list_first(capacity + 1).await?;
        let permit_ids: Vec<_> = tickets.iter().map(|ticket| ticket.record.permit_id).collect();
        let reserved_count =
            self.scheduler.update(&mut scheduled, |state, now| state.reserve_slots(&permit_ids, now)).await?;

        for Stored { key, record: ticket, .. } in &tickets[..reserved_count] {
            queue.remove(&key.sort).await?;
            let permit = owners.get_permit(&ticket.rollout).await?;
            if permit.is_some_and(|permit| permit.id == ticket.permit_id && !permit.is_used()) {
                self.scheduler.try_enqueue(Task::AdvanceRollout(ticket.rollout.clone()).into(), Duration::ZERO).await;
            } else {
                self.scheduler
                    .update(&mut scheduled, |state, now| state.cancel_reservation(ticket.permit_id, now))
                    .await?;
            }
        }
        // A request that was queued since the listing saw existing waiters, and so did not write the record.
        if tickets.is_empty() && queue.get_first().await?.is_some() {
            self.scheduler.update(&mut scheduled, LimiterState::add_waiter).await?;
        }
        Ok(())
    }

    fn get_tickets(&self, limiter_id: u64) -> TicketQueue<'_, PermitTicket> {
        TicketQueue::new(&self.scheduler.records, KeyRange::for_limiter_tickets(limiter_id))
    }
}
