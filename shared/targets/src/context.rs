//! What the deployer passes to each call of a target.

use async_trait::async_trait;
use headsync_config::Site;
use headsync_model::Failure;
use headsync_source::{ApiCallError, InstallationClient, Repo};
use headsync_storage::{Lease, RecordStore};

use crate::timeout::run_with_timeout;

/// Gives a target access to the repo that is being deployed.
#[async_trait]
pub trait InstallationClientProvider: Send + Sync {
    /// Returns a client for the repo's installation, and the repo as last observed.
    async fn open_client(&self) -> Result<(InstallationClient<'_>, Repo), ApiCallError>;
}

#[derive(Clone, Copy)]
pub struct TargetContext<'a> {
    pub site: &'a Site,
    /// Supplies the clock, and stores the locks of workflow concurrency groups.
    pub records: &'a RecordStore,
    pub clients: &'a dyn InstallationClientProvider,
}

impl TargetContext<'_> {
    /// Defers the attempt unless `lease` outlasts the timeout of the site's target.
    pub fn check_lease(self, lease: Lease) -> Result<(), Failure> {
        lease.check_call(self.site.target.get_timeout(), self.records.now())
    }

    /// Checks `lease`, then runs `attempt` for at most the timeout of the site's target.
    pub async fn run_attempt<T>(
        self,
        lease: Lease,
        attempt: impl Future<Output = Result<T, Failure>>,
    ) -> Result<T, Failure> {
        self.check_lease(lease)?;
        run_with_timeout(self.site.target.get_timeout(), attempt).await
    }

    pub fn convert_api_error(self, error: ApiCallError) -> Failure {
        error.into_failure(self.records.now())
    }
}
