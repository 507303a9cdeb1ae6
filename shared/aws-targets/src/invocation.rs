//! A target whose one request returns the deploy's result.

use async_trait::async_trait;
use headsync_model::{Failure, Payload};
use headsync_secrets::Secrets;
use headsync_storage::Lease;
use headsync_targets::{DeployOutcome, QUERY_TIMEOUT, Target, TargetContext, run_with_timeout};

use crate::failure::mask_failure;

#[async_trait]
pub(crate) trait InvocationService: Send + Sync {
    async fn invoke_with_payload(&self, payload: &Payload) -> Result<DeployOutcome, Failure>;

    /// See [`Target::check_builder`].
    async fn check_resource(&self) -> Result<(), Failure>;
}

pub(crate) struct InvocationTarget<'a, S> {
    pub service: S,
    pub secrets: &'a Secrets,
}

#[async_trait]
impl<S: InvocationService> Target for InvocationTarget<'_, S> {
    async fn start_deploy(
        &self,
        context: TargetContext<'_>,
        payload: &Payload,
        lease: Lease,
    ) -> Result<DeployOutcome, Failure> {
        let result = context.run_attempt(lease, self.service.invoke_with_payload(payload)).await;
        result.map_err(|failure| mask_failure(failure, self.secrets, Some(payload)))
    }

    async fn check_builder(&self) -> Result<(), Failure> {
        run_with_timeout(QUERY_TIMEOUT, self.service.check_resource()).await
    }
}
