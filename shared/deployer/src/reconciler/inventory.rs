//! Lists an installation's repos, to find those that were added, changed or removed without a webhook.

use std::collections::BTreeSet;

use headsync_model::RepoId;
use headsync_source::{Api, ApiCallError, Repo};
use headsync_storage::Error;

use super::batch_query::select_read_mode;
use super::branch_check::BranchCheck;
use super::check::check_branches;
use super::context::SweepContext;
use super::installation_index::RepoStates;
use crate::repository::{PollResult, RepoEvent, RepoState};

/// One page of the list, with the circumstances in which it was read.
struct InventoryPage<'a> {
    repos: &'a [Repo],
    /// No scan has completed for the current patterns, so any repo may be older than they are.
    adopt: bool,
    is_part_of_scan: bool,
    is_first_in_sweep: bool,
}

pub(super) async fn update_inventory(context: &mut SweepContext<'_>, states: &RepoStates) -> Result<(), ApiCallError> {
    let source = context.get_source_id();
    if !context.client.is_app() && context.config.sites.find_pattern_sites_by_source(source).next().is_none() {
        return Ok(());
    }
    let installation = context.client.get_installation();
    let scan_key = context.config.hash_patterns(source, installation.account.as_deref());
    let mut stored_pager = installation.inventory.clone();
    let mut pager = stored_pager.clone();
    pager.require_scan(scan_key);

    // Only the list can restore a repo that is not installed, and the 404 that reported this may have been spurious.
    let has_uninstalled_repo = states.values().any(|state| state.is_not_installed());
    // After a failure every cycle reads a page, so that the failure remains until a read succeeds.
    let must_read = context.cycle.is_requested || has_uninstalled_repo || installation.last_error.is_some();
    let mut next_page_number = pager.select_first_page(context.cycle, context.client.get_installation_id(), must_read);
    // The repos of all pages so far, if this sweep has read the list from page 1.
    let mut listed_ids: Option<BTreeSet<RepoId>> = None;
    let mut is_first_in_sweep = true;

    while let Some(page_number) = next_page_number {
        let page =
            context.client.call_with_retry(Api::Rest, |source, auth| source.list_repos(auth, page_number)).await?;
        let inventory_page = InventoryPage {
            repos: &page.items,
            adopt: !pager.has_completed_scan(scan_key),
            is_part_of_scan: pager.get_next_scan_page().is_some(),
            is_first_in_sweep,
        };
        report_changed_repos(context, &inventory_page, states).await?;
        report_new_repos(context, &inventory_page, states).await?;

        if page_number == 1 {
            listed_ids = Some(BTreeSet::new());
        }
        if let Some(listed_ids) = &mut listed_ids {
            listed_ids.extend(page.items.iter().map(|repo| repo.id));
            if page_number >= page.page_count && context.client.is_app() {
                report_unlisted_repos(context, listed_ids, states).await?;
            }
        }

        pager.record_page(page_number, &page);
        context
            .client
            .update_installation(|installation, _| installation.inventory.replace_if_unchanged(&stored_pager, &pager))
            .await?;
        stored_pager = pager.clone();
        next_page_number = pager.get_next_scan_page();
        is_first_in_sweep = false;
    }
    Ok(())
}

/// Appends an event to each known repo whose state differs from its entry in the list.
async fn report_changed_repos(
    context: &mut SweepContext<'_>,
    page: &InventoryPage<'_>,
    states: &RepoStates,
) -> Result<(), Error> {
    let installation = context.client.get_installation_id();
    let mut events = Vec::new();
    for repo in page.repos {
        if states.get(&repo.id).is_some_and(|state| state.get_repo() != Some(repo) || state.is_not_installed()) {
            let result = PollResult { installation, repo: Some(repo.clone()), adopt: page.adopt, ..Default::default() };
            events.push((repo.id, RepoEvent::Polled(result)));
        }
    }
    context.append_events(events).await
}

/// Appends an event, with the heads of its branches, to each unknown repo that a site selects.
async fn report_new_repos(
    context: &mut SweepContext<'_>,
    page: &InventoryPage<'_>,
    states: &RepoStates,
) -> Result<(), ApiCallError> {
    let config = context.config;
    let now = context.client.now();
    let installation = context.client.get_installation_id();
    let new_repos = page.repos.iter().filter(|repo| !states.contains_key(&repo.id));
    let new_states: Vec<_> =
        new_repos.map(|repo| (repo, RepoState::from_discovered_repo(repo.clone(), installation))).collect();
    let mut checks = Vec::new();
    for (repo, state) in &new_states {
        let mut naming_sites = Vec::new();
        // Outside a scan, a site that names an unknown repo is most likely bound to another repo.
        if page.is_part_of_scan {
            naming_sites.extend(
                config.sites.find_by_repo(context.get_source_id(), &repo.name).filter(|site| !site.repo.is_pattern()),
            );
        }
        checks.extend(BranchCheck::list_checks(
            state,
            &state.plan_subscriptions(config, naming_sites, now),
            page.adopt,
        ));
    }

    let mode = select_read_mode(context, checks.len());
    let mut completed_count = 0;
    match check_branches(context, &checks, mode, &mut completed_count).await {
        // With a budget too small for one page, no sweep would pass this page, so workers read the remaining heads.
        Err(ApiCallError::BudgetExhausted { .. }) if page.is_first_in_sweep => {
            let events = checks[completed_count..]
                .iter()
                .filter_map(|check| Some((check.repo.id, check.build_event(Some(check.repo.clone()), None)?)))
                .collect();
            Ok(context.append_events(events).await?)
        }
        result => result,
    }
}

/// A repo that is absent from the list only has its identity verified, because the list can change between pages.
async fn report_unlisted_repos(
    context: &mut SweepContext<'_>,
    listed_ids: &BTreeSet<RepoId>,
    states: &RepoStates,
) -> Result<(), Error> {
    let unlisted = states.iter().filter(|(id, state)| !listed_ids.contains(id) && state.is_accessible());
    let events = unlisted.map(|(id, _)| (*id, RepoEvent::VerifyIdentity { locator: None })).collect();
    context.append_events(events).await
}
