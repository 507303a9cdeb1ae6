//! The `eventbridge` target: one event for each deploy.

use async_trait::async_trait;
use headsync_config as config;
use headsync_model::{Failure, Payload};
use headsync_storage::Lease;

use crate::aws::AwsServices;
use crate::context::TargetContext;
use crate::target::{DeployOutcome, Target};

/// The port for an event that is not a deploy: a notification.
#[async_trait]
pub trait EventPublisher: Send + Sync {
    /// Returns within the timeout of `target`. `detail` is a JSON object.
    async fn publish_event(
        &self,
        target: &config::EventBridgeTarget,
        detail_type: &str,
        detail: String,
    ) -> Result<(), Failure>;
}

pub(crate) struct EventBridgeTarget<'a> {
    pub config: &'a config::EventBridgeTarget,
    pub aws: &'a dyn AwsServices,
}

impl EventBridgeTarget<'_> {
    async fn publish_payload(&self, payload: &Payload) -> Result<DeployOutcome, Failure> {
        self.aws.put_event(self.config, &payload.kind.to_string(), payload.to_json()).await?;
        Ok(DeployOutcome::Triggered)
    }
}

#[async_trait]
impl Target for EventBridgeTarget<'_> {
    async fn start_deploy(
        &self,
        context: TargetContext<'_>,
        payload: &Payload,
        lease: Lease,
    ) -> Result<DeployOutcome, Failure> {
        context.run_attempt(lease, self.publish_payload(payload)).await
    }

    async fn check_config(&self) -> Result<(), Failure> {
        self.aws.verify_bus(&self.config.bus).await
    }
}
