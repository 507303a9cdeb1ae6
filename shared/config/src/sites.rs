//! All sites, indexed so that a webhook's sites are found without a scan. The maps are persistent, so
//! that adding one site to a running configuration does not copy the others.

use std::sync::Arc;
use std::time::Duration;

use headsync_model::SourceId;
use rpds::{HashTrieMapSync, HashTrieSetSync, RedBlackTreeMapSync, RedBlackTreeSetSync};

use crate::repo::RepoSpec;
use crate::site::Site;

/// A repo's record lists its sites, and a record's size is bounded.
const MAX_SITES_PER_REPO: usize = 200;

/// Each of an owner's webhooks is matched against all of that owner's patterns.
const MAX_PATTERNS_PER_OWNER: usize = 1000;

/// Buckets of sites, keyed by the source and the index key of their `repo`, in lower case.
type SiteIndex = HashTrieMapSync<(SourceId, String), Vec<Arc<Site>>>;

fn build_bucket_key(source: SourceId, index_key: &str) -> (SourceId, String) {
    (source, index_key.to_ascii_lowercase())
}

#[derive(Clone, Debug, Default)]
pub struct Sites {
    by_name: RedBlackTreeMapSync<String, Arc<Site>>,
    literals: SiteIndex,
    patterns: SiteIndex,
    /// The `soak` and the name of each site that has a `require.site`, keyed by the name of the required site.
    dependents: HashTrieMapSync<String, RedBlackTreeSetSync<(Duration, String)>>,
    /// `branches` and the flags are not updated when a site is removed, so they can over-approximate.
    branches: HashTrieSetSync<String>,
    has_previews: bool,
    has_checks: bool,
    has_tags: bool,
}

impl Sites {
    pub fn get(&self, name: &str) -> Option<&Site> {
        self.by_name.get(name).map(Arc::as_ref)
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = &Site> {
        self.by_name.values().map(Arc::as_ref)
    }

    /// Returns the sites whose `repo` matches the repo of `source` with the path `full_name`.
    pub fn find_by_repo<'a>(&'a self, source: SourceId, full_name: &'a str) -> impl Iterator<Item = &'a Site> {
        let literals = self.literals.get(&build_bucket_key(source, full_name)).into_iter().flatten().map(Arc::as_ref);
        let owner = full_name.split_once('/').map_or("", |(owner, _)| owner);
        literals.chain(self.find_pattern_sites_by_owner(source, owner)).filter(move |site| site.repo.matches(full_name))
    }

    /// Returns the sites whose `repo` is a pattern, in unspecified order.
    pub fn iter_pattern_sites(&self) -> impl Iterator<Item = &Site> {
        self.patterns.values().flatten().map(Arc::as_ref)
    }

    /// Returns the sites whose `repo` is a pattern on `source`, in unspecified order.
    pub fn find_pattern_sites_by_source(&self, source: SourceId) -> impl Iterator<Item = &Site> {
        self.iter_pattern_sites().filter(move |site| site.repo.get_source() == source)
    }

    /// Returns the sites whose `repo` is a pattern that can match a repo of `owner` on `source`.
    pub fn find_pattern_sites_by_owner(&self, source: SourceId, owner: &str) -> impl Iterator<Item = &Site> + use<'_> {
        let buckets = [owner, "*"].map(|key| self.patterns.get(&build_bucket_key(source, key)));
        buckets.into_iter().flatten().flatten().map(Arc::as_ref)
    }

    pub fn has_preview_site(&self) -> bool {
        self.has_previews
    }

    pub fn has_check_site(&self) -> bool {
        self.has_checks
    }

    pub fn has_tag_site(&self) -> bool {
        self.has_tags
    }

    /// Returns the sites whose `require.site` is `site_name`.
    pub fn list_dependents(&self, site_name: &str) -> impl Iterator<Item = &Site> + use<'_> {
        self.dependents.get(site_name).into_iter().flatten().filter_map(|(_, name)| self.get(name))
    }

    /// The longest `soak` among the dependents of `site_name`. `None` if it has no dependents.
    pub fn get_longest_soak(&self, site_name: &str) -> Option<Duration> {
        self.dependents.get(site_name)?.last().map(|(soak, _)| *soak)
    }

    pub fn has_site_for_branch(&self, branch: &str) -> bool {
        self.branches.contains(branch)
    }

    /// Inserts `site`, replacing any site of the same name.
    pub fn insert(&mut self, site: Site) {
        self.insert_shared(Arc::new(site));
    }

    /// Inserts the site called `name` from `other`, if there is one, without copying it.
    pub fn insert_from(&mut self, other: &Self, name: &str) {
        if let Some(site) = other.by_name.get(name) {
            self.insert_shared(Arc::clone(site));
        }
    }

    fn insert_shared(&mut self, site: Arc<Site>) {
        self.remove(&site.name);
        self.has_previews |= site.previews;
        self.has_checks |= site.require.checks.is_some();
        self.has_tags |= site.get_tag_selector().is_some();
        if let Some(required_name) = &site.require.site {
            let dependents = self.dependents.get(required_name).cloned().unwrap_or_default();
            self.dependents
                .insert_mut(required_name.clone(), dependents.insert((site.require.soak, site.name.clone())));
        }
        if let Some(branch) = &site.branch {
            self.branches.insert_mut(branch.clone());
        }
        self.update_bucket(&site.repo, |bucket| bucket.push(Arc::clone(&site)));
        self.by_name.insert_mut(site.name.clone(), site);
    }

    pub fn remove(&mut self, name: &str) {
        if let Some(site) = self.by_name.get(name).cloned() {
            self.by_name.remove_mut(name);
            if let Some(dependents) = site.require.site.as_ref().and_then(|required| self.dependents.get_mut(required))
            {
                dependents.remove_mut(&(site.require.soak, site.name.clone()));
            }
            self.update_bucket(&site.repo, |bucket| bucket.retain(|other| other.name != name));
        }
    }

    fn update_bucket(&mut self, repo: &RepoSpec, update: impl FnOnce(&mut Vec<Arc<Site>>)) {
        let index = if repo.is_pattern() { &mut self.patterns } else { &mut self.literals };
        let key = build_bucket_key(repo.get_source(), repo.get_index_key());
        let mut bucket = index.get(&key).cloned().unwrap_or_default();
        update(&mut bucket);
        bucket.shrink_to_fit();
        index.insert_mut(key, bucket);
    }

    pub(crate) fn check_capacity(&self, Site { name, repo, .. }: &Site) -> Result<(), String> {
        let index = if repo.is_pattern() { &self.patterns } else { &self.literals };
        let bucket = index.get(&build_bucket_key(repo.get_source(), repo.get_index_key()));
        let iter_other_sites = || bucket.into_iter().flatten().filter(|other| other.name != *name);
        if iter_other_sites().filter(|other| other.repo.has_same_path(repo)).count() >= MAX_SITES_PER_REPO {
            Err(format!("{repo} already has {MAX_SITES_PER_REPO} sites, which is the limit"))
        } else if iter_other_sites().count() >= MAX_PATTERNS_PER_OWNER {
            Err(format!("{}/ already has {MAX_PATTERNS_PER_OWNER} patterns, which is the limit", repo.get_index_key()))
        } else {
            Ok(())
        }
    }
}
