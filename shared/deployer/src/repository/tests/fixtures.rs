use std::time::Duration;

use headsync_config::Config;
use headsync_config_store::ActiveConfig;
use headsync_model::{ROOT_INSTALLATION, RefUpdate, Sha};
use headsync_source::{Head, Repo};
use jiff::Timestamp;

use crate::repository::branch_state::HeadConsistency;
use crate::repository::head_update::{HeadUpdate, Publishable};
use crate::repository::repo_state::RepoState;

pub const LAG_WINDOW: Duration = Duration::from_secs(10);

pub fn build_time(seconds: i64) -> Timestamp {
    Timestamp::constant(1_800_000_000 + seconds, 0)
}

pub fn build_sha(number: u32) -> Sha {
    Sha::try_from(format!("{number:040x}")).unwrap()
}

pub fn build_head(number: u32) -> Head {
    Head::At(build_sha(number))
}

pub fn build_ref_update(before: u32, after: u32) -> RefUpdate {
    RefUpdate::new(Some(build_sha(before)), Some(build_sha(after)))
}

pub fn build_repo(name: &str) -> Repo {
    Repo { id: 7, name: name.into(), default_branch: "main".into(), archived: false }
}

/// Each site is its name, its `repo` setting and further TOML keys.
pub fn build_config(sites: &[(&str, &str, &str)]) -> ActiveConfig {
    let mut text = "[github]\nwebhook_secret.env = 'UNUSED'\n".to_owned();
    for (name, repo, keys) in sites {
        let target = "{ kind = 'http', url = 'http://builder.invalid', secret.env = 'UNUSED' }";
        text += &format!("[[site]]\nname = '{name}'\nrepo = '{repo}'\ntarget = {target}\n{keys}\n");
    }
    ActiveConfig::default().with_file(&Config::parse(&text).unwrap(), build_time(0)).unwrap()
}

/// Treats every site without a pattern as bound to the repo.
pub fn update_subscribers(state: &mut RepoState, config: &ActiveConfig, patterns_adopt: bool, now: Timestamp) {
    let plan = state.plan_subscriptions(config, config.sites.iter().filter(|site| !site.repo.is_pattern()), now);
    state.update_subscribers(config, plan, patterns_adopt, now);
}

/// `acme/blog` with `main` at commit 1, published to the sites of `config`.
pub fn build_published_repo(config: &ActiveConfig) -> RepoState {
    let mut state = RepoState::from_discovered_repo(build_repo("acme/blog"), ROOT_INSTALLATION);
    update_subscribers(&mut state, config, false, build_time(0));
    state.accept_head("main", &build_head(1), &HeadConsistency::Consistent, build_time(0));
    publish_updates(&mut state);
    state
}

pub fn publish_updates(state: &mut impl Publishable) -> Vec<(String, HeadUpdate)> {
    let updates = if state.has_unpublished_changes() { state.build_updates() } else { Vec::new() };
    state.mark_published(state.get_observation());
    updates
}

#[track_caller]
pub fn publish_single_update(state: &mut impl Publishable) -> HeadUpdate {
    let mut updates = publish_updates(state);
    assert_eq!(updates.len(), 1, "{updates:?}");
    updates.remove(0).1
}
