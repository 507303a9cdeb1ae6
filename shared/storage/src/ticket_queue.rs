//! A durable ordered queue with one record for each waiter, so an operation costs the same at any length.

use std::marker::PhantomData;

use headsync_model::KeyRange;

use crate::error::Error;
use crate::record::{Record, Stored};
use crate::record_store::RecordStore;

/// Tickets of type `T`, served in ascending order of their sort keys.
pub struct TicketQueue<'a, T> {
    records: &'a RecordStore,
    range: KeyRange,
    ticket_type: PhantomData<T>,
}

impl<'a, T: Record> TicketQueue<'a, T> {
    pub fn new(records: &'a RecordStore, range: KeyRange) -> Self {
        Self { records, range, ticket_type: PhantomData }
    }

    /// Idempotent.
    pub async fn push(&self, sort_key: &str, ticket: &T) -> Result<(), Error> {
        let key = self.range.build_key(sort_key);
        self.records.load_and_update(key, |stored: &mut T, _| stored.clone_from(ticket)).await
    }

    pub async fn list_first(&self, count: usize) -> Result<Vec<Stored<T>>, Error> {
        self.records.list(&self.range.clone().with_limit(count)).await
    }

    pub async fn get_first(&self) -> Result<Option<T>, Error> {
        Ok(self.list_first(1).await?.pop().map(|stored| stored.record))
    }

    pub async fn remove(&self, sort_key: &str) -> Result<(), Error> {
        Ok(self.records.store.delete(&self.range.build_key(sort_key)).await?)
    }
}
