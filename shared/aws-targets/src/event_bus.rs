//! EventBridge, for the `eventbridge` target and for notifications.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use headsync_aws_api::{AwsClient, AwsRequest, Protocol, Service};
use headsync_config::EventBridgeTarget;
use headsync_model::{Failure, FailureKind};
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::json;

use crate::failure::{convert_error, create_throttling_failure};

const SERVICE: Service = Service {
    id: "EventBridge",
    endpoint_prefix: "events",
    signing_name: "events",
    protocol: Protocol::Json { version: "1.1", target_prefix: "AWSEvents" },
};

/// An account may make only 50 control-plane calls a second.
const VERIFICATION_INTERVAL: Duration = Duration::from_mins(5);

/// The time of a bus's next verification, or `None` before its first. Concurrent events share one verification.
/// It is a wall-clock time, because Lambda may freeze the process.
type NextVerification = Arc<tokio::sync::Mutex<Option<Timestamp>>>;

pub(crate) struct EventBusClient {
    client: AwsClient,
    next_verifications: Mutex<HashMap<String, NextVerification>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct PutEventsOutput {
    #[serde(default)]
    failed_entry_count: u32,
    #[serde(default)]
    entries: Vec<EntryResult>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct EntryResult {
    error_code: Option<String>,
    error_message: Option<String>,
}

impl EventBusClient {
    pub fn new(client: AwsClient) -> Self {
        Self { client, next_verifications: Mutex::default() }
    }

    pub async fn verify_bus(&self, bus: &str) -> Result<(), Failure> {
        let request = AwsRequest::operation(&SERVICE, "DescribeEventBus", &json!({ "Name": bus }));
        let Err(error) = self.client.send(request.idempotent()).await else { return Ok(()) };
        if error.get_code() == Some("ResourceNotFoundException") {
            return Err(Failure::refused(format!("the event bus {bus:?} does not exist")));
        }
        let failure = convert_error(error);
        let error = format!("the event bus {bus:?} cannot be verified: {}", failure.error);
        // No event has been sent, so the outcome is not unknown.
        Err(if failure.kind == FailureKind::Unknown {
            Failure::unavailable(error)
        } else {
            Failure { error, ..failure }
        })
    }

    pub async fn put_event(
        &self,
        target: &EventBridgeTarget,
        detail_type: &str,
        detail: String,
    ) -> Result<(), Failure> {
        self.verify_bus_if_due(&target.bus).await?;
        let entry =
            json!({ "EventBusName": target.bus, "Source": target.source, "DetailType": detail_type, "Detail": detail });
        let request = AwsRequest::operation(&SERVICE, "PutEvents", &json!({ "Entries": [entry] }));
        let output: PutEventsOutput =
            self.client.call(request.with_timeout(target.timeout)).await.map_err(convert_error)?;
        // The call succeeds even if an entry fails.
        let mut entries = output.entries.into_iter();
        match entries.find_map(|entry| Some((entry.error_code?, entry.error_message.unwrap_or_default()))) {
            Some((code, message)) if code == "ThrottlingException" => Err(create_throttling_failure(code, message)),
            Some((code, message)) => Err(Failure {
                is_outage: code.starts_with("Internal"),
                ..Failure::refused(format!("EventBridge refused the event: {code}: {message}"))
            }),
            None if output.failed_entry_count > 0 => Err(Failure::refused("EventBridge refused the event")),
            None => Ok(()),
        }
    }

    async fn verify_bus_if_due(&self, bus: &str) -> Result<(), Failure> {
        let entry = {
            let mut next_verifications = self.next_verifications.lock().unwrap_or_else(PoisonError::into_inner);
            Arc::clone(next_verifications.entry(bus.to_owned()).or_default())
        };
        let mut next_verification = entry.lock().await;
        if next_verification.is_some_and(|time| Timestamp::now() < time) {
            return Ok(());
        }
        let was_verified = next_verification.take().is_some();
        match self.verify_bus(bus).await {
            // A busy control plane does not delay the events of a bus that existed.
            Err(failure) if !(was_verified && (failure.is_deferred() || failure.is_outage)) => return Err(failure),
            _ => *next_verification = Some(Timestamp::now() + VERIFICATION_INTERVAL),
        }
        Ok(())
    }
}
