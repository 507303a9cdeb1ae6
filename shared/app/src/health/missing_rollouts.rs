//! Status rows that have no rollout: a site whose repo has not been found, a ref whose first update is
//! unprocessed, and a pattern that cannot discover repos.

use std::collections::{BTreeMap, BTreeSet};

use headsync_config::Site;
use headsync_deployer::repository::{Binding, RepoState};
use headsync_model::{Key, KeyRange, RepoId, RolloutId, SourceId, Stall};
use headsync_source::Installation;
use headsync_storage::{Error, Pages, RecordStore, Stored};

use super::snapshot::{HealthSnapshot, Row};
use crate::page::PAGE_SIZE;
use crate::site_status::{SiteState, SiteStatus};

/// The last error of the source's configured credential, which is the one that looks up repos by name.
pub(crate) async fn load_lookup_error(records: &RecordStore, source: SourceId) -> Result<Option<String>, Error> {
    let installation =
        records.load::<Installation>(Key::for_installation(source.get_root_installation())).await?.record;
    // A sweep prefixes the error with the name of the repo that failed, which may be outside the reader's scope.
    Ok(installation.last_error.map(|error| match error.split_once(": ") {
        Some((repo_name, cause)) if !repo_name.contains(' ') => cause.to_owned(),
        _ => error,
    }))
}

/// The sites that name one repo and have no row, in order of name, starting after `after_site`.
///
/// `sites_with_rows` is known only if every rollout has been read. Without it, a bound site is assumed to have a row.
pub(crate) async fn list_unbound_sites(
    health: &HealthSnapshot<'_>,
    sites_with_rows: Option<&BTreeSet<String>>,
    after_site: &str,
    limit: usize,
) -> Result<Vec<Row>, Error> {
    let is_candidate = |site: &&Site| {
        !site.repo.is_pattern()
            && site.name.as_str() > after_site
            && sites_with_rows.is_none_or(|names| !names.contains(&site.name))
    };
    let candidates = health.config.sites.iter().filter(is_candidate);
    let mut sites: BTreeMap<_, _> = candidates.map(|site| (site.name.as_str(), site)).collect();
    if sites.is_empty() {
        return Ok(Vec::new());
    }
    let skips_bound_sites = sites_with_rows.is_none();
    // Only the bindings that a row needs are kept, because there may be 100,000.
    let mut bindings = Vec::new();
    let mut pages = Pages::new(KeyRange::for_bindings().with_start_after(after_site));
    while let Some(items) = pages.read_next(health.records, PAGE_SIZE).await? {
        for item in items {
            let Some(&site) = sites.get(item.key.sort.as_str()) else { continue };
            match health.records.decode_or_skip::<Binding>(item).await? {
                Some(stored) if skips_bound_sites && stored.record.is_bound(site) => _ = sites.remove(&*site.name),
                stored => bindings.extend(stored),
            }
        }
    }
    build_unbound_rows(health, sites.into_values().collect(), &bindings, limit).await
}

/// The rows of those of `sites` that name one repo and are not bound. It reads no other site's binding.
pub(crate) async fn select_unbound_sites(
    health: &HealthSnapshot<'_>,
    mut sites: Vec<&Site>,
) -> Result<Vec<Row>, Error> {
    sites.retain(|site| !site.repo.is_pattern());
    if sites.is_empty() {
        return Ok(Vec::new());
    }
    let keys = sites.iter().map(|site| Key::for_binding(&site.name)).collect();
    let mut bindings = Vec::new();
    for item in health.get_items(keys).await? {
        bindings.extend(health.records.decode_or_skip::<Binding>(item).await?);
    }
    let bindings_by_site = index_bindings(&bindings);
    sites.retain(|site| !bindings_by_site.get(&site.name).is_some_and(|binding| binding.is_bound(site)));
    build_unbound_rows(health, sites, &bindings, usize::MAX).await
}

fn index_bindings(bindings: &[Stored<Binding>]) -> BTreeMap<&String, &Binding> {
    bindings.iter().map(|stored| (&stored.key.sort, &stored.record)).collect()
}

async fn build_unbound_rows(
    health: &HealthSnapshot<'_>,
    sites: Vec<&Site>,
    bindings: &[Stored<Binding>],
    limit: usize,
) -> Result<Vec<Row>, Error> {
    let bindings = index_bindings(bindings);
    let mut lookup_errors = BTreeMap::new();
    for source in health.config.sources.iter() {
        if let Some(error) = load_lookup_error(health.records, source.id).await? {
            lookup_errors.insert(source.id, error);
        }
    }

    let rows = sites.into_iter().filter_map(|site| {
        let binding = bindings.get(&site.name);
        let error = binding
            .and_then(|binding| binding.describe_error(site))
            .or_else(|| lookup_errors.get(&site.repo.get_source()).cloned());
        // A previews-only site has a row only to show that its repo cannot be found.
        let has_lookup_failed = error.is_some() && !binding.is_some_and(|binding| binding.is_bound(site));
        (site.has_production() || has_lookup_failed).then(|| build_unbound_row(health, site, error))
    });
    Ok(rows.take(limit).collect())
}

/// Like [`list_unbound_sites`], but it reads every binding only while lookups are outstanding.
pub(crate) async fn list_missing_sites(health: &HealthSnapshot<'_>, limit: usize) -> Result<Vec<Row>, Error> {
    if health.sweeps.has_unbound_sites && health.can_read_all_bindings() {
        return list_unbound_sites(health, None, "", limit).await;
    }
    let bindings = health.records.list::<Binding>(&KeyRange::for_missing_bindings().with_limit(limit)).await?;
    let rows = bindings.iter().filter_map(|stored| {
        let site = health.config.sites.get(&stored.key.sort)?;
        Some(build_unbound_row(health, site, Some(stored.record.describe_error(site)?)))
    });
    Ok(rows.collect())
}

/// `unbound_rows`, followed by the rows of stalled new refs and of the patterns that cannot discover repos. The row
/// of a stalled new ref replaces the unbound row of its site.
pub(crate) async fn add_rows_without_rollout(
    health: &HealthSnapshot<'_>,
    mut unbound_rows: Vec<Row>,
) -> Result<Vec<Row>, Error> {
    let new_ref_rows = list_stalled_new_refs(health).await?;
    let site_names: BTreeSet<_> = new_ref_rows.iter().map(|row| &row.status.site).collect();
    unbound_rows.retain(|row| !site_names.contains(&row.status.site));
    let pattern_rows = list_stalled_patterns(health).into_iter().map(Row::without_rollout);
    Ok(unbound_rows.into_iter().chain(new_ref_rows).chain(pattern_rows).collect())
}

/// A row for each rollout that a stalled update would create.
async fn list_stalled_new_refs(health: &HealthSnapshot<'_>) -> Result<Vec<Row>, Error> {
    let mut rows = BTreeMap::new();
    for (&(repo, pull_request), ref_stall) in health.ref_stalls.iter().filter(|(_, ref_stall)| ref_stall.has_update) {
        let repo_name = match pull_request {
            Some(_) => load_repo_name(health.records, repo).await?,
            None => ref_stall.repo_name.clone(),
        };
        let Some(repo_name) = repo_name else { continue };
        let sites = health.config.sites.find_by_repo(SourceId::from_scoped_id(repo), &repo_name);
        for site in sites.filter(|site| if pull_request.is_some() { site.previews } else { site.has_production() }) {
            let id = RolloutId { site: site.name.clone(), repo, pull_request };
            let row = SiteStatus {
                repo: repo_name.clone(),
                behind_since: Some(ref_stall.stall.since),
                ..SiteStatus::for_stalled_site(site, Some(&id), &ref_stall.stall)
            };
            rows.insert(Key::for_rollout(&id), Row::without_rollout(row));
        }
    }
    let rollout_keys: Vec<_> = rows.keys().cloned().collect();
    for keys in rollout_keys.chunks(PAGE_SIZE) {
        for existing_rollout in health.get_items(keys.to_vec()).await? {
            rows.remove(&existing_rollout.key);
        }
    }
    Ok(rows.into_values().collect())
}

async fn load_repo_name(records: &RecordStore, repo: RepoId) -> Result<Option<String>, Error> {
    let stored = records.load_if_readable::<RepoState>(&Key::for_repo(repo)).await?;
    Ok(stored.and_then(|stored| stored.record.find_name(&stored.inbox)))
}

fn list_stalled_patterns(health: &HealthSnapshot) -> Vec<SiteStatus> {
    let mut rows = BTreeMap::new();
    for ((source, account), stall) in &health.sweeps.discovery_failures {
        let stall = Stall { cause: format!("new repos cannot be found: {}", stall.cause), ..stall.clone() };
        let sites: Vec<_> = match account {
            Some(account) => health.config.sites.find_pattern_sites_by_owner(*source, account).collect(),
            None => health.config.sites.find_pattern_sites_by_source(*source).collect(),
        };
        for site in sites {
            rows.entry(&site.name).or_insert_with(|| SiteStatus::for_stalled_site(site, None, &stall));
        }
    }
    rows.into_values().collect()
}

fn build_unbound_row(health: &HealthSnapshot, site: &Site, error: Option<String>) -> Row {
    let row = SiteStatus {
        git_ref: site.branch.as_ref().map(|branch| format!("refs/heads/{branch}")),
        ..SiteStatus::for_site(site)
    };
    Row::without_rollout(match error {
        Some(error) => SiteStatus { state: SiteState::Unreachable, detail: Some(error), ..row },
        None => SiteStatus { stall: health.sweeps.find_overdue_stall(site.repo.get_source()).cloned(), ..row },
    })
}
