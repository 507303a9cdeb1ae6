use headsync_model::{DeployReason, ROOT_INSTALLATION, WebhookRepoInfo};
use headsync_source::{ApiCallError, DisabledReason, SourceError};
use headsync_storage::{Record, Schedule};

use super::fixtures::{
    build_config, build_head, build_published_repo, build_ref_update, build_repo, build_sha, build_time,
    publish_single_update, publish_updates, update_subscribers,
};
use crate::repository::access_error::AccessError;
use crate::repository::branch_state::HeadConsistency::Consistent;
use crate::repository::event::{PollResult, RepoEvent};
use crate::repository::head_update::Publishable;
use crate::repository::repo_state::RepoState;

const NAMED_SITE: (&str, &str, &str) = ("blog", "acme/blog", "");
const PATTERN_SITE: (&str, &str, &str) = ("all", "acme/*", "");

/// Applies `event` as the only event in the inbox, at second 1.
fn apply_event(state: &mut RepoState, event: RepoEvent) {
    state.apply_events(vec![event], 1, false, build_time(1));
}

fn build_push_event(repo_name: &str) -> RepoEvent {
    let repo = WebhookRepoInfo { id: 7, name: repo_name.into(), default_branch: None, installation: None };
    RepoEvent::for_push(repo, "main".into(), build_ref_update(1, 2), "guid")
}

fn build_poll_event(repo_name: &str) -> RepoEvent {
    RepoEvent::Polled(PollResult { repo: Some(build_repo(repo_name)), ..PollResult::default() })
}

#[test]
fn push_is_published_after_a_read_and_only_to_the_sites_of_its_branch() {
    let mut state = build_published_repo(&build_config(&[NAMED_SITE, ("next", "acme/blog", "branch = 'next'")]));
    apply_event(&mut state, build_push_event("acme/blog"));
    assert_eq!(state.get_schedule(), Schedule::At(build_time(1)));

    state.accept_head("main", &build_head(2), &Consistent, build_time(1));
    assert_eq!(state.get_schedule(), Schedule::InProgress);
    let update = publish_single_update(&mut state);
    assert_eq!(update.git_ref, "refs/heads/main");
    assert_eq!(update.sha, Some(build_sha(2)));
    assert_eq!(update.reason, DeployReason::Webhook);
    assert_eq!(update.delivery_guid.as_deref(), Some("guid"));
    assert_eq!(state.get_schedule(), Schedule::Idle);
}

#[test]
fn change_during_publication_stays_unpublished() {
    let mut state = build_published_repo(&build_config(&[NAMED_SITE]));
    state.accept_head("main", &build_head(2), &Consistent, build_time(1));
    let observation = state.get_observation();
    state.accept_head("main", &build_head(3), &Consistent, build_time(2));
    state.mark_published(observation);
    assert!(state.was_found_by_sweep());
    assert_eq!(publish_single_update(&mut state).sha, Some(build_sha(3)));
}

#[test]
fn head_that_is_replaced_before_its_publication_is_reported_once() {
    let mut state = build_published_repo(&build_config(&[NAMED_SITE]));
    state.accept_head("main", &build_head(2), &Consistent, build_time(1));
    state.accept_head("main", &build_head(1), &Consistent, build_time(2));
    assert!(publish_single_update(&mut state).has_returned);
    state.accept_head("main", &build_head(3), &Consistent, build_time(3));
    assert!(!publish_single_update(&mut state).has_returned);
}

#[test]
fn dropped_events_cause_a_recheck() {
    let mut state = build_published_repo(&build_config(&[NAMED_SITE]));
    state.apply_events(vec![RepoEvent::for_refresh()], 1, false, build_time(1));
    assert_eq!(state.get_schedule(), Schedule::Idle);
    state.apply_events(vec![RepoEvent::for_refresh()], 3, false, build_time(2));
    assert_eq!(state.get_schedule(), Schedule::At(build_time(2)));
}

#[test]
fn event_with_another_name_only_requests_an_identity_check() {
    for build_event in [build_push_event, build_poll_event] {
        for (name, expected) in [("acme/blog", false), ("acme/news", true)] {
            let mut state = build_published_repo(&build_config(&[NAMED_SITE]));
            apply_event(&mut state, build_event(name));
            assert_eq!(state.get_pending_actions().verify_identity, expected);
            assert_eq!(state.get_repo(), Some(&build_repo("acme/blog")));
        }
    }
}

#[test]
fn event_ends_the_backoff_of_a_failed_read() {
    let mut state = build_published_repo(&build_config(&[NAMED_SITE]));
    let error = ApiCallError::Source { error: SourceError::Unavailable("502".into()), label: "GitHub".into() };
    state.record_read_failure(&error, build_time(1), build_time(1));
    assert_eq!(state.get_schedule(), Schedule::At(build_time(2)));
    apply_event(&mut state, RepoEvent::for_refresh());
    assert!(!state.get_pending_actions().backoff.is_active(build_time(1)));
}

#[test]
fn removed_site_receives_one_final_update() {
    let mut state = build_published_repo(&build_config(&[NAMED_SITE]));
    update_subscribers(&mut state, &build_config(&[]), false, build_time(1));
    assert!(publish_single_update(&mut state).is_retired);
    state.mark_all_dirty();
    assert_eq!(publish_updates(&mut state), []);
    assert_eq!(state.get_group_key(), None);
}

#[test]
fn only_a_site_with_a_pattern_adopts_by_default() {
    let mut state = RepoState::from_discovered_repo(build_repo("acme/blog"), ROOT_INSTALLATION);
    update_subscribers(&mut state, &build_config(&[PATTERN_SITE, NAMED_SITE]), true, build_time(0));
    let updates = publish_updates(&mut state);
    let adoptions: Vec<_> = updates.iter().map(|(site_name, update)| (site_name.as_str(), update.adopt)).collect();
    assert_eq!(adoptions, [("all", true), ("blog", false)]);
}

#[test]
fn repo_that_leaves_a_pattern_stays_subscribed_with_an_error() {
    let config = build_config(&[PATTERN_SITE]);
    let mut state = build_published_repo(&config);
    assert!(state.accept_identity(build_repo("other/blog"), ROOT_INSTALLATION, build_time(1)));
    update_subscribers(&mut state, &config, false, build_time(1));
    let update = publish_single_update(&mut state);
    assert_eq!(update.error.as_deref(), Some("held: the repo moved to other/blog, outside of acme/*"));
    assert!(!update.is_retired);
}

#[test]
fn pattern_unsubscribes_from_a_repo_that_is_inaccessible_for_a_week() {
    const WEEK_SECONDS: i64 = 7 * 24 * 3600;
    let config = build_config(&[PATTERN_SITE, NAMED_SITE]);
    let mut state = build_published_repo(&config);
    state.mark_inaccessible(AccessError::NotFound, build_time(0));
    state.mark_inaccessible(AccessError::NotInstalled, build_time(100));
    let list_removed = |seconds| {
        state.get_subscribers().list_removed_sites(&state.plan_with_current_bindings(&config, build_time(seconds)))
    };
    assert!(list_removed(WEEK_SECONDS - 1).is_empty());
    assert_eq!(list_removed(WEEK_SECONDS), ["all"]);
}

#[test]
fn poll_result_restores_the_repo_of_a_disabled_installation() {
    let mut state = build_published_repo(&build_config(&[NAMED_SITE]));
    apply_event(&mut state, RepoEvent::InstallationDisabled(DisabledReason::Suspended));
    assert_eq!(publish_single_update(&mut state).error.as_deref(), Some("the App's installation is suspended"));
    apply_event(&mut state, build_poll_event("acme/blog"));
    assert_eq!(publish_single_update(&mut state).error, None);
}

#[test]
fn invalidated_revision_is_published_again() {
    let config = build_config(&[NAMED_SITE]);
    let revision = config.get_revision(config.sites.get("blog").unwrap());
    let mut state = build_published_repo(&config);
    assert!(!state.invalidate_other_revision("blog", Some(revision)));
    assert!(state.invalidate_other_revision("blog", Some(revision.wrapping_add(1))));
    update_subscribers(&mut state, &config, false, build_time(1));
    assert_eq!(publish_single_update(&mut state).sha, Some(build_sha(1)));
}
