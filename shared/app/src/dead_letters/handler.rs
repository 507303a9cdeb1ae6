//! Lists and retries dead letters.

use std::sync::Arc;

use headsync_config_store::ConfigStore;
use headsync_debouncer::DebouncerStore;
use headsync_deployer::deployment::RolloutStore;
use headsync_model::{EventId, Key, KeyRange, NotificationId, boxed_future};
use headsync_notifier::DeliveryStore;
use headsync_router::EventStore;
use headsync_storage::{Corruption, Error, Pages, RecordStore};

use super::filter::DeadLetterFilter;
use super::letter::{DeadLetter, RetryResult};
use super::reader::decode_letter;
use super::record_reset::RecordReset;
use crate::access::{Principal, Scope};
use crate::page::{Cursor, PAGE_SIZE, Page};
use crate::page_budget::PageBudget;

const READ_BATCH_SIZE: usize = 250;

fn build_not_found_error(id: &str) -> Error {
    Error::NotFound(format!("no dead letter has the id {id:?}"))
}

pub struct DeadLetters {
    pub(crate) records: RecordStore,
    pub(crate) config_store: Arc<ConfigStore>,
    pub(crate) rollouts: RolloutStore,
    pub(crate) debouncers: DebouncerStore,
    pub(crate) events: EventStore,
    pub(crate) deliveries: DeliveryStore,
    pub(crate) record_reset: RecordReset,
}

impl DeadLetters {
    /// Returns up to `limit` letters, sorted by id. A page can be short or empty and still have a `next`,
    /// because it reads at most `PAGE_SIZE` letters.
    #[boxed_future]
    pub async fn list_letters(
        &self,
        scope: &Scope,
        filter: &DeadLetterFilter,
        after: Option<&str>,
        limit: usize,
    ) -> Result<Page<DeadLetter>, Error> {
        let config = self.config_store.get_current().await?;
        let limit = limit.clamp(1, PAGE_SIZE);
        let mut last_id = Cursor::parse(after)?.sort_key;
        let mut pages = Pages::new(KeyRange::for_dead_letters().with_start_after(&last_id));
        let mut budget = PageBudget::default();
        let mut letters = Vec::new();
        let mut read_count = 0;
        while let Some(items) = pages.read_next(&self.records, READ_BATCH_SIZE).await? {
            for item in items {
                let id = item.group_key.as_ref().map(|key| key.sort.clone());
                let letter = decode_letter(&self.records, &config, item).await?;
                let letter = letter.filter(|letter| letter.is_in_scope(scope) && filter.matches_letter(letter));
                let is_full = letter.as_ref().is_some_and(|letter| letters.len() == limit || !budget.try_add(letter));
                if is_full || read_count == PAGE_SIZE {
                    return Ok(Page { items: letters, next: Some(Cursor::new(0, last_id).encode()) });
                }
                letters.extend(letter);
                last_id = id.unwrap_or(last_id);
                read_count += 1;
            }
        }
        Ok(Page { items: letters, next: None })
    }

    /// Like [`Self::retry_letter`], but `principal` is the actor, and a letter outside its scope does not exist.
    #[boxed_future]
    pub async fn retry_letter_as(&self, principal: &Principal, id: &str) -> Result<RetryResult, Error> {
        if !self.is_in_scope(id, &principal.scope).await? {
            return Err(build_not_found_error(id));
        }
        self.retry_with_actor(id, Some(&principal.name)).await
    }

    /// For a restricted `scope`, false if no dead letter has the id `id`.
    async fn is_in_scope(&self, id: &str, scope: &Scope) -> Result<bool, Error> {
        if scope.is_unrestricted() {
            return Ok(true);
        }
        if id.is_empty() || !Key::is_valid_part(id) {
            return Ok(false);
        }
        let range = KeyRange { first: id.into(), last: id.into(), ..KeyRange::for_dead_letters() };
        let Some(item) = self.records.store.list(&range).await?.pop() else { return Ok(false) };
        let config = self.config_store.get_current().await?;
        Ok(decode_letter(&self.records, &config, item).await?.is_some_and(|letter| letter.is_in_scope(scope)))
    }

    /// Resets the attempts of the dead letter `id`. A deploy is retried with the branch's current head,
    /// never with the letter's own commit, and a corrupt record is reset.
    #[boxed_future]
    pub async fn retry_letter(&self, id: &str) -> Result<RetryResult, Error> {
        self.retry_with_actor(id, None).await
    }

    async fn retry_with_actor(&self, id: &str, actor: Option<&str>) -> Result<RetryResult, Error> {
        let result = if Key::is_valid_part(id) { self.retry_by_type(id, actor).await? } else { None };
        result.ok_or_else(|| build_not_found_error(id))
    }

    /// The format of `id` identifies the type of the record. Returns `None` if there is no such letter.
    async fn retry_by_type(&self, id: &str, actor: Option<&str>) -> Result<Option<RetryResult>, Error> {
        let build_result =
            |subject, is_retried| RetryResult { id: id.into(), subject, is_retried, ..RetryResult::default() };
        if let Some(letter_key) = Corruption::build_key(id) {
            let outcome = self.record_reset.reset_record(letter_key).await?;
            return Ok(outcome.map(|outcome| build_result(format!("record {}", outcome.key), outcome.was_corrupt)));
        }
        // The id of an event may have the same format, if its queue's name starts with `notification`.
        if let Some(delivery_id) = NotificationId::parse(id)
            && let Some(is_retried) = self.deliveries.retry_delivery(&delivery_id).await?
        {
            return Ok(Some(build_result(format!("notification {}", delivery_id.subscription), is_retried)));
        }
        if let ["call", window_id, _] = id.split('-').collect::<Vec<_>>()[..] {
            let outcome = self.debouncers.retry_call(id, window_id).await?;
            return Ok(outcome.map(|(label, is_retried)| build_result(label, is_retried)));
        }
        if let Some(event_id) = EventId::parse(id) {
            let outcome = self.events.retry_event(&event_id).await?;
            return Ok(outcome.map(|is_retried| build_result(format!("queue {}", event_id.queue), is_retried)));
        }
        Ok(self.rollouts.retry_dead_letter(id, actor).await?.map(|retry| RetryResult {
            is_held: retry.rollout.is_blocked_by_hold(),
            ..build_result(retry.rollout.get_id().site.clone(), retry.is_retried)
        }))
    }
}
