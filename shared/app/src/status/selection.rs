//! Narrows a listing to the sites and repos that its scope and its filter name.

use headsync_config::{Config, Site};
use headsync_model::KeyRange;
use headsync_model::keys::DirectoryTerm;
use headsync_storage::Error;

use super::filter::{StatusFilter, has_prefix};
use crate::access::Scope;
use crate::health::{
    HealthSnapshot, MAX_BOUNDED_READS, Row, add_rows_without_rollout, list_missing_sites, select_unbound_sites,
};

/// Every selected row has one of these sites. Empty if there is no such list.
fn get_site_names<'a>(scope: &'a Scope, filter: &'a StatusFilter) -> &'a [String] {
    if filter.site.is_some() { filter.site.as_slice() } else { &scope.sites }
}

/// Every selected row has one of these repos. Empty if there is no such list.
fn get_repo_names<'a>(scope: &'a Scope, filter: &'a StatusFilter) -> &'a [String] {
    let has_pattern = scope.repos.iter().any(|repo| repo.contains('*'));
    if filter.repo.is_some() || has_pattern { filter.repo.as_slice() } else { &scope.repos }
}

/// Whether the selected repos are named one by one.
pub(super) fn selects_few_repos(config: &Config, scope: &Scope, filter: &StatusFilter) -> bool {
    let site_names = get_site_names(scope, filter);
    let has_pattern = site_names.iter().filter_map(|name| config.sites.get(name)).any(|site| site.repo.is_pattern());
    !get_repo_names(scope, filter).is_empty() || !site_names.is_empty() && !has_pattern
}

/// Ranges of the directory that together have the entry of every selected row. They may overlap.
pub(super) fn list_directory_ranges(config: &Config, scope: &Scope, filter: &StatusFilter) -> Vec<KeyRange> {
    use DirectoryTerm::{Name, Repo, Site};
    let (site_names, repo_names) = (get_site_names(scope, filter), get_repo_names(scope, filter));
    if !repo_names.is_empty() {
        let build_range = |repo: &String| match site_names {
            [site] => KeyRange::for_directory(Site, &[site, repo, ""]),
            _ => KeyRange::for_directory(Repo, &[repo, ""]),
        };
        return repo_names.iter().map(build_range).collect();
    }
    let repo_prefixes: Vec<_> = scope.repos.iter().filter_map(|repo| repo.split('*').next()).collect();
    if !repo_prefixes.is_empty() && !repo_prefixes.contains(&"") {
        let build_range = |prefix| match site_names {
            [site] => KeyRange::for_directory(Site, &[site, prefix]),
            _ => KeyRange::for_directory(Repo, &[prefix]),
        };
        return repo_prefixes.into_iter().map(build_range).collect();
    }
    if !site_names.is_empty() {
        let mut ranges = Vec::new();
        let mut name_range = None;
        for name in site_names {
            let is_pattern = config.sites.get(name).is_some_and(|site| site.repo.is_pattern());
            let repo_search = filter.get_search().filter(|search| is_pattern && !has_prefix(name, search));
            ranges.push(KeyRange::for_directory(Site, &[name, repo_search.unwrap_or_default()]));
            name_range = name_range.or(repo_search.map(|search| KeyRange::for_directory(Name, &[search])));
        }
        ranges.extend(name_range);
        return ranges;
    }
    if let Some(search) = filter.get_search() {
        return DirectoryTerm::ALL.map(|term| KeyRange::for_directory(term, &[search])).into();
    }
    vec![KeyRange::for_directory(Site, &[])]
}

/// The rows that have no rollout and may be selected.
pub(super) async fn load_rows_without_rollout(
    health: &mut HealthSnapshot<'_>,
    scope: &Scope,
    filter: &StatusFilter,
) -> Result<Vec<Row>, Error> {
    health.inspect_candidates().await?;
    let config = &health.config;
    let (site_names, repo_names) = (get_site_names(scope, filter), get_repo_names(scope, filter));
    let mut unbound_rows = Vec::new();
    let mut sites: Vec<&Site> = Vec::new();
    if !site_names.is_empty() {
        sites.extend(site_names.iter().filter_map(|name| config.sites.get(name)));
    } else if !repo_names.is_empty() {
        for source in config.sources.iter() {
            for repo in repo_names {
                sites.extend(config.sites.find_by_repo(source.id, repo));
            }
        }
    } else {
        unbound_rows = list_missing_sites(health, MAX_BOUNDED_READS).await?;
        // `unbound_rows` may be truncated, but a site's whole name always finds it.
        sites.extend(filter.get_search().and_then(|search| config.sites.get(search)));
    }
    unbound_rows.extend(select_unbound_sites(health, sites).await?);
    add_rows_without_rollout(health, unbound_rows).await
}
