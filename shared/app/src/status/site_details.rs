//! The data of a site's page: its row, the stages of its pipeline, and its previews.

use std::collections::BTreeMap;
use std::iter::successors;

use headsync_config::{Config, Site};
use headsync_deployer::deployment::{DirectoryEntry, RolloutSelector, RolloutStore};
use headsync_model::{Key, RolloutId};
use headsync_storage::Error;

use super::filter::StatusFilter;
use super::page_builder::PageBuilder;
use super::search::{add_entry_rows, search_directory};
use crate::access::Scope;
use crate::health::HealthSnapshot;
use crate::page::Page;
use crate::site_status::SiteStatus;

const MAX_PREVIEWS: usize = 50;

/// The maximum number of stages before a site, and of those after it.
const MAX_STAGES: usize = 25;

#[derive(Clone, Debug, PartialEq)]
pub struct SiteDetails {
    /// `None` if the selector has no row, like the production of a previews-only site.
    pub status: Option<SiteStatus>,
    /// Each stage follows the one that it requires. Empty if the site is the only stage in the scope.
    pub stages: Vec<PipelineStage>,
    pub previews: Page<SiteStatus>,
}

/// A site in a chain of `require.site`, on one repo.
#[derive(Clone, Debug, PartialEq)]
pub struct PipelineStage {
    pub site: String,
    /// The site's `require.site`, if that is one of the stages.
    pub requires: Option<String>,
    /// The number of stages before this one.
    pub depth: usize,
    /// Whether this is the site that was asked for.
    pub is_current: bool,
    /// `None` if the site has no rollout on the repo.
    pub status: Option<SiteStatus>,
}

pub(super) async fn load_site_details(
    health: &mut HealthSnapshot<'_>,
    rollouts: &RolloutStore,
    scope: &Scope,
    site_name: &str,
    selector: &RolloutSelector,
) -> Result<SiteDetails, Error> {
    let config = health.config.clone();
    let build_not_found = || Error::NotFound(format!("no site is named {site_name:?}"));
    let site = config.sites.get(site_name).filter(|_| scope.may_contain_site(site_name)).ok_or_else(build_not_found)?;
    let production = RolloutSelector { repo: selector.repo.clone(), pr: None };
    let entry = match rollouts.find_rollout_record(&config, site_name, &production).await {
        Ok((_, stored)) => Some(DirectoryEntry::for_rollout(&stored.record)),
        Err(Error::NotFound(_) | Error::CorruptRecord { .. }) => None,
        Err(error) => return Err(error),
    };
    let requested_repo = selector.repo.as_deref().filter(|_| site.repo.is_pattern());
    let repo_name =
        entry.as_ref().map(|entry| entry.repo_name.as_str()).or(requested_repo).unwrap_or(site.repo.as_str());
    if !scope.contains(site_name, repo_name) {
        return Err(build_not_found());
    }

    let site_filter =
        StatusFilter { site: Some(site.name.clone()), limit: Some(MAX_PREVIEWS), ..StatusFilter::default() };
    let row_filter = StatusFilter {
        repo: requested_repo.filter(|_| entry.is_none()).map(str::to_owned),
        pr: selector.pr,
        previews: Some(selector.pr.is_some()),
        ..site_filter.clone()
    };
    let preview_filter = StatusFilter { previews: Some(true), ..site_filter };
    let (mut row_page, mut preview_page) =
        (PageBuilder::new(scope, &row_filter), PageBuilder::new(scope, &preview_filter));
    let mut stages = list_stages(&config, scope, site, repo_name);
    if let Some(entry) = &entry {
        add_entry_rows(health, &mut row_page, entry, None).await?;
        add_entry_rows(health, &mut preview_page, entry, None).await?;
        load_stage_statuses(health, &mut stages, entry).await?;
    } else {
        search_directory(health, &mut row_page, None).await?;
    }
    Ok(SiteDetails {
        status: row_page.rows.pop().map(|row| *row.status),
        stages,
        previews: preview_page.into_statuses(),
    })
}

/// The sites that `site` requires, `site` itself, and the sites that require it, directly or not.
fn list_stages(config: &Config, scope: &Scope, site: &Site, repo_name: &str) -> Vec<PipelineStage> {
    let required_sites = successors(Some(site), |site| config.sites.get(site.require.site.as_ref()?));
    let mut chain: Vec<_> = required_sites.take(MAX_STAGES + 1).collect();
    chain.reverse();

    // A pattern can have a dependent for each of its repos, so the candidates are the sites of this repo. A site that
    // names a renamed repo has its former name.
    let source = site.repo.get_source();
    let repo_names = [repo_name, site.repo.as_str()];
    let repo_sites = repo_names.into_iter().flat_map(|name| config.sites.find_by_repo(source, name));
    let candidates: BTreeMap<_, _> = repo_sites.map(|site| (&site.name, site)).collect();
    let mut sites: Vec<(usize, &Site)> = chain.into_iter().enumerate().collect();
    let max_length = sites.len() + MAX_STAGES;
    let mut index = sites.len() - 1;
    while let Some(&(depth, required)) = sites.get(index) {
        let dependents = candidates.values().filter(|site| site.require.site.as_ref() == Some(&required.name));
        sites.extend(dependents.map(|site| (depth + 1, *site)));
        sites.truncate(max_length);
        index += 1;
    }

    sites.retain(|(_, stage)| scope.contains(&stage.name, repo_name));
    if sites.len() < 2 {
        return Vec::new();
    }
    let build_stage = |&(depth, stage): &(usize, &Site)| PipelineStage {
        site: stage.name.clone(),
        requires: stage.require.site.clone().filter(|name| sites.iter().any(|(_, other)| other.name == *name)),
        depth: depth - sites[0].0,
        is_current: stage.name == site.name,
        status: None,
    };
    sites.iter().map(build_stage).collect()
}

async fn load_stage_statuses(
    health: &mut HealthSnapshot<'_>,
    stages: &mut [PipelineStage],
    entry: &DirectoryEntry,
) -> Result<(), Error> {
    let build_key = |stage: &PipelineStage| {
        Key::for_rollout(&RolloutId { site: stage.site.clone(), repo: entry.repo, pull_request: None })
    };
    let keys = stages.iter().map(build_key).collect();
    let rollouts = health.get_items(keys).await?;
    let statuses = health.load_statuses(rollouts).await?;
    for stage in stages {
        stage.status = statuses.iter().find(|status| status.site == stage.site).cloned();
    }
    Ok(())
}
