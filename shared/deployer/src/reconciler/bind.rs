//! Looks up the repos that sites name without a pattern. The observation of each repo then creates the binding.

use std::collections::BTreeMap;

use headsync_config::Site;
use headsync_model::{InstallationId, Key, KeyRange};
use headsync_source::{Api, ApiCallError, BATCH_SIZE, HeadQuery, HeadQueryResult, Repo, SourceError};
use headsync_storage::{Error, Pages};

use super::batch_query::{ReadMode, query_heads, select_read_mode};
use super::context::SweepContext;
use super::ports::PAGE_SIZE;
use super::progress::Progress;
use crate::repository::{Binding, PollResult, RepoEvent};

/// A repo name, and the sites that are configured with it.
pub(super) struct RepoLookup<'a> {
    name: &'a str,
    /// The branch of the first site, whose head a batch query also reads.
    branch: Option<&'a str>,
    sites: Vec<&'a Site>,
}

impl<'a> RepoLookup<'a> {
    pub fn for_site(site: &'a Site) -> Self {
        Self { name: site.repo.as_str(), branch: site.branch.as_deref(), sites: vec![site] }
    }

    /// Sorted by name.
    fn group_by_name(sites: Vec<&'a Site>) -> Vec<Self> {
        let mut lookups = BTreeMap::<_, Self>::new();
        for site in sites {
            let entry = lookups.entry(site.repo.as_str());
            entry.and_modify(|lookup| lookup.sites.push(site)).or_insert_with(|| Self::for_site(site));
        }
        lookups.into_values().collect()
    }

    fn build_poll_result(&self, repo: Repo, installation: InstallationId) -> PollResult {
        PollResult { installation, repo: Some(repo), alias: Some(self.name.to_owned()), ..PollResult::default() }
    }
}

enum BindingStatus {
    Bound,
    RepoMissing,
    /// A lookup would fail the observation of the site's repo, and with it the repo's other sites.
    Corrupt,
}

pub(super) async fn bind_sites(context: &mut SweepContext<'_>) -> Result<(), ApiCallError> {
    let config = context.config;
    let records = &context.ports.records;
    let source = context.get_source_id();
    let is_maintenance_due = context.cycle.is_maintenance_due(source.get_root_installation());
    let mut progress = records.load::<Progress>(Key::for_reconciler()).await?;
    if progress.record.get_bound_version(source) == config.version && !is_maintenance_due {
        return Ok(());
    }

    let statuses = load_and_prune_bindings(context).await?;
    let mut new_sites = Vec::new();
    let mut missing_sites = Vec::new();
    for site in config.sites.iter() {
        if site.repo.get_source() != source || site.repo.is_pattern() {
            continue;
        }
        match statuses.get(site.name.as_str()) {
            Some(BindingStatus::Bound | BindingStatus::Corrupt) => {}
            Some(BindingStatus::RepoMissing) => missing_sites.push(site),
            None => new_sites.push(site),
        }
    }

    // Only a cycle that finds no new site completes the version, because the event for a lookup may be lost.
    let bound_version = if new_sites.is_empty() { config.version } else { 0 };
    records.update(&mut progress, |progress, _| progress.set_bound_version(source, bound_version)).await?;

    let mut lookups = RepoLookup::group_by_name(new_sites);
    if is_maintenance_due {
        let mut retries = RepoLookup::group_by_name(missing_sites);
        fastrand::Rng::with_seed(context.cycle.number).shuffle(&mut retries);
        lookups.extend(retries);
    }
    look_up_repos(context, &lookups).await
}

/// Returns the status by site name, except of the sites that have not been looked up. Deletes the bindings of sites
/// that were removed or have a pattern, unless the configuration has changed again.
async fn load_and_prune_bindings<'a>(context: &SweepContext<'a>) -> Result<BTreeMap<&'a str, BindingStatus>, Error> {
    let records = &context.ports.records;
    let mut statuses = BTreeMap::new();
    let mut pages = Pages::new(KeyRange::for_bindings());
    while let Some(items) = pages.read_next(records, PAGE_SIZE).await? {
        for item in items {
            let site = context.config.sites.get(&item.key.sort).filter(|site| !site.repo.is_pattern());
            let (site, status) = match (site, records.decode_or_skip::<Binding>(item).await?) {
                (Some(site), None) => (site, BindingStatus::Corrupt),
                (Some(site), Some(stored)) if stored.record.is_bound(site) => (site, BindingStatus::Bound),
                (Some(site), Some(stored)) if stored.record.is_missing(site) => (site, BindingStatus::RepoMissing),
                (None, Some(stored)) => {
                    if context.ports.config_store.get_current().await?.version == context.config.version {
                        records.store.delete(&stored.key).await?;
                    }
                    continue;
                }
                _ => continue,
            };
            statuses.insert(site.name.as_str(), status);
        }
    }
    Ok(statuses)
}

async fn look_up_repos(context: &mut SweepContext<'_>, lookups: &[RepoLookup<'_>]) -> Result<(), ApiCallError> {
    // An App needs each repo's installation first, which its inventories find faster.
    let mode = if context.client.is_app() { ReadMode::Individual } else { select_read_mode(context, lookups.len()) };
    let installation = context.client.get_installation_id();
    let mut first_error = None;
    for batch in lookups.chunks(BATCH_SIZE) {
        let queries: Vec<_> = batch
            .iter()
            .map(|lookup| HeadQuery { repo: lookup.name, branch: lookup.branch, ..HeadQuery::default() })
            .collect();
        let results = query_heads(context, &queries, mode).await?;
        let has_any_result = results.iter().any(|result| *result != HeadQueryResult::Unknown);
        let mut events = Vec::new();
        let mut unresolved_lookups = Vec::new();
        for (lookup, result) in batch.iter().zip(results) {
            match result {
                HeadQueryResult::Found { repo, head, .. } => {
                    let repo_id = repo.id;
                    let heads = vec![(lookup.branch.unwrap_or(&repo.default_branch).to_owned(), head)];
                    let result = PollResult { heads, ..lookup.build_poll_result(repo, installation) };
                    events.push((repo_id, RepoEvent::Polled(result)));
                }
                HeadQueryResult::NotFound => record_missing_repo(context, lookup, None).await?,
                HeadQueryResult::Empty { .. } | HeadQueryResult::Unknown => unresolved_lookups.push(lookup),
            }
        }
        context.append_events(events).await?;
        for lookup in unresolved_lookups {
            match look_up_repo(context, lookup).await {
                // The source responds, so one failing repo must not stop the lookup of the others.
                Err(error @ ApiCallError::Source { .. }) if has_any_result => first_error = first_error.or(Some(error)),
                result => result?,
            }
        }
    }
    first_error.map_or(Ok(()), Err)
}

/// Looks up one name through REST.
pub(super) async fn look_up_repo(context: &mut SweepContext<'_>, lookup: &RepoLookup<'_>) -> Result<(), ApiCallError> {
    match resolve_name(context, lookup.name).await {
        Ok(Resolution::Found { repo, installation }) => {
            let event = (repo.id, RepoEvent::Polled(lookup.build_poll_result(repo, installation)));
            context.append_events(vec![event]).await?;
        }
        Ok(Resolution::NotFound) => record_missing_repo(context, lookup, None).await?,
        Ok(Resolution::InstallationUnavailable) => {}
        // One owner's policy must not stop the lookup of other names.
        Err(error @ ApiCallError::Source { error: SourceError::Forbidden(_), .. }) => {
            record_missing_repo(context, lookup, Some(&error.to_string())).await?;
        }
        Err(error) => return Err(error),
    }
    Ok(())
}

enum Resolution {
    Found {
        repo: Repo,
        installation: InstallationId,
    },
    NotFound,
    /// The failure concerns one installation, and must not stop the lookup of other names.
    InstallationUnavailable,
}

async fn resolve_name(context: &mut SweepContext<'_>, name: &str) -> Result<Resolution, ApiCallError> {
    let build_resolution = |repo: Option<Repo>, installation| match repo {
        Some(repo) => Resolution::Found { repo, installation },
        None => Resolution::NotFound,
    };
    let client = &mut context.client;
    if !client.is_app() {
        let repo = client.call_with_retry(Api::Rest, |source, auth| source.get_repo_by_name(auth, name)).await?;
        return Ok(build_resolution(repo, client.get_installation_id()));
    }

    let installation = client.call_app_api_with_retry(|api, auth| api.find_installation(auth, name)).await?;
    let Some(installation) = installation else { return Ok(Resolution::NotFound) };
    let mut installation_client = context.ports.factory.open_client(client.get_config(), installation).await?;
    match installation_client.call(Api::Rest, |source, auth| source.get_repo_by_name(auth, name)).await {
        Ok(repo) => Ok(build_resolution(repo, installation)),
        Err(error) if error.is_installation_disabled() => Ok(Resolution::NotFound),
        Err(error @ ApiCallError::Source { error: SourceError::Forbidden(_), .. }) => Err(error),
        Err(ApiCallError::RateLimited { .. } | ApiCallError::Source { .. }) => Ok(Resolution::InstallationUnavailable),
        Err(error) => Err(error),
    }
}

async fn record_missing_repo(
    context: &SweepContext<'_>,
    lookup: &RepoLookup<'_>,
    denial: Option<&str>,
) -> Result<(), Error> {
    for site in &lookup.sites {
        let update = |binding: &mut Binding, _| binding.record_missing_repo(site, denial);
        context.ports.records.load_and_update(Key::for_binding(&site.name), update).await?;
    }
    Ok(())
}
