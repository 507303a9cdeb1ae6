//! Calls the source as one installation, with its access token and within its rate limits and a sweep's budget.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;
use headsync_config::SourceConfig;
use headsync_model::{InstallationId, Key, Metrics, RepoId, Sha, is_root_installation};
use headsync_storage::{Error, Lease, RecordStore, Stored};
use ipnet::IpNet;
use jiff::Timestamp;

use crate::app_api::AppApi;
use crate::auth::Auth;
use crate::budget::{QuotaUsage, RequestBudget, has_spare_requests, is_on_pace};
use crate::call_error::ApiCallError;
use crate::content::{Archive, CloneAccess};
use crate::installation::{AccessToken, DisabledReason, Installation};
use crate::registry::SourceRegistry;
use crate::repo::Repo;
use crate::response::{Api, ApiResponse, SourceError};
use crate::source::{REQUEST_TIMEOUT, Source};
use crate::workflow_api::WorkflowApi;

const TOKEN_LIFETIME: Duration = Duration::from_hours(1);

/// For this long after its creation, GitHub may refuse a valid token that it has not yet replicated.
const TOKEN_REPLICATION_DELAY: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub struct ClientFactory {
    sources: SourceRegistry,
    records: RecordStore,
    metrics: Arc<dyn Metrics>,
}

impl ClientFactory {
    pub fn new(sources: SourceRegistry, records: RecordStore, metrics: Arc<dyn Metrics>) -> Self {
        Self { sources: sources.into_scoped(), records, metrics }
    }

    /// Loads the record of installation `id`, and creates its client.
    pub async fn open_client(
        &self,
        config: &Arc<SourceConfig>,
        id: InstallationId,
    ) -> Result<InstallationClient<'_>, Error> {
        let stored = self.records.load(Key::for_installation(id)).await?;
        Ok(self.create_client(config, id, stored))
    }

    /// For an installation whose record the caller has loaded.
    pub fn create_client(
        &self,
        config: &Arc<SourceConfig>,
        id: InstallationId,
        stored: Stored<Installation>,
    ) -> InstallationClient<'_> {
        InstallationClient {
            factory: self,
            config: Arc::clone(config),
            id,
            stored,
            budget: None,
            lease: None,
            is_indexed: true,
            request_count: 0,
            quota_usage: BTreeMap::new(),
        }
    }

    /// The address ranges that webhooks are sent from. This request belongs to no installation.
    pub async fn list_webhook_ranges(&self, config: &Arc<SourceConfig>) -> Result<Vec<IpNet>, SourceError> {
        let api =
            self.get_adapter(config)?.as_app_api().ok_or(SourceError::Unsupported("lists of webhook addresses"))?;
        api.list_webhook_ranges(Auth { config: Arc::clone(config), encrypted_token: None }).await.result
    }

    fn get_adapter(&self, config: &SourceConfig) -> Result<&dyn Source, SourceError> {
        self.sources.get_adapter(config.kind).ok_or(SourceError::Unsupported("requests from this process"))
    }
}

/// Sends one request at a time, as GitHub recommends.
pub struct InstallationClient<'a> {
    factory: &'a ClientFactory,
    config: Arc<SourceConfig>,
    id: InstallationId,
    stored: Stored<Installation>,
    budget: Option<RequestBudget>,
    lease: Option<Lease>,
    /// Stored with each update of the installation.
    is_indexed: bool,
    request_count: u32,
    quota_usage: BTreeMap<Api, QuotaUsage>,
}

impl<'a> InstallationClient<'a> {
    pub fn get_installation_id(&self) -> InstallationId {
        self.id
    }

    /// The installation's record, as this client last read or wrote it.
    pub fn get_installation(&self) -> &Installation {
        &self.stored.record
    }

    pub fn get_config(&self) -> &Arc<SourceConfig> {
        &self.config
    }

    pub fn get_request_count(&self) -> u32 {
        self.request_count
    }

    pub fn now(&self) -> Timestamp {
        self.factory.records.now()
    }

    pub fn is_app(&self) -> bool {
        self.config.is_app()
    }

    /// Whether a request can be sent without creating an access token first.
    pub fn has_token(&self) -> bool {
        is_root_installation(self.id) || self.stored.record.get_usable_token(self.now()).is_some()
    }

    pub fn set_budget(&mut self, budget: RequestBudget) {
        self.budget = Some(budget);
    }

    /// No request starts that could outlast `lease`.
    pub fn set_lease(&mut self, lease: Lease) {
        self.lease = Some(lease);
    }

    /// Removes the installation from the index that sweeps read, at the next `update_installation`.
    pub fn remove_from_index(&mut self) {
        self.is_indexed = false;
    }

    /// Sends `request`, and creates an access token for it if necessary.
    pub async fn call<'f, T: Send>(
        &mut self,
        api: Api,
        request: impl Fn(&'a dyn Source, Auth) -> BoxFuture<'f, ApiResponse<T>> + Send + Sync,
    ) -> Result<T, ApiCallError> {
        self.check_limits(api)?;
        if is_root_installation(self.id) {
            return self.send_request(api, None, &request).await;
        }
        let token = match self.stored.record.get_usable_token(self.now()) {
            Some(token) => token.clone(),
            None => self.create_access_token().await?,
        };
        let result = self.send_request(api, Some(token.encrypted), &request).await;
        if !matches!(result, Err(ApiCallError::Source { error: SourceError::Unauthorized(_), .. })) {
            return result;
        }
        let replicated_at = token.expires_at - TOKEN_LIFETIME + TOKEN_REPLICATION_DELAY;
        if self.now() < replicated_at {
            return Err(self.create_rate_limit_error(replicated_at));
        }
        // The token was revoked, or encrypted under a private key that has been replaced.
        let token = self.create_access_token().await?;
        self.send_request(api, Some(token.encrypted), &request).await
    }

    /// Retries once if the source is unavailable, for callers whose next attempt is a whole sweep interval away.
    pub async fn call_with_retry<'f, T: Send>(
        &mut self,
        api: Api,
        request: impl Fn(&'a dyn Source, Auth) -> BoxFuture<'f, ApiResponse<T>> + Send + Sync,
    ) -> Result<T, ApiCallError> {
        match self.call(api, &request).await {
            Err(ApiCallError::Source { error: SourceError::Unavailable(_), .. }) if self.check_limits(api).is_ok() => {
                self.call(api, &request).await
            }
            result => result,
        }
    }

    /// Like [`Self::call`], for a REST request that no deploy depends on. Fails unless the quota has spare requests.
    pub async fn call_optional<'f, T: Send>(
        &mut self,
        request: impl Fn(&'a dyn Source, Auth) -> BoxFuture<'f, ApiResponse<T>> + Send + Sync,
    ) -> Result<T, ApiCallError> {
        if self.stored.record.quotas.get(&Api::Rest).is_some_and(|quota| !has_spare_requests(*quota, self.now())) {
            return Err(ApiCallError::BudgetExhausted { request_count: self.request_count });
        }
        let value = self.call(Api::Rest, request).await?;
        let latest = self.quota_usage.get(&Api::Rest).map(|usage| usage.latest);
        if let Some(quota) = latest.filter(|quota| !has_spare_requests(*quota, self.now())) {
            // Other workers stop their optional requests now, and not only after the next sweep.
            self.update_installation(|installation, _| _ = installation.quotas.insert(Api::Rest, quota)).await?;
        }
        Ok(value)
    }

    /// Like [`Self::call`]. Fails if the source has no Apps.
    pub async fn call_app_api<'f, T: Send>(
        &mut self,
        request: impl Fn(&'a dyn AppApi, Auth) -> BoxFuture<'f, ApiResponse<T>> + Send + Sync,
    ) -> Result<T, ApiCallError> {
        let api = self.get_app_api()?;
        self.call(Api::Rest, |_, auth| request(api, auth)).await
    }

    /// Like [`Self::call_with_retry`]. Fails if the source has no Apps.
    pub async fn call_app_api_with_retry<'f, T: Send>(
        &mut self,
        request: impl Fn(&'a dyn AppApi, Auth) -> BoxFuture<'f, ApiResponse<T>> + Send + Sync,
    ) -> Result<T, ApiCallError> {
        let api = self.get_app_api()?;
        self.call_with_retry(Api::Rest, |_, auth| request(api, auth)).await
    }

    /// Like [`Self::call`]. Fails if the source has no workflows.
    pub async fn call_workflow_api<'f, T: Send>(
        &mut self,
        request: impl Fn(&'a dyn WorkflowApi, Auth) -> BoxFuture<'f, ApiResponse<T>> + Send + Sync,
    ) -> Result<T, ApiCallError> {
        let api = self.get_workflow_api()?;
        self.call(Api::Rest, |_, auth| request(api, auth)).await
    }

    /// Like [`Self::call_with_retry`]. Fails if the source has no workflows.
    pub async fn call_workflow_api_with_retry<'f, T: Send>(
        &mut self,
        request: impl Fn(&'a dyn WorkflowApi, Auth) -> BoxFuture<'f, ApiResponse<T>> + Send + Sync,
    ) -> Result<T, ApiCallError> {
        let api = self.get_workflow_api()?;
        self.call_with_retry(Api::Rest, |_, auth| request(api, auth)).await
    }

    pub async fn get_clone_access(&mut self, repo: &str) -> Result<CloneAccess, ApiCallError> {
        self.call(Api::Rest, |source, auth| source.get_clone_access(auth, repo)).await
    }

    pub async fn get_archive(
        &mut self,
        repo: &str,
        sha: &Sha,
        max_bytes: usize,
    ) -> Result<Option<Archive>, ApiCallError> {
        self.call(Api::Rest, |source, auth| source.get_archive(auth, repo, sha, max_bytes)).await
    }

    /// Attributes `error` to this client's source.
    pub fn create_error(&self, error: SourceError) -> ApiCallError {
        ApiCallError::Source { error, label: self.config.get_label() }
    }

    /// The repo with this `id`, whose last known name is `name`.
    pub async fn find_repo(&mut self, id: RepoId, name: &str) -> Result<Option<Repo>, ApiCallError> {
        match self.call(Api::Rest, |source, auth| source.get_repo_by_name(auth, name)).await? {
            Some(repo) if repo.id == id => Ok(Some(repo)),
            _ => self.call(Api::Rest, |source, auth| source.get_repo_by_id(auth, id)).await,
        }
    }

    /// Fails if a rate limit or the budget forbids another request to `api`.
    pub fn check_limits(&self, api: Api) -> Result<(), ApiCallError> {
        let now = self.now();
        if let Some(until) = self.stored.record.get_rate_limit_end(api, now) {
            return Err(self.create_rate_limit_error(until));
        }
        if self.budget.is_some_and(|budget| budget.deadline <= now) || self.count_remaining_requests(api) == 0 {
            return Err(ApiCallError::BudgetExhausted { request_count: self.request_count });
        }
        Ok(())
    }

    /// How many more requests to `api` the budget allows, given the latest known quota.
    pub fn count_remaining_requests(&self, api: Api) -> u32 {
        let Some(budget) = self.budget else { return u32::MAX };
        budget.count_remaining_requests(api, self.request_count, self.quota_usage.get(&api).copied(), self.now())
    }

    /// Whether each stored quota can afford requests that only accelerate.
    pub fn is_quota_on_pace(&self) -> bool {
        self.stored.record.quotas.values().all(|quota| is_on_pace(*quota, self.now()))
    }

    /// Writes only if a quota has changed by a tenth of its limit.
    pub async fn save_quotas(&mut self) -> Result<(), Error> {
        self.is_indexed = self.stored.record.is_indexed;
        self.update_installation(|_, _| ()).await
    }

    /// Stores `change`, along with the latest quotas.
    pub async fn update_installation(
        &mut self,
        change: impl Fn(&mut Installation, Timestamp) + Send + Sync,
    ) -> Result<(), Error> {
        let update = |installation: &mut Installation, now| {
            installation.id = self.id;
            installation.is_indexed = self.is_indexed;
            for (api, usage) in &self.quota_usage {
                installation.record_quota(*api, usage.latest);
            }
            change(installation, now);
        };
        self.factory.records.update(&mut self.stored, update).await
    }

    fn get_adapter(&self) -> Result<&'a dyn Source, ApiCallError> {
        self.factory.get_adapter(&self.config).map_err(|error| self.create_error(error))
    }

    fn get_app_api(&self) -> Result<&'a dyn AppApi, ApiCallError> {
        self.get_adapter()?.as_app_api().ok_or_else(|| self.create_error(SourceError::Unsupported("Apps")))
    }

    fn get_workflow_api(&self) -> Result<&'a dyn WorkflowApi, ApiCallError> {
        let api = self.get_adapter()?.as_workflow_api();
        api.ok_or_else(|| self.create_error(SourceError::Unsupported("workflows or Deployments")))
    }

    fn create_rate_limit_error(&self, until: Timestamp) -> ApiCallError {
        ApiCallError::RateLimited { until, label: self.config.get_label() }
    }

    async fn send_request<'f, T: Send>(
        &mut self,
        api: Api,
        encrypted_token: Option<Arc<str>>,
        request: &(impl Fn(&'a dyn Source, Auth) -> BoxFuture<'f, ApiResponse<T>> + Sync),
    ) -> Result<T, ApiCallError> {
        if self.lease.is_some_and(|lease| !lease.covers_call(REQUEST_TIMEOUT, self.now())) {
            return Err(ApiCallError::BudgetExhausted { request_count: self.request_count });
        }
        self.request_count += 1;
        let auth = Auth { config: Arc::clone(&self.config), encrypted_token };
        let response = request(self.get_adapter()?, auth).await;
        self.factory.metrics.record_source_response(response.to_sample(&self.config.name, api, self.now()));
        if let Some(quota) = response.quota {
            self.quota_usage.entry(api).or_insert(QuotaUsage::new(quota)).record_quota(quota);
        }
        match response.result {
            Ok(value) => Ok(value),
            Err(error @ (SourceError::QuotaExhausted { .. } | SourceError::Throttled { .. })) => {
                tracing::warn!(installation = self.id, "{}", error.describe(&self.config.get_label()));
                self.update_installation(|installation, now| installation.record_rate_limit(api, &error, now)).await?;
                let now = self.now();
                Err(self.create_rate_limit_error(self.stored.record.get_rate_limit_end(api, now).unwrap_or(now)))
            }
            Err(error) => {
                self.record_if_disabled(&error).await?;
                Err(self.create_error(error))
            }
        }
    }

    /// Boxed because it is mutually recursive with `call`.
    fn create_access_token(&mut self) -> BoxFuture<'_, Result<AccessToken, ApiCallError>> {
        async move {
            let id = self.id;
            let mut app_client = self.factory.open_client(&self.config, self.config.id.get_root_installation()).await?;
            let result = app_client.call_app_api_with_retry(|api, auth| api.create_access_token(auth, id)).await;
            match &result {
                Ok(token) => self.update_installation(|installation, _| installation.set_token(token.clone())).await?,
                Err(ApiCallError::Source { error, .. }) => self.record_if_disabled(error).await?,
                Err(_) => {}
            }
            result
        }
        .boxed()
    }

    async fn record_if_disabled(&mut self, error: &SourceError) -> Result<(), Error> {
        if let Some(reason) = DisabledReason::from_error(error)
            && !is_root_installation(self.id)
        {
            self.update_installation(|installation, _| installation.disable(reason)).await?;
        }
        Ok(())
    }
}
