//! Makes one attempt to send an event to a subscription's destination.

use std::sync::Arc;

use headsync_config::{Notification, NotificationDestination, NotificationFormat};
use headsync_model::{Failure, boxed_future};
use headsync_targets::{Destination, EventPublisher, OutboundRequest, RequestSender};
use http::{Method, StatusCode};

use crate::chat::{format_discord_body, format_slack_body};
use crate::event::Event;

#[derive(Clone)]
pub struct NotificationSender {
    pub requests: Arc<dyn RequestSender>,
    pub events: Arc<dyn EventPublisher>,
}

#[derive(Debug)]
pub struct SendError {
    pub failure: Failure,
    /// The subscriber responded with status 429.
    pub is_rate_limited: bool,
}

impl From<Failure> for SendError {
    fn from(failure: Failure) -> Self {
        Self { failure, is_rate_limited: false }
    }
}

impl NotificationSender {
    /// Returns within the timeout of `notification`.
    #[boxed_future]
    pub async fn send_event(&self, notification: &Notification, event: &Event) -> Result<(), SendError> {
        let (url, format, secret) = match &notification.destination {
            NotificationDestination::Http { url, format, secret } => (url, format, secret),
            NotificationDestination::EventBridge(target) => {
                return Ok(self.events.publish_event(target, event.kind.as_str(), event.to_json()).await?);
            }
        };
        let body = match format {
            NotificationFormat::Json => event.to_json(),
            NotificationFormat::Slack => format_slack_body(event),
            NotificationFormat::Discord => format_discord_body(event),
        };
        let request = OutboundRequest {
            idempotency_key: event.id.clone(),
            method: Method::POST,
            destination: Destination::Configured(url.clone()),
            headers: vec![("content-type".into(), "application/json".into())],
            body: body.into_bytes(),
            signing_secret: secret.clone(),
            timeout: notification.get_timeout(),
            reads_response_body: false,
        };
        let response = self.requests.send_request(request).await?;
        let is_rate_limited = response.status == StatusCode::TOO_MANY_REQUESTS.as_u16();
        response.to_failure().map_or(Ok(()), |failure| Err(SendError { failure, is_rate_limited }))
    }
}
