//! Finds the stored rollouts that a change of configuration affects.

use std::collections::BTreeSet;

use headsync_config::Site;
use headsync_config_store::Fingerprint;
use headsync_deployer::deployment::{Rollout, RolloutStore};
use headsync_deployer::repository::Binding;
use headsync_model::keys::ROLLOUT_PARTITION_COUNT;
use headsync_model::{Key, KeyRange, RolloutId};
use headsync_storage::{Error, Pages, RecordStore};

use super::changes::{ConfigChanges, ConfigTransition};
use crate::page::PAGE_SIZE;

/// With more sites to look up than this, reading all rollouts takes fewer requests.
const MAX_BINDING_LOOKUPS: usize = 100;

/// Adds to `changes` what `transition` does to each existing rollout of its changed and removed sites.
pub(super) async fn add_effects_on_rollouts(
    records: &RecordStore,
    rollouts: &RolloutStore,
    transition: ConfigTransition<'_>,
    changes: &mut ConfigChanges,
) -> Result<(), Error> {
    let sites = list_affected_sites(transition, changes);
    let site_names: BTreeSet<_> = sites.iter().map(|site| site.name.as_str()).collect();
    // Rollouts are listed by repo, so each repo's siblings are read at most once.
    let mut siblings: Vec<Rollout> = Vec::new();
    for range in find_rollout_ranges(records, &sites).await? {
        let mut pages = Pages::new(range);
        while let Some(items) = pages.read_next(records, PAGE_SIZE).await? {
            for item in items {
                let Some(id) = RolloutId::parse(&item.key.sort) else { continue };
                if !site_names.contains(id.site.as_str()) {
                    continue;
                }
                let Some(stored) = records.decode_or_skip::<Rollout>(item).await? else { continue };
                let has_siblings_loaded = siblings.first().is_some_and(|sibling| sibling.get_id().repo == id.repo);
                if stored.record.get_hold().is_some() && !has_siblings_loaded {
                    let listed = rollouts.list_readable_rollouts(&KeyRange::for_repo_rollouts(id.repo)).await?;
                    siblings = listed.into_iter().map(|sibling| sibling.into_stored().record).collect();
                }
                changes.add_rollout_effects(&stored.record, &siblings, transition, records.now());
            }
        }
    }
    Ok(())
}

/// The running sites that are removed, or whose repo or fingerprint changes.
fn list_affected_sites<'a>(transition: ConfigTransition<'a>, changes: &ConfigChanges) -> Vec<&'a Site> {
    let is_affected = |old_site: &&Site| {
        transition.next.sites.get(&old_site.name).is_none_or(|new_site| {
            new_site.repo != old_site.repo || Fingerprint::new(new_site) != Fingerprint::new(old_site)
        })
    };
    let names = changes.changed.iter().chain(&changes.removed);
    names.filter_map(|name| transition.running.sites.get(name)).filter(is_affected).collect()
}

async fn find_rollout_ranges(records: &RecordStore, sites: &[&Site]) -> Result<Vec<KeyRange>, Error> {
    if sites.len() > MAX_BINDING_LOOKUPS || sites.iter().any(|site| site.repo.is_pattern()) {
        return Ok((0..ROLLOUT_PARTITION_COUNT).map(KeyRange::for_rollout_partition).collect());
    }
    let mut repos = BTreeSet::new();
    for site in sites {
        repos.extend(records.load::<Binding>(Key::for_binding(&site.name)).await?.record.repo);
    }
    Ok(repos.into_iter().map(KeyRange::for_repo_rollouts).collect())
}
