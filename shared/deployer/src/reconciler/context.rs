//! The state that the steps of one installation's sweep share.

use std::collections::BTreeMap;

use futures::{StreamExt, TryStreamExt, stream};
use headsync_config_store::ActiveConfig;
use headsync_model::{RepoId, SourceId, SweepCycle};
use headsync_source::{ApiCallError, InstallationClient};
use headsync_storage::Error;

use super::outcome::{FailureScope, SweepFailures};
use super::ports::{MAX_CONCURRENT_OPERATIONS, SweepPorts};
use super::report::SweepReport;
use crate::repository::RepoEvent;

#[derive(Default)]
pub(super) struct SweepResult {
    pub report: SweepReport,
    pub failures: SweepFailures,
}

pub(super) struct SweepContext<'a> {
    pub ports: &'a SweepPorts,
    pub client: InstallationClient<'a>,
    pub config: &'a ActiveConfig,
    pub cycle: SweepCycle,
    pub report: SweepReport,
    pub failures: SweepFailures,
    /// GraphQL timed out or is rate-limited, so the rest of the sweep uses REST.
    pub is_graphql_unavailable: bool,
    /// The number of consecutive repos whose read failed.
    pub consecutive_failure_count: u32,
    /// Why each repo that the current step skipped could not be read.
    pub repo_errors: BTreeMap<RepoId, String>,
    /// The last error that aborted a step, other than the budget or a rate limit.
    pub step_error: Option<String>,
}

impl<'a> SweepContext<'a> {
    pub fn new(
        ports: &'a SweepPorts,
        client: InstallationClient<'a>,
        config: &'a ActiveConfig,
        cycle: SweepCycle,
    ) -> Self {
        Self {
            ports,
            client,
            config,
            cycle,
            report: SweepReport::default(),
            failures: SweepFailures::default(),
            is_graphql_unavailable: false,
            consecutive_failure_count: 0,
            repo_errors: BTreeMap::new(),
            step_error: None,
        }
    }

    pub fn get_source_id(&self) -> SourceId {
        self.client.get_config().id
    }

    /// Without an App, only a request to the source's route starts a sweep outside the numbered cycles.
    pub fn is_started_by_webhook(&self) -> bool {
        self.cycle == SweepCycle::REQUESTED && !self.client.is_app()
    }

    pub async fn append_events(&mut self, events: Vec<(RepoId, RepoEvent)>) -> Result<(), Error> {
        self.report.changed += events.len();
        let repositories = &self.ports.repositories;
        stream::iter(events)
            .map(|(repo, event)| async move { repositories.append_repo_event(repo, &event, None).await.map(drop) })
            .buffer_unordered(MAX_CONCURRENT_OPERATIONS)
            .boxed()
            .try_collect()
            .await
    }

    pub fn record_failure(&mut self, scope: FailureScope, cause: String) {
        self.failures.causes.insert((self.client.get_installation_id(), scope), cause);
    }

    /// Returns only an internal error, so that the steps after a failure of the source still run.
    pub fn record_step_result(&mut self, result: Result<(), ApiCallError>) -> Result<(), Error> {
        match result {
            Ok(()) | Err(ApiCallError::BudgetExhausted { .. } | ApiCallError::RateLimited { .. }) => {}
            Err(error) if error.is_installation_disabled() => {}
            Err(error @ ApiCallError::Source { .. }) => {
                tracing::warn!(installation = self.client.get_installation_id(), %error, "a sweep step was aborted");
                self.step_error = Some(error.to_string());
            }
            Err(ApiCallError::Internal(error)) => return Err(error),
        }
        Ok(())
    }

    /// Stores the installation's last error and its quotas.
    pub async fn finish_sweep(mut self) -> Result<SweepResult, Error> {
        let mut error = self.step_error;
        if error.is_none() && self.consecutive_failure_count > 0 {
            error = self.report.errors.first().cloned();
        }
        self.client.update_installation(|installation, _| installation.last_error.clone_from(&error)).await?;
        if let Some(error) = error
            && !self.report.errors.contains(&error)
        {
            self.report.errors.push(error);
        }
        self.report.requests = self.client.get_request_count();
        Ok(SweepResult { report: self.report, failures: self.failures })
    }
}
