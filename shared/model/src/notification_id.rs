//! Identifies the delivery of one event to one subscription, in keys, in messages and as a dead letter.

use std::fmt;

use serde::{Deserialize, Serialize};

const PREFIX: &str = "notification-";

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct NotificationId {
    pub subscription: String,
    /// The event's id, which contains no `-`.
    pub event: String,
}

impl fmt::Display for NotificationId {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{PREFIX}{}-{}", self.subscription, self.event)
    }
}

impl NotificationId {
    pub fn parse(text: &str) -> Option<Self> {
        let (subscription, event) = text.strip_prefix(PREFIX)?.rsplit_once('-')?;
        (!event.is_empty()).then(|| Self { subscription: subscription.into(), event: event.into() })
    }
}
