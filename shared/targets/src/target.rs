//! The trait that each kind of target implements.

use async_trait::async_trait;
use headsync_config as config;
use headsync_model::{Failure, Payload, Run, RunId, RunStatus};
use headsync_storage::Lease;
use jiff::Timestamp;

use crate::context::TargetContext;

/// How a target accepted a deploy.
#[derive(Clone, Debug, PartialEq)]
pub enum DeployOutcome {
    /// The deploy is complete.
    Live,
    /// The deploy was queued.
    Triggered,
    /// The deploy was queued as a run, whose status can be polled.
    Started(Run),
}

/// Identifies a run. A builder may reuse an `id`, so the other fields describe the attempt that started the run.
#[derive(Clone, Debug, PartialEq)]
pub struct RunQuery {
    pub id: RunId,
    /// `None` for the run of a deploy that has been superseded.
    pub payload: Option<Box<Payload>>,
    pub started_at: Timestamp,
}

/// A kind without runs implements only [`Self::start_deploy`].
#[async_trait]
pub trait Target: Send + Sync {
    /// Makes one attempt, and returns within [`config::Target::timeout`]. An implementation must
    /// not start a call that could outlast `lease`: see [`TargetContext::check_lease`].
    async fn start_deploy(
        &self,
        context: TargetContext<'_>,
        payload: &Payload,
        lease: Lease,
    ) -> Result<DeployOutcome, Failure>;

    async fn get_run_status(&self, context: TargetContext<'_>, _run: &RunQuery) -> Result<RunStatus, Failure> {
        Err(refuse_run_query(context))
    }

    async fn cancel_run(&self, context: TargetContext<'_>, _run: &RunQuery) -> Result<(), Failure> {
        Err(refuse_run_query(context))
    }

    /// Returns the status from before the cancellation.
    async fn cancel_run_if_running(&self, context: TargetContext<'_>, run: &RunQuery) -> Result<RunStatus, Failure> {
        let status = self.get_run_status(context, run).await?;
        if status == RunStatus::Running {
            self.cancel_run(context, run).await?;
        }
        Ok(status)
    }

    /// Fails if the configuration would make every attempt fail. Starts no deploy.
    async fn check_config(&self) -> Result<(), Failure> {
        Ok(())
    }

    /// Asks the builder whether it would accept a deploy. Separate from [`Self::check_config`],
    /// because a builder's outage must not stop a configuration from being applied.
    async fn check_builder(&self) -> Result<(), Failure> {
        Ok(())
    }
}

pub trait TargetFactory: Send + Sync {
    /// Returns the implementation for the kind of `config`.
    fn create_target<'a>(&'a self, config: &'a config::Target) -> Box<dyn Target + 'a>;
}

fn refuse_run_query(context: TargetContext<'_>) -> Failure {
    Failure::refused(format!(
        "a target of kind `{}` has no runs to poll or cancel",
        context.site.target.get_kind_name()
    ))
}

/// For a builder whose run ids are numbers. `None` means that the builder cannot have the run.
pub(crate) fn parse_numeric_run_id(id: &RunId) -> Option<u64> {
    id.as_str().parse().ok()
}
