//! Sends a sample event to one subscription.

use std::sync::Arc;

use headsync_config::NotificationType;
use headsync_config_store::ConfigStore;
use headsync_model::{Sha, boxed_future};
use headsync_notifier::{Event, EventData, NotificationSender};
use headsync_storage::{Error, RecordStore};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

const SAMPLE_COMMIT: &str = "0123456789abcdef0123456789abcdef01234567";

pub struct NotificationTester {
    pub(crate) records: RecordStore,
    pub(crate) config_store: Arc<ConfigStore>,
    pub(crate) sender: NotificationSender,
}

/// The result of sending a sample event.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct NotificationTestResult {
    /// The name of the subscription.
    pub name: String,
    /// The id of the sample event.
    pub id: String,
    /// Why the subscriber did not accept the event. Null if it did.
    pub error: Option<String>,
}

impl NotificationTester {
    /// Makes one attempt, and stores nothing.
    #[boxed_future]
    pub async fn send_sample(&self, name: &str) -> Result<NotificationTestResult, Error> {
        let config = self.config_store.get_current().await?;
        let notification = config.notifications.iter().find(|notification| notification.name == name);
        let notification = notification.ok_or_else(|| Error::NotFound(format!("no notification is named {name:?}")))?;
        if config.shadow {
            return Err(Error::InvalidRequest("the configuration has `shadow = true`, so nothing is sent".into()));
        }
        let data = EventData {
            site: Some("example".into()),
            repo: Some("example/example".into()),
            sha: Sha::try_from(SAMPLE_COMMIT.to_owned()).ok(),
            detail: Some(format!("a sample for the notification {name}")),
            ..EventData::default()
        };
        let nonce = self.records.next_random().to_string();
        let event = Event::new(NotificationType::Test, &nonce, data, self.records.now());
        let error = self.sender.send_event(notification, &event).await.err().map(|error| error.failure.error);
        Ok(NotificationTestResult { name: name.into(), id: event.id, error })
    }
}
