//! Makes one attempt at an event.

use std::sync::Arc;
use std::time::Duration;

use headsync_config::RetryPolicy;
use headsync_config_store::{ActiveConfig, ConfigStore};
use headsync_debouncer::DebouncerStore;
use headsync_model::{EventId, Failure, boxed_future};
use headsync_rules::{DEFAULT_QUEUE, EvaluationResult, StopReason};
use headsync_storage::{Error, Inbox, Lease, LeasedCall, PayloadBudget, Scheduled, Scheduler};
use headsync_targets::{RequestSender, RuleSecrets};
use jiff::Timestamp;

use crate::effect_log::EffectLog;
use crate::effect_runner::{EffectPorts, Interruption, LoggedEffectRunner, SiteTrigger};
use crate::event::{Arrival, AttemptResult, Event, EventOutcome, has_pending_arrival, is_in_named_queue};
use crate::event_store::EventStore;
use crate::executor::{ExecutionOptions, execute_rules};
use crate::lookahead::find_reachable_queues;
use crate::rule_environment::RuleEnvironment;

/// No request starts later than this into one invocation, which has to end before the worker's timeout.
const TIME_SLICE: Duration = Duration::from_mins(2);

pub struct EventHandler {
    ports: EffectPorts,
    config_store: Arc<ConfigStore>,
    environment: RuleEnvironment,
    payload_budget: PayloadBudget,
}

impl EventHandler {
    pub fn new(
        events: EventStore,
        debouncers: DebouncerStore,
        config_store: Arc<ConfigStore>,
        sender: Arc<dyn RequestSender>,
        secrets: Arc<dyn RuleSecrets>,
        sites: Arc<dyn SiteTrigger>,
    ) -> Self {
        Self {
            ports: EffectPorts { events, debouncers, sender, sites },
            config_store,
            environment: RuleEnvironment(secrets),
            payload_budget: PayloadBudget::default(),
        }
    }

    /// Handles `Task::RouteEvent`.
    #[boxed_future]
    pub async fn route_event(&self, id: &EventId, timer: Option<Timestamp>) -> Result<(), Error> {
        let events = &self.ports.events;
        let mut scheduled = events.scheduler.load_for_message::<Event>(id, timer).await?;
        let Some(arrival) = scheduled.decode_events::<Arrival>()?.pop().or(scheduled.record.arrival.clone()) else {
            return Ok(());
        };
        if scheduled.record.is_expired(events.scheduler.records.now()) {
            return events.delete_event(&arrival, true).await;
        }
        if scheduled.record.needs_ticket {
            return events.requeue_event(id, &mut scheduled).await;
        }
        if !scheduled.record.is_processed() {
            self.attempt_event(&mut scheduled, &arrival).await?;
        }
        if is_in_named_queue(id) && scheduled.record.is_settled() {
            events.notify_queue(&id.queue).await?;
        }
        if scheduled.record.needs_cleanup {
            events.clean_up_event(&mut scheduled).await?;
        }
        Ok(())
    }

    /// For a process that is stopping. Events that wait for memory return without a lease, and stay in the due index.
    pub fn close_payload_budget(&self) {
        self.payload_budget.close();
    }

    async fn attempt_event(&self, scheduled: &mut Scheduled<Event>, arrival: &Arrival) -> Result<(), Error> {
        let records = &self.ports.events.scheduler.records;
        // The wait for memory counts toward the time slice.
        let slice_end = records.now() + TIME_SLICE;
        let Some(_reservation) = self.payload_budget.reserve_bytes(arrival.body_bytes).await else { return Ok(()) };
        let config = self.config_store.get_current().await?;
        let retry = config.router.as_ref().map(|router| router.retry.clone()).unwrap_or_default();
        let attempt =
            EventAttempt { handler: self, config: &config, arrival, retry, slice_end, holder: records.next_random() };
        let was_attempted = attempt.run(scheduled).await?;
        if was_attempted && has_pending_arrival(&arrival.id) && !scheduled.record.is_processed() {
            self.unblock_unreachable_queues(&config, &scheduled.record, arrival).await?;
        }
        Ok(())
    }

    /// After a failed attempt, unblocks the named queues that no retry of `event` can enter.
    async fn unblock_unreachable_queues(
        &self,
        config: &ActiveConfig,
        event: &Event,
        arrival: &Arrival,
    ) -> Result<(), Error> {
        let EventStore { scheduler, order } = &self.ports.events;
        if event.is_settled() {
            return order.delete_pending_arrival(&arrival.id).await;
        }
        let Some(delivery) = arrival.delivery.get(&scheduler.records).await? else { return Ok(()) };
        let Ok(prepared) = self.environment.prepare_event(config, &delivery).await else { return Ok(()) };
        let log = EffectLog::load(&scheduler.records, arrival, event.attempt_index).await?;
        let queues = find_reachable_queues(&prepared.build_input(DEFAULT_QUEUE), &log);
        order.restrict_pending_arrival(&arrival.id, queues).await
    }
}

struct EventAttempt<'a> {
    handler: &'a EventHandler,
    config: &'a ActiveConfig,
    arrival: &'a Arrival,
    retry: RetryPolicy,
    slice_end: Timestamp,
    holder: u64,
}

impl EventAttempt<'_> {
    async fn evaluate_rules(&self, scheduled: &mut Scheduled<Event>, lease: Lease) -> Result<AttemptResult, Error> {
        let Self { handler, config, arrival, .. } = *self;
        let records = &self.get_scheduler().records;
        let Some(delivery) = arrival.delivery.get(records).await? else {
            return Ok(Failure::permanent("the event's body has expired").into());
        };
        let prepared = match handler.environment.prepare_event(config, &delivery).await {
            Ok(prepared) => prepared,
            Err(failure) => return Ok(failure.into()),
        };
        let input = prepared.build_input(&arrival.id.queue);
        let mut runner = LoggedEffectRunner {
            ports: &handler.ports,
            config,
            id: &arrival.id,
            delivery: &delivery,
            webhook: input.webhook,
            log: EffectLog::load(records, arrival, scheduled.record.attempt_index).await?,
            scheduled,
            lease,
            slice_end: self.slice_end,
            has_progress: false,
            combined_failure: None,
        };
        let options = ExecutionOptions { is_dry: config.shadow, ..ExecutionOptions::default() };
        match execute_rules(&input, options, &mut runner).await {
            Ok(evaluation) => Ok(self.build_result(evaluation, runner.combined_failure)),
            Err(Interruption::SliceEnded) => {
                Ok(Failure::deferred("the evaluation continues in the next time slice", records.now()).into())
            }
            Err(Interruption::Internal(error)) => Err(error),
        }
    }

    fn build_result(&self, evaluation: EvaluationResult, combined_failure: Option<Failure>) -> AttemptResult {
        let environment = &self.handler.environment;
        let outcome = if let StopReason::Aborted(limit) = evaluation.stop_reason {
            Err(Failure::permanent(limit))
        } else if let Some(error) = &evaluation.failure {
            Err(Failure {
                error: environment.mask_text(error),
                ..combined_failure.unwrap_or_else(|| Failure::refused(""))
            })
        } else if evaluation.is_consumed {
            Ok(EventOutcome::Consumed)
        } else {
            Ok(EventOutcome::Unhandled)
        };
        AttemptResult { outcome, output: environment.summarize_output(&evaluation.output) }
    }
}

impl LeasedCall for EventAttempt<'_> {
    type Record = Event;
    type Request = Lease;
    type Outcome = AttemptResult;

    fn get_scheduler(&self) -> &Scheduler {
        &self.handler.ports.events.scheduler
    }

    fn acquire(&self, event: &mut Event, inbox: &mut Inbox, now: Timestamp) -> Option<Lease> {
        if !inbox.events.is_empty() && event.arrival.is_none() {
            event.arrival = Some(self.arrival.clone());
            event.activate(now);
        }
        inbox.events.clear();
        event.begin_attempt(self.holder, &self.retry, now)
    }

    async fn perform(&self, scheduled: &mut Scheduled<Event>, lease: &Lease) -> Result<AttemptResult, Error> {
        let result = self.evaluate_rules(scheduled, *lease).await?;
        let event = self.arrival.id.to_string();
        let delivery = &self.arrival.guid;
        match &result.outcome {
            Ok(outcome) => tracing::info!(event, delivery, ?outcome, "routed"),
            Err(failure) => tracing::warn!(event, delivery, error = failure.error, "the event was not routed"),
        }
        Ok(result)
    }

    fn finish(&self, event: &mut Event, _: &Lease, result: &AttemptResult, now: Timestamp) -> Option<Lease> {
        event.finish_attempt(self.holder, result, &self.retry, now);
        None
    }
}
