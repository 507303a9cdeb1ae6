//! Permanently associates a site that names one repo with that repo's id.
//!
//! A name can pass to another repo. The binding keeps that other repo from being deployed to the site.

use headsync_config::Site;
use headsync_model::{Key, KeyRange, RepoId, SourceId};
use headsync_storage::Record;
use serde::{Deserialize, Serialize};

use super::access_error::AccessError;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Binding {
    /// The site's `repo` setting. Changing that setting binds the site again.
    #[serde(rename = "spec")]
    repo_spec: String,
    /// The site's source, which also binds the site again when it changes.
    #[serde(default, skip_serializing_if = "SourceId::is_github")]
    source: SourceId,
    /// `None` if the last lookup found no such repo.
    pub repo: Option<RepoId>,
    /// The repo that the site was bound to before, whose last deploy may still be running.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub previous_repo: Option<RepoId>,
    /// The source's message, if `repo` is `None` because a policy denied the lookup.
    #[serde(skip_serializing_if = "Option::is_none")]
    denial: Option<String>,
}

impl Binding {
    pub fn is_bound(&self, site: &Site) -> bool {
        self.is_for_site(site) && self.repo.is_some()
    }

    pub fn is_missing(&self, site: &Site) -> bool {
        self.is_for_site(site) && self.repo.is_none()
    }

    /// Why the lookup of the site's repo failed, if it did.
    pub fn describe_error(&self, site: &Site) -> Option<String> {
        if !self.is_missing(site) {
            return None;
        }
        Some(self.denial.clone().unwrap_or_else(|| AccessError::NotFound.describe(site.repo.as_str())))
    }

    /// Binds `site` to `repo`, unless it is bound already. Returns whether it is bound to `repo` afterwards.
    pub(super) fn bind_repo(&mut self, site: &Site, repo: RepoId) -> bool {
        if !self.is_bound(site) {
            self.record_lookup(site, Some(repo), None);
        }
        self.repo == Some(repo)
    }

    /// Records that the lookup of the site's repo failed, unless `site` is bound.
    pub(crate) fn record_missing_repo(&mut self, site: &Site, denial: Option<&str>) {
        if !self.is_bound(site) {
            self.record_lookup(site, None, denial);
        }
    }

    pub(super) fn release_repo(&mut self, repo: RepoId) {
        if self.repo == Some(repo) {
            *self = Self { previous_repo: Some(repo), ..Self::default() };
        }
    }

    fn is_for_site(&self, site: &Site) -> bool {
        self.repo_spec == site.repo.as_str() && self.source == site.repo.get_source()
    }

    fn record_lookup(&mut self, site: &Site, repo: Option<RepoId>, denial: Option<&str>) {
        *self = Self {
            repo_spec: site.repo.to_string(),
            source: site.repo.get_source(),
            repo,
            previous_repo: self.repo.or(self.previous_repo),
            denial: denial.map(str::to_owned),
        };
    }
}

impl Record for Binding {
    fn get_group_key(&self) -> Option<Key> {
        (self.repo.is_none() && !self.repo_spec.is_empty())
            .then(|| KeyRange::for_missing_bindings().build_key(&self.repo_spec))
    }
}
