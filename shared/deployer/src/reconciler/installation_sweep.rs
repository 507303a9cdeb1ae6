//! The sweep of one installation: discovers its repos, then checks their branches.

use headsync_config_store::ActiveConfig;
use headsync_model::{SweepCycle, is_root_installation};
use headsync_source::{DisabledReason, RequestBudget};
use headsync_storage::Error;
use jiff::Timestamp;

use super::bind::bind_sites;
use super::branch_check::BranchCheck;
use super::context::{SweepContext, SweepResult};
use super::installation_index::{IndexEntry, RepoStates};
use super::inventory::update_inventory;
use super::outcome::FailureScope;
use super::ports::SweepPorts;
use super::round_robin::check_round_robin;
use crate::repository::{AccessError, PollResult, RepoEvent};

pub(super) async fn sweep_installation(
    ports: &SweepPorts,
    config: &ActiveConfig,
    entry: IndexEntry,
    cycle: SweepCycle,
    budget: RequestBudget,
) -> Result<SweepResult, Error> {
    let IndexEntry { id, mut installation, repos } = entry;
    let Some(source) = config.sources.find_by_scoped_id(id) else { return retire_repos(ports, config, &repos).await };
    // The index may not have the record yet, and the record may hold a rate limit.
    if !installation.exists() {
        installation = ports.records.load(installation.key).await?;
    }
    let mut context = SweepContext::new(ports, ports.factory.create_client(source, id, installation), config, cycle);
    if source.is_app() == is_root_installation(id) {
        report_credential_change(&mut context, &repos).await?;
        return Ok(SweepResult { report: context.report, ..SweepResult::default() });
    }

    let now = ports.records.now();
    let checks = plan_checks(&mut context, &repos, now).await?;
    let is_uninstalled = context.client.get_installation().disabled_reason == Some(DisabledReason::Uninstalled);
    if !is_uninstalled || cycle.is_maintenance_due(id) {
        // Discovery may use only half of the budget, so that it cannot starve the checks of known repos.
        context.client.set_budget(if checks.is_empty() { budget } else { budget.to_half(now) });
        let discovery_error = discover_repos(&mut context, &repos).await?;

        context.client.set_budget(budget);
        let result = check_round_robin(&mut context, checks, now).await;
        context.record_step_result(result)?;

        // If the checks failed too, the failure of the installation already covers discovery.
        if let Some(error) = discovery_error
            && (context.report.checked > 0 || repos.is_empty())
        {
            let account = context.client.get_installation().account.clone();
            context.record_failure(FailureScope::Discovery(account), error);
        }
    }
    if let Some(reason) = context.client.get_installation().disabled_reason {
        report_disabled_installation(&mut context, &repos, reason).await?;
    }
    context.finish_sweep().await
}

/// The source of `repos` has been removed. Their observations unsubscribe the sites, which takes them out of the index.
async fn retire_repos(ports: &SweepPorts, config: &ActiveConfig, repos: &RepoStates) -> Result<SweepResult, Error> {
    let mut result = SweepResult::default();
    for (id, state) in repos {
        if state.get_subscribers().is_reconfigured(&state.plan_with_current_bindings(config, ports.records.now())) {
            ports.repositories.append_repo_event(*id, &RepoEvent::for_refresh(), None).await?;
            result.report.changed += 1;
        }
    }
    Ok(result)
}

/// `repos` were read with a personal token and the credential is an App, or the reverse.
async fn report_credential_change(context: &mut SweepContext<'_>, repos: &RepoStates) -> Result<(), Error> {
    let is_app = context.client.is_app();
    let affected = repos.iter().filter(|(_, state)| state.is_accessible() || !is_app);
    let events = affected.map(|(id, _)| (*id, RepoEvent::VerifyIdentity { locator: None })).collect();
    context.append_events(events).await
}

/// Returns the branches to check. Also appends an event to each reconfigured repo, which needs no read of the source.
async fn plan_checks<'r>(
    context: &mut SweepContext<'_>,
    repos: &'r RepoStates,
    now: Timestamp,
) -> Result<Vec<BranchCheck<'r>>, Error> {
    // A known repo is older than any pattern that is new to it.
    let adopt = true;
    let mut checks = Vec::new();
    let mut events = Vec::new();
    for (id, state) in repos {
        let plan = state.plan_with_current_bindings(context.config, now);
        if state.get_subscribers().is_reconfigured(&plan) {
            events.push((*id, RepoEvent::Polled(PollResult { adopt, ..PollResult::default() })));
        }
        if !state.is_not_installed() {
            checks.extend(BranchCheck::list_checks(state, &plan, adopt));
        }
    }
    context.append_events(events).await?;
    Ok(checks)
}

/// Returns the error of the source that may have hidden a new repo, if any.
async fn discover_repos(context: &mut SweepContext<'_>, repos: &RepoStates) -> Result<Option<String>, Error> {
    if !context.client.is_app() {
        let result = bind_sites(context).await;
        context.record_step_result(result)?;
    }
    let result = update_inventory(context, repos).await;
    context.record_step_result(result)?;
    // These repos have no state yet, and so no status row that could show their errors.
    let new_repo_error = std::mem::take(&mut context.repo_errors).into_values().next();
    Ok(context.step_error.clone().or(new_repo_error))
}

async fn report_disabled_installation(
    context: &mut SweepContext<'_>,
    repos: &RepoStates,
    reason: DisabledReason,
) -> Result<(), Error> {
    let outdated = repos.iter().filter(|(_, state)| match state.get_access_error() {
        None => true,
        Some(AccessError::InstallationDisabled(known_reason)) => known_reason != reason,
        Some(AccessError::NotFound | AccessError::NotInstalled) => false,
    });
    let events = outdated.map(|(id, _)| (*id, RepoEvent::InstallationDisabled(reason))).collect();
    context.append_events(events).await?;
    if reason == DisabledReason::Uninstalled && repos.is_empty() {
        context.client.remove_from_index();
    }
    Ok(())
}
