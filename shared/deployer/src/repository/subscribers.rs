//! The sites that subscribe to a repo, and which of them lack its latest state.

use std::collections::BTreeMap;

use headsync_config::{Config, FirstSight, Site};
use headsync_config_store::ActiveConfig;
use headsync_model::{DeployReason, SourceId};
use headsync_source::Repo;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use vecmap::VecMap;

/// The sites that should subscribe to a repo, by site name.
pub(crate) type SubscriptionPlan = BTreeMap<String, Subscription>;

/// What a site subscribes to, according to its configuration.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Subscription {
    /// The site's `repo` setting when it subscribed. The subscription survives any rename of the repo.
    #[serde(rename = "spec")]
    pub(super) repo_spec: String,
    #[serde(default, skip_serializing_if = "SourceId::is_github")]
    source: SourceId,
    /// For a site that follows tags, the branch whose pull requests it previews.
    pub branch: String,
    /// The site's `tag` pattern.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) tag: Option<String>,
    /// The repo has been renamed or transferred, and no longer matches the site's pattern.
    #[serde(rename = "outside", default, skip_serializing_if = "std::ops::Not::not")]
    pub(super) is_outside_pattern: bool,
    /// Changes with the site's configuration, so that the site's rollout receives an update.
    revision: Option<u32>,
}

impl Subscription {
    pub(super) fn follows_branch(&self, branch: &str) -> bool {
        self.tag.is_none() && self.branch == branch
    }

    pub(super) fn new(config: &ActiveConfig, site: &Site, repo: &Repo) -> Self {
        Self {
            repo_spec: site.repo.to_string(),
            source: site.repo.get_source(),
            branch: site.branch.clone().unwrap_or_else(|| repo.default_branch.clone()),
            tag: site.get_tag_selector().map(|selector| selector.get_pattern().to_owned()),
            is_outside_pattern: site.repo.is_pattern() && !site.repo.matches(&repo.name),
            revision: Some(config.get_revision(site)),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Subscriber {
    #[serde(rename = "follow")]
    pub subscription: Subscription,
    /// The site has unsubscribed, and is listed only until that is published.
    #[serde(rename = "retired", default, skip_serializing_if = "std::ops::Not::not")]
    pub is_retired: bool,
    /// Whether the first published commit counts as live without a deploy.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub adopt: bool,
    /// For a site that adopts and has previews. Pull requests opened before this time are adopted too.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub adopted_at: Option<Timestamp>,
    pub reason: DeployReason,
    /// The site's rollout may lack the latest update.
    #[serde(rename = "untold", default, skip_serializing_if = "std::ops::Not::not")]
    is_dirty: bool,
}

impl Subscriber {
    fn new(subscription: Subscription, site: Option<&Site>, patterns_adopt: bool, now: Timestamp) -> Self {
        let adopt = site.is_some_and(|site| match site.first_sight {
            Some(first_sight) => first_sight == FirstSight::Adopt,
            None => site.repo.is_pattern() && patterns_adopt,
        });
        let adopts_previews = adopt && site.is_some_and(|site| site.previews);
        Self {
            subscription,
            is_retired: false,
            adopt,
            adopted_at: adopts_previews.then_some(now),
            reason: DeployReason::FirstSight,
            is_dirty: false,
        }
    }
}

/// Sorted by site name.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub(crate) struct Subscribers(VecMap<String, Subscriber>);

impl Subscribers {
    pub(super) fn shrink_to_fit(&mut self) {
        self.0.shrink_to_fit();
    }

    pub(super) fn get(&self, site_name: &str) -> Option<&Subscriber> {
        self.0.get(site_name)
    }

    /// The subscriptions that are not retired.
    pub fn list_active(&self) -> impl Iterator<Item = (&String, &Subscription)> {
        let active = self.0.iter().filter(|(_, subscriber)| !subscriber.is_retired);
        active.map(|(site_name, subscriber)| (site_name, &subscriber.subscription))
    }

    pub(super) fn list_dirty(&self) -> impl Iterator<Item = (&String, &Subscriber)> {
        self.0.iter().filter(|(_, subscriber)| subscriber.is_dirty)
    }

    /// The subscribed sites whose `source` and `repo` have not changed since they subscribed.
    pub fn list_sites<'a>(&self, config: &'a Config) -> impl Iterator<Item = &'a Site> {
        self.list_active().filter_map(|(site_name, subscription)| {
            let site = config.sites.get(site_name)?;
            (site.repo.as_str() == subscription.repo_spec && site.repo.get_source() == subscription.source)
                .then_some(site)
        })
    }

    /// The sites that preview pull requests against `branch`, each with the time at which it adopted the repo.
    pub fn list_preview_sites<'a>(
        &'a self,
        config: &'a Config,
        branch: &'a str,
    ) -> impl Iterator<Item = (&'a Site, Option<Timestamp>)> {
        self.list_sites(config).filter(|site| site.previews).filter_map(move |site| {
            let subscriber = self.get(&site.name)?;
            (subscriber.subscription.branch == branch).then_some((site, subscriber.adopted_at))
        })
    }

    pub fn matches_plan(&self, plan: &SubscriptionPlan) -> bool {
        self.list_active().eq(plan)
    }

    /// The names of the subscribed sites that `plan` drops.
    pub fn list_removed_sites(&self, plan: &SubscriptionPlan) -> Vec<String> {
        let site_names = self.list_active().map(|(site_name, _)| site_name);
        site_names.filter(|site_name| !plan.contains_key(*site_name)).cloned().collect()
    }

    /// Whether `plan` adds a site that has a pattern.
    pub fn has_new_pattern_site(&self, config: &Config, plan: &SubscriptionPlan) -> bool {
        let mut new_names = plan.keys().filter(|site_name| self.get(site_name).is_none());
        new_names.any(|site_name| config.sites.get(site_name).is_some_and(|site| site.repo.is_pattern()))
    }

    /// Whether `plan` drops a site or changes its revision. Applying that needs no read of the source.
    pub fn is_reconfigured(&self, plan: &SubscriptionPlan) -> bool {
        self.list_active().any(|(site_name, subscription)| {
            plan.get(site_name).is_none_or(|planned| planned.revision != subscription.revision)
        })
    }

    /// Clears the site's revision unless it equals `revision`. Returns whether it differed.
    pub(super) fn invalidate_other_revision(&mut self, site_name: &str, revision: Option<u32>) -> bool {
        let Some(Subscriber { subscription, .. }) = self.0.get_mut(site_name) else { return false };
        let is_other_revision = subscription.revision != revision;
        if is_other_revision {
            subscription.revision = None;
        }
        is_other_revision
    }

    /// Adds, changes and retires subscribers to match `plan`. Returns the number that changed, which become dirty.
    pub(super) fn apply_plan(
        &mut self,
        config: &Config,
        plan: SubscriptionPlan,
        patterns_adopt: bool,
        now: Timestamp,
    ) -> u64 {
        let previous = self.0.clone();
        for (site_name, subscriber) in &mut self.0 {
            subscriber.is_retired = !plan.contains_key(site_name);
        }
        for (site_name, subscription) in plan {
            if let Some(subscriber) = self.0.get_mut(&site_name) {
                subscriber.subscription = subscription;
            } else {
                let subscriber = Subscriber::new(subscription, config.sites.get(&site_name), patterns_adopt, now);
                self.0.insert(site_name, subscriber);
            }
        }
        self.0.sort_keys();
        self.mark_dirty(|site_name, subscriber| previous.get(site_name) != Some(subscriber))
    }

    pub(super) fn set_reason(&mut self, reason: DeployReason, is_affected: impl Fn(&str, &Subscriber) -> bool) {
        for (_, subscriber) in self.0.iter_mut().filter(|(site_name, subscriber)| is_affected(site_name, subscriber)) {
            subscriber.reason = reason;
        }
    }

    /// Returns the number of subscribers for which `is_affected` is true.
    pub(super) fn mark_dirty(&mut self, is_affected: impl Fn(&str, &Subscriber) -> bool) -> u64 {
        let mut affected_count = 0;
        for (site_name, subscriber) in &mut self.0 {
            if is_affected(site_name, subscriber) {
                subscriber.is_dirty = true;
                affected_count += 1;
            }
        }
        affected_count
    }

    pub(super) fn mark_published(&mut self) {
        self.0.retain(|_, subscriber| !subscriber.is_retired);
        for subscriber in self.0.values_mut() {
            subscriber.is_dirty = false;
        }
    }
}
