//! Selects idle rollouts for inspection, which detects drift and enforces `max_age`.

use std::time::Duration;

use futures::{StreamExt, stream};
use headsync_config::{Config, Site};
use headsync_model::{RepoId, SweepCycle};
use headsync_storage::Error;
use jiff::Timestamp;

use super::installation_index::RepoStates;
use crate::deployment::DeploymentHandler;

/// An installation with more rollouts to inspect than this distributes them over several cycles.
const MAX_INSPECTIONS_PER_CYCLE: usize = 100;
const MAX_CONCURRENT_INSPECTIONS: usize = 128;

/// Probes start only within this time, so that unresponsive sites cannot delay a sweep.
const PROBE_WINDOW: Duration = Duration::from_secs(15);

/// The rollouts of one installation that are due in `cycle`.
pub(super) fn list_due_inspections<'a>(
    repos: &RepoStates,
    config: &'a Config,
    cycle: SweepCycle,
) -> Vec<(RepoId, &'a Site)> {
    let rollouts: Vec<_> = repos
        .iter()
        .flat_map(|(id, state)| state.list_sites(config).map(|site| (*id, site)))
        .filter(|(_, site)| site.has_production())
        .filter(|(_, site)| site.get_confirmation().get_probe_url().is_some() || site.max_age.is_some())
        .collect();
    let period = rollouts.len().div_ceil(MAX_INSPECTIONS_PER_CYCLE) as u64;
    (0..).zip(rollouts).filter(|(index, _)| cycle.is_due(*index, period)).map(|(_, rollout)| rollout).collect()
}

/// Attempts every inspection before it returns an error.
pub(super) async fn inspect_rollouts(
    deployments: &DeploymentHandler,
    mut rollouts: Vec<(RepoId, &Site)>,
    cycle: SweepCycle,
    now: Timestamp,
) -> Result<(), Error> {
    let probe_deadline = now + PROBE_WINDOW;
    fastrand::Rng::with_seed(cycle.number).shuffle(&mut rollouts);
    let inspections: Vec<_> =
        rollouts.into_iter().map(|(repo, site)| deployments.inspect_idle_rollout(repo, site, probe_deadline)).collect();
    let results: Vec<_> = stream::iter(inspections).buffer_unordered(MAX_CONCURRENT_INSPECTIONS).collect().await;
    results.into_iter().collect()
}
