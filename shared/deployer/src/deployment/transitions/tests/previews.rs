//! Opening, closing and reopening a pull request.

use headsync_model::{CLOSED_PREVIEW_RETENTION, PayloadKind, Sha};
use headsync_storage::Record;
use headsync_targets::DeployOutcome;

use crate::deployment::state::outbox_entry::OutboxEntry;
use crate::deployment::transitions::command::RolloutCommand;
use crate::deployment::transitions::tests::fixture::{Fixture, START_TIME, create_sha};
use crate::repository::{HeadUpdate, PreviewOffer};

/// `head` is `None` for a closed pull request.
fn update_pull_request(fixture: &mut Fixture, head: Option<Sha>) {
    let preview = Some(PreviewOffer {
        branch: "topic".into(),
        base: create_sha('0'),
        created_at: START_TIME,
        is_draft: false,
        skip_marker: None,
    });
    let update = fixture.create_update(head);
    fixture.apply_update(&HeadUpdate { preview, ..update });
}

fn open_preview() -> Fixture {
    let mut fixture = Fixture::new("previews = true");
    fixture.id.pull_request = Some(7);
    update_pull_request(&mut fixture, Some(create_sha('a')));
    fixture
}

fn deploy_and_close_preview() -> Fixture {
    let mut fixture = open_preview();
    assert_eq!(fixture.complete_call(Ok(DeployOutcome::Live)).previous_sha, Some(create_sha('0')));
    update_pull_request(&mut fixture, None);
    fixture
}

#[test]
fn preview_that_was_never_built_needs_no_teardown() {
    let mut fixture = open_preview();
    update_pull_request(&mut fixture, None);
    assert!(fixture.rollout.is_torn_down());
    assert_eq!(fixture.rollout.get_next_attempt_time(), None);
}

#[test]
fn closed_preview_is_torn_down_and_expires_once_its_outbox_is_empty() {
    let mut fixture = deploy_and_close_preview();
    assert!(fixture.rollout.is_teardown_pending());
    assert_eq!(fixture.complete_call(Ok(DeployOutcome::Triggered)).kind, PayloadKind::Teardown);
    assert!(fixture.rollout.is_torn_down());
    assert!(fixture.rollout.outbox.as_slice().contains(&OutboxEntry::SaveSequence(2)));
    assert_eq!(fixture.rollout.get_expiry(), None);

    fixture.rollout.outbox = Default::default();
    assert_eq!(fixture.rollout.get_expiry(), Some(fixture.now + CLOSED_PREVIEW_RETENTION));
}

#[test]
fn reopened_preview_is_torn_down_before_it_is_deployed_again() {
    let mut fixture = deploy_and_close_preview();
    update_pull_request(&mut fixture, Some(create_sha('a')));
    assert_eq!(fixture.complete_call(Ok(DeployOutcome::Live)).kind, PayloadKind::Teardown);
    assert_eq!(fixture.complete_call(Ok(DeployOutcome::Live)).kind, PayloadKind::Deploy);
}

#[test]
fn pin_blocks_the_teardown() {
    let mut fixture = deploy_and_close_preview();
    fixture.execute_command(RolloutCommand::Pin(create_sha('a'))).unwrap();
    assert!(fixture.rollout.is_blocked_by_hold());
    assert_eq!(fixture.begin_step(), None);
}
