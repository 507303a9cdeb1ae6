//! Runs the effects of a stored event under its lease, and logs their results.

use std::sync::Arc;

use async_trait::async_trait;
use headsync_config_store::ActiveConfig;
use headsync_debouncer::{CallRequest, DebouncerStore};
use headsync_model::{ChangedIds, EventId, Failure, truncate_text};
use headsync_rules::{DestinationUrl, Effect, EffectResult, HttpEffect, Webhook};
use headsync_storage::{Error, Lease, Scheduled};
use headsync_targets::RequestSender;
use jiff::Timestamp;

use crate::delivery::Delivery;
use crate::effect_log::{EffectLog, EffectOutcome};
use crate::event::Event;
use crate::event_store::EventStore;
use crate::executor::{EffectRunner, REQUEST_TIMEOUT, build_rule_request};
use crate::rule_environment::MAX_MASKED_BYTES;

/// Performs the rules' `TRIGGER` action.
#[async_trait]
pub trait SiteTrigger: Send + Sync {
    /// `repo` is the id of the repo, for a site that follows a pattern.
    async fn trigger_site(
        &self,
        config: &ActiveConfig,
        site: &str,
        repo: Option<String>,
        ids: &ChangedIds,
    ) -> Result<(), Error>;
}

/// Everything that an effect can act on.
pub(crate) struct EffectPorts {
    pub events: EventStore,
    pub debouncers: DebouncerStore,
    pub sender: Arc<dyn RequestSender>,
    pub sites: Arc<dyn SiteTrigger>,
}

pub(crate) enum Interruption {
    /// The time slice is over, or the lease was lost.
    SliceEnded,
    Internal(Error),
}

impl From<Error> for Interruption {
    fn from(error: Error) -> Self {
        Self::Internal(error)
    }
}

pub(crate) struct LoggedEffectRunner<'a> {
    pub ports: &'a EffectPorts,
    pub config: &'a ActiveConfig,
    pub id: &'a EventId,
    pub delivery: &'a Delivery,
    pub webhook: &'a Webhook,
    pub scheduled: &'a mut Scheduled<Event>,
    pub log: EffectLog,
    pub lease: Lease,
    /// The lease is not renewed after this time.
    pub slice_end: Timestamp,
    /// An effect has run in this time slice.
    pub has_progress: bool,
    /// All failures that the evaluation has encountered.
    pub combined_failure: Option<Failure>,
}

#[async_trait]
impl EffectRunner for LoggedEffectRunner<'_> {
    type Error = Interruption;

    fn get_effect_result(&mut self, key: &str) -> Option<EffectResult> {
        let result = self.log.get_outcome(key)?;
        if let Some(failure) = result.failure.clone() {
            self.combined_failure = Some(match &self.combined_failure {
                Some(earlier) => failure.combine(earlier),
                None => failure,
            });
        }
        Some(result.to_effect_result())
    }

    async fn run_effect(&mut self, key: String, effect: Effect) -> Result<(), Interruption> {
        self.ensure_lease().await?;
        let result = self.perform_effect(&key, effect).await?;
        self.log.append_result(&self.ports.events.scheduler.records, key, result).await?;
        self.has_progress = true;
        Ok(())
    }
}

impl LoggedEffectRunner<'_> {
    /// Renews the lease if it would expire during one more request.
    async fn ensure_lease(&mut self) -> Result<(), Interruption> {
        let scheduler = &self.ports.events.scheduler;
        let covers_request = |lease: &Lease| lease.covers_call(REQUEST_TIMEOUT, scheduler.records.now());
        if !covers_request(&self.lease) && scheduler.records.now() < self.slice_end {
            let renew_lease = |event: &mut Event, now| event.renew_lease(self.lease.holder, self.has_progress, now);
            self.lease = scheduler.update(self.scheduled, renew_lease).await?.ok_or(Interruption::SliceEnded)?;
        }
        if covers_request(&self.lease) { Ok(()) } else { Err(Interruption::SliceEnded) }
    }

    async fn perform_effect(&self, key: &str, effect: Effect) -> Result<EffectOutcome, Error> {
        let Self { ports, config, .. } = self;
        let add_call = |destination, is_trusted| {
            ports.debouncers.add_call(config, CallRequest { destination, is_trusted, ..CallRequest::default() })
        };
        let result = match effect {
            Effect::Http(request) => return Ok(self.send_request(key, request).await),
            Effect::Enqueue(queue) => {
                ports.events.add_to_named_queue(self.id.with_queue(&queue), self.delivery, Some(self.id)).await
            }
            Effect::Debounce(DestinationUrl { url, has_untrusted_host: is_supplied }) => {
                add_call(url.into(), !is_supplied).await.map(drop)
            }
            Effect::DebounceNamed(name) => add_call(name, false).await.map(drop),
            Effect::Trigger { site, id } => {
                let is_pattern = config.sites.get(&site).is_some_and(|site| site.repo.is_pattern());
                let repo = if is_pattern { self.webhook.get_payload_value(&["repository", "id"]) } else { None };
                ports.sites.trigger_site(config, &site, repo, &ChangedIds::Only(id.into_iter().collect())).await
            }
        };
        match result {
            Ok(()) => Ok(EffectOutcome::default()),
            Err(Error::InvalidRequest(cause) | Error::NotFound(cause)) => {
                Ok(EffectOutcome { failure: Some(Failure::refused(truncate_text(&cause))), response: None })
            }
            Err(error) => Err(error),
        }
    }

    async fn send_request(&self, key: &str, request: HttpEffect) -> EffectOutcome {
        // Standard Webhooks allows no dot in an id.
        let idempotency_key = format!("{}-{key}", self.id).replace('.', "_");
        let is_captured = request.is_response_captured;
        let mut response =
            match self.ports.sender.send_request(build_rule_request(idempotency_key, request, self.config)).await {
                Ok(response) => response,
                Err(failure) => return EffectOutcome { failure: Some(failure), response: None },
            };
        let mut failure = response.to_failure();
        // `INTO` is true for any JSON, so capturing the error page of an outage would end the retries.
        if response.status == 429 || response.status >= 500 {
            return EffectOutcome { failure, response: None };
        }
        if !is_captured {
            response.body.truncate(response.body.floor_char_boundary(MAX_MASKED_BYTES));
        } else if EffectResult::is_malformed_response(response.content_type.as_deref(), &response.body) {
            failure.get_or_insert_with(|| Failure::refused("its JSON is malformed"));
        }
        EffectOutcome { failure, response: Some(response) }
    }
}
