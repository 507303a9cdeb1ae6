//! Retries several dead letters in one request.

use futures::{StreamExt, stream};
use headsync_model::boxed_future;
use headsync_storage::Error;

use super::filter::DeadLetterFilter;
use super::handler::DeadLetters;
use super::letter::RetryResult;
use crate::access::Principal;
use crate::page::Page;

/// The ids of a selection have to fit in a query string.
pub const MAX_SELECTED_LETTERS: usize = 50;

const MAX_MATCHING_LETTERS: usize = 200;
const CONCURRENT_RETRIES: usize = 8;

impl DeadLetters {
    /// Returns a result for each of `ids`, in the same order. A failed retry does not stop the others.
    #[boxed_future]
    pub async fn retry_selected_letters(
        &self,
        principal: &Principal,
        ids: Vec<String>,
    ) -> Result<Vec<RetryResult>, Error> {
        if ids.len() > MAX_SELECTED_LETTERS {
            let message = format!("{} dead letters are selected; the limit is {MAX_SELECTED_LETTERS}", ids.len());
            return Err(Error::InvalidRequest(message));
        }
        Ok(self.retry_each_letter(principal, ids).await)
    }

    /// Retries one page of the letters that match `filter`, oldest first.
    #[boxed_future]
    pub async fn retry_matching_letters(
        &self,
        principal: &Principal,
        filter: &DeadLetterFilter,
        after: Option<&str>,
    ) -> Result<Page<RetryResult>, Error> {
        let Page { mut items, next } = self.list_letters(&principal.scope, filter, after, MAX_MATCHING_LETTERS).await?;
        items.sort_by_key(|letter| letter.last_attempt_at);
        let ids = items.into_iter().map(|letter| letter.id).collect();
        Ok(Page { items: self.retry_each_letter(principal, ids).await, next })
    }

    async fn retry_each_letter(&self, principal: &Principal, ids: Vec<String>) -> Vec<RetryResult> {
        let retries: Vec<_> = ids.into_iter().map(|id| self.retry_and_report(principal, id)).collect();
        stream::iter(retries).buffered(CONCURRENT_RETRIES).collect().await
    }

    async fn retry_and_report(&self, principal: &Principal, id: String) -> RetryResult {
        let result = self.retry_letter_as(principal, &id).await;
        result.unwrap_or_else(|error| RetryResult { id, error: Some(error.to_string()), ..RetryResult::default() })
    }
}
