use headsync_config_store::ActiveConfig;
use headsync_model::CLOSED_PREVIEW_RETENTION;
use headsync_source::PullRequest;
use headsync_storage::{Record, Schedule};

use super::fixtures::{
    LAG_WINDOW, build_config, build_published_repo, build_sha, build_time, publish_single_update, publish_updates,
};
use crate::repository::branch_state::HeadConsistency;
use crate::repository::event::PullEvent;
use crate::repository::pull_state::{PullId, PullRead, PullState};

const ID: PullId = PullId { repo: 7, number: 3 };

fn build_preview_config(keys: &str) -> ActiveConfig {
    build_config(&[("blog", "acme/blog", &format!("previews = true\n{keys}"))])
}

fn build_request() -> PullRequest {
    PullRequest {
        is_open: true,
        head: build_sha(2),
        branch: "feature".into(),
        base: build_sha(1),
        base_branch: "main".into(),
        is_fork: false,
        is_draft: false,
        created_at: build_time(50),
    }
}

fn build_read(request: PullRequest, seconds: i64) -> PullRead {
    let consistency = HeadConsistency::Consistent;
    PullRead {
        request,
        repo_name: "acme/blog".into(),
        consistency,
        requested_at: build_time(seconds),
        head_message: None,
    }
}

fn accept_request(state: &mut PullState, config: &ActiveConfig, request: PullRequest, seconds: i64) {
    state.accept_read(build_read(request, seconds), &build_published_repo(config), config, build_time(seconds));
}

/// First read at second 100.
fn build_pull(config: &ActiveConfig, request: PullRequest) -> PullState {
    let mut state = PullState::default();
    state.apply_events(ID, [PullEvent::default()], build_time(100));
    state.set_merge_base(build_sha(1));
    accept_request(&mut state, config, request, 100);
    state
}

#[test]
fn preview_opens_and_closes_with_its_pull_request() {
    let config = build_preview_config("");
    let mut state = build_pull(&config, build_request());
    let opening = publish_single_update(&mut state);
    assert_eq!(opening.git_ref, "refs/pull/3/head");
    assert_eq!(opening.sha, Some(build_sha(2)));

    accept_request(&mut state, &config, PullRequest { is_open: false, ..build_request() }, 200);
    assert_eq!(state.get_expiry(), None);
    let closing = publish_single_update(&mut state);
    assert_eq!(closing.sha, None);
    assert!(closing.observation > opening.observation);
    assert_eq!(state.get_expiry(), Some(build_time(200) + CLOSED_PREVIEW_RETENTION));
}

#[test]
fn retargeting_to_another_branch_closes_the_preview() {
    let config = build_preview_config("");
    let mut state = build_pull(&config, build_request());
    publish_updates(&mut state);
    accept_request(&mut state, &config, PullRequest { base_branch: "next".into(), ..build_request() }, 200);
    assert_eq!(publish_single_update(&mut state).sha, None);
}

#[test]
fn unchanged_read_is_published_only_after_a_recheck() {
    let config = build_preview_config("");
    let mut state = build_pull(&config, build_request());
    publish_updates(&mut state);
    accept_request(&mut state, &config, build_request(), 200);
    assert_eq!(publish_updates(&mut state), []);

    state.apply_events(ID, [PullEvent::default()], build_time(300));
    accept_request(&mut state, &config, build_request(), 300);
    assert_eq!(publish_single_update(&mut state).sha, Some(build_sha(2)));
}

#[test]
fn closing_within_the_lag_window_of_the_opening_is_read_again() {
    let mut state = build_pull(&build_preview_config(""), build_request());
    publish_updates(&mut state);
    let closed = PullRequest { is_open: false, ..build_request() };
    assert!(state.defer_if_lagging(&build_read(closed.clone(), 109), LAG_WINDOW, build_time(109)));
    assert_eq!(state.get_schedule(), Schedule::At(build_time(110)));
    assert!(!state.defer_if_lagging(&build_read(closed, 110), LAG_WINDOW, build_time(110)));
}

#[test]
fn fork_is_previewed_only_with_fork_previews() {
    for (keys, expected_count) in [("", 0), ("fork_previews = true", 1)] {
        let mut state = build_pull(&build_preview_config(keys), PullRequest { is_fork: true, ..build_request() });
        assert_eq!(publish_updates(&mut state).len(), expected_count);
    }
}

#[test]
fn adopting_site_adopts_only_pull_requests_that_predate_it() {
    let config = build_preview_config("first_sight = 'adopt'");
    for (seconds, expected) in [(-1, true), (1, false)] {
        let mut state = build_pull(&config, PullRequest { created_at: build_time(seconds), ..build_request() });
        assert_eq!(publish_single_update(&mut state).adopt, expected);
    }
}

#[test]
fn pull_request_is_outdated_once_previews_are_disabled() {
    let config = build_preview_config("");
    let repo_state = build_published_repo(&config);
    let state = build_pull(&config, build_request());
    assert!(!state.is_outdated(&repo_state, &config));
    assert!(state.is_outdated(&repo_state, &build_config(&[("blog", "acme/blog", "")])));
}
