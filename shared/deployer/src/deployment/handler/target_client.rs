//! The requests to one site's target and to its probe's page.

use std::borrow::Cow;

use async_trait::async_trait;
use headsync_config::Site;
use headsync_config_store::ActiveConfig;
use headsync_model::{Failure, Payload, PayloadKind, RepoId, Sha};
use headsync_source::{ApiCallError, InstallationClient, Repo};
use headsync_storage::Lease;
use headsync_targets::{DeployOutcome, InstallationClientProvider, ProbePage, TargetContext};

use crate::deployment::archive_grant::ArchiveGrant;
use crate::deployment::handler::ports::DeploymentPorts;
use crate::deployment::state::poll::{PollRequest, PollResponse, ProbeRequest};
use crate::deployment::store::rollout_store::RolloutStore;
use crate::deployment::transitions::call::TargetCall;

pub(super) struct TargetClient<'a> {
    pub ports: &'a DeploymentPorts,
    pub rollouts: &'a RolloutStore,
    pub config: &'a ActiveConfig,
    pub site: &'a Site,
    pub repo: RepoId,
}

impl TargetClient<'_> {
    /// Adds only `archive_url` to `payload`, and logs nothing.
    pub async fn send_payload(&self, payload: &Payload, lease: Lease) -> Result<DeployOutcome, Failure> {
        let mut payload = Cow::Borrowed(payload);
        if self.site.target.has_archive() && payload.kind != PayloadKind::Teardown {
            let archive_url = self.build_archive_url(&payload.sha).await?;
            payload.to_mut().archive_url = Some(archive_url);
        }
        self.ports.targets.create_target(&self.site.target).start_deploy(self.get_context(), &payload, lease).await
    }

    pub async fn send_deploy(&self, call: &TargetCall) -> Result<DeployOutcome, Failure> {
        let mut payload = call.payload.clone();
        if let Some(callback_base) = &call.callback_base {
            payload.callback_url = Some(self.build_callback_url(callback_base, &payload.id).await?);
        }
        let result = self.send_payload(&payload, call.lease).await;
        let Payload { id, site, repo, sha, .. } = &payload;
        match &result {
            Ok(outcome) => tracing::info!(site, repo, %sha, deploy = id, ?outcome, "deployed"),
            Err(failure) if failure.is_deferred() => {
                tracing::info!(site, repo, %sha, deploy = id, error = failure.error, "the attempt is deferred");
            }
            Err(failure) => tracing::warn!(site, repo, %sha, deploy = id, error = failure.error, "the attempt failed"),
        }
        result
    }

    pub async fn poll_build(&self, request: &PollRequest) -> Result<PollResponse, Failure> {
        match request {
            PollRequest::Run { query, should_cancel, .. } => {
                let target = self.ports.targets.create_target(&self.site.target);
                let status = if *should_cancel {
                    target.cancel_run_if_running(self.get_context(), query).await?
                } else {
                    target.get_run_status(self.get_context(), query).await?
                };
                Ok(PollResponse::Run(status))
            }
            PollRequest::Probe(request) | PollRequest::Rebuild(request) => match self.probe_page(request).await {
                Some(page) => page.map(PollResponse::Page),
                None => Ok(PollResponse::Empty),
            },
        }
    }

    /// Returns `None` if the site has no probe.
    pub async fn probe_page(&self, request: &ProbeRequest) -> Option<Result<ProbePage, Failure>> {
        let url = self.site.get_confirmation().get_probe_url()?;
        Some(self.ports.page_probe.probe_page(url, &request.payload, &request.commits).await)
    }

    fn get_context(&self) -> TargetContext<'_> {
        TargetContext { site: self.site, records: &self.ports.scheduler.records, clients: self }
    }

    async fn build_archive_url(&self, commit: &Sha) -> Result<String, Failure> {
        let DeploymentPorts { scheduler, archive_base, default_callback_base, .. } = self.ports;
        let inbound_url = self.config.inbound.url.as_ref().map(|url| url.as_str());
        let base = archive_base.as_deref().or(inbound_url).or(default_callback_base.as_deref());
        let grant = ArchiveGrant::new(&self.site.name, self.repo, commit, scheduler.records.now());
        grant.build_url(&scheduler.records, base).await
    }

    async fn build_callback_url(&self, callback_base: &str, deploy_id: &str) -> Result<String, Failure> {
        let site_name = &self.site.name;
        let token = self.rollouts.compute_callback_token(site_name, deploy_id).await;
        let token = token
            .map_err(|error| ApiCallError::Internal(error.into()).into_failure(self.ports.scheduler.records.now()))?;
        Ok(format!("{}/callbacks/{site_name}/{deploy_id}/{token}", callback_base.trim_end_matches('/')))
    }
}

#[async_trait]
impl InstallationClientProvider for TargetClient<'_> {
    async fn open_client(&self) -> Result<(InstallationClient<'_>, Repo), ApiCallError> {
        self.ports.repo_clients.open_client(self.config, self.repo).await
    }
}
