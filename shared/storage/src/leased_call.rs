//! The protocol for every outgoing request: deploys, commit statuses, debounced calls and routed events.

use jiff::Timestamp;

use crate::error::Error;
use crate::scheduler::{Scheduled, ScheduledRecord, Scheduler};
use crate::store::Inbox;

/// One worker's attempt at a record. The request is stored under a lease before it is sent, so a
/// crash repeats the same request and two workers never send at once.
pub trait LeasedCall: Sync {
    type Record: ScheduledRecord;
    type Request: Send + Sync;
    type Outcome: Send + Sync;

    fn get_scheduler(&self) -> &Scheduler;

    /// A pure transition that acquires the lease. Returns `None` if no request is due.
    fn acquire(&self, record: &mut Self::Record, inbox: &mut Inbox, now: Timestamp) -> Option<Self::Request>;

    /// Sends `request`. A long attempt may update `scheduled` to renew its lease.
    fn perform(
        &self,
        scheduled: &mut Scheduled<Self::Record>,
        request: &Self::Request,
    ) -> impl Future<Output = Result<Self::Outcome, Error>> + Send;

    /// A pure transition that records `outcome`. It may return another request to perform immediately.
    fn finish(
        &self,
        record: &mut Self::Record,
        request: &Self::Request,
        outcome: &Self::Outcome,
        now: Timestamp,
    ) -> Option<Self::Request>;

    /// Stores a transition. Overridden by a record type whose writes need additional work.
    fn update(
        &self,
        scheduled: &mut Scheduled<Self::Record>,
        transition: impl FnMut(&mut Self::Record, &mut Inbox, Timestamp) -> Option<Self::Request> + Send,
    ) -> impl Future<Output = Result<Option<Self::Request>, Error>> + Send {
        self.get_scheduler().update_with_inbox(scheduled, transition)
    }

    /// Returns whether any request was performed.
    fn run(&self, scheduled: &mut Scheduled<Self::Record>) -> impl Future<Output = Result<bool, Error>> + Send {
        async move {
            let mut next = self.update(scheduled, |record, inbox, now| self.acquire(record, inbox, now)).await?;
            let has_request = next.is_some();
            while let Some(request) = next {
                let outcome = self.perform(scheduled, &request).await?;
                next = self.update(scheduled, |record, _, now| self.finish(record, &request, &outcome, now)).await?;
            }
            Ok(has_request)
        }
    }
}
