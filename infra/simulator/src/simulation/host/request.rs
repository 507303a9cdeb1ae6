//! What every request to a host has in common: latency, injected faults, rate limits and replication lag.

use std::time::Duration;

use headsync_config::{SourceConfig, SourceKind};
use headsync_model::{InstallationId, ROOT_INSTALLATION, RepoId};
use headsync_source::{Api, ApiResponse, Auth, Quota, SourceError};
use jiff::Timestamp;
use tokio::time::sleep;

use crate::simulation::environment::{Environment, EnvironmentState};
use crate::simulation::model::host::{HostModel, InjectedError, RepoModel};
use crate::simulation::parameter_store::read_secret;
use crate::simulation::usage::LambdaFunction;

const QUOTA_WINDOW: Duration = Duration::from_hours(1);

/// One request, at the moment when the host handles it.
pub(super) struct RequestContext<'a> {
    pub state: &'a mut EnvironmentState,
    pub config: &'a SourceConfig,
    pub installation: InstallationId,
    pub now: Timestamp,
    /// The request uses no quota, like one that returns a 304.
    pub is_free: bool,
}

impl RequestContext<'_> {
    pub fn get_host(&self) -> &HostModel {
        self.state.get_host(&self.config.name)
    }

    pub fn get_host_mut(&mut self) -> &mut HostModel {
        self.state.get_host_mut(&self.config.name)
    }

    /// Draws whether this read wrongly reports something as not found.
    pub fn draw_false_404(&mut self) -> bool {
        self.state.faults.source_false_404 > 0.0 && self.state.rng.f64() < self.state.faults.source_false_404
    }

    /// Returns the repo that `select` finds, and the lagging time at which this read sees it.
    pub fn find_repo(&mut self, select: impl Fn(&HostModel) -> Option<&RepoModel>) -> Option<(&RepoModel, Timestamp)> {
        let has_replicas = matches!(self.config.kind, SourceKind::GitHub | SourceKind::GitLab);
        let max_lag = if has_replicas { self.state.faults.source_lag } else { Duration::ZERO };
        let read_at = self.now - max_lag.mul_f64(self.state.rng.f64());
        if self.draw_false_404() {
            return None;
        }
        let repo = select(self.get_host())?;
        (repo.installation == Some(self.installation)).then_some((repo, read_at))
    }

    pub fn get_repo_id(&self, name: &str) -> Result<RepoId, SourceError> {
        let model = self.get_host().find_repo_by_name(name).ok_or_else(|| SourceError::Rejected("404".into()))?;
        Ok(model.repo.id)
    }

    /// Fails if the installation is unknown, unavailable, suspended or rate-limited.
    fn check_admission(&mut self, api: Api, is_failing: bool, starts_throttling: bool) -> Result<(), SourceError> {
        let now = self.now;
        let installations = &mut self.state.get_host_mut(&self.config.name).installations;
        if self.installation == ROOT_INSTALLATION {
            installations.entry(ROOT_INSTALLATION).or_default();
        }
        let model = installations.get_mut(&self.installation).ok_or_else(|| SourceError::Unauthorized("401".into()))?;
        if is_failing || now < model.down_until {
            return Err(SourceError::Unavailable("502".into()));
        }
        if model.suspended {
            return Err(SourceError::Suspended);
        }
        if starts_throttling && model.throttled_until <= now {
            model.throttled_until = now + Duration::from_secs(45);
        }
        if now < model.throttled_until {
            return Err(SourceError::Throttled { until: Some(model.throttled_until) });
        }
        if self.config.kind != SourceKind::GitHub {
            return Ok(());
        }
        // An installation gains 50 requests an hour for each repo past its twentieth.
        let bonus = if self.installation == ROOT_INSTALLATION {
            0
        } else {
            model.repos.len().saturating_sub(20).min(150) as u32 * 50
        };
        let full_quota = Quota { limit: 5000 + bonus, remaining: 5000 + bonus, resets_at: now + QUOTA_WINDOW };
        let quota = model.quota.entry(api).or_insert(full_quota);
        if quota.resets_at <= now {
            *quota = full_quota;
        }
        if quota.remaining == 0 { Err(SourceError::QuotaExhausted { until: quota.resets_at }) } else { Ok(()) }
    }

    /// Returns the quota that remains after this request.
    fn charge_quota(&mut self, api: Api, is_success: bool) -> Option<Quota> {
        let quota = self
            .state
            .get_host_mut(&self.config.name)
            .installations
            .get_mut(&self.installation)?
            .quota
            .get_mut(&api)?;
        if is_success && !self.is_free {
            quota.remaining = quota.remaining.saturating_sub(1);
        }
        Some(*quota)
    }
}

/// The API that serves a request, and the time that it takes beyond the network's latency.
pub(super) struct RequestCost {
    pub api: Api,
    pub processing_time: Duration,
}

/// Runs one request. `handle` computes the result unless a fault or a rate limit rejects the request.
pub(super) async fn send_request<T>(
    environment: &Environment,
    auth: &Auth,
    RequestCost { api, processing_time }: RequestCost,
    describe: impl FnOnce() -> String,
    handle: impl FnOnce(&mut RequestContext) -> Result<T, SourceError>,
) -> ApiResponse<T> {
    environment.maybe_crash().await;
    if let Err(error) = read_secret("source").await {
        return ApiResponse { result: Err(error.into()), quota: None };
    }
    let latency = environment.draw_millis(60..140) + processing_time / 2;
    sleep(latency).await;
    let installation = auth
        .encrypted_token
        .as_ref()
        .and_then(|token| token.split(' ').next()?.parse().ok())
        .unwrap_or(ROOT_INSTALLATION);
    let is_failing = environment.draw_fault(|faults| faults.source_error);
    let starts_throttling = environment.draw_fault(|faults| faults.source_throttled);
    let mut injected_delay = Duration::ZERO;
    let reply = {
        let state = &mut *environment.lock_state();
        let now = environment.now();
        state.usage.github_requests += 1;
        let host = state.get_host_mut(&auth.config.name);
        let mut injected_error = host.outage_error.clone();
        if let Some(requests) = &mut host.requests {
            let description = describe();
            let request_kind = description.split(' ').next().unwrap_or_default();
            injected_error = injected_error.or_else(|| host.injected_errors.get(request_kind).cloned());
            requests.push((now, description));
        }
        let is_failing_sweep =
            state.faults.sweep_reads_fail && environment.get_current_function() == Some(LambdaFunction::Reconciler);
        let is_free = auth.config.is_app() && installation == ROOT_INSTALLATION;
        let mut context = RequestContext { state, config: &auth.config, installation, now, is_free };
        let result = match injected_error {
            Some(InjectedError { delay, error }) => {
                injected_delay = delay;
                Err(error)
            }
            None => context
                .check_admission(api, is_failing || is_failing_sweep, starts_throttling)
                .and_then(|()| handle(&mut context)),
        };
        let quota = context.charge_quota(api, result.is_ok());
        ApiResponse { result, quota }
    };
    sleep(latency + injected_delay).await;
    environment.maybe_crash().await;
    reply
}
