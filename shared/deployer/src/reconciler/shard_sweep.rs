//! Sweeps the installations of a range of shards concurrently, and then inspects their rollouts.

use futures::{FutureExt, StreamExt, stream};
use headsync_model::{Key, SweepCycle};
use headsync_storage::{Error, RecordStore};
use jiff::Timestamp;

use super::context::SweepResult;
use super::inspect::{inspect_rollouts, list_due_inspections};
use super::installation_index::{IndexEntry, InstallationIndex};
use super::installation_sweep::sweep_installation;
use super::outcome::FailureScope;
use super::ports::SweepPorts;
use super::progress::Progress;
use super::report::SweepReport;
use super::timing::build_installation_budget;
use super::token_limit::defer_token_requests;
use crate::deployment::DeploymentHandler;

/// Most of one task's installations, because Lambda bills for the time spent waiting. GitHub's limits apply to each
/// installation separately.
const MAX_CONCURRENT_INSTALLATIONS: usize = 256;

const EXPIRED_TOKEN_CAUSE: &str = "the installation's token has expired, and a later sweep requests a new one";

/// `index` holds the installations of `shard_count` shards.
pub(super) async fn sweep_installations(
    ports: &SweepPorts,
    deployments: &DeploymentHandler,
    index: InstallationIndex,
    shard_count: u64,
    cycle: SweepCycle,
) -> Result<SweepResult, Error> {
    let config = &*ports.config_store.get_current().await?;
    let now = ports.records.now();
    let budget = build_installation_budget(config, now);

    // The order differs in each cycle, so that the deadline does not always exclude the same installations.
    let mut entries = index.into_entries();
    fastrand::Rng::with_seed(cycle.number).shuffle(&mut entries);
    let inspections = entries.iter().flat_map(|entry| list_due_inspections(&entry.repos, config, cycle)).collect();
    let deferred_entries = defer_token_requests(&mut entries, shard_count, config.reconcile.interval, now);
    let SweepResult { mut report, mut failures } =
        summarize_deferred_installations(&ports.records, deferred_entries, now).await?;

    let results: Vec<_> = stream::iter(entries)
        .map(|entry| async move { (entry.id, sweep_installation(ports, config, entry, cycle, budget).await) }.boxed())
        .buffer_unordered(MAX_CONCURRENT_INSTALLATIONS)
        .boxed()
        .collect()
        .await;
    for (installation, result) in results {
        match result {
            Ok(result) => {
                report.add_report(result.report);
                failures.add_failures(result.failures);
            }
            Err(error) => {
                tracing::error!(installation, %error, "an installation's sweep failed");
                failures.causes.insert((installation, FailureScope::Installation), error.to_string());
                report.add_report(SweepReport { errors: vec![error.to_string()], ..SweepReport::default() });
            }
        }
    }

    if let Err(error) = inspect_rollouts(deployments, inspections, cycle, ports.records.now()).await {
        report.errors.push(error.to_string());
    }
    Ok(SweepResult { report, failures })
}

/// The result for `entries`, whose request for a token is left to a later sweep.
async fn summarize_deferred_installations(
    records: &RecordStore,
    entries: Vec<IndexEntry>,
    now: Timestamp,
) -> Result<SweepResult, Error> {
    let mut result = SweepResult::default();
    let mut expired_ids = Vec::new();
    for IndexEntry { id, installation, repos } in entries {
        result.report.deferred += repos.values().map(|state| state.get_branches().len()).sum::<usize>();
        // A token is due for renewal before it expires, so a short deferral is not a failure.
        if !installation.record.has_unexpired_token(now) && !repos.is_empty() {
            expired_ids.push(id);
        } else if let Some(error) = installation.record.last_error {
            // No read has succeeded since, so the deferral must not clear this failure.
            result.failures.causes.insert((id, FailureScope::Installation), error);
        }
        result.failures.deferred_repos.extend(repos.into_keys());
    }
    if !expired_ids.is_empty() {
        // While the App's own requests fail, that failure is why no token was renewed.
        let app_failure = records.load::<Progress>(Key::for_reconciler()).await?.record.accounts_failure;
        let cause = app_failure.map_or(EXPIRED_TOKEN_CAUSE.to_owned(), |failure| failure.cause);
        for id in expired_ids {
            result.failures.causes.insert((id, FailureScope::Installation), cause.clone());
        }
    }
    Ok(result)
}
