//! A rollout's relation to the rollouts of its site under another name or repo.

use std::time::Duration;

use jiff::Timestamp;

use crate::deployment::state::predecessor_check::PredecessorCheck;
use crate::deployment::state::stored::StoredRollout;

/// The sites that one `apply` adds may all continue the same site. A site that is added later does not.
const INHERITANCE_PERIOD: Duration = Duration::from_mins(10);

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Succession {
    /// While this is set, no deploy starts.
    predecessor_check: Option<PredecessorCheck>,
    /// When another rollout inherited this rollout's hold and sequence.
    replaced_at: Option<Timestamp>,
}

impl Succession {
    pub fn get_check(&self) -> Option<PredecessorCheck> {
        self.predecessor_check
    }

    pub fn get_check_time(&self) -> Option<Timestamp> {
        self.predecessor_check.map(|check| check.get_due_time())
    }

    pub fn is_replaced(&self) -> bool {
        self.replaced_at.is_some()
    }

    pub fn is_inheritable(&self, now: Timestamp) -> bool {
        self.replaced_at.is_none_or(|replaced_at| now < replaced_at + INHERITANCE_PERIOD)
    }

    pub fn begin_check(&mut self, now: Timestamp) {
        self.predecessor_check = Some(PredecessorCheck::new(now));
        self.replaced_at = None;
    }

    pub fn repeat_check(&mut self, now: Timestamp) {
        self.predecessor_check = Some(PredecessorCheck::for_repetition(now));
    }

    pub fn end_check(&mut self) {
        self.predecessor_check = None;
    }

    /// Stops waiting for a predecessor's deploy, and returns whether it was waiting.
    /// The first check is never skipped, because it inherits the hold.
    pub fn cancel_wait(&mut self) -> bool {
        self.predecessor_check.take_if(|check| check.has_inherited()).is_some()
    }

    pub fn mark_replaced(&mut self, now: Timestamp) {
        self.replaced_at.get_or_insert(now);
    }

    pub(super) fn take_from(stored: &mut StoredRollout) -> Self {
        Self { predecessor_check: stored.predecessor_check, replaced_at: stored.replaced_at }
    }

    pub(super) fn write_to(self, stored: &mut StoredRollout) {
        let Self { predecessor_check, replaced_at } = self;
        stored.predecessor_check = predecessor_check;
        stored.replaced_at = replaced_at;
    }
}
