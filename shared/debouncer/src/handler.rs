//! Sends the request of a window that is due.

use std::sync::Arc;

use headsync_config::{Config, RetryPolicy, parse_http_url};
use headsync_config_store::ConfigStore;
use headsync_model::{Failure, boxed_future};
use headsync_storage::{Error, FormerKeys, Inbox, Lease, LeasedCall, PayloadBudget, Scheduled, Scheduler};
use headsync_targets::{Destination, OutboundRequest, RequestSender};
use http::Method;
use jiff::Timestamp;

use crate::call_request::CallBody;
use crate::state::{Debouncer, InFlightRequest, PendingRequest, REQUEST_TIMEOUT, StoredDestination};
use crate::store::DebouncerStore;

pub struct CallHandler {
    debouncers: DebouncerStore,
    config_store: Arc<ConfigStore>,
    sender: Arc<dyn RequestSender>,
    /// Separate from the router's, so that events which wait for a slow destination delay no call.
    payload_budget: PayloadBudget,
}

impl CallHandler {
    pub fn new(scheduler: Scheduler, config_store: Arc<ConfigStore>, sender: Arc<dyn RequestSender>) -> Self {
        Self {
            debouncers: DebouncerStore::new(scheduler),
            config_store,
            sender,
            payload_budget: PayloadBudget::default(),
        }
    }

    /// Handles `Task::SendCall`.
    #[boxed_future]
    pub async fn send_call(&self, window_id: &str, timer: Option<Timestamp>) -> Result<(), Error> {
        let scheduler = &self.debouncers.scheduler;
        let mut scheduled = scheduler.load_for_message::<Debouncer>(window_id, timer).await?;
        let Some(_reservation) = self.payload_budget.reserve_bytes(scheduled.record.get_max_body_bytes()).await else {
            return Ok(());
        };
        let config = self.config_store.get_current().await?;
        let retry = config.call.as_ref().map(|call| call.retry.clone()).unwrap_or_default();
        let call = DebouncedCall { handler: self, config: &config, retry, holder: scheduler.records.next_random() };
        call.run(&mut scheduled).await.map(drop)
    }

    /// For a process that is stopping. Calls that wait for memory return without a lease, and stay in the due index.
    pub fn close_payload_budget(&self) {
        self.payload_budget.close();
    }
}

struct DebouncedCall<'a> {
    handler: &'a CallHandler,
    config: &'a Config,
    retry: RetryPolicy,
    holder: u64,
}

impl DebouncedCall<'_> {
    async fn send_request(&self, in_flight: &InFlightRequest, lease: Lease) -> Result<(), Failure> {
        let destination = self.resolve_destination(&in_flight.request.destination).await?;
        let CallBody { content_type, bytes } = self.load_body(&in_flight.request).await?;
        let request = OutboundRequest {
            idempotency_key: in_flight.id.clone(),
            method: if in_flight.request.is_get { Method::GET } else { Method::POST },
            destination,
            headers: content_type.map(|value| ("content-type".into(), value)).into_iter().collect(),
            body: bytes,
            signing_secret: self.config.call.as_ref().and_then(|call| call.secret.clone()),
            timeout: REQUEST_TIMEOUT,
            reads_response_body: false,
        };
        lease.check_call(REQUEST_TIMEOUT, self.get_scheduler().records.now())?;
        if self.config.shadow {
            return Ok(());
        }
        self.handler.sender.send_request(request).await?.to_failure().map_or(Ok(()), Err)
    }

    async fn resolve_destination(&self, stored: &StoredDestination) -> Result<Destination, Failure> {
        let ciphertext = match stored {
            StoredDestination::Named(name) => {
                let url = self.config.call.as_ref().and_then(|call| call.destinations.get(name));
                let url = url.ok_or_else(|| Failure::permanent(format!("`{name}` is no longer a destination")))?;
                return Ok(Destination::Configured(url.clone()));
            }
            StoredDestination::UntrustedUrl(ciphertext) | StoredDestination::TrustedUrl(ciphertext) => ciphertext,
        };
        let records = &self.get_scheduler().records;
        let url =
            FormerKeys::decrypt(records, ciphertext).await.map_err(|error| Failure::internal(error, records.now()))?;
        let url = url.ok_or_else(|| Failure::permanent("the destination was encrypted with another key"))?;
        let is_untrusted = matches!(stored, StoredDestination::UntrustedUrl(_));
        Ok(Destination::from_url(parse_http_url(&url).map_err(Failure::permanent)?, is_untrusted, self.config))
    }

    async fn load_body(&self, request: &PendingRequest) -> Result<CallBody, Failure> {
        let PendingRequest { is_get: false, body: Some(blob), .. } = request else {
            return Ok(CallBody { content_type: None, bytes: Vec::new() });
        };
        let records = &self.get_scheduler().records;
        let body = blob.get(records).await.map_err(|error| Failure::internal(error, records.now()))?;
        body.ok_or_else(|| Failure::permanent("the call's body has expired"))
    }
}

impl LeasedCall for DebouncedCall<'_> {
    type Record = Debouncer;
    type Request = (InFlightRequest, Lease);
    type Outcome = Result<(), Failure>;

    fn get_scheduler(&self) -> &Scheduler {
        &self.handler.debouncers.scheduler
    }

    fn acquire(&self, debouncer: &mut Debouncer, _: &mut Inbox, now: Timestamp) -> Option<Self::Request> {
        debouncer.begin_request(self.holder, &self.retry, now)
    }

    async fn perform(
        &self,
        scheduled: &mut Scheduled<Debouncer>,
        (in_flight, lease): &Self::Request,
    ) -> Result<Self::Outcome, Error> {
        let outcome = self.send_request(in_flight, *lease).await;
        let destination = &scheduled.record.label;
        match &outcome {
            Ok(()) => tracing::info!(destination, call = in_flight.id, "called"),
            Err(failure) => tracing::warn!(destination, call = in_flight.id, error = failure.error, "the call failed"),
        }
        Ok(outcome)
    }

    fn finish(
        &self,
        debouncer: &mut Debouncer,
        _: &Self::Request,
        outcome: &Self::Outcome,
        now: Timestamp,
    ) -> Option<Self::Request> {
        debouncer.finish_request(self.holder, outcome, &self.retry, now);
        None
    }

    async fn update(
        &self,
        scheduled: &mut Scheduled<Debouncer>,
        transition: impl FnMut(&mut Debouncer, &mut Inbox, Timestamp) -> Option<Self::Request> + Send,
    ) -> Result<Option<Self::Request>, Error> {
        self.handler.debouncers.update_and_erase_bodies(scheduled, None, transition).await
    }
}
