//! The `repository_dispatch` target: one GitHub event for each deploy.

use async_trait::async_trait;
use headsync_config::{DispatchTarget, RepoSpec};
use headsync_model::{Failure, Payload};
use headsync_source::{ApiCallError, WriteRequest};
use headsync_storage::Lease;

use crate::context::TargetContext;
use crate::target::{DeployOutcome, Target};

pub struct RepositoryDispatchTarget<'a> {
    config: &'a DispatchTarget,
}

impl<'a> RepositoryDispatchTarget<'a> {
    pub fn new(config: &'a DispatchTarget) -> Self {
        Self { config }
    }

    async fn dispatch_event(
        &self,
        context: TargetContext<'_>,
        payload: &Payload,
        lease: Lease,
    ) -> Result<(), ApiCallError> {
        let (mut client, site_repo) = context.clients.open_client().await?;
        client.set_lease(lease);
        let repo = self.config.repo.as_ref().map_or(site_repo.name.as_str(), RepoSpec::as_str);
        let request = WriteRequest::DispatchEvent {
            event_type: self.config.event_type.clone(),
            payload: Box::new(payload.clone()),
        };
        client.call_workflow_api(|api, auth| api.send_write(auth, repo, &request)).await.map(drop)
    }
}

#[async_trait]
impl Target for RepositoryDispatchTarget<'_> {
    async fn start_deploy(
        &self,
        context: TargetContext<'_>,
        payload: &Payload,
        lease: Lease,
    ) -> Result<DeployOutcome, Failure> {
        self.dispatch_event(context, payload, lease).await.map_err(|error| context.convert_api_error(error))?;
        Ok(DeployOutcome::Triggered)
    }
}
