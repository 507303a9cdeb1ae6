//! The transactional outbox pattern.

use serde::{Deserialize, Serialize};

/// Effects on other records. They are stored in the same write as the change that causes them and
/// performed afterwards, so a crash loses none. Each must be idempotent.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Outbox<T>(Vec<T>);

impl<T> Default for Outbox<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T: PartialEq> Outbox<T> {
    pub fn push(&mut self, entry: T) {
        self.0.push(entry);
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn as_slice(&self) -> &[T] {
        &self.0
    }

    /// Keeps the entries that another writer has added since `completed` was read.
    pub fn remove_completed(&mut self, completed: &[T]) {
        self.0.retain(|entry| !completed.contains(entry));
    }
}
