//! Reads and updates debouncer records. It sends no request, so the receiver can use it.

use std::time::Duration;

use headsync_config::Config;
use headsync_model::{DebounceWindow, Key, KeyRange, boxed_future};
use headsync_storage::{Blob, Error, FormerKeys, Inbox, Item, Scheduled, Scheduler, Stored};
use jiff::Timestamp;

use crate::call_request::{CallBody, CallRequest};
use crate::state::{DEAD_LETTER_RETENTION, Debouncer, OpenWindow, PendingRequest, StoredDestination};
use crate::window_status::WindowStatus;

/// A body is stored before its call, so it needs a margin to last as long as the dead letter.
const BODY_RETENTION: Duration = DEAD_LETTER_RETENTION.saturating_add(Duration::from_mins(1));

fn build_not_found_error(id: &str) -> Error {
    Error::NotFound(format!("no window with the id {id:?} is open"))
}

#[derive(Clone)]
pub struct DebouncerStore {
    pub(crate) scheduler: Scheduler,
}

impl DebouncerStore {
    pub fn new(scheduler: Scheduler) -> Self {
        Self { scheduler }
    }

    /// Returns whether the call opened a new window.
    #[boxed_future]
    pub async fn add_call(&self, config: &Config, call: CallRequest) -> Result<bool, Error> {
        let arrived_at = self.scheduler.records.now();
        let label = call.get_label(config)?;
        let window = self.build_window(config, &call, arrived_at).await?;
        let id = self.compute_window_id(&call.destination).await?;

        let mut is_retry = false;
        let add_call = |debouncer: &mut Debouncer, _: &mut Inbox, now| {
            // A call that lost a conflict to a later call is covered by that call, so a burst of any
            // size needs at most two tries per call.
            if is_retry && debouncer.has_call_since(arrived_at) {
                return false;
            }
            is_retry = true;
            debouncer.id.clone_from(&id);
            debouncer.label.clone_from(&label);
            debouncer.add_call(&window, now)
        };
        let mut scheduled = self.scheduler.load(id.as_str()).await?;
        self.update_and_erase_bodies(&mut scheduled, window.request.body.as_ref(), add_call).await
    }

    /// Returns up to `limit` windows whose id sorts after `after_id`.
    #[boxed_future]
    pub async fn list_windows(&self, after_id: &str, limit: usize) -> Result<Vec<WindowStatus>, Error> {
        let range = KeyRange::for_open_windows().with_start_after(after_id).with_limit(limit);
        let debouncers = self.scheduler.records.list::<Debouncer>(&range).await?;
        Ok(debouncers.iter().map(|stored| WindowStatus::from(&stored.record)).collect())
    }

    /// Returns the window, or its dead request, and the body that it sends next.
    #[boxed_future]
    pub async fn get_window(&self, id: &str) -> Result<(WindowStatus, Option<CallBody>), Error> {
        let records = &self.scheduler.records;
        if !Key::is_valid_part(id) {
            return Err(build_not_found_error(id));
        }
        let debouncer = records.load::<Debouncer>(Key::for_debouncer(id)).await?.record;
        let request = debouncer.list_requests().next().filter(|_| !debouncer.is_expired(records.now()));
        let body = match &request.ok_or_else(|| build_not_found_error(id))?.body {
            Some(body) => body.get(records).await?,
            None => None,
        };
        Ok((WindowStatus::from(&debouncer), body))
    }

    /// Fires the window now, and returns its previous status.
    #[boxed_future]
    pub async fn flush_window(&self, id: &str) -> Result<WindowStatus, Error> {
        self.close_window(id, Debouncer::flush).await
    }

    /// Drops the window, and returns its previous status.
    #[boxed_future]
    pub async fn cancel_window(&self, id: &str) -> Result<WindowStatus, Error> {
        self.close_window(id, Debouncer::cancel).await
    }

    /// Resets the attempts of the request `id`. Returns its destination's label and whether it was
    /// dead, or `None` if its window does not exist.
    #[boxed_future]
    pub async fn retry_call(&self, id: &str, window_id: &str) -> Result<Option<(String, bool)>, Error> {
        let records = &self.scheduler.records;
        let mut scheduled = self.scheduler.load::<Debouncer>(window_id).await?;
        if !scheduled.exists() {
            // An imported request keeps its id, which contains the window id of the exporting store.
            let dead_letter = KeyRange { first: id.into(), last: id.into(), ..KeyRange::for_dead_letters() };
            let Some(item) = records.store.list(&dead_letter).await?.pop() else { return Ok(None) };
            let stored = records.load::<Debouncer>(item.key).await?;
            let current_id = stored.record.id.clone();
            scheduled = Scheduled::new(stored, &current_id);
        }
        let retry_request = |debouncer: &mut Debouncer, now| {
            if debouncer.id.is_empty() || debouncer.is_expired(now) {
                return None;
            }
            Some((debouncer.label.clone(), debouncer.retry_dead_request(id, now)))
        };
        self.scheduler.update(&mut scheduled, retry_request).await
    }

    /// Returns whether there was a lease to expire.
    #[boxed_future]
    pub async fn expire_lease(&self, window_id: &str) -> Result<bool, Error> {
        self.scheduler.load_and_modify(window_id, Debouncer::expire_lease).await
    }

    /// A window id depends on the store's key, so an imported window needs a new id to receive further
    /// calls. A request in flight keeps its id, which is its idempotency key.
    #[boxed_future]
    pub async fn rekey_imported_item(&self, item: Item) -> Result<Item, Error> {
        let records = &self.scheduler.records;
        let mut debouncer = Stored::<Debouncer>::decode(item.clone())?.record;
        let stored_destination = debouncer.list_requests().next().map(|request| request.destination.clone());
        let destination = match stored_destination {
            Some(StoredDestination::Named(name)) => Some(name),
            Some(StoredDestination::UntrustedUrl(ciphertext) | StoredDestination::TrustedUrl(ciphertext)) => {
                FormerKeys::decrypt(records, &ciphertext).await?
            }
            None => None,
        };
        let Some(destination) = destination else { return Ok(item) };
        debouncer.id = self.compute_window_id(&destination).await?;
        Ok(Item { due_at: item.due_at, ..records.build_item(&Key::for_debouncer(&debouncer.id), &debouncer) })
    }

    /// Updates the record, and then erases the bodies that it no longer refers to: those that were
    /// superseded, delivered or cancelled, and `new_body` if a later call won a conflict.
    pub(crate) async fn update_and_erase_bodies<R: Send>(
        &self,
        scheduled: &mut Scheduled<Debouncer>,
        new_body: Option<&Blob<CallBody>>,
        mut transition: impl FnMut(&mut Debouncer, &mut Inbox, Timestamp) -> R + Send,
    ) -> Result<R, Error> {
        let mut bodies: Vec<_> = new_body.into_iter().cloned().collect();
        let collect_bodies_and_update = |debouncer: &mut Debouncer, inbox: &mut Inbox, now| {
            bodies.extend(debouncer.list_bodies().cloned());
            transition(debouncer, inbox, now)
        };
        let result = self.scheduler.update_with_inbox(scheduled, collect_bodies_and_update).await?;
        bodies.retain(|body| scheduled.record.list_bodies().all(|referenced| referenced != body));
        for body in &bodies {
            if let Err(error) = body.expire(&self.scheduler.records, Timestamp::UNIX_EPOCH).await {
                tracing::warn!(%error, "an unused call body was not erased; it is kept until it expires");
            }
        }
        Ok(result)
    }

    async fn close_window(&self, id: &str, transition: fn(&mut Debouncer, Timestamp)) -> Result<WindowStatus, Error> {
        let build_error = || build_not_found_error(id);
        if !Key::is_valid_part(id) {
            return Err(build_error());
        }
        let close_if_open = |debouncer: &mut Debouncer, _: &mut Inbox, now| {
            if debouncer.is_idle() {
                return None;
            }
            let status = WindowStatus::from(&*debouncer);
            transition(debouncer, now);
            Some(status)
        };
        let mut scheduled = self.scheduler.load(id).await?;
        self.update_and_erase_bodies(&mut scheduled, None, close_if_open).await?.ok_or_else(build_error)
    }

    /// Stores the call's body, and returns the window that the call would open.
    async fn build_window(
        &self,
        config: &Config,
        call: &CallRequest,
        arrived_at: Timestamp,
    ) -> Result<OpenWindow, Error> {
        let records = &self.scheduler.records;
        let destination = if call.is_named(config) {
            StoredDestination::Named(call.destination.clone())
        } else if call.is_trusted {
            StoredDestination::TrustedUrl(records.keyring.encrypt(&call.destination).await?)
        } else {
            StoredDestination::UntrustedUrl(records.keyring.encrypt(&call.destination).await?)
        };
        let body = match &call.body {
            Some(body) => Some(Blob::put(records, body, records.now() + BODY_RETENTION).await?),
            None => None,
        };
        let body_bytes = call.body.as_ref().map(|body| body.bytes.len());
        let defaults = config.call.as_deref();
        Ok(OpenWindow {
            window: DebounceWindow::flush(None, arrived_at),
            request: PendingRequest { destination, is_get: call.is_get, body, body_bytes },
            debounce: call
                .debounce
                .or(defaults.map(|defaults| defaults.debounce))
                .unwrap_or(headsync_config::CallConfig::DEFAULT_DEBOUNCE),
            max_wait: call
                .timeout
                .or(defaults.map(|defaults| defaults.timeout))
                .unwrap_or(headsync_config::CallConfig::DEFAULT_TIMEOUT),
        })
    }

    async fn compute_window_id(&self, destination: &str) -> Result<String, Error> {
        Ok(self.scheduler.records.keyring.compute_mac(&format!("call {destination}")).await?)
    }
}
