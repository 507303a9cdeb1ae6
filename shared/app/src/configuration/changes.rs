//! The differences between two configurations, and their effects on rollouts.

use std::collections::BTreeSet;

use headsync_config::{Config, Site};
use headsync_config_store::{ActiveConfig, ConfigFiles};
use headsync_deployer::deployment::{Rollout, find_predecessor, project_rollout};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::policy_changes::describe_policy_change;

/// What a change of configuration does.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct ConfigChanges {
    /// The names of the sites that are added.
    pub added: Vec<String>,
    /// The names of the sites whose definition changes.
    pub changed: Vec<String>,
    /// The names of the sites that are removed.
    pub removed: Vec<String>,
    /// The other parts of the configuration that differ.
    pub settings: Vec<String>,
    /// The policy changes of existing sites, each as `site: adds approval, removes freeze windows`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub policies: Vec<String>,
    /// The number of builds that start. It is an upper bound: a changed filter may select no changed file, and a
    /// policy may block the commit.
    pub builds: usize,
    /// The sites that also build each repo that matches their pattern, or each open pull request.
    pub builds_more: Vec<String>,
    /// The number of repos that a new target is assumed to have already, according to `first_sight`.
    pub adoptions: usize,
    /// The number of previews that are torn down.
    pub teardowns: usize,
    /// The pauses and pins that end, each as the arguments of a `headsync` command.
    pub released_holds: Vec<String>,
    /// The pauses and pins that move to a renamed site, each as `old -> new`.
    pub carried_holds: Vec<String>,
}

/// The configuration before and after a change.
#[derive(Clone, Copy)]
pub(super) struct ConfigTransition<'a> {
    pub running: &'a ActiveConfig,
    pub next: &'a ActiveConfig,
}

impl ConfigChanges {
    /// What can be told without reading a rollout. `new_config` is what `files` parse to.
    pub(super) fn for_files(running: &ActiveConfig, files: &ConfigFiles, new_config: &Config) -> Self {
        let removed_sites = running.file_sites.iter().filter(|site| new_config.sites.get(&site.name).is_none());
        let mut changes = Self {
            settings: list_changed_settings(running, files, new_config),
            removed: removed_sites.map(|site| site.name.clone()).collect(),
            ..Self::default()
        };
        for site in new_config.sites.iter() {
            let old_site = running.sites.get(&site.name);
            match old_site {
                Some(old_site) if old_site == site => continue,
                Some(old_site) => changes.add_changed_site(old_site, site),
                None => changes.added.push(site.name.clone()),
            }
            if !new_config.shadow {
                changes.count_first_builds(old_site, site);
            }
        }
        changes
    }

    /// What can be told without reading a rollout, if only the site `name` changes.
    pub(super) fn for_site(transition: ConfigTransition, name: &str) -> Self {
        let old_site = transition.running.sites.get(name);
        let new_site = transition.next.sites.get(name);
        let mut changes = Self::default();
        match (old_site, new_site) {
            (None, Some(_)) => changes.added.push(name.into()),
            (Some(_), None) => changes.removed.push(name.into()),
            (Some(old_site), Some(new_site)) if old_site != new_site => changes.add_changed_site(old_site, new_site),
            _ => {}
        }
        if let Some(new_site) = new_site
            && !transition.next.shadow
        {
            changes.count_first_builds(old_site, new_site);
        }
        changes
    }

    fn add_changed_site(&mut self, old_site: &Site, new_site: &Site) {
        self.changed.push(new_site.name.clone());
        self.policies.extend(describe_policy_change(old_site, new_site));
    }

    /// Counts the builds of the refs that `site` starts to follow.
    fn count_first_builds(&mut self, old_site: Option<&Site>, site: &Site) {
        let old_site = old_site.filter(|old_site| old_site.repo.has_same_path(&site.repo));
        let keeps_exclusions = |old_site: &Site| {
            old_site.repo.get_exclusions().iter().all(|exclusion| site.is_excluded(exclusion.as_str()))
        };
        let builds_new_repos = !site.should_adopt_initial_heads() && !old_site.is_some_and(keeps_exclusions);
        let builds_branch = site.has_production()
            && (builds_new_repos || old_site.is_some_and(|old_site| !follows_same_refs(old_site, site)));
        let builds_previews =
            site.previews && (builds_new_repos || old_site.is_some_and(|old_site| !old_site.previews));
        if builds_branch && !site.repo.is_pattern() {
            self.builds += 1;
        }
        if (builds_branch && site.repo.is_pattern()) || builds_previews {
            self.builds_more.push(site.name.clone());
        }
    }

    /// Adds what `transition` does to `rollout`. `siblings` are the rollouts of the same repo, and are
    /// needed only if `rollout` has a hold.
    pub(super) fn add_rollout_effects(
        &mut self,
        rollout: &Rollout,
        siblings: &[Rollout],
        transition: ConfigTransition,
        now: Timestamp,
    ) {
        let ConfigTransition { running, next } = transition;
        let Some(old_site) = rollout.get_current_site(running) else { return };
        let before = project_rollout(rollout, running, now);
        let after = project_rollout(rollout, next, now);
        // `None` if the site stops following this repo.
        let new_site = next.sites.get(&old_site.name).filter(|site| {
            rollout.get_current_site(next).is_some()
                || (site.repo.is_pattern()
                    && site.repo.get_source() == rollout.get_source_id()
                    && site.repo.matches(rollout.get_repo_name()))
        });
        if !next.shadow {
            self.teardowns += usize::from(after.is_teardown_pending() && !before.is_teardown_pending());
            if new_site.is_some_and(|site| follows_same_refs(site, old_site)) && !after.requires_teardown() {
                let is_reassigned = before.get_triggered_commit() != after.get_triggered_commit();
                self.builds += usize::from(after.has_pending_deploy() && !before.has_pending_deploy());
                self.adoptions += usize::from(!after.has_pending_deploy() && is_reassigned);
            }
        }
        if before.get_hold().is_none() {
            return;
        }
        let arguments = rollout.format_cli_arguments(old_site);
        if let Some(successor) = find_successor(rollout, siblings, transition, now) {
            self.carried_holds.push(format!("{arguments} -> {}", successor.name));
        } else if after.get_hold().is_none() || new_site.is_none() {
            self.released_holds.push(arguments);
        } else if before.get_pin().is_some() && new_site.is_some_and(|site| !site.target.builds_exact_commit()) {
            self.released_holds.push(format!("{arguments} (its pin becomes a pause)"));
        }
    }
}

fn follows_same_refs(site: &Site, other: &Site) -> bool {
    site.branch == other.branch && site.get_tag_selector() == other.get_tag_selector()
}

fn list_changed_settings(running: &ActiveConfig, files: &ConfigFiles, new_config: &Config) -> Vec<String> {
    let comparisons = [
        ("shadow", running.shadow != new_config.shadow),
        ("[github]", running.github != new_config.github),
        ("[admin]", running.admin != new_config.admin),
        ("[reconcile]", running.reconcile != new_config.reconcile),
        ("[inbound]", running.inbound != new_config.inbound),
        ("[outbound]", running.outbound != new_config.outbound),
        ("[call]", running.call != new_config.call),
        ("[router]", running.router != new_config.router),
        ("[[notification]]", running.notifications != new_config.notifications),
        ("the rules", running.get_files().rules != files.rules),
    ];
    let tables = comparisons.into_iter().filter(|(_, is_changed)| *is_changed).map(|(name, _)| name.into());

    let sources = running.sources.iter().chain(new_config.sources.iter()).filter(|source| !source.id.is_github());
    let is_changed = |name: &&str| running.sources.find_by_name(name) != new_config.sources.find_by_name(name);
    let source_names: BTreeSet<_> = sources.map(|source| source.name.as_str()).filter(is_changed).collect();
    tables.chain(source_names.into_iter().map(|name| format!("source `{name}`"))).collect()
}

/// The site that `transition` adds, and that takes over `rollout` because it is the same site renamed.
fn find_successor<'a>(
    rollout: &'a Rollout,
    siblings: &[Rollout],
    ConfigTransition { running, next }: ConfigTransition<'a>,
    now: Timestamp,
) -> Option<&'a Site> {
    let git_ref = rollout.get_git_ref();
    let branch = git_ref.strip_prefix("refs/heads/");
    let is_successor = |site: &&Site| {
        running.sites.get(&site.name).is_none()
            && (site.branch.is_none() || site.branch.as_deref() == branch)
            && find_predecessor(siblings, next, site, git_ref, now)
                .is_some_and(|predecessor| predecessor.get_id() == rollout.get_id())
    };
    let names = [rollout.get_repo_name(), rollout.get_repo_spec()];
    names.into_iter().flat_map(|name| next.sites.find_by_repo(rollout.get_source_id(), name)).find(is_successor)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn create_site(keys: &str) -> Site {
        Site::parse(&format!("name = 'docs'\ntarget = {{ kind = 'http', url = 'https://ci.example' }}\n{keys}"))
            .unwrap()
    }

    /// Returns `builds`, and whether the site is in `builds_more`.
    fn count_builds(old_keys: Option<&str>, new_keys: &str) -> (usize, bool) {
        let mut changes = ConfigChanges::default();
        changes.count_first_builds(old_keys.map(create_site).as_ref(), &create_site(new_keys));
        (changes.builds, changes.builds_more == ["docs"])
    }

    #[test]
    fn new_site_builds_unless_it_adopts() {
        assert_eq!(count_builds(None, "repo = 'acme/docs'\nfirst_sight = 'deploy'"), (1, false));
        assert_eq!(count_builds(None, "repo = 'acme/*'\nfirst_sight = 'deploy'"), (0, true));
        assert_eq!(count_builds(None, "repo = 'acme/docs'\nfirst_sight = 'adopt'"), (0, false));
    }

    #[test]
    fn existing_site_builds_only_the_refs_that_it_starts_to_follow() {
        let old_keys = Some("repo = 'acme/docs'");
        assert_eq!(count_builds(old_keys, "repo = 'acme/docs'\ndebounce = '1m'"), (0, false));
        assert_eq!(count_builds(old_keys, "repo = 'acme/docs'\nbranch = 'next'"), (1, false));
        assert_eq!(count_builds(old_keys, "repo = 'acme/docs'\npreviews = true"), (0, true));
        assert_eq!(count_builds(old_keys, "repo = 'acme/docs'\ntag = 'v*'"), (1, false));
        assert_eq!(count_builds(old_keys, "repo = 'acme/docs'\nrequire.approval = true"), (0, false));
        assert_eq!(count_builds(None, "repo = 'acme/docs'\npreviews = 'only'"), (0, true));
    }

    #[test]
    fn only_a_removed_exclusion_builds_more_repos() {
        let all_repos = "repo = 'acme/*'\nfirst_sight = 'deploy'";
        let some_repos = format!("{all_repos}\nexclude = ['acme/old-*']");
        assert_eq!(count_builds(Some(all_repos), &some_repos), (0, false));
        assert_eq!(count_builds(Some(&some_repos), all_repos), (0, true));
    }

    #[test]
    fn policy_change_names_each_added_changed_and_removed_part() {
        let old_site = create_site("repo = 'acme/docs'\nrequire.checks = true\nauto_rollback = true");
        let new_site = create_site("repo = 'acme/docs'\nrequire = { checks = ['build'], approval = true }");
        assert_eq!(describe_policy_change(&old_site, &old_site), None);
        assert_eq!(
            describe_policy_change(&old_site, &new_site).unwrap(),
            "docs: changes required checks, adds approval, removes automatic rollback"
        );
    }
}
