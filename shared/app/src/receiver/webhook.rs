//! A webhook's identity, its receipt, and the outcome of receiving it.

use headsync_model::{Key, KeyRange, RECEIPT_RETENTION, SourceId, WebhookEvent};
use headsync_storage::Record;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// A source gives one event the same GUID when it redelivers, and GitHub does so for every hook.
#[derive(Clone, Copy, Debug)]
pub struct DeliveryId<'a> {
    pub guid: &'a str,
    pub hook: Option<u64>,
}

impl DeliveryId<'_> {
    pub(super) fn build_event_receipt_key(self, source: SourceId) -> Key {
        KeyRange::for_receipts(source, self.guid).build_key(self.hook.unwrap_or(0).to_string())
    }

    /// The router's copy has its own receipt, because it is stored in a separate transaction.
    pub(super) fn build_router_receipt_key(self, source: SourceId) -> Key {
        KeyRange::for_receipts(source, self.guid).build_key(format!("{}#routed", self.hook.unwrap_or(0)))
    }
}

/// Replaces the native ids in `event`. Returns `None` if an id is outside the range of `source`.
pub(super) fn scope_event(source: SourceId, mut event: WebhookEvent) -> Option<WebhookEvent> {
    match &mut event {
        WebhookEvent::Push { repo, .. }
        | WebhookEvent::PullRequest { repo, .. }
        | WebhookEvent::Checks { repo, .. }
        | WebhookEvent::Tag(repo)
        | WebhookEvent::Repo(repo) => {
            repo.id = source.scope_id(repo.id)?;
            if let Some(installation) = &mut repo.installation {
                *installation = source.scope_id(*installation)?;
            }
        }
        WebhookEvent::Installation(installation) => *installation = source.scope_id(*installation)?,
    }
    Some(event)
}

/// What a webhook means to the deployer.
#[derive(Clone, Debug, PartialEq)]
pub enum WebhookContent {
    Event(WebhookEvent),
    /// Holds the reason.
    Ignored(String),
}

#[derive(Clone, Debug, PartialEq)]
pub enum ReceiveOutcome {
    Stored,
    Duplicate,
    /// Holds the reason.
    Ignored(String),
}

impl ReceiveOutcome {
    /// Combines the deployer's outcome with the router's, which is `None` if there are no rules.
    pub(super) fn merge(self, router_outcome: Option<Self>) -> Self {
        match (self, router_outcome) {
            (Self::Stored, _) => Self::Stored,
            (outcome, None) | (_, Some(outcome)) => outcome,
        }
    }
}

/// Proof that a delivery was stored. It holds the time of arrival.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Receipt(pub(super) Timestamp);

impl Record for Receipt {
    fn get_expiry(&self) -> Option<Timestamp> {
        Some(self.0 + RECEIPT_RETENTION)
    }
}

#[cfg(test)]
mod tests {
    use super::ReceiveOutcome::{Duplicate, Ignored, Stored};

    #[test]
    fn webhook_is_stored_if_either_copy_is_new_and_ignored_only_without_rules() {
        let ignored = Ignored("no site".into());
        assert_eq!(Stored.merge(Some(Duplicate)), Stored);
        assert_eq!(Duplicate.merge(Some(Stored)), Stored);
        assert_eq!(ignored.clone().merge(Some(Duplicate)), Duplicate);
        assert_eq!(ignored.clone().merge(None), ignored);
    }
}
