//! The dependencies of the deployment handler.

use std::sync::Arc;

use headsync_config_store::ConfigStore;
use headsync_model::Metrics;
use headsync_storage::Scheduler;
use headsync_targets::{PageProbe, TargetFactory};

use crate::changeset::ChangesetPlanner;
use crate::limiter::Limiter;
use crate::repository::RepoClients;

pub struct DeploymentPorts {
    pub scheduler: Scheduler,
    pub metrics: Arc<dyn Metrics>,
    pub config_store: Arc<ConfigStore>,
    pub targets: Arc<dyn TargetFactory>,
    pub page_probe: Arc<dyn PageProbe>,
    /// For the targets that are on the source itself.
    pub repo_clients: RepoClients,
    pub planner: ChangesetPlanner,
    pub limiter: Limiter,
    /// The URL at which builders reach the receiver, unless the configuration has `inbound.url`.
    pub default_callback_base: Option<String>,
    /// The URL at which builders fetch archives, if it is not the receiver's.
    pub archive_base: Option<String>,
}
